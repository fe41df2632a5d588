//! The Responses replies that the proxy writes itself.

use serde_json::{Value, json};

use super::request::HALT_ID;
use crate::wire::synthetic::event_stream;
use crate::wire::{Envelope, Stamp, Usage};

pub fn text_reply(envelope: &Envelope, text: &str, stamp: Stamp) -> Value {
    with_usage(response(envelope, stamp, "completed", &[halt_message(stamp).finished(&[text])]), Usage::default())
}

pub fn text_stream(envelope: &Envelope, text: &str, stamp: Stamp) -> String {
    let created = json!({"type": "response.created", "response": response(envelope, stamp, "in_progress", &[])});
    let completed = json!({"type": "response.completed", "response": text_reply(envelope, text, stamp)});
    numbered([created].into_iter().chain(halt_message(stamp).events(text)).chain([completed]), 0)
}

/// Writes events with sequence numbers from `first` on.
pub fn numbered(events: impl IntoIterator<Item = Value>, first: u64) -> String {
    event_stream(events.into_iter().zip(0..).map(|(mut event, offset)| {
        event["sequence_number"] = first.saturating_add(offset).into();
        event
    }))
}

pub fn with_usage(mut response: Value, Usage { input, output, .. }: Usage) -> Value {
    response["usage"] = json!({
        "input_tokens": input,
        "output_tokens": output,
        "total_tokens": input.saturating_add(output),
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    });
    response
}

pub fn response(envelope: &Envelope, stamp: Stamp, status: &str, output: &[Value]) -> Value {
    json!({
        "id": response_id(stamp),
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

pub fn response_id(stamp: Stamp) -> String {
    format!("resp_loopfuse{:016x}", stamp.id)
}

fn halt_message(stamp: Stamp) -> MessageItem {
    MessageItem::new(&format!("{HALT_ID}{:016x}", stamp.id), 0)
}

/// A message item, as the object that is added to the output, and its index there.
pub struct MessageItem {
    pub item: Value,
    pub index: u64,
}

impl MessageItem {
    pub fn new(id: &str, index: u64) -> Self {
        Self {
            item: json!({"type": "message", "id": id, "role": "assistant", "status": "in_progress", "content": []}),
            index,
        }
    }

    /// The item once it is done, with one part for each text.
    pub fn finished(&self, texts: &[&str]) -> Value {
        let mut item = self.item.clone();
        item["status"] = "completed".into();
        item["content"] = texts.iter().copied().map(part).collect();
        item
    }

    /// All events of a message that says `text`.
    pub fn events(&self, text: &str) -> Vec<Value> {
        let added = json!({"type": "response.output_item.added", "output_index": self.index, "item": self.item});
        let mut events = vec![added, self.of_part("response.content_part.added", 0, json!({"part": part("")}))];
        events.extend(self.closing(&[text], text));
        events
    }

    /// The events that bring the last of `texts` to its end with `delta`, and finish the item.
    pub fn closing(&self, texts: &[&str], delta: &str) -> Vec<Value> {
        let (last, text) = (texts.len().saturating_sub(1), texts.last().copied().unwrap_or_default());
        vec![
            self.of_part("response.output_text.delta", last, json!({"delta": delta, "logprobs": []})),
            self.of_part("response.output_text.done", last, json!({"text": text, "logprobs": []})),
            self.of_part("response.content_part.done", last, json!({"part": part(text)})),
            json!({"type": "response.output_item.done", "output_index": self.index, "item": self.finished(texts)}),
        ]
    }

    fn of_part(&self, kind: &str, part: usize, mut event: Value) -> Value {
        event["type"] = kind.into();
        event["item_id"] = self.item["id"].clone();
        event["output_index"] = self.index.into();
        event["content_index"] = part.into();
        event
    }
}

fn part(text: &str) -> Value {
    json!({"type": "output_text", "text": text, "annotations": []})
}
