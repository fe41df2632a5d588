//! The fold: everything that a history implies, built step by step in bounded state.

mod awaiting;

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::awaiting::Awaiting;
use super::ladder::Ladder;
use super::steps::{RawStep, strip_notices};
use super::trail::{Trail, TrailStep};
use super::wording::{self, Facts, HALT_PREFIX};
use super::{Mark, MarkKind, Policy};
use crate::conversation::{Fingerprint, MARKER, RawReply, Reply, Returned, StepNumber};
use crate::detect::{Count, Detectors, Finding, Rule, Rung, Speaker, Style};

/// The most notes and notice items tracked in one history. Later loops get no note, but are still halted.
const MAX_CHANGES: usize = 256;

/// What a history is judged by.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    /// The settings in force.
    pub policy: &'a Policy,
    /// What is stored about the conversation.
    pub marks: &'a [Mark],
}

/// The state after some number of steps. Its serialised form holds no message text.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Fold {
    detectors: Detectors,
    /// Where the conversation stands.
    pub ladder: Ladder,
    /// The latest steps.
    pub trail: Trail,
    /// How many steps there were.
    pub steps: StepNumber,
    /// A hash of the history up to the latest step's results, whatever form the client gave it.
    pub history: Fingerprint,
    /// How the conversation began.
    pub opening: Opening,
    /// How the latest step acted.
    pub style: Option<Style>,
    /// The user text after the latest step, if any.
    pub turn: Option<Speaker>,
    /// The step after which the current human turn began.
    pub turn_began: StepNumber,
    /// The step after which this turn's notice is due.
    pub notice_at: Option<StepNumber>,
    /// The step after which an operator last released the conversation.
    pub released_at: Option<StepNumber>,
    /// The provider refused the conversation with the prevention hint in it.
    pub hint_refused: bool,
    /// The latest step that user text followed, other than a machine's.
    spoken_at: StepNumber,
    /// The request ends by asking for a summary or a title.
    pub side_call: bool,
    /// The reply that a provider-held history ends with, waiting for its results.
    pending: Option<Pending>,
    #[serde(skip)]
    task: Arc<str>,
    /// The item that a note after the latest step attaches to.
    #[serde(skip)]
    anchor: Option<Range<usize>>,
    /// Where the last item that was read ends in the history.
    #[serde(skip)]
    pub read_to: usize,
    /// Notes, in order.
    #[serde(skip)]
    pub notes: Vec<Note>,
    /// Items that the proxy wrote, which the provider must not see.
    #[serde(skip)]
    pub own_items: Vec<Range<usize>>,
}

/// How a conversation began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Opening {
    /// The first text that a human wrote.
    pub task: Fingerprint,
    /// All text before the first reply.
    pub text: Fingerprint,
    /// The first reply, whose call ids tell runs of one task apart.
    pub reply: Fingerprint,
}

/// A note and its place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    /// The step that it follows.
    pub step: StepNumber,
    /// The history item that it attaches to.
    pub anchor: Range<usize>,
    /// What it says.
    pub text: Arc<str>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Pending {
    reply: Reply,
    identity: Fingerprint,
}

impl Pending {
    fn new(reply: &RawReply<'_>, policy: &Policy) -> Self {
        Self { reply: Reply::new(reply, &policy.knowledge), identity: identity(reply) }
    }
}

/// Tells a reply from an equal one in another run: by its call ids where it has some.
pub fn identity(reply: &RawReply<'_>) -> Fingerprint {
    if reply.calls.iter().all(|call| call.id.is_empty()) {
        return Fingerprint::of(reply.text.trim());
    }
    reply.calls.iter().fold(Fingerprint::default(), |hash, call| hash.and(&*call.id))
}

impl Fold {
    /// Roughly the bytes that this state occupies.
    pub fn weight(&self) -> usize {
        let notes: usize = self.notes.iter().map(|note| note.text.len() + size_of::<Note>()).sum();
        size_of::<Self>() + self.detectors.weight() + self.trail.weight() + notes
    }

