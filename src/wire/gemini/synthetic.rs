//! The Gemini replies that the proxy writes itself.

use serde_json::{Value, json};

use crate::wire::synthetic::event_stream;
use crate::wire::{Envelope, Fault, Stamp};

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
    let reply = json!({
        "candidates": [{"index": 0, "content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 0, "candidatesTokenCount": 0, "totalTokenCount": 0},
        "modelVersion": envelope.model,
        "responseId": format!("loopfuse{:016x}", stamp.id),
    });
    if envelope.wrapped { json!({"response": reply}) } else { reply }
}

pub fn text_stream(envelope: &Envelope, text: &str, stamp: Stamp) -> String {
    event_stream([text_reply(envelope, text, stamp)])
}
