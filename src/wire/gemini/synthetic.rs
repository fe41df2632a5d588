//! The Gemini replies that the proxy writes itself.

use serde_json::{Value, json};

use crate::wire::synthetic::event_stream;
use crate::wire::{Envelope, Fault, Stamp, Usage};

pub fn error(fault: &Fault<'_>) -> Value {
    let status = match fault.status {
        401 => "UNAUTHENTICATED",
        403 => "PERMISSION_DENIED",
        404 => "NOT_FOUND",
        408 | 504 => "DEADLINE_EXCEEDED",
        502 | 503 => "UNAVAILABLE",
        500.. => "INTERNAL",
        _ => "INVALID_ARGUMENT",
    };
    let detail =
        json!({"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": fault.code, "domain": "loopfuse"});
    json!({"error": {"code": fault.status, "message": fault.message, "status": status, "details": [detail]}})
}

pub fn text_reply(envelope: &Envelope, text: &str, stamp: Stamp) -> Value {
    last_chunk(envelope, &format!("loopfuse{:016x}", stamp.id), text, Usage::default())
}

/// A whole reply, or the chunk that finishes a stream.
pub fn last_chunk(envelope: &Envelope, id: &str, text: &str, Usage { input, output, .. }: Usage) -> Value {
    let total = input.saturating_add(output);
    let reply = json!({
        "candidates": [{"index": 0, "content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": input, "candidatesTokenCount": output, "totalTokenCount": total},
        "modelVersion": envelope.model,
        "responseId": id,
    });
    if envelope.form.wrapped { json!({"response": reply}) } else { reply }
}

pub fn text_stream(envelope: &Envelope, text: &str, stamp: Stamp) -> String {
    event_stream([text_reply(envelope, text, stamp)])
}
