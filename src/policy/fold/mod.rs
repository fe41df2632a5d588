//! The fold: everything that a history and its stored events imply, built step by step in bounded state.

mod chain;
mod followed;
mod kept;
mod outline;
mod repeats;
mod rescue;
mod shown;
mod splices;

use serde::{Deserialize, Deserializer, Serialize};

pub use self::chain::ChainState;
pub use self::outline::{Opening, Outline, ReplyId};
pub use self::repeats::Rewind;
pub use self::shown::{Continues, Shown, reply_key};
pub use self::splices::Note;
use self::splices::Splices;
use super::ladder::Ladder;
use super::review::{Answer, Review};
use super::steps::{RawStep, strip_notices};
use super::timeline::{PastStep, Timeline};
use super::wording::{self, HALT_PREFIX};
use super::{EventKind, Policy, StoredEvent};
use crate::conversation::{Fingerprint, Knowledge, MARKER, Position, RawReply, Reply, Returned};
use crate::detect::{Averages, Cause, Count, Detectors, Finding, Rule, Rung, Speaker, Style};

/// What a fold depends on, besides the history.
#[derive(Clone, Copy)]
pub struct FoldInputs<'a> {
    pub policy: &'a Policy,
    /// What is stored about the conversation.
    pub events: &'a [StoredEvent],
}

/// The state after some number of steps. Its serialised form holds no message text.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Fold {
    pub outline: Outline,
    pub ladder: Ladder,
    pub timeline: Timeline,
    pub splices: Splices,
    #[serde(skip)]
    pub shown: Shown,
    pub(super) review: Review,
    #[serde(deserialize_with = "or_default")]
    detectors: Detectors,
    /// The reply that a provider-held history ends with, waiting for its results.
    pending: Option<ReadReply>,
}

/// The detectors' memory is no part of the stored format. Where a build cannot read another's, its counts start afresh.
fn or_default<'de, D: Deserializer<'de>>(stored: D) -> Result<Detectors, D::Error> {
    Ok(Detectors::deserialize(serde_json::Value::deserialize(stored)?).unwrap_or_default())
}

/// The model's half of a step, without its text.
#[derive(Clone, Serialize, Deserialize)]
struct ReadReply {
    reply: Reply,
    #[serde(flatten)]
    id: ReplyId,
}

impl ReadReply {
    fn new(reply: &RawReply<'_>, policy: &Policy) -> Self {
        Self { reply: Reply::new(reply, &policy.knowledge), id: ReplyId::of(reply) }
    }
}

impl Fold {
    /// Roughly the bytes that this state occupies.
    pub fn weight(&self) -> usize {
        size_of::<Self>()
            + self.detectors.weight()
            + self.timeline.weight()
            + self.splices.weight()
            + self.review.digest.weight()
    }

    /// This state without its bulk, for when no step will be folded onto it.
    #[must_use]
    pub fn without_detectors(&self) -> Self {
        Self { detectors: Detectors::default(), ..self.clone() }
    }

    /// Takes in a reply and what came back. Where that makes a step, gives the rule that judged it and the counts.
    pub fn push(
        &mut self,
        mut step: RawStep<'_>,
        is_last: bool,
        inputs: FoldInputs<'_>,
    ) -> Option<(&'static Rule, Vec<Count>)> {
        let policy = inputs.policy;
        self.splices.add_own_items(std::mem::take(&mut step.own));
        let start = std::mem::replace(&mut self.splices.read_to, step.end);
        self.outline.is_side_call = step.returned.user.last().is_some_and(|text| policy.knowledge.is_side_call(text));
        let pending = self.pending.take();
        let Some(reply) = &mut step.reply else {
            // A history that the provider holds may bring the results of a script's calls, which are no evidence.
            if pending.is_none() && self.outline.steps == 0 {
                self.open(&step, policy);
            }
            return pending.map(|reply| self.step(&reply, &step, start, inputs));
        };
        if self.is_halt_message(reply) {
            self.halt_came_back(&step.returned, policy);
            return None;
        }
        // A last reply with nothing after it is a prefill or a paused turn.
        if is_last && step.anchor.is_none() {
            return None;
        }
        strip_notices(&mut reply.text);
        let read = if step.returned.user.is_empty() { Reply::without_passages } else { Reply::new };
        let reply = ReadReply { reply: read(reply, &policy.knowledge), id: ReplyId::of(reply) };
        Some(self.step(&reply, &step, start, inputs))
    }

