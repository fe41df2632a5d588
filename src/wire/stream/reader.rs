//! Keeps the transcript of a stream as its client sees it, notices and cuts included.

use super::frame::{Frame, Framer, Framing};
use super::{Events, FirstCall, StreamContext};
use crate::wire::json::Json;
use crate::wire::{Api, Envelope, Fault, Finish, Stamp, StreamPosition, Transcript, Usage, revise_reply, splice};

const END_MARKER: &[u8] = b"[DONE]";

/// What the client gets for one frame.
#[derive(Debug)]
pub struct FrameOutput {
    /// Frames that go before it.
    pub inserted: Vec<u8>,
    /// The frame, if it was changed.
    pub replaced: Option<Vec<u8>>,
    /// The point between the two.
    pub before: StreamPosition,
}

pub struct StreamReader {
    framing: Framing,
    events: Box<dyn Events>,
    said: Transcript,
    readable: bool,
    /// Waits for the first call.
    notice: Option<String>,
    context: StreamContext,
}

impl StreamReader {
    pub fn new(api: Api, framing: Framing, envelope: &Envelope, notice: Option<String>, stamp: Stamp) -> Self {
        let mut said = Transcript::new(api);
        said.hosted_shell = envelope.demands.hosted_shell;
        Self {
            framing,
            events: (api.dialect().events)(),
            said,
            readable: match framing {
                Framing::Events => api != Api::Ollama,
                Framing::Array => api == Api::Gemini,
                Framing::Lines => api == Api::Ollama,
            },
            notice,
            context: StreamContext { envelope: envelope.clone(), stamp },
        }
    }

    /// What the stream has said; `None` once a frame could not be read.
    pub fn transcript(&self) -> Option<&Transcript> {
        self.readable.then_some(&self.said)
    }

    pub fn framing(&self) -> Framing {
        self.framing
    }

    /// Stops reading, and frees the transcript.
    pub fn give_up(&mut self) {
        if std::mem::take(&mut self.readable) {
            self.said = Transcript::new(self.said.api);
        }
    }

    /// Whether `bytes`, which lack the end of a frame, hold all of its data.
    pub fn is_whole(&self, bytes: &[u8]) -> bool {
        let frame = Frame::new(bytes, self.framing);
        *frame.data == *END_MARKER || Json::parse(&frame.data).is_ok()
    }

    pub fn read(&mut self, bytes: &[u8]) -> FrameOutput {
        let frame = Frame::new(bytes, self.framing);
        let mut read = FrameOutput { inserted: Vec::new(), replaced: None, before: self.said.position() };
        let mut changed = self.renumbered(&frame.data);
        self.read_data(changed.as_deref().unwrap_or(&frame.data));
        if let Some(notice) = self.notice.take_if(|_| self.said.call_count() > 0) {
            changed = self.announce(&frame.data, &notice, &mut read);
        }
        read.replaced = changed.map(|data| frame.with_data(&data));
        let may_be_ours = self.context.envelope.hides_usage && self.said.bill.usage != Usage::default();
        if may_be_ours && Json::parse(&frame.data).is_ok_and(|event| self.events.is_only_usage(event)) {
            read.replaced = Some(Vec::new());
        }
        read
    }

    /// Forgets `frame`, which was read at `before`, and all since. Gives what remains of it if the first `keep` calls stay.
    pub fn take_back(&mut self, before: &StreamPosition, frame: &[u8], keep: usize, notice: Option<&str>) -> Vec<u8> {
        self.said.rewind(before);
        if keep == before.calls {
            return Vec::new();
        }
        let frame = Frame::new(frame, self.framing);
        self.read_data(&frame.data);
        // No event may follow one that finishes the reply, so then the notice goes inside.
        let notice = notice.filter(|_| self.said.finish().is_some() && before.calls == 0);
        let revised = revise_reply(&mut self.said, &frame.data, Some(keep), notice, self.context.stamp);
        frame.with_data(revised.as_deref().unwrap_or(&frame.data))
    }

    /// Ends the stream as if the model had stopped. `None` where that would not be valid.
    pub fn end(&mut self, notice: Option<&str>) -> Option<Vec<u8>> {
        let events =
            if self.said.has_ended() { String::new() } else { self.events.end(&self.said, notice, &self.context)? };
        self.said.end();
        Some(self.framing.last_frames(events, true))
    }

    /// Ends the stream with an error.
    pub fn fail(&mut self, fault: &Fault<'_>) -> Vec<u8> {
        self.said.stop(Finish::Failed);
        self.error_event(fault)
    }

    /// The error event that would end the stream here.
    pub fn error_event(&self, fault: &Fault<'_>) -> Vec<u8> {
        self.framing.last_frames(self.events.error(&self.said, fault, &self.context), true)
    }

    fn read_data(&mut self, data: &[u8]) {
        if !self.readable || data.is_empty() {
            return;
        }
        match Json::parse(data) {
            Ok(event) if event.is_object() => self.events.read(&mut self.said, event, data),
            Err(_) if data == END_MARKER => self.said.end(),
            _ => self.give_up(),
        }
    }

    fn renumbered(&self, data: &[u8]) -> Option<Vec<u8>> {
        let event = self.events.is_shifted().then(|| Json::parse(data))?.ok()?;
        Some(splice(data, &self.events.renumber(event, data)))
    }

    /// Reads the first call's event again, this time after the notice. Gives its data if that was changed.
    fn announce(&mut self, data: &[u8], notice: &str, read: &mut FrameOutput) -> Option<Vec<u8>> {
        let opening =
            FirstCall { event: Json::parse(data).ok()?, data, call: self.said.calls.first()?.site.element.start };
        self.said.rewind(&read.before);
        let announcement = self.events.announce(&mut self.said, &opening, notice, self.context.stamp);
        read.inserted = announcement.events.into_bytes();
        read.before = self.said.position();
        let changed = (!announcement.edits.is_empty()).then(|| splice(data, &announcement.edits));
        self.read_data(changed.as_deref().unwrap_or(data));
        self.said.own_line = Some(notice.to_owned());
        changed
    }
}

impl Framing {
    /// Closes a stream with `events`. `continues` says that an array already has an element.
    pub(super) fn last_frames(self, events: String, continues: bool) -> Vec<u8> {
        if self == Self::Events {
            return events.into_bytes();
        }
        let all_data = Framer::split(events.as_bytes()).map(|frame| Frame::new(frame, Self::Events).data);
        if self == Self::Lines {
            return all_data.flat_map(|data| [&data, self.terminator()].concat()).collect();
        }
        let mut array = Vec::new();
        for data in all_data {
            array.push(if continues || !array.is_empty() { b',' } else { b'[' });
            array.extend_from_slice(&data);
        }
        array.push(b']');
        array
    }
}
