//! Keeps a client waiting for a reply that is being held.
//!
//! Chat Completions gets an SSE comment, Anthropic a `ping` event, and Gemini and plain replies get blank lines.
//! Responses with `store: false`, as Codex sends, gets `response.created` and then `response.in_progress`, and the
//! reply goes by the proxy's id. Other Responses get a comment, so that the reply keeps the id under which it is
//! stored.

use bytes::Bytes;

use super::frame::{Frame, Framer, Framing};
use super::{Events, StreamContext};
use crate::wire::json::Json;
use crate::wire::{Api, Envelope, Fault, Stamp, Transcript, splice};

/// The start of a body whose real content is not yet known.
pub struct KeepAlive {
    api: Api,
    events: Box<dyn Events>,
    context: StreamContext,
    beats: u64,
}

impl KeepAlive {
    pub fn new(api: Api, envelope: &Envelope, stamp: Stamp) -> Self {
        let context = StreamContext { envelope: envelope.clone(), stamp };
        Self { api, events: (api.dialect().events)(), context, beats: 0 }
    }

    /// Bytes that reset the client's timer and say nothing. Before JSON, that is white space.
    pub fn beat(&mut self) -> Bytes {
        if matches!(self.context.envelope.form.stream, None | Some(Framing::Array)) {
            return Bytes::from_static(b"\n");
        }
        self.beats += 1;
        self.events.beat(self.beats - 1, &self.context).into()
    }

    /// Makes whole frames of a reply, real or synthetic, valid after the beats. All of the reply must pass through here.
    pub fn resume(&self, reply: Bytes) -> Bytes {
        if self.beats == 0 || !self.events.beats_begin_reply(&self.context) {
            return reply;
        }
        let mut resumed = Vec::with_capacity(reply.len());
        for bytes in Framer::split(&reply) {
            let frame = Frame::new(bytes, Framing::Events);
            match Json::parse(&frame.data)
                .map(|event| self.events.after_beats(event, &frame.data, self.beats, &self.context))
            {
                Ok(None) => {}
                Ok(Some(edits)) if !edits.is_empty() => resumed.extend(frame.with_data(&splice(&frame.data, &edits))),
                _ => resumed.extend_from_slice(bytes),
            }
        }
        resumed.into()
    }

    /// Ends the body with an error, when nothing but beats has been sent.
    pub fn fail(&mut self, fault: &Fault<'_>) -> Bytes {
        if !self.context.envelope.is_stream() {
            return self.api.error_body(fault).into();
        }
        self.last_frames(self.events.error(&Transcript::new(self.api), fault, &self.context))
    }

    /// The same with the provider's own error, whose type and message tell a client whether to try again. `None` if
    /// `body` holds no error object.
    pub fn refuse(&mut self, status: u16, body: &[u8]) -> Option<Bytes> {
        let has_shape = |error: &Json<'_>| if self.api == Api::Ollama { error.is_string() } else { error.is_object() };
        // Gemini's error for a stream is a list of one.
        let error = Json::parse(body).ok()?.one_or_many().next()?.get("error").filter(has_shape)?;
        if !self.context.envelope.is_stream() {
            return Some(Bytes::copy_from_slice(body));
        }
        let error = serde_json::from_str(error.raw()).ok()?;
        Some(self.last_frames(self.events.refusal(&Transcript::new(self.api), status, error, &self.context)))
    }

    fn last_frames(&self, error: String) -> Bytes {
        match self.context.envelope.form.stream {
            Some(framing @ (Framing::Array | Framing::Lines)) => framing.last_frames(error, false).into(),
            _ => self.resume(error.into()),
        }
    }
}
