//! The Responses replies that the proxy writes itself.

use serde_json::{Value, json};

use super::request::HALT_ID;
use crate::wire::synthetic::event_stream;
use crate::wire::{Envelope, Stamp};

pub fn text_reply(envelope: &Envelope, text: &str, stamp: Stamp) -> Value {
    let mut response = response(envelope, stamp, "completed", &[message(stamp, "completed", &[part(text)])]);
    response["usage"] = json!({
        "input_tokens": 0,
        "output_tokens": 0,
        "total_tokens": 0,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    });
    response
}

pub fn text_stream(envelope: &Envelope, text: &str, stamp: Stamp) -> String {
    let of_item = |kind: &str, item: Value| json!({"type": kind, "output_index": 0, "item": item});
    let of_part = |kind: &str, mut event: Value| {
        event["type"] = kind.into();
        event["item_id"] = message_id(stamp).into();
        event["output_index"] = 0.into();
        event["content_index"] = 0.into();
        event
    };
    let events = [
        json!({"type": "response.created", "response": response(envelope, stamp, "in_progress", &[])}),
        of_item("response.output_item.added", message(stamp, "in_progress", &[])),
        of_part("response.content_part.added", json!({"part": part("")})),
        of_part("response.output_text.delta", json!({"delta": text, "logprobs": []})),
        of_part("response.output_text.done", json!({"text": text, "logprobs": []})),
        of_part("response.content_part.done", json!({"part": part(text)})),
        of_item("response.output_item.done", message(stamp, "completed", &[part(text)])),
        json!({"type": "response.completed", "response": text_reply(envelope, text, stamp)}),
    ];
    event_stream(events.into_iter().enumerate().map(|(number, mut event)| {
        event["sequence_number"] = number.into();
        event
    }))
}

fn response(envelope: &Envelope, stamp: Stamp, status: &str, output: &[Value]) -> Value {
    json!({
        "id": format!("resp_loopfuse{:016x}", stamp.id),
        "object": "response",
        "created_at": stamp.unix_seconds,
        "status": status,
        "model": envelope.model,
        "error": null,
        "incomplete_details": null,
        "tools": [],
        "tool_choice": "auto",
        "parallel_tool_calls": true,
        "output": output,
    })
}

fn message(stamp: Stamp, status: &str, content: &[Value]) -> Value {
    json!({"type": "message", "id": message_id(stamp), "role": "assistant", "status": status, "content": content})
}

fn message_id(stamp: Stamp) -> String {
    format!("{HALT_ID}{:016x}", stamp.id)
}

fn part(text: &str) -> Value {
    json!({"type": "output_text", "text": text, "annotations": []})
}