    fn open(&mut self, step: &RawStep<'_>, policy: &Policy) {
        let returned = &step.returned;
        let text = returned.user.iter().fold(Fingerprint::default(), |hash, text| hash.and(&**text));
        self.outline.opening = Opening {
            task: human_text(returned, policy).next().map_or(text, Fingerprint::of),
            text,
            is_continuation: step.has_summary
                || returned.user.iter().any(|text| policy.knowledge.is_continuation(text)),
            reply: ReplyId::default(),
        };
        (self.outline.position, self.outline.position_v1) = (Position(text), Position(text));
        self.shown.open(text, Knowledge::without_times(human_text(returned, policy).next().unwrap_or_default()));
        self.remember_task(returned, policy);
        if policy.settings.reviewer.is_on() {
            self.review.digest.add_request(returned, &policy.knowledge);
        }
        self.detectors.user_turn(0, returned, &policy.knowledge);
    }

    fn step(
        &mut self,
        reply: &ReadReply,
        raw: &RawStep<'_>,
        start: usize,
        inputs: FoldInputs<'_>,
    ) -> (&'static Rule, Vec<Count>) {
        let (policy, number, follows) = (inputs.policy, self.outline.steps + 1, self.outline.position);
        let observed =
            self.detectors.observe(number, &reply.reply, &raw.returned, &policy.settings.detectors, &policy.knowledge);
        let (step, mut findings) = (observed.step, observed.findings);
        self.outline.advance(reply.id, step.fingerprint);
        self.shown.push(reply.id, &reply.reply, &raw.returned, &policy.knowledge);
        self.outline.style = Some(step.style);
        self.outline.confirm_side_call(step.style);
        self.track_place(&reply.reply, raw, start, &step, policy);
        self.outline.may_be_a_wait = step.may_be_a_wait;
        self.outline.is_kept_going = policy.knowledge.says_keep_going(&raw.returned);

        let events: Vec<_> = inputs.events.iter().filter(|event| self.outline.is_at(event.at)).collect();
        if events.iter().any(|event| event.kind == EventKind::Scheduled) {
            self.ladder.schedule();
        }
        if policy.settings.reviewer.is_on() {
            let result = observed.message.unwrap_or_else(|| all_text(&raw.returned, policy));
            self.review.digest.push(number, &step, raw.reply.as_ref(), &result, &policy.knowledge);
            let (score, is_warned) = (observed.is_screened.then_some(observed.score), !findings.is_empty());
            self.review.observe(number, score, is_warned, step.rule.progress.is_made(), &policy.settings.reviewer);
        }
        let answer = self.take_answer(&events, step.max_rung, &mut findings, policy);
        // Each turn starts with an empty memory, so a step of an earlier turn would pass for progress.
        let gets_further = step.rule.progress.is_made() && !self.timeline.contains(step.fingerprint);
        let is_note_due = self.ladder.climb(number, step.fingerprint, gets_further, findings) || answer.is_some();
        self.timeline.push(PastStep {
            number,
            follows,
            fingerprint: step.fingerprint,
            tool: step.tool.map(|name| self.timeline.shared_name(wording::tool_name(&name))),
            progress: step.rule.progress.verdict(),
            reason: Some(step.rule.name.into()),
            score: Some(observed.score),
            rung: self.ladder.finding().map(|finding| finding.rung),
        });
        self.answer_finding(raw, is_note_due, answer.and_then(|answer| answer.suggestion()).as_deref(), policy);
        self.apply_all(&events);
        self.take_turn(step.speaker, &raw.returned, policy);
        (step.rule, observed.counts)
    }

