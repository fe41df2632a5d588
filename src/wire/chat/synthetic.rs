//! The Chat Completions replies that the proxy writes itself.

use serde_json::{Value, json};

use crate::wire::synthetic::event_stream;
use crate::wire::{Envelope, Fault, Stamp, Usage};

/// The last event of a stream.
pub const DONE: &str = "data: [DONE]\n\n";

/// Responses has the same errors.
pub fn error(fault: &Fault<'_>) -> Value {
    let kind = match fault.status {
        401 => "authentication_error",
        403 => "permission_error",
        429 => "rate_limit_error",
        500.. => "server_error",
        _ => "invalid_request_error",
    };
    json!({"error": {"message": fault.message, "type": kind, "param": null, "code": fault.code}})
}

pub fn text_reply(envelope: &Envelope, text: &str, stamp: Stamp) -> Value {
    let choice = json!({"index": 0, "message": message(envelope, text), "finish_reason": "stop"});
    with_usage(completion("chat.completion", envelope, stamp, &[choice]), Usage::default())
}

pub fn text_stream(envelope: &Envelope, text: &str, stamp: Stamp) -> String {
    let chunk = |choices: &[Value]| completion("chat.completion.chunk", envelope, stamp, choices);
    let said = chunk(&[json!({"index": 0, "delta": message(envelope, text), "finish_reason": null})]);
    let finished = chunk(&[json!({"index": 0, "delta": {}, "finish_reason": "stop"})]);
    let usage = envelope.form.stream_usage.then(|| with_usage(chunk(&[]), Usage::default()));
    event_stream([said, finished].into_iter().chain(usage)) + DONE
}

/// In thinking mode, DeepSeek refuses a history in which any reply lacks its reasoning.
fn message(envelope: &Envelope, text: &str) -> Value {
    let mut message = json!({"role": "assistant", "content": text});
    if envelope.form.echoes_reasoning {
        message["reasoning_content"] = "A proxy wrote this reply.".into();
    }
    message
}

fn completion(object: &str, envelope: &Envelope, stamp: Stamp, choices: &[Value]) -> Value {
    json!({
        "id": format!("chatcmpl-loopfuse{:016x}", stamp.id),
        "object": object,
        "created": stamp.unix_seconds,
        "model": envelope.model,
        "choices": choices,
    })
}

pub fn with_usage(mut completion: Value, Usage { input, output, .. }: Usage) -> Value {
    let total = input.saturating_add(output);
    completion["usage"] = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": total});
    completion
}
