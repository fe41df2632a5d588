//! Reads a stream frame by frame, and writes what it takes to change or end one, in any API.

mod frame;
mod keep_alive;
mod reader;

pub use frame::{BodyShape, Framer, Framing};
pub use keep_alive::KeepAlive;
pub use reader::StreamReader;

use serde_json::Value;

use super::json::Json;
use super::synthetic::event_stream;
use super::{Edit, Envelope, Fault, Stamp, Transcript};

/// A frame that most clients pass over.
pub const COMMENT: &str = ": keep-alive\n\n";

/// What the proxy's own events are made from, besides the transcript.
#[derive(Debug)]
pub struct StreamContext {
    pub envelope: Envelope,
    pub stamp: Stamp,
}

/// A notice in a stream: events that go before the first call's event, and changes to that event.
#[derive(Debug, Default)]
pub struct Announcement {
    pub events: String,
    pub edits: Vec<Edit>,
}

/// One API's stream. Each `event` lies in `data`, and what is written is server-sent events.
pub trait Events: Send + Sync {
    /// Adds an event to the transcript.
    fn read(&mut self, said: &mut Transcript, event: Json<'_>, data: &[u8]);

    /// Whether `event` came only because the usage was asked for.
    fn is_only_usage(&self, _event: Json<'_>) -> bool {
        false
    }

    /// Puts a notice before the first call. `said` is as it was before the event that opens it.
    fn announce(&mut self, said: &mut Transcript, opening: &FirstCall<'_>, notice: &str, stamp: Stamp) -> Announcement;

    /// Makes room in an event for the events that an announcement added.
    fn renumber(&self, _event: Json<'_>, _data: &[u8]) -> Vec<Edit> {
        Vec::new()
    }

    /// Whether events need [`renumber`](Self::renumber).
    fn is_shifted(&self) -> bool {
        false
    }

    /// The events that finish the stream here, as if the model had stopped. `None` where no such ending is valid.
    fn end(&self, said: &Transcript, notice: Option<&str>, context: &StreamContext) -> Option<String>;

    /// The event that ends the stream with an error.
    fn error(&self, said: &Transcript, fault: &Fault<'_>, _context: &StreamContext) -> String {
        event_stream([(said.api.dialect().error)(fault)])
    }

    /// The event that ends the stream with the provider's own `error` object, which came with `status`.
    fn refusal(&self, said: &Transcript, status: u16, error: Value, _context: &StreamContext) -> String {
        let mut event = (said.api.dialect().error)(&Fault { status, code: "", message: "" });
        event["error"] = error;
        event_stream([event])
    }

    /// What keeps a client waiting, the `number`th time, before any event of the reply.
    fn beat(&self, _number: u64, _context: &StreamContext) -> String {
        COMMENT.into()
    }

    /// Whether beats begin a reply of their own, which the real one must then continue.
    fn beats_begin_reply(&self, _context: &StreamContext) -> bool {
        false
    }

    /// Fits an event of the reply to the `beats` that began it. `None` drops the event.
    fn after_beats(&self, _event: Json<'_>, _data: &[u8], _beats: u64, _context: &StreamContext) -> Option<Vec<Edit>> {
        Some(Vec::new())
    }
}

/// The event that opens a stream's first call.
#[derive(Debug)]
pub struct FirstCall<'a> {
    pub event: Json<'a>,
    pub data: &'a [u8],
    /// Where in `data` the call begins.
    pub call: usize,
}

/// The edit that adds `by` to a number, if it is at least `from`.
pub fn raise(number: Option<Json<'_>>, data: &[u8], from: u64, by: u64) -> Option<Edit> {
    let old = number?.as_u64().filter(|&old| old >= from)?;
    Some(Edit::replace(data, number?, old.saturating_add(by).to_string()))
}