    /// Takes in the reviewer's answer that has effect at the latest step, which may add to `findings`. Gives it if it
    /// calls for a note.
    fn take_answer(
        &mut self,
        events: &[&StoredEvent],
        max_rung: Rung,
        findings: &mut Vec<Finding>,
        policy: &Policy,
    ) -> Option<Answer> {
        let answer = events.iter().find_map(|event| match &event.kind {
            EventKind::AnswerApplied(answer) if self.is_own_answer(answer) => Some(answer.clone()),
            _ => None,
        })?;
        if !self.review.is_open(&answer, self.outline.steps) {
            return None;
        }
        let Some(finding) = self.review.take_in(&answer, &policy.settings.reviewer) else {
            return (!findings.is_empty() && answer.backs_a_warning()).then_some(answer);
        };
        let finding = finding.capped(max_rung);
        findings.insert(findings.partition_point(|other| other.rung >= finding.rung), finding);
        Some(answer)
    }

    /// Takes in the events at the latest step: the releases first, since a halt of a later round outlasts them.
    fn apply_all(&mut self, events: &[&StoredEvent]) {
        let released = events.iter().filter(|event| event.kind == EventKind::Release).map(|event| event.round).max();
        if let Some(round) = released {
            self.ladder.release_by_operator(self.outline.steps, round + 1, &self.timeline);
            self.detectors.restart();
            self.review.restart(self.outline.steps);
        }
        for event in events {
            let is_lifted = matches!(event.kind, EventKind::Halt { .. }) && Some(event.round) <= released;
            if !is_lifted {
                self.apply(&event.kind);
            }
        }
    }

    /// Takes in an event at the latest step, other than a release. Returns false for a note that has no place.
    pub fn apply(&mut self, event: &EventKind) -> bool {
        let steps = self.outline.steps;
        match event {
            EventKind::Note { text } | EventKind::OwnerNote { text, .. } => {
                return self.splices.add_note(steps, text, false);
            }
            EventKind::BudgetNote { text } => return self.splices.add_note(steps, text, true),
            EventKind::Halt { cause, reason } => self.halt_was_given(cause, reason),
            EventKind::SingledOut => self.outline.is_singled_out = true,
            EventKind::Fallback => self.splices.fallback_at = Some(steps),
            EventKind::DropRewind => self.splices.note_at(steps).into_iter().for_each(|note| note.rewind = None),
            EventKind::Blocked => self.detectors.step_blocked(steps),
            EventKind::DropNote => self.splices.drop_notes(steps, steps),
            EventKind::DropNotes => {
                self.splices.drop_notes(0, steps);
                self.splices.hint_refused = true;
            }
            EventKind::AnswerReceived(_)
            | EventKind::AnswerApplied(_)
            | EventKind::Release
            | EventKind::Scheduled
            | EventKind::DropThinking => {}
        }
        true
    }

    /// The event `kind`, pinned to the latest step.
    pub fn event(&self, kind: EventKind) -> StoredEvent {
        let round =
            if matches!(kind, EventKind::Halt { .. }) { self.ladder.releases_at(self.outline.steps) } else { 0 };
        StoredEvent { at: self.outline.position, kind, round }
    }

    /// A stored halt stays in force, unless its grounds are gone or may be another run's.
    fn halt_was_given(&mut self, cause: &Cause, reason: &str) {
        if *cause == Cause::Operator {
            self.ladder.ordered_at = Some(self.outline.steps);
        }
        let stays = match cause {
            // The order or the account is stored, and is looked at on every request.
            Cause::Operator | Cause::Budget(_) => false,
            Cause::Recurrence => self.outline.opening.reply.is_unique(),
            Cause::Reviewer => self.outline.opening.reply.is_unique() || self.ladder.is_halted(),
            // The result may have changed since, or the settings.
            Cause::Loop(_) => self.ladder.finding().is_some_and(Finding::may_halt_early),
            _ => true,
        };
        if stays {
            self.ladder.latch(Finding::new(cause.clone(), Rung::Halt, self.outline.steps, reason.to_owned()));
        } else if !cause.is_in_history() {
            self.ladder.note_halt_given();
        }
    }

