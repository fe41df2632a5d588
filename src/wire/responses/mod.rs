//! OpenAI Responses.

mod edit;
mod reply;
mod request;
mod stream;
mod synthetic;

use super::dialect::Dialect;

pub const DIALECT: Dialect = Dialect {
    history: "input",
    lone_item: Some(b'"'),
    wrapper: None,
    keys: request::KEYS,
    max_temperature: 2.0,
    envelope: request::envelope,
    temperature: |fields| fields.get("temperature"),
    read_item: request::read_item,
    note: |request, anchor, text| Some(edit::note(request, anchor, text)),
    hint: edit::hint,
    drop_thinking: |_, _| None,
    error: super::chat::error,
    text_reply: synthetic::text_reply,
    text_stream: synthetic::text_stream,
    read_reply: reply::read,
    notice: reply::notice,
    usage: reply::read_usage,
    events: || Box::new(stream::Items::default()),
    stop_sequences: |_| None,
};
