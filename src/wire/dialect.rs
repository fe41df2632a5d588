//! What each API's folder provides for reading and changing requests and replies, and for answering locally.

use super::fields::Fields;
use super::json::Json;
use super::stream::Events;
use super::{
    Api, Bill, Edit, Envelope, Fault, Item, Request, Stamp, Transcript, anthropic, chat, gemini, ollama, responses,
};
use crate::conversation::Part;

/// One API's names and shapes.
pub struct Dialect {
    /// The top-level key of the history.
    pub history: &'static str,
    /// The first byte of a history that is one item rather than a list, where the API allows that.
    pub lone_item: Option<u8>,
    /// The key of an outer object's member that may hold the real request.
    pub wrapper: Option<&'static str>,
    /// The other top-level keys that are read.
    pub keys: &'static [&'static str],
    /// The highest temperature that the API accepts.
    pub max_temperature: f64,

    /// Reads the fields, given the request's target and the history's bytes.
    pub envelope: fn(&Fields<'_>, &str, &[u8]) -> Envelope,
    /// Finds the temperature.
    pub temperature: for<'a> fn(&Fields<'a>) -> Option<Json<'a>>,
    /// Reads one item of the history.
    pub read_item: for<'a> fn(Json<'a>, &mut Vec<Part<'a>>) -> Item,

    /// Adds a note to an item, or after it.
    pub note: fn(&Request<'_>, Json<'_>, &str) -> Option<Edit>,
    /// Adds a line to the system prompt.
    pub hint: fn(&Request<'_>, &str) -> Option<Edit>,
    /// Takes out of an item the reasoning that is tied to the history before it.
    pub drop_thinking: fn(&Request<'_>, Json<'_>) -> Option<Edit>,

    /// An error's body.
    pub error: fn(&Fault<'_>) -> serde_json::Value,
    /// A final message as one document.
    pub text_reply: fn(&Envelope, &str, Stamp) -> serde_json::Value,
    /// A final message as a stream.
    pub text_stream: fn(&Envelope, &str, Stamp) -> String,

    /// Reads a whole reply, given the bytes that it lies in. `None` if it is not one.
    pub read_reply: fn(&mut Transcript, Json<'_>, &[u8]) -> Option<()>,
    /// Adds a notice before the first call of a reply that has been read.
    pub notice: fn(&Transcript, Json<'_>, &[u8], &str, Stamp) -> Option<Edit>,
    /// Reads a usage object.
    pub usage: fn(Json<'_>) -> Bill,
    /// Starts reading a stream.
    pub events: fn() -> Box<dyn Events>,
    /// Finds a request's stop sequences, where a reply does not tell that it met one.
    pub stop_sequences: for<'a> fn(Json<'a>) -> Option<Json<'a>>,
}

impl Api {
    pub(super) fn dialect(self) -> &'static Dialect {
        match self {
            Self::Chat => &chat::DIALECT,
            Self::Responses => &responses::DIALECT,
            Self::Anthropic => &anthropic::DIALECT,
            Self::Gemini => &gemini::DIALECT,
            Self::Ollama => &ollama::DIALECT,
        }
    }
}
