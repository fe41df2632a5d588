//! The gate for a stream. Only whole frames leave it, so that it can end the stream validly at any time.
//!
//! Every decision is made at the end of a frame, never of a chunk, which is why chunking changes nothing.
//!
//! A cut in text or between calls ends as a normal stop, and a call of which the client has seen nothing is dropped. A
//! cut ends with the API's error event where a normal stop would leave the client something that it cannot use or send
//! back: in a call that is already streaming, in reasoning, in a runaway's structured output, and in a history that the
//! provider holds.

use std::ops::Range;

use bytes::Bytes;

use super::flood_watch::FloodWatch;
use super::outbox::{Outbox, SPARE_BYTES};
use super::plan::{GatePlan, cut_notice};
use super::result::{Alteration, ReplyRead};
use super::{GateResult, Hold};
use crate::conversation::reportable_name;
use crate::detect::{Channel, Finding, Runaway};
use crate::policy::contain;
use crate::wire::{Fault, Framer, Framing, StreamPosition, StreamReader, Transcript};

/// The largest frame that is read, and the most that is kept of what one stream says.
const MAX_READ_BYTES: usize = 16 << 20;

pub struct StreamGate {
    framer: Framer,
    /// The start of a frame whose end has not arrived.
    partial: Vec<u8>,
    /// The start of the present frame has left unread, so its rest is no frame.
    in_oversized: bool,
    /// The last frame came without its blank line.
    unterminated: bool,
    reader: StreamReader,
    outbox: Outbox,
    hold: Hold,
    /// How much of the text is known to be without content.
    blank: usize,
    /// For each call, the frame that opened it.
    openings: Vec<CallStart>,
    text: Runaway,
    reasoning: Runaway,
    arguments: Runaway,
    floods: FloodWatch,
    /// The first finding. The guards look no further.
    finding: Option<Finding>,
    change: Alteration,
    panicked: bool,
}

#[derive(Clone)]
struct CallStart {
    frame: Range<usize>,
    before: StreamPosition,
}

impl StreamGate {
    pub fn new(framing: Framing, plan: &GatePlan) -> Self {
        Self {
            framer: Framer::new(framing),
            partial: Vec::new(),
            in_oversized: false,
            unterminated: false,
            reader: StreamReader::new(plan.api, framing, &plan.envelope, plan.notice.clone(), plan.stamp),
            outbox: Outbox::default(),
            hold: plan.hold,
            blank: 0,
            openings: Vec::new(),
            text: Runaway::default(),
            reasoning: Runaway::default(),
            arguments: Runaway::default(),
            floods: FloodWatch::default(),
            finding: None,
            change: Alteration::None,
            panicked: false,
        }
    }

    pub fn transcript(&self) -> Option<&Transcript> {
        self.reader.transcript()
    }

    pub fn holding(&self) -> bool {
        self.hold != Hold::No
    }

    pub fn is_cut(&self) -> bool {
        self.change == Alteration::Cut
    }

    pub fn has_ended(&self) -> bool {
        self.transcript().is_some_and(Transcript::has_ended)
    }

    pub fn has_content(&self) -> bool {
        self.transcript()
            .is_none_or(|said| said.has_more_than_words() || said.has_reasoned() || !said.text().is_empty())
    }

    pub fn error_event(&self, fault: &Fault) -> Bytes {
        self.reader.error_event(fault).into()
    }

    pub fn push(&mut self, chunk: Bytes, plan: &GatePlan) -> Bytes {
        let nothing_waited = self.partial.is_empty() && self.outbox.is_empty();
        let mut rest = &chunk[..];
        while !rest.is_empty() && !self.is_cut() {
            // After a notice, frames are renumbered even when they are no longer read.
            let framed = self.transcript().is_some() || self.change != Alteration::None;
            let end = if framed { self.framer.frame_end(rest) } else { None };
            let (piece, after) = rest.split_at(end.unwrap_or(rest.len()));
            rest = after;
            if !framed || self.in_oversized || self.partial.len() + piece.len() > plan.limit.min(MAX_READ_BYTES) {
                self.in_oversized = end.is_none();
                self.relay(piece);
            } else if end.is_some() && self.partial.is_empty() {
                self.pass(piece, plan);
            } else {
                self.partial.extend_from_slice(piece);
                if end.is_some() {
                    self.pass_partial(plan);
                }
            }
        }
        if plan.alter {
            return self.outbox.take((nothing_waited && self.change == Alteration::None).then_some(chunk));
        }
        self.outbox.clear();
        chunk
    }