    /// The screen's score at the latest step, in percent, and what it was made from.
    pub fn screening(&self) -> (u8, Option<&[Averages]>) {
        let score = self.timeline.steps().next_back().and_then(|step| step.score);
        (score.unwrap_or(0), self.detectors.averages_at(self.outline.steps))
    }

    /// Whether a note follows the latest step.
    pub fn has_fresh_note(&self) -> bool {
        self.splices.has_note_since(self.outline.steps)
    }

    /// Whether the history ends with a finished turn that is being repeated, perhaps on a schedule.
    pub fn repeats_turn(&self) -> bool {
        let is_repeated = matches!(self.outline.speaker, Speaker::Repeated { .. });
        self.outline.style == Some(Style::Finished)
            && !self.outline.is_kept_going
            && (is_repeated || self.ladder.finding().is_some_and(|finding| finding.across_turns))
    }

    /// Whether `reply` is the message of a halt that the proxy gave.
    pub fn is_halt_message(&self, reply: &RawReply<'_>) -> bool {
        let text = reply.text.trim_start();
        let near_halt = self.ladder.finding().is_some_and(|finding| finding.rung >= Rung::Redirect);
        reply.calls.is_empty() && text.starts_with(if near_halt { MARKER } else { HALT_PREFIX })
    }

    fn halt_came_back(&mut self, returned: &Returned<'_>, policy: &Policy) {
        let steps = self.outline.steps;
        if self.ladder.releases_at(steps) == 0 && self.ladder.ordered_at != Some(steps) {
            let reason = "This conversation was halted, and no human has written anything new since.".to_owned();
            self.ladder.latch(Finding::new(Cause::Latch, Rung::Halt, steps, reason));
        }
        let speaker = self.detectors.user_turn(steps, returned, &policy.knowledge);
        self.take_turn(speaker, returned, policy);
    }

    fn take_turn(&mut self, mut speaker: Speaker, returned: &Returned<'_>, policy: &Policy) {
        // A "continue" that was last said before the loop began is no part of it.
        if let Speaker::Repeated { last_said } = speaker
            && self.ladder.is_halted()
            && self.ladder.latest().is_some_and(|latest| last_said < latest.since)
        {
            self.detectors.restart();
            speaker = Speaker::Human;
        }
        self.outline.speaker = speaker;
        if speaker != Speaker::Human {
            return;
        }
        if self.ladder.human_turn(&self.timeline, policy.settings.ladder.max_releases) {
            self.outline.turn_began = self.outline.steps;
            self.review.restart(self.outline.steps);
            self.splices.notice_at = None;
        }
        if policy.settings.reviewer.is_on() {
            self.review.digest.add_request(returned, &policy.knowledge);
        }
        // After a finished turn a human's text is the next task; in mid-turn it is a remark on the present one.
        if self.outline.style == Some(Style::Finished) {
            self.remember_task(returned, policy);
        }
    }

    fn remember_task(&mut self, returned: &Returned<'_>, policy: &Policy) {
        if let Some(task) = human_text(returned, policy).next_back() {
            self.splices.task = wording::quote_task(task).into();
        }
    }
}

fn human_text<'a>(returned: &'a Returned<'_>, policy: &'a Policy) -> impl DoubleEndedIterator<Item = &'a str> {
    returned.user.iter().map(|text| &**text).filter(|text| !policy.knowledge.is_machine(text))
}

fn all_text(returned: &Returned<'_>, policy: &Policy) -> String {
    let texts = returned.results.iter().map(|result| &result.text).chain(&returned.user);
    texts.map(|text| policy.knowledge.without_reminders(text)).collect::<Vec<_>>().join("\n")
}
