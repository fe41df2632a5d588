//! Ollama's own chat API. Its messages are close to those of Chat Completions, and its stream is JSON Lines.

mod edit;
mod reply;
mod request;
mod stream;
mod synthetic;

use super::chat;
use super::dialect::Dialect;

pub const DIALECT: Dialect = Dialect {
    history: "messages",
    lone_item: None,
    wrapper: None,
    keys: request::KEYS,
    max_temperature: 2.0,
    envelope: request::envelope,
    temperature: |fields| fields.inner("options", "temperature"),
    read_item: request::read_item,
    note: chat::DIALECT.note,
    hint: edit::hint,
    drop_thinking: |_, _| None,
    error: synthetic::error,
    text_reply: synthetic::text_reply,
    text_stream: synthetic::text_stream,
    read_reply: reply::read,
    notice: reply::notice,
    usage: reply::usage,
    events: || Box::new(stream::OllamaStream),
    stop_sequences: |request| request.get("options")?.get("stop"),
};
