//! Anthropic Messages.

mod edit;
mod reply;
mod request;
mod stream;
mod synthetic;

pub(super) use self::edit::with_cache_marker;
use super::dialect::Dialect;

pub const DIALECT: Dialect = Dialect {
    history: "messages",
    lone_item: None,
    wrapper: None,
    keys: request::KEYS,
    max_temperature: 1.0,
    envelope: request::envelope,
    temperature: |fields| fields.get("temperature"),
    read_item: request::read_item,
    note: edit::note,
    hint: edit::hint,
    drop_thinking: edit::drop_thinking,
    error: synthetic::error,
    text_reply: synthetic::text_reply,
    text_stream: synthetic::text_stream,
    read_reply: reply::read_message,
    notice: reply::notice,
    usage: reply::read_usage,
    events: || Box::new(stream::Blocks::default()),
    stop_sequences: |_| None,
};
