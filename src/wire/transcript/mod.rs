//! What a reply has said so far, in any API.

mod calls;

use self::calls::SeenCall;
pub(super) use self::calls::Site;
use super::json::Json;
use super::{Api, Bill};
use crate::conversation::{Part, RawReply};

/// What a reply or a stream said.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ModelReply {
    /// The provider's id for the reply. May be empty.
    pub id: String,
    /// Text, reasoning and the calls that the client is to run.
    pub raw: RawReply<'static>,
    /// Token counts and cost, where the provider gave them.
    pub bill: Bill,
    /// What the provider still has to do for it.
    pub pending_work: PendingWork,
}

/// Work of a reply that goes on at the provider after the reply's end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PendingWork {
    /// The reply is all there.
    #[default]
    None,
    /// A script waits for the results of its calls.
    Script,
    /// The reply is being written in the background, and the client will fetch it.
    Background,
}

/// Why the model stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    /// It was done.
    Natural,
    /// It met a token limit, a stop sequence or a safety block, or is paused or queued.
    Stopped,
    /// The provider reported an error.
    Failed,
}

/// What a stream is in the middle of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Open {
    #[default]
    Nothing,
    Text,
    Reasoning,
    Call,
    Other,
}

/// The state of a stream between two frames.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct StreamState {
    pub open: Open,
    /// The calls whose arguments are final.
    pub closed_calls: usize,
    /// The blocks or output items that have begun.
    pub blocks: u64,
    /// The number that the next event would carry.
    pub sequence: u64,
    pub role_sent: bool,
    /// There is content besides text, reasoning and calls: an image, a refusal, a tool that the provider ran.
    pub other_content: bool,
    pub finish: Option<Finish>,
    /// The API's last event has been read.
    pub ended: bool,
}

/// A point between two frames, to which a transcript can be taken back.
#[derive(Clone, Copy, Debug)]
pub struct StreamPosition {
    progress: StreamState,
    text: usize,
    reasoning: usize,
    items: usize,
    last_arguments: usize,
    pub(super) calls: usize,
}

/// A reply as far as it has been read. Whoever feeds it bounds its [`weight`](Self::weight).
#[derive(Debug, Default)]
pub struct Transcript {
    pub(super) api: Api,
    pub(super) id: String,
    pub(super) model: String,
    pub(super) created: u64,
    pub(super) text: String,
    pub(super) reasoning: String,
    pub(super) calls: Vec<SeenCall>,
    pub(super) bill: Bill,
    pub(super) progress: StreamState,
    /// Finished output items as they were sent, where the API's last event repeats them.
    pub(super) items: Vec<String>,
    /// The bytes kept besides text and reasoning.
    pub(super) kept: usize,
    /// The proxy's notice, which may be among the text.
    pub(super) own_line: Option<String>,
    pub(super) pending_work: PendingWork,
    /// The request had the provider run the shell tool, which a call's first event does not always show.
    pub(super) hosted_shell: bool,
    interleaved: bool,
}

