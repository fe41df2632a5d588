//! Writes one reply in each API's forms.

use serde_json::{Value, json};

use crate::wire::Api;

#[derive(Clone, Debug)]
pub enum Piece {
    Reasoning(String),
    Text(String),
    /// A call to `read` with this path.
    Call(String),
}

pub struct Script {
    pub pieces: Vec<Piece>,
    /// The characters in each delta.
    pub delta: usize,
}

impl Script {
    pub fn new(pieces: impl IntoIterator<Item = Piece>) -> Self {
        Self { pieces: pieces.into_iter().collect(), delta: 40 }
    }

    pub fn text(text: &str) -> Self {
        Self::new([Piece::Text(text.into())])
    }

    /// One call for each character.
    pub fn calls(paths: &str) -> Self {
        Self::new(paths.chars().map(|path| Piece::Call(path.into())))
    }

    pub fn stream(&self, api: Api) -> String {
        self.frames(api).concat()
    }

    pub fn frames(&self, api: Api) -> Vec<String> {
        let frame = |event: &Value| match event["type"].as_str() {
            _ if api == Api::Ollama => format!("{event}\n"),
            Some(name) => format!("event: {name}\ndata: {event}\n\n"),
            None => format!("data: {event}\n\n"),
        };
        let events = match api {
            Api::Chat => self.chat(),
            Api::Responses => self.responses(),
            Api::Anthropic => self.anthropic(),
            Api::Gemini => self.gemini(),
            Api::Ollama => self.ollama(),
        };
        events.iter().map(frame).chain((api == Api::Chat).then(|| "data: [DONE]\n\n".into())).collect()
    }

    pub fn gemini_array(&self) -> String {
        format!("[{}\n]", self.gemini().iter().map(Value::to_string).collect::<Vec<_>>().join("\n,\n"))
    }

    pub fn plain(&self, api: Api) -> String {
        let wholes: Vec<Value> = self.numbered().map(|(n, piece)| piece.whole(api, n)).collect();
        match api {
            Api::Chat => {
                let mut message = json!({"role": "assistant", "content": null, "tool_calls": []});
                for (piece, whole) in self.pieces.iter().zip(wholes) {
                    match piece {
                        Piece::Reasoning(_) => message["reasoning"] = whole,
                        Piece::Text(_) => message["content"] = whole,
                        Piece::Call(_) => message["tool_calls"].as_array_mut().unwrap().push(whole),
                    }
                }
                let choice =
                    json!({"index": 0, "message": message, "finish_reason": self.reason("stop", "tool_calls")});
                json!({"id": "r1", "choices": [choice], "usage": {"prompt_tokens": 5, "completion_tokens": 3}})
            }
            Api::Responses => response("completed", &wholes),
            Api::Anthropic => message(&wholes, Some(self.reason("end_turn", "tool_use")), 3),
            Api::Gemini => candidate(&wholes, Some("STOP")),
            Api::Ollama => ollama_line(&self.pieces, true),
        }
        .to_string()
    }

    fn numbered(&self) -> impl Iterator<Item = (usize, &Piece)> {
        self.pieces.iter().enumerate()
    }