    /// This state without its bulk, for when no step will be folded onto it.
    #[must_use]
    pub fn without_detectors(&self) -> Self {
        Self { detectors: Detectors::default(), ..self.clone() }
    }

    /// Takes in one step. A `last` reply with nothing after it is a prefill or a paused turn, and no step yet.
    pub fn push(&mut self, mut step: RawStep<'_>, last: bool, rules: Rules<'_>) -> Option<(&'static Rule, Vec<Count>)> {
        let room = MAX_CHANGES.saturating_sub(self.own_items.len());
        self.own_items.extend(step.own.drain(..).take(room));
        self.side_call = step.returned.user.last().is_some_and(|text| rules.policy.knowledge.is_side_call(text));
        self.read_to = step.end;
        let held = self.pending.take();
        let reply = match &mut step.reply {
            Some(reply) if self.is_halt_message(reply) => {
                self.halt_came_back(&step.returned, rules.policy);
                return None;
            }
            Some(_) if last && step.anchor.is_none() => return None,
            Some(reply) => {
                strip_notices(&mut reply.text);
                Some(Pending::new(reply, rules.policy))
            }
            None => held,
        };
        match reply {
            Some(reply) => return Some(self.step(&reply, &step, rules)),
            // A history that the provider holds brings the results of a script's calls, which are no evidence.
            None if self.steps > 0 => {}
            None => self.open(&step.returned, rules.policy),
        }
        None
    }

    fn open(&mut self, returned: &Returned<'_>, policy: &Policy) {
        self.opening.text = returned.user.iter().fold(Fingerprint::default(), |hash, text| hash.and(&**text));
        self.history = self.opening.text;
        self.opening.task = human_text(returned, policy).next().map_or(self.history, Fingerprint::of);
        self.remember_task(returned, policy);
        self.detectors.user_turn(returned, &policy.knowledge);
    }

    fn step(&mut self, reply: &Pending, raw: &RawStep<'_>, rules: Rules<'_>) -> (&'static Rule, Vec<Count>) {
        let Rules { policy, marks } = rules;
        self.steps += 1;
        if self.steps == 1 {
            self.opening.reply = reply.identity;
        }
        let (settings, knowledge) = (&policy.settings.detectors, &policy.knowledge);
        let observed = self.detectors.observe(self.steps, &reply.reply, &raw.returned, settings, knowledge);
        let summary = observed.step;
        self.history = self.history.then(reply.identity).then(summary.fingerprint);
        self.style = Some(summary.style);
        self.anchor = if raw.is_script { None } else { raw.anchor.clone() };

        let here = self.history;
        let marks = marks.iter().filter(|mark| mark.at == here).map(|mark| &mark.kind);
        if marks.clone().any(|kind| *kind == MarkKind::Scheduled) {
            self.ladder.schedule();
        }
        if self.ladder.climb(self.steps, summary.fingerprint, observed.findings) {
            self.note_finding(raw, policy);
        }
        self.trail.push(TrailStep {
            number: self.steps,
            fingerprint: summary.fingerprint,
            tool: summary.tool.map(|name| self.trail.shared_name(wording::tool_name(&name))),
            progress: summary.rule.progress.verdict(),
            reason: Some(summary.rule.name.into()),
            rung: self.ladder.finding().map(|finding| finding.rung),
        });
        marks.for_each(|kind| self.apply(kind));
        self.take_turn(summary.speaker, &raw.returned, policy);
        (summary.rule, observed.counts)
    }

    fn note_finding(&mut self, raw: &RawStep<'_>, policy: &Policy) {
        let Some(finding) = self.ladder.finding() else { return };
        let calls = raw.reply.as_ref().map(|reply| wording::quote_calls(&reply.calls)).unwrap_or_default();
        let suggestion = policy.knowledge.suggestion(finding.tool.as_deref().unwrap_or_default());
        let facts = Facts { reason: &finding.reason, calls: &calls, suggestion, task: &self.task };
        let text = policy.settings.wording.note(finding.rung, facts);
        self.add_note(&text);
    }

