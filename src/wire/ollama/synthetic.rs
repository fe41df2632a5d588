//! The Ollama replies that the proxy writes itself.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::wire::{Envelope, Fault, Stamp, Usage};

/// Ollama's own errors have no code, and its clients pass over one.
pub fn error(fault: &Fault<'_>) -> Value {
    json!({"error": fault.message, "code": fault.code})
}

pub fn text_reply(envelope: &Envelope, text: &str, stamp: Stamp) -> Value {
    last_line(envelope, text, Usage::default(), stamp)
}

pub fn text_stream(envelope: &Envelope, text: &str, stamp: Stamp) -> String {
    // Clients may read no text from the last line, where Ollama puts none.
    format!("{}\n{}\n", line(envelope, text, stamp), text_reply(envelope, "", stamp))
}

/// A line in the middle of a stream.
pub fn line(envelope: &Envelope, text: &str, stamp: Stamp) -> Value {
    let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(stamp.unix_seconds));
    let message = json!({"role": "assistant", "content": text});
    json!({"model": envelope.model, "created_at": time.to_string(), "message": message, "done": false})
}

/// A whole reply, or the line that finishes a stream.
pub fn last_line(envelope: &Envelope, text: &str, usage: Usage, stamp: Stamp) -> Value {
    let mut last = line(envelope, text, stamp);
    last["done"] = true.into();
    last["done_reason"] = "stop".into();
    last["prompt_eval_count"] = usage.input.into();
    last["eval_count"] = usage.output.into();
    last
}
