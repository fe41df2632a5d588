//! The Anthropic Messages replies that the proxy writes itself.

use serde_json::{Value, json};

use crate::wire::synthetic::event_stream;
use crate::wire::{Envelope, Fault, Stamp};

pub fn error(fault: &Fault<'_>) -> Value {
    let kind = match fault.status {
        401 => "authentication_error",
        403 => "permission_error",
        404 => "not_found_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        529 => "overloaded_error",
        504 => "timeout_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    json!({"type": "error", "error": {"type": kind, "message": fault.message, "code": fault.code}})
}

pub fn text_reply(envelope: &Envelope, text: &str, stamp: Stamp) -> Value {
    message(envelope, stamp, &[json!({"type": "text", "text": text})], Some("end_turn"))
}

pub fn text_stream(envelope: &Envelope, text: &str, stamp: Stamp) -> String {
    let start = json!({"type": "message_start", "message": message(envelope, stamp, &[], None)});
    event_stream([start].into_iter().chain(text_block(0, text)).chain(message_end("end_turn", 0)))
}

/// The events of a text block: its start, its only delta and its stop.
pub fn text_block(index: u64, text: &str) -> [Value; 3] {
    [
        json!({"type": "content_block_start", "index": index, "content_block": {"type": "text", "text": ""}}),
        json!({"type": "content_block_delta", "index": index, "delta": {"type": "text_delta", "text": text}}),
        json!({"type": "content_block_stop", "index": index}),
    ]
}

/// The events after the last block.
pub fn message_end(stop_reason: &str, output_tokens: u64) -> [Value; 2] {
    let delta = json!({"stop_reason": stop_reason, "stop_sequence": null});
    [
        json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": output_tokens}}),
        json!({"type": "message_stop"}),
    ]
}

fn message(envelope: &Envelope, stamp: Stamp, content: &[Value], stop_reason: Option<&str>) -> Value {
    json!({
        "id": format!("msg_loopfuse{:016x}", stamp.id),
        "type": "message",
        "role": "assistant",
        "model": envelope.model,
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": null,
        "usage": {"input_tokens": 0, "output_tokens": 0},
    })
}