    /// Adds a note after the latest step, unless it has one. Returns whether it was added.
    pub fn add_note(&mut self, text: &str) -> bool {
        let room = !self.has_fresh_note() && self.notes.len() < MAX_CHANGES;
        let Some(anchor) = self.anchor.clone().filter(|_| room) else { return false };
        self.notice_at.get_or_insert(self.steps);
        self.notes.push(Note { step: self.steps, anchor, text: text.into() });
        true
    }

    /// Whether a note follows the latest step.
    pub fn has_fresh_note(&self) -> bool {
        self.notes.last().is_some_and(|note| note.step == self.steps)
    }

    /// Whether the history ends with a finished turn that is being repeated.
    pub fn repeats_turn(&self) -> bool {
        self.style == Some(Style::Finished)
            && (self.turn == Some(Speaker::Repeated)
                || self.ladder.finding().is_some_and(|finding| finding.across_turns))
    }

    /// Takes in a mark on the latest step.
    pub fn apply(&mut self, mark: &MarkKind) {
        let steps = self.steps;
        match mark {
            MarkKind::Note { text } => _ = self.add_note(text),
            MarkKind::Halt { detector, reason } => {
                self.ladder.latch(steps, Finding::new(detector, Rung::Halt, steps, reason.clone()));
            }
            MarkKind::Release => {
                self.ladder.release(&self.trail);
                self.detectors.restart();
                self.released_at = Some(steps);
            }
            MarkKind::DropNote | MarkKind::DropNotes => {
                let all = *mark == MarkKind::DropNotes;
                self.notes.retain(|note| !all && note.step != steps);
                self.hint_refused |= all;
                // The notice would say that the model has been told.
                self.notice_at.take_if(|step| *step == steps);
            }
            MarkKind::Scheduled | MarkKind::DropThinking => {}
        }
    }

    fn is_halt_message(&self, reply: &RawReply<'_>) -> bool {
        let text = reply.text.trim_start();
        let near_halt = self.ladder.finding().is_some_and(|finding| finding.rung >= Rung::Redirect);
        reply.calls.is_empty() && text.starts_with(if near_halt { MARKER } else { HALT_PREFIX })
    }

    fn halt_came_back(&mut self, returned: &Returned<'_>, policy: &Policy) {
        if self.released_at != Some(self.steps) {
            let reason = "This conversation was halted, and no human has written anything new since.".to_owned();
            self.ladder.latch(self.steps, Finding::new(super::LATCH, Rung::Halt, self.steps, reason));
        }
        let mut turn = self.detectors.user_turn(returned, &policy.knowledge);
        // A "continue" that was last said before the loop began is no part of it.
        if turn == Speaker::Repeated && self.ladder.latest().is_some_and(|latest| self.spoken_at < latest.since) {
            self.detectors.restart();
            turn = Speaker::Human;
        }
        self.take_turn(turn, returned, policy);
    }

    fn take_turn(&mut self, turn: Speaker, returned: &Returned<'_>, policy: &Policy) {
        self.turn = (turn != Speaker::Nobody).then_some(turn);
        if matches!(turn, Speaker::Human | Speaker::Repeated) {
            self.spoken_at = self.steps;
        }
        if turn == Speaker::Human && self.ladder.human_turn(&self.trail, policy.settings.ladder.max_releases) {
            self.turn_began = self.steps;
            self.notice_at = None;
        }
        // After a finished turn a human's text is the next task; in mid-turn it is a remark on the present one.
        if turn == Speaker::Human && self.style == Some(Style::Finished) {
            self.remember_task(returned, policy);
        }
    }

    fn remember_task(&mut self, returned: &Returned<'_>, policy: &Policy) {
        if let Some(task) = human_text(returned, policy).next_back() {
            self.task = wording::quote_task(task).into();
        }
    }
}

fn human_text<'a>(returned: &'a Returned<'_>, policy: &'a Policy) -> impl DoubleEndedIterator<Item = &'a str> {
    returned.user.iter().map(|text| &**text).filter(|text| !policy.knowledge.is_machine(text))
}