    fn reason(&self, without_calls: &'static str, with_calls: &'static str) -> &'static str {
        if self.pieces.iter().any(|piece| matches!(piece, Piece::Call(_))) { with_calls } else { without_calls }
    }

    fn deltas(&self, piece: &Piece) -> Vec<String> {
        let chars: Vec<char> = piece.content().chars().collect();
        chars.chunks(self.delta).map(String::from_iter).collect()
    }

    fn chat(&self) -> Vec<Value> {
        let chunk = |delta: Value| {
            let choice = json!({"index": 0, "delta": delta});
            json!({"id": "r1", "object": "chat.completion.chunk", "model": "m", "created": 1, "choices": [choice]})
        };
        let (mut deltas, mut index) = (vec![json!({"role": "assistant"})], 0);
        for (n, piece) in self.numbered() {
            if let Piece::Call(_) = piece {
                let function = json!({"name": "read", "arguments": ""});
                let call = json!({"index": index, "id": format!("c{n}"), "type": "function", "function": function});
                deltas.push(json!({"tool_calls": [call]}));
                index += 1;
            }
            deltas.extend(self.deltas(piece).iter().map(|delta| match piece {
                Piece::Reasoning(_) => json!({"reasoning": delta}),
                Piece::Text(_) => json!({"content": delta}),
                Piece::Call(_) => json!({"tool_calls": [{"index": index - 1, "function": {"arguments": delta}}]}),
            }));
        }
        let mut last = chunk(json!({}));
        last["choices"][0]["finish_reason"] = self.reason("stop", "tool_calls").into();
        last["usage"] = json!({"prompt_tokens": 5, "completion_tokens": 3});
        deltas.into_iter().map(chunk).chain([last]).collect()
    }

    fn responses(&self) -> Vec<Value> {
        let mut events = vec![json!({"type": "response.created", "response": response("in_progress", &[])})];
        let items: Vec<Value> = self.numbered().map(|(n, piece)| piece.whole(Api::Responses, n)).collect();
        for ((n, piece), item) in self.numbered().zip(&items) {
            let (kind, key, empty) = match piece {
                Piece::Reasoning(_) => ("response.reasoning_summary_text.delta", "summary", json!([])),
                Piece::Text(_) => ("response.output_text.delta", "content", json!([])),
                Piece::Call(_) => ("response.function_call_arguments.delta", "arguments", json!("")),
            };
            let mut added = item.clone();
            added[key] = empty;
            events.push(json!({"type": "response.output_item.added", "output_index": n, "item": added}));
            if let Piece::Text(_) = piece {
                let part = json!({"type": "output_text", "text": ""});
                events.push(
                    json!({"type": "response.content_part.added", "output_index": n, "content_index": 0, "part": part}),
                );
            }
            let delta = |delta| json!({"type": kind, "output_index": n, "content_index": 0, "delta": delta});
            events.extend(self.deltas(piece).into_iter().map(delta));
            events.push(json!({"type": "response.output_item.done", "output_index": n, "item": item}));
        }
        events.push(json!({"type": "response.completed", "response": response("completed", &items)}));
        for (number, event) in events.iter_mut().enumerate() {
            event["sequence_number"] = number.into();
        }
        events
    }

    fn anthropic(&self) -> Vec<Value> {
        let mut events = vec![json!({"type": "message_start", "message": message(&[], None, 1)})];
        for (n, piece) in self.numbered() {
            let (kind, field, key, empty) = match piece {
                Piece::Reasoning(_) => ("thinking_delta", "thinking", "thinking", json!("")),
                Piece::Text(_) => ("text_delta", "text", "text", json!("")),
                Piece::Call(_) => ("input_json_delta", "partial_json", "input", json!({})),
            };
            let mut block = piece.whole(Api::Anthropic, n);
            block[key] = empty;
            events.push(json!({"type": "content_block_start", "index": n, "content_block": block}));
            let delta =
                |delta| json!({"type": "content_block_delta", "index": n, "delta": {"type": kind, field: delta}});
            events.extend(self.deltas(piece).into_iter().map(delta));
            events.push(json!({"type": "content_block_stop", "index": n}));
        }
        let delta = json!({"stop_reason": self.reason("end_turn", "tool_use")});
        events.push(json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": 3}}));
        events.push(json!({"type": "message_stop"}));
        events
    }

    fn ollama(&self) -> Vec<Value> {
        let pieces = self.pieces.iter().flat_map(|piece| match piece {
            Piece::Reasoning(_) => self.deltas(piece).into_iter().map(Piece::Reasoning).collect(),
            Piece::Text(_) => self.deltas(piece).into_iter().map(Piece::Text).collect(),
            Piece::Call(path) => vec![Piece::Call(path.clone())],
        });
        pieces.map(|piece| ollama_line(&[piece], false)).chain([ollama_line(&[], true)]).collect()
    }

    fn gemini(&self) -> Vec<Value> {
        let parts = self.pieces.iter().flat_map(|piece| match piece {
            Piece::Reasoning(_) => self.deltas(piece).iter().map(|it| json!({"text": it, "thought": true})).collect(),
            Piece::Text(_) => self.deltas(piece).iter().map(|it| json!({"text": it})).collect(),
            Piece::Call(_) => vec![piece.whole(Api::Gemini, 0)],
        });
        parts.map(|part| candidate(&[part], None)).chain([candidate(&[json!({"text": ""})], Some("STOP"))]).collect()
    }
}