    pub fn release(&mut self) -> Bytes {
        if std::mem::replace(&mut self.hold, Hold::No) != Hold::No {
            self.outbox.release_to(self.outbox.end());
        }
        self.outbox.take(None)
    }

    pub fn weight(&self) -> usize {
        self.partial.len() + self.outbox.held_bytes() + self.transcript().map_or(0, Transcript::weight)
    }

    pub fn give_up(&mut self, plan: &GatePlan) -> Bytes {
        self.in_oversized |= !self.partial.is_empty();
        self.relay(&[]);
        let held = self.outbox.take(None);
        if plan.alter { held } else { Bytes::new() }
    }

    pub fn finish(mut self, plan: &GatePlan) -> GateResult {
        // A last event may lack its blank line. Half an event is passed on, but must not spoil the transcript.
        let whole = contain(|| !self.is_cut() && self.reader.is_whole(&self.partial));
        if whole == Some(true) {
            self.unterminated = true;
            self.pass_partial(plan);
        }
        self.outbox.write(&self.partial);
        self.outbox.release_to(self.outbox.end());
        let reading = contain(|| plan.read(self.reader.transcript()));
        let panicked = self.panicked || whole.is_none() || reading.is_none();
        GateResult {
            rest: if plan.alter { self.outbox.take(None) } else { Bytes::new() },
            delivered: false,
            change: self.change,
            reading: ReplyRead { panicked, ..reading.unwrap_or_default() },
            findings: self.finding.into_iter().collect(),
        }
    }

    /// Gives up reading, and lets `bytes` and all before them go.
    fn relay(&mut self, bytes: &[u8]) {
        self.reader.give_up();
        self.hold = Hold::No;
        self.outbox.write(&std::mem::take(&mut self.partial));
        self.outbox.write(bytes);
        self.outbox.release_to(self.outbox.end());
    }

    fn pass_partial(&mut self, plan: &GatePlan) {
        let mut frame = std::mem::take(&mut self.partial);
        self.pass(&frame, plan);
        frame.clear();
        frame.shrink_to(SPARE_BYTES);
        self.partial = frame;
    }

    /// Inspects one frame. A panic is caught here, where it is still known which bytes the client is owed.
    fn pass(&mut self, frame: &[u8], plan: &GatePlan) {
        let start = self.outbox.end();
        if contain(|| self.inspect(frame, plan)).is_none() {
            self.panicked = true;
            self.relay(if self.outbox.end() == start { frame } else { &[] });
        }
    }

    /// Takes one frame through its phases: read, guard, release.
    fn inspect(&mut self, frame: &[u8], plan: &GatePlan) {
        let after_the_end = self.has_ended();
        let read = self.reader.read(frame);
        if !read.inserted.is_empty() || read.replaced.is_some() {
            self.change = self.change.max(Alteration::Revised);
        }
        self.outbox.write(&read.inserted);
        let frame = self.outbox.write(read.replaced.as_deref().unwrap_or(frame));
        let Some(transcript) = self.reader.transcript().filter(|said| said.weight() <= MAX_READ_BYTES) else {
            return self.relay(&[]);
        };
        if transcript.call_count() > self.openings.len() {
            self.openings.resize(transcript.call_count(), CallStart { frame, before: read.before });
            self.arguments = Runaway::default();
        }
        if !after_the_end {
            self.guard(plan);
        }
        self.release_what_may_go(plan);
    }