impl Transcript {
    pub(super) fn new(api: Api) -> Self {
        Self { api, ..Self::default() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn reasoning(&self) -> &str {
        &self.reasoning
    }

    /// Whether the reply holds something for the client other than text and reasoning.
    pub fn has_more_than_words(&self) -> bool {
        !self.calls.is_empty() || self.progress.other_content
    }

    /// Whether the model has reasoned, visibly or not.
    pub fn has_reasoned(&self) -> bool {
        !self.reasoning.is_empty() || self.progress.open == Open::Reasoning
    }

    pub fn finish(&self) -> Option<Finish> {
        self.progress.finish
    }

    /// Whether the API's last event has been read.
    pub fn has_ended(&self) -> bool {
        self.progress.ended
    }

    /// About how many bytes this holds.
    pub fn weight(&self) -> usize {
        self.text.len() + self.reasoning.len() + self.kept
    }

    pub fn to_reply(&self) -> ModelReply {
        let calls = self.calls.iter().map(|seen| seen.call.clone()).collect();
        let text = self
            .own_line
            .as_ref()
            .map_or_else(|| self.text.clone(), |line| self.text.replace(&format!("{line}\n"), ""));
        let raw = RawReply { text: text.into(), reasoning: self.reasoning.clone().into(), calls };
        let has_failed = self.finish() == Some(Finish::Failed);
        let bill = Bill { model: self.model.clone(), has_failed, ..self.bill.clone() };
        ModelReply { id: self.id.clone(), raw, bill, pending_work: self.pending_work }
    }

    pub(super) fn position(&self) -> StreamPosition {
        StreamPosition {
            progress: self.progress,
            text: self.text.len(),
            reasoning: self.reasoning.len(),
            items: self.items.len(),
            last_arguments: self.calls.last().map_or(0, |seen| seen.call.arguments.len()),
            calls: self.calls.len(),
        }
    }

    pub(super) fn rewind(&mut self, to: &StreamPosition) {
        let shorten = |text: &mut String, length| text.truncate(text.floor_char_boundary(length));
        self.progress = to.progress;
        shorten(&mut self.text, to.text);
        shorten(&mut self.reasoning, to.reasoning);
        self.items.truncate(to.items);
        self.calls.truncate(to.calls);
        if let Some(last) = self.calls.last_mut() {
            shorten(last.call.arguments.to_mut(), to.last_arguments);
        }
    }

    /// Keeps the first id and model that are not empty.
    pub(super) fn identify(&mut self, id: Option<Json>, model: Option<Json>) {
        for (known, given) in [(&mut self.id, id), (&mut self.model, model)] {
            if known.is_empty() {
                append(known, given);
            }
        }
    }

    /// Takes in a usage object, if there is one.
    pub(super) fn count(&mut self, usage: Option<Json>) {
        if let Some(usage) = usage.filter(|usage| usage.is_object()) {
            self.bill.read(self.api, usage);
        }
    }

    /// Returns whether there was any text.
    pub(super) fn add_text(&mut self, text: Option<Json>) -> bool {
        append(&mut self.text, text.filter(|text| text.is_string())) > 0
    }

    /// Returns whether there was any reasoning.
    pub(super) fn add_reasoning(&mut self, text: Option<Json>) -> bool {
        append(&mut self.reasoning, text.filter(|text| text.is_string())) > 0
    }

    /// Adds parts that came whole.
    pub(super) fn add_parts<'a>(&mut self, parts: impl IntoIterator<Item = Part<'a>>, site: &Site) {
        for part in parts {
            match part {
                Part::Text(text) => self.text.push_str(&text),
                Part::Reasoning(text) => self.reasoning.push_str(&text),
                Part::Call(call) => self.add_call(call, site.clone()),
                Part::Result(_) | Part::User(_) | Part::UserMedia(_) | Part::FromProvider => {}
            }
        }
    }

    /// Records the API's last event.
    pub(super) fn end(&mut self) {
        self.close_calls();
        self.stop(Finish::Natural);
        self.progress.ended = true;
    }

    /// Records the first reason given; an error outweighs it.
    pub(super) fn stop(&mut self, finish: Finish) {
        if self.progress.finish.is_none() || finish == Finish::Failed {
            self.progress.finish = Some(finish);
        }
        self.progress.ended |= finish == Finish::Failed;
    }

    /// `notice` as a line of its own after the text so far.
    pub(super) fn on_own_line(&self, notice: &str) -> String {
        let lead = if self.text.is_empty() || self.text.ends_with('\n') { "" } else { "\n" };
        format!("{lead}{notice}")
    }
}

/// Gives the length of what was appended.
fn append(text: &mut String, addition: Option<Json>) -> usize {
    let before = text.len();
    if let Some(addition) = addition {
        addition.append_to(text);
    }
    text.len() - before
}
