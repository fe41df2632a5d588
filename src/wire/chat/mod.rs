//! OpenAI Chat Completions, and the many servers that imitate it.

mod edit;
mod reply;
mod request;
mod stream;
mod synthetic;

use super::dialect::Dialect;

pub use reply::add_line;
pub use request::{forces_tool, tool_call};
pub use synthetic::error;

pub const DIALECT: Dialect = Dialect {
    history: "messages",
    lone_item: None,
    wrapper: None,
    keys: request::KEYS,
    max_temperature: 2.0,
    envelope: request::envelope,
    temperature: |fields| fields.get("temperature"),
    read_item: request::read_item,
    note: edit::note,
    hint: edit::hint,
    drop_thinking: edit::drop_thinking,
    error: synthetic::error,
    text_reply: synthetic::text_reply,
    text_stream: synthetic::text_stream,
    read_reply: reply::read,
    notice: reply::notice,
    usage: reply::read_usage,
    events: || Box::new(stream::ChatStream),
    stop_sequences: |request| request.get("stop"),
};