impl Piece {
    fn content(&self) -> String {
        match self {
            Self::Reasoning(text) | Self::Text(text) => text.clone(),
            Self::Call(path) => json!({"path": path}).to_string(),
        }
    }

    fn whole(&self, api: Api, n: usize) -> Value {
        let (id, content) = (format!("c{n}"), self.content());
        match (api, self) {
            (Api::Chat, Self::Call(_)) => {
                json!({"id": id, "type": "function", "function": {"name": "read", "arguments": content}})
            }
            (Api::Ollama, Self::Call(path)) => {
                json!({"id": id, "function": {"name": "read", "arguments": {"path": path}}})
            }
            (Api::Chat | Api::Ollama, _) => content.into(),
            (Api::Responses, Self::Reasoning(_)) => {
                json!({"type": "reasoning", "id": id, "summary": [{"text": content}]})
            }
            (Api::Responses, Self::Text(_)) => {
                let parts = json!([{"type": "output_text", "text": content}]);
                json!({"type": "message", "id": id, "role": "assistant", "phase": "commentary", "content": parts})
            }
            (Api::Responses, Self::Call(_)) => {
                json!({"type": "function_call", "call_id": id, "name": "read", "arguments": content})
            }
            (Api::Anthropic, Self::Reasoning(_)) => json!({"type": "thinking", "thinking": content, "signature": "s"}),
            (Api::Anthropic, Self::Text(_)) => json!({"type": "text", "text": content}),
            (Api::Anthropic, Self::Call(path)) => {
                json!({"type": "tool_use", "id": id, "name": "read", "input": {"path": path}})
            }
            (Api::Gemini, Self::Reasoning(_)) => json!({"text": content, "thought": true}),
            (Api::Gemini, Self::Text(_)) => json!({"text": content}),
            (Api::Gemini, Self::Call(path)) => json!({"functionCall": {"name": "read", "args": {"path": path}}}),
        }
    }
}

fn ollama_line(pieces: &[Piece], done: bool) -> Value {
    let mut message = json!({"role": "assistant", "content": "", "tool_calls": []});
    for (n, piece) in pieces.iter().enumerate() {
        let whole = piece.whole(Api::Ollama, n);
        match piece {
            Piece::Reasoning(_) => message["thinking"] = whole,
            Piece::Text(_) => message["content"] = whole,
            Piece::Call(_) => message["tool_calls"].as_array_mut().unwrap().push(whole),
        }
    }
    if !done {
        return json!({"model": "m", "message": message, "done": false});
    }
    json!({"model": "m", "message": message, "done": true, "done_reason": "stop", "prompt_eval_count": 5, "eval_count": 3})
}

fn response(status: &str, output: &[Value]) -> Value {
    let usage = (status == "completed").then(|| json!({"input_tokens": 5, "output_tokens": 3}));
    json!({"id": "r1", "model": "m", "created_at": 1, "status": status, "output": output, "usage": usage})
}

fn message(content: &[Value], stop_reason: Option<&str>, output_tokens: u64) -> Value {
    let usage = json!({"input_tokens": 2, "cache_read_input_tokens": 3, "output_tokens": output_tokens});
    json!({"id": "r1", "role": "assistant", "content": content, "stop_reason": stop_reason, "usage": usage})
}

fn candidate(parts: &[Value], finish: Option<&str>) -> Value {
    let usage = json!({"promptTokenCount": 5, "candidatesTokenCount": 2, "thoughtsTokenCount": 1});
    let candidate = json!({"content": {"role": "model", "parts": parts}, "finishReason": finish});
    json!({"responseId": "r1", "candidates": [candidate], "usageMetadata": usage})
}
