//! Gemini generateContent.

mod edit;
mod partial;
mod reply;
mod request;
mod stream;
mod synthetic;

use super::dialect::Dialect;

pub const DIALECT: Dialect = Dialect {
    history: "contents",
    lone_item: Some(b'{'),
    wrapper: Some("request"),
    keys: request::KEYS,
    max_temperature: 2.0,
    envelope: request::envelope,
    temperature: request::temperature,
    read_item: request::read_item,
    note: edit::note,
    hint: edit::hint,
    drop_thinking: |_, _| None,
    error: synthetic::error,
    text_reply: synthetic::text_reply,
    text_stream: synthetic::text_stream,
    read_reply: reply::read,
    notice: reply::notice,
    usage: reply::read_usage,
    events: || Box::new(stream::GeminiStream::default()),
    stop_sequences: reply::stop_sequences,
};
