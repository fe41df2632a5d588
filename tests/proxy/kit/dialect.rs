//! A client's side of each API: a history into a request, and a reply or a stream into what was said.

use serde_json::{Value, json};

use super::model::items;
use super::{Call, Say};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Chat,
    Responses,
    Anthropic,
    Gemini,
    Ollama,
}

/// One entry of a history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item {
    User(String),
    Model(Say),
    /// What each call of the reply before gave.
    Results(Vec<(Call, String)>),
}

impl Api {
    pub const ALL: [Self; 5] = [Self::Chat, Self::Responses, Self::Anthropic, Self::Gemini, Self::Ollama];

    pub fn of(target: &str) -> Self {
        let marks = ["/chat/completions", "/responses", "/messages", "enerateContent", "/api/chat"];
        Self::ALL[marks.iter().position(|mark| target.contains(mark)).expect("not a model call")]
    }

    pub fn target(self, stream: bool) -> &'static str {
        match self {
            Self::Chat => "/v1/chat/completions",
            Self::Responses => "/v1/responses",
            Self::Anthropic => "/v1/messages",
            Self::Gemini if stream => "/v1beta/models/m:streamGenerateContent?alt=sse",
            Self::Gemini => "/v1beta/models/m:generateContent",
            Self::Ollama => "/api/chat",
        }
    }

    pub fn history_key(self) -> &'static str {
        match self {
            Self::Chat | Self::Anthropic | Self::Ollama => "messages",
            Self::Responses => "input",
            Self::Gemini => "contents",
        }
    }

    /// A request with a temperature of 0.2 and one tool.
    pub fn request(self, history: &[Item], stream: bool) -> Value {
        let tool = json!({"name": "bash"});
        let mut body = match self {
            Self::Gemini => {
                json!({"generationConfig": {"temperature": 0.2}, "tools": [{"functionDeclarations": [tool]}]})
            }
            Self::Ollama => json!({"model": "m", "stream": stream, "options": {"temperature": 0.2}, "tools": [tool]}),
            _ => json!({"model": "m", "stream": stream, "temperature": 0.2, "tools": [tool]}),
        };
        body[self.history_key()] = history.iter().flat_map(|item| self.entries(item)).collect();
        body
    }

    fn entries(self, item: &Item) -> Vec<Value> {
        let each = |results: &[(Call, String)], shape: fn(&Call, &str) -> Value| -> Vec<Value> {
            results.iter().map(|(call, output)| shape(call, output)).collect()
        };
        match (self, item) {
            (Self::Gemini, Item::User(text)) => vec![json!({"role": "user", "parts": [{"text": text}]})],
            (_, Item::User(text)) => vec![json!({"role": "user", "content": text})],
            (Self::Chat | Self::Ollama, Item::Model(say)) => vec![say.content(self)],
            (Self::Responses, Item::Model(say)) => say.content(self).as_array().unwrap().clone(),
            (Self::Anthropic, Item::Model(say)) => vec![json!({"role": "assistant", "content": say.content(self)})],
            (Self::Gemini, Item::Model(say)) => vec![json!({"role": "model", "parts": say.content(self)})],
            (Self::Chat, Item::Results(results)) => {
                each(results, |call, output| json!({"role": "tool", "tool_call_id": call.id, "content": output}))
            }
            (Self::Ollama, Item::Results(results)) => {
                each(results, |call, output| json!({"role": "tool", "tool_name": call.name, "content": output}))
            }
            (Self::Responses, Item::Results(results)) => each(
                results,
                |call, output| json!({"type": "function_call_output", "call_id": call.id, "output": output}),
            ),
            (Self::Anthropic, Item::Results(results)) => {
                vec![json!({"role": "user", "content": each(results, |call, output| {
                    json!({"type": "tool_result", "tool_use_id": call.id, "content": output})
                })})]
            }
            (Self::Gemini, Item::Results(results)) => {
                vec![json!({"role": "user", "parts": each(results, |call, output| {
                    json!({"functionResponse": {"id": call.id, "name": call.name, "response": {"output": output}}})
                })})]
            }
        }
    }

    /// What a successful reply or stream says. Panics on what a strict client would refuse.
    pub fn hear(self, body: &str) -> Say {
        let mut heard = Hearing::default();
        if let Ok(whole) = serde_json::from_str::<Value>(body) {
            heard.whole(self, &whole);
        } else {
            let prefix = if self == Self::Ollama { "" } else { "data: " };
            let data = body.lines().filter_map(|line| line.strip_prefix(prefix)).filter(|data| *data != "[DONE]");
            data.for_each(|data| heard.event(self, &serde_json::from_str(data).unwrap()));
            assert!(heard.ended, "the stream has no ending: {body}");
        }
        let calls = heard.calls.into_iter().map(|(call, text)| match text.as_str() {
            "" => call,
            text => Call { arguments: serde_json::from_str(text).unwrap(), ..call },
        });
        Say { text: heard.text, calls: calls.collect() }
    }
}