    fn guard(&mut self, plan: &GatePlan) {
        if self.finding.is_none() {
            if let Some((finding, in_call)) = self.find_runaway(plan) {
                self.finding = Some(finding);
                let call = self.first_held_call(self.openings.len().saturating_sub(1)).filter(|_| in_call);
                return self.cut(call, plan.may_write(), plan);
            }
            self.finding = self.reader.transcript().and_then(|transcript| self.floods.update(transcript, plan));
        }
        // If the excess has left already, the cut falls before the next call.
        if let Some(call) = self.floods.excess().and_then(|excess| self.first_held_call(excess)) {
            self.cut(Some(call), plan.may_shorten(), plan);
        }
    }

    /// The finding, and whether it concerns the last call.
    fn find_runaway(&mut self, plan: &GatePlan) -> Option<(Finding, bool)> {
        let settings = &plan.guards().runaway;
        // Once the model has stopped, there is nothing left to save.
        let said = self.reader.transcript().filter(|said| settings.enabled && said.finish().is_none())?;
        let is_copy = |passage: &str| plan.request.may_hold(passage);
        let ran_away = |watch: &mut Runaway, text: &str| watch.check(text, is_copy, settings);
        if ran_away(&mut self.text, said.text()) {
            return Some((Channel::Text.finding(), false));
        }
        if ran_away(&mut self.reasoning, said.reasoning()) {
            return Some((Channel::Reasoning.finding(), false));
        }
        let call = said.open_call()?;
        ran_away(&mut self.arguments, &call.arguments)
            .then(|| (Channel::Arguments(reportable_name(&call.name)).finding(), true))
    }

    /// The first call, from `first` on, of which the client has seen nothing.
    fn first_held_call(&self, first: usize) -> Option<usize> {
        let released = self.openings.partition_point(|opening| self.outbox.is_released(opening.frame.start));
        Some(first.max(released)).filter(|&call| call < self.openings.len())
    }

    /// Takes back `from_call` and all after it, and ends the stream: validly if that is allowed and possible.
    fn cut(&mut self, from_call: Option<usize>, validly: bool, plan: &GatePlan) {
        let Some(finding) = self.finding.as_ref().filter(|_| plan.alter) else { return };
        let message = cut_notice(finding);
        let notice = plan.may_write().then_some(message.as_str());
        let kept = from_call.map(|call| {
            let CallStart { frame, before } = &self.openings[call];
            (frame.start, self.reader.take_back(before, self.outbox.held(frame), call, notice))
        });
        let ending = if validly { self.reader.end(notice) } else { None };
        let fault = Fault { status: 403, code: "loop_detected", message: &message };
        let ending = ending.unwrap_or_else(|| self.reader.fail(&fault));
        // The outbox changes last, so that a panic above loses no frame.
        if let Some((start, kept)) = kept {
            self.outbox.retract(start);
            self.outbox.write(&kept);
        }
        if self.unterminated {
            self.outbox.write(self.reader.framing().terminator());
        }
        self.outbox.write(&ending);
        self.change = Alteration::Cut;
    }

    fn release_what_may_go(&mut self, plan: &GatePlan) {
        let overfull = self.outbox.held_bytes() > plan.limit;
        if overfull || self.hold == Hold::UntilContent && !self.may_be_vacuous(plan) {
            self.hold = Hold::No;
        }
        if self.hold == Hold::No {
            let watched = self.reader.transcript().filter(|said| said.finish().is_none() && plan.alter && !overfull);
            let suspect = watched.and_then(|transcript| self.floods.first_suspect(transcript, plan));
            let opening = suspect.and_then(|call| self.openings.get(call));
            self.outbox.release_to(opening.map_or(self.outbox.end(), |opening| opening.frame.start));
        }
    }

    fn may_be_vacuous(&mut self, plan: &GatePlan) -> bool {
        let Some(said) = self.reader.transcript().filter(|_| !self.is_cut()) else { return false };
        let added = &said.text()[std::mem::replace(&mut self.blank, said.text().len())..];
        !said.has_more_than_words()
            && !said.has_reasoned()
            && plan.guards().vacuous.says_nothing_yet(said.text(), added)
            && (!said.has_ended() || plan.is_vacuous(said))
    }
}
