//! What a scripted model says, as a body or a stream in each API.

use serde_json::{Value, json};

use super::Api;

/// Characters per streamed delta.
const DELTA: usize = 40;

/// A tool call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// Left empty in a script: the upstream numbers its calls.
    pub id: String,
    pub name: String,
    pub arguments: Value,
}

/// One reply. It always reports 10 input and 5 output tokens.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Say {
    pub text: String,
    pub calls: Vec<Call>,
}

impl Say {
    pub fn text(text: &str) -> Self {
        Self { text: text.to_owned(), calls: Vec::new() }
    }

    /// A call of `bash`.
    pub fn run(command: &str) -> Self {
        Self::default().and_call("bash", json!({"command": command}))
    }

    pub fn and_call(mut self, name: &str, arguments: Value) -> Self {
        self.calls.push(Call { id: String::new(), name: name.to_owned(), arguments });
        self
    }

    /// The same with call ids that no other reply than the `number`-th has.
    pub fn numbered(&self, number: usize) -> Self {
        let numbered = |(index, call): (usize, &Call)| Call { id: format!("call_{number}_{index}"), ..call.clone() };
        Self { text: self.text.clone(), calls: self.calls.iter().enumerate().map(numbered).collect() }
    }

    /// The model's content in the API's shape: a message, output items, blocks or parts.
    pub fn content(&self, api: Api) -> Value {
        let text = Some(&self.text).filter(|text| !text.is_empty() || self.calls.is_empty());
        let list = |text: Option<Value>, call: fn(&Call) -> Value| {
            text.into_iter().chain(self.calls.iter().map(call)).collect()
        };
        match api {
            Api::Chat if self.calls.is_empty() => json!({"role": "assistant", "content": text}),
            Api::Chat => json!({"role": "assistant", "content": text, "tool_calls": list(None, |call| {
                json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments.to_string()}})
            })}),
            Api::Ollama => json!({"role": "assistant", "content": self.text, "tool_calls": list(None, |call| {
                json!({"id": call.id, "function": {"name": call.name, "arguments": call.arguments}})
            })}),
            Api::Responses => list(
                text.map(|text| json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})),
                |call| json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments.to_string()}),
            ),
            Api::Anthropic => list(text.map(|text| json!({"type": "text", "text": text})), |call| {
                json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments})
            }),
            Api::Gemini => list(text.map(|text| json!({"text": text})), |call| {
                json!({"functionCall": {"id": call.id, "name": call.name, "args": call.arguments}})
            }),
        }
    }

    /// The whole reply to the `number`-th request.
    pub fn body(&self, api: Api, number: usize) -> Value {
        let content = self.numbered(number).content(api);
        let (id, usage) = (format!("reply_{number}"), json!({"input_tokens": 10, "output_tokens": 5}));
        match api {
            Api::Chat => json!({"id": id, "object": "chat.completion", "model": "m",
                "choices": [{"index": 0, "message": content, "finish_reason": self.ending("stop", "tool_calls")}],
                "usage": {"prompt_tokens": 10, "completion_tokens": 5}}),
            Api::Responses => {
                json!({"id": id, "object": "response", "status": "completed", "model": "m", "output": content, "usage": usage})
            }
            Api::Anthropic => {
                json!({"id": id, "type": "message", "role": "assistant", "model": "m", "content": content,
                "stop_reason": self.ending("end_turn", "tool_use"), "usage": usage})
            }
            Api::Ollama => json!({"model": "m", "message": content, "done": true, "done_reason": "stop",
                "prompt_eval_count": 10, "eval_count": 5}),
            Api::Gemini => {
                json!({"candidates": [{"content": {"role": "model", "parts": content}, "finishReason": "STOP"}],
                "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5}})
            }
        }
    }

    /// The same as the frames of a stream.
    pub fn events(&self, api: Api, number: usize) -> Vec<String> {
        let body = self.body(api, number);
        let data = |event: &Value| format!("data: {event}\n\n");
        let named = |event: &Value| format!("event: {}\n{}", event["type"].as_str().unwrap(), data(event));
        match api {
            Api::Chat => self.chat_events(&body).iter().map(data).chain(["data: [DONE]\n\n".to_owned()]).collect(),
            Api::Responses => self.responses_events(&body).iter().map(named).collect(),
            Api::Anthropic => self.anthropic_events(&body).iter().map(named).collect(),
            Api::Gemini => self.gemini_events(&body).iter().map(data).collect(),
            Api::Ollama => self.ollama_lines(&body).iter().map(|line| format!("{line}\n")).collect(),
        }
    }

    fn ending<'a>(&self, plain: &'a str, with_calls: &'a str) -> &'a str {
        if self.calls.is_empty() { plain } else { with_calls }
    }

    fn deltas(&self) -> Vec<String> {
        self.text.chars().collect::<Vec<_>>().chunks(DELTA).map(String::from_iter).collect()
    }

    fn chat_events(&self, body: &Value) -> Vec<Value> {
        let chunk = |delta: Value, finish: &Value| json!({"id": body["id"], "object": "chat.completion.chunk", "model": "m", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]});
        let mut deltas = vec![json!({"role": "assistant"})];
        deltas.extend(self.deltas().iter().map(|text| json!({"content": text})));
        for (index, call) in items(&body["choices"][0]["message"]["tool_calls"]) {
            let function = json!({"name": call["function"]["name"], "arguments": ""});
            deltas.push(
                json!({"tool_calls": [{"index": index, "id": call["id"], "type": "function", "function": function}]}),
            );
            deltas.push(
                json!({"tool_calls": [{"index": index, "function": {"arguments": call["function"]["arguments"]}}]}),
            );
        }
        let mut last = chunk(json!({}), &body["choices"][0]["finish_reason"]);
        last["usage"] = body["usage"].clone();
        deltas.into_iter().map(|delta| chunk(delta, &Value::Null)).chain([last]).collect()
    }

    fn responses_events(&self, body: &Value) -> Vec<Value> {
        let started =
            json!({"id": body["id"], "object": "response", "status": "in_progress", "model": "m", "output": []});
        let mut events = vec![json!({"type": "response.created", "response": started})];
        for (index, item) in items(&body["output"]) {
            let (mut opening, is_text) = (item.clone(), item["type"] == "message");
            if is_text {
                opening["content"] = json!([]);
            } else {
                opening["arguments"] = json!("");
            }
            events.push(json!({"type": "response.output_item.added", "output_index": index, "item": opening}));
            if is_text {
                let part = json!({"type": "output_text", "text": ""});
                events.push(json!({"type": "response.content_part.added", "output_index": index, "content_index": 0, "part": part}));
                events.extend(self.deltas().iter().map(|text| {
                    json!({"type": "response.output_text.delta", "output_index": index, "content_index": 0, "delta": text})
                }));
            } else {
                events.push(json!({"type": "response.function_call_arguments.delta", "output_index": index, "delta": item["arguments"]}));
            }
            events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
        }
        events.push(json!({"type": "response.completed", "response": body}));
        events
    }

    fn anthropic_events(&self, body: &Value) -> Vec<Value> {
        let mut started = body.clone();
        (started["content"], started["stop_reason"]) = (json!([]), Value::Null);
        let mut events = vec![json!({"type": "message_start", "message": started})];
        for (index, block) in items(&body["content"]) {
            let mut opening = block.clone();
            let deltas = if block["type"] == "text" {
                opening["text"] = json!("");
                self.deltas().iter().map(|text| json!({"type": "text_delta", "text": text})).collect()
            } else {
                opening["input"] = json!({});
                vec![json!({"type": "input_json_delta", "partial_json": block["input"].to_string()})]
            };
            events.push(json!({"type": "content_block_start", "index": index, "content_block": opening}));
            events.extend(
                deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
            );
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        events.push(
            json!({"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": body["usage"]}),
        );
        events.push(json!({"type": "message_stop"}));
        events
    }

    fn ollama_lines(&self, body: &Value) -> Vec<Value> {
        let texts = self.deltas().into_iter().map(|text| json!({"role": "assistant", "content": text}));
        let calls = items(&body["message"]["tool_calls"])
            .map(|(_, call)| json!({"role": "assistant", "content": "", "tool_calls": [call]}));
        let mut last = body.clone();
        last["message"] = json!({"role": "assistant", "content": ""});
        texts
            .chain(calls)
            .map(|message| json!({"model": "m", "message": message, "done": false}))
            .chain([last])
            .collect()
    }

    fn gemini_events(&self, body: &Value) -> Vec<Value> {
        let calls = items(&body["candidates"][0]["content"]["parts"])
            .map(|(_, part)| part.clone())
            .filter(|part| part["text"].is_null());
        let parts = self.deltas().into_iter().map(|text| json!({"text": text})).chain(calls);
        let mut last = body.clone();
        last["candidates"][0]["content"]["parts"] = json!([{"text": ""}]);
        parts
            .map(|part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]}))
            .chain([last])
            .collect()
    }
}

/// The elements of an array, or none, with their indexes.
pub fn items(list: &Value) -> impl Iterator<Item = (usize, &Value)> {
    list.as_array().into_iter().flatten().enumerate()
}