#[derive(Default)]
struct Hearing {
    text: String,
    /// Each call, and its arguments where they come as text.
    calls: Vec<(Call, String)>,
    blocks: usize,
    ended: bool,
}

impl Hearing {
    fn whole(&mut self, api: Api, reply: &Value) {
        let list = match api {
            Api::Chat => return self.message(&reply["choices"][0]["message"]),
            Api::Ollama => return self.message(&reply["message"]),
            Api::Responses => &reply["output"],
            Api::Anthropic => &reply["content"],
            Api::Gemini => &reply["candidates"][0]["content"]["parts"],
        };
        items(list).for_each(|(_, block)| self.block(block));
    }

    fn event(&mut self, api: Api, event: &Value) {
        match (api, event["type"].as_str().unwrap_or_default()) {
            (Api::Chat, _) => {
                self.message(&event["choices"][0]["delta"]);
                self.ended |= event["choices"][0]["finish_reason"].is_string();
            }
            (Api::Ollama, _) => {
                self.whole(api, event);
                self.ended |= event["done"] == true;
            }
            (Api::Gemini, _) => {
                self.whole(api, event);
                self.ended |= event["candidates"][0]["finishReason"].is_string();
            }
            (_, "response.output_item.done") => self.next_block(&event["output_index"], &event["item"]),
            (_, "content_block_start") => self.next_block(&event["index"], &event["content_block"]),
            (_, "content_block_delta") => self.more(&event["delta"]["text"], &event["delta"]["partial_json"]),
            (_, "response.completed" | "message_stop") => self.ended = true,
            _ => {}
        }
    }

    fn message(&mut self, message: &Value) {
        self.more(&message["content"], &Value::Null);
        for (_, call) in items(&message["tool_calls"]) {
            if call["id"].is_string() {
                assert!(call["index"].is_null() || call["index"] == self.calls.len(), "a gap in the call indexes");
                self.call(&call["id"], &call["function"]["name"], &call["function"]["arguments"]);
            }
            self.more(&Value::Null, &call["function"]["arguments"]);
        }
    }

    fn next_block(&mut self, index: &Value, block: &Value) {
        assert_eq!(*index, self.blocks, "a gap in the block indexes");
        self.blocks += 1;
        self.block(block);
    }

    fn block(&mut self, block: &Value) {
        let function = &block["functionCall"];
        match block["type"].as_str() {
            Some("function_call") => self.call(&block["call_id"], &block["name"], &Value::Null),
            Some("tool_use") => self.call(&block["id"], &block["name"], &block["input"]),
            _ if function.is_object() => self.call(&function["id"], &function["name"], &function["args"]),
            _ => items(&block["content"]).for_each(|(_, part)| self.block(part)),
        }
        self.more(&block["text"], &block["arguments"]);
    }

    fn call(&mut self, id: &Value, name: &Value, arguments: &Value) {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        self.calls.push((Call { id: text(id), name: text(name), arguments: arguments.clone() }, String::new()));
    }

    fn more(&mut self, text: &Value, arguments: &Value) {
        self.text += text.as_str().unwrap_or_default();
        if let Some(arguments) = arguments.as_str() {
            self.calls.last_mut().unwrap().1 += arguments;
        }
    }
}
