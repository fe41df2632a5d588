//! The reviewer: when a second model is asked about a run, and what its answers come to.
//!
//! The moments follow from the history alone. An answer is stored at the step that was reviewed. The next request that
//! finds it there stores it again at its own step, where it takes effect, so that no note is ever added to the past.

mod answer;
mod digest;
mod excerpts;
mod settings;
pub mod trial;

use serde::{Deserialize, Serialize};

use self::answer::LIKELY_PERCENT;
pub use self::answer::{Answer, ReviewFailure};
pub use self::digest::INSTRUCTIONS;
use self::digest::{Digest, STEPS};

pub use self::settings::ReviewerSettings;
use super::{EventKind, Fold, StoredEvent};
use crate::conversation::{Fingerprint, StepNumber};
use crate::detect::{Cause, Finding, Rung};

/// An answer about steps that lie further back says nothing about the present.
const STALE_AFTER: StepNumber = 2 * STEPS;
/// After so many good steps in a row the run has moved on, whatever a slow answer says about the steps before.
const GOOD_STEPS: u32 = 2;
/// The fewest steps that are reviewed after a detector's warning, and on the screen's word alone.
const FEWEST_IF_WARNED: usize = 3;
const FEWEST: usize = 6;

/// Where a conversation stands with the reviewer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Review {
    /// The screen's latest score.
    score: u8,
    /// That score or a detector backs a halt. By itself, a reviewer also halts slow work that would have succeeded.
    backs_halt: bool,
    /// The latest step at which a review was due.
    due_at: Option<StepNumber>,
    /// Answers about this step and earlier ones have been taken in, or are void.
    settled_to: StepNumber,
    /// The latest steps in a row that made progress with a low or falling score, and the last step of a stretch of them.
    good_steps: u32,
    moved_on_at: StepNumber,
    /// The answers in a row that said "stuck", and the first step that they saw.
    stuck_answers: u32,
    stuck_since: StepNumber,
    /// The answers in a row that found the run healthy. From the second, it is reviewed half as often.
    healthy_answers: u32,
    #[serde(skip)]
    pub(super) digest: Digest,
}

impl Review {
    /// Takes in step `number`. It has no `score` if it is a wait or has no result, which leaves nothing to review.
    pub(super) fn observe(
        &mut self,
        number: StepNumber,
        score: Option<u8>,
        is_warned: bool,
        is_progress: bool,
        settings: &ReviewerSettings,
    ) {
        let Some(score) = score else { return };
        let reaches = |least: f64| f64::from(score) >= (least * 100.0).round();
        self.backs_halt = is_warned || reaches(settings.halt_score);
        let is_high = reaches(settings.score);
        let is_good = is_progress && !is_warned && (!is_high || score < self.score);
        (self.score, self.good_steps) = (score, if is_good { self.good_steps + 1 } else { 0 });
        if self.good_steps >= GOOD_STEPS {
            self.moved_on_at = number;
            return;
        }
        let is_suspect =
            (is_warned && self.digest.steps() >= FEWEST_IF_WARNED) || (is_high && self.digest.steps() >= FEWEST);
        let wait = settings.interval.saturating_mul(self.healthy_answers.clamp(1, 2));
        if is_suspect && self.due_at.is_none_or(|last| number - last >= wait) {
            self.due_at = Some(number);
        }
    }

    /// Takes in an answer, and gives its finding if it says that the run is stuck.
    pub(super) fn take_in(&mut self, answer: &Answer, settings: &ReviewerSettings) -> Option<Finding> {
        let is_new_stretch =
            self.stuck_answers == 0 || answer.step - self.settled_to > STALE_AFTER.max(settings.interval);
        if is_new_stretch {
            (self.stuck_answers, self.stuck_since) = (0, answer.step.saturating_sub(STEPS) + 1);
        }
        self.settled_to = answer.step;
        self.healthy_answers = if answer.percent >= LIKELY_PERCENT { 0 } else { self.healthy_answers + 1 };
        if !settings.means_stuck(answer.percent) {
            self.stuck_answers = 0;
            return None;
        }
        self.stuck_answers += 1;
        let is_sure = settings.halt > 0 && self.stuck_answers >= settings.halt;
        let halts = settings.is_on() && is_sure && self.backs_halt;
        let reason = match self.stuck_answers {
            1 => format!("A reviewing model is {}% sure that the run is stuck.", answer.percent),
            times => format!("A reviewing model has found the run stuck {times} times in a row."),
        };
        Some(Finding::new(Cause::Reviewer, if halts { Rung::Halt } else { Rung::Warn }, self.stuck_since, reason))
    }

    /// Starts afresh after step `number`, as a human's turn or a release does.
    pub(super) fn restart(&mut self, number: StepNumber) {
        self.digest.forget_steps();
        *self = Self { settled_to: number, digest: std::mem::take(&mut self.digest), ..Self::default() };
    }

    /// Whether `answer` may still take effect at step `number`.
    pub(super) fn is_open(&self, answer: &Answer, number: StepNumber) -> bool {
        answer.step > self.settled_to.max(self.moved_on_at) && number.saturating_sub(answer.step) <= STALE_AFTER
    }
}

impl Fold {
    /// Whether a review is due at the latest step.
    pub fn is_review_due(&self) -> bool {
        self.review.due_at == Some(self.outline.steps) && !self.ladder.is_halted()
    }

    /// What to send the reviewer.
    pub fn digest(&self) -> String {
        self.review.digest.text()
    }

    /// Stands for the calls and results that a review at `step` is about.
    pub fn reviewed_steps(&self, step: StepNumber) -> Fingerprint {
        let reviewed =
            self.timeline.steps().filter(|past| (step.saturating_sub(STEPS) + 1..=step).contains(&past.number));
        reviewed.fold(Fingerprint::default(), |hash, past| hash.then(past.fingerprint))
    }

    /// Without random call ids, a stored answer may be about another run that made the same calls with other results.
    pub(in crate::policy) fn is_own_answer(&self, answer: &Answer) -> bool {
        self.outline.opening.reply.is_unique() || answer.about == self.reviewed_steps(answer.step)
    }

    /// The event that puts in force an answer among `events` which is about this history and has had no effect yet.
    pub fn answer_to_apply(&self, events: &[StoredEvent]) -> Option<StoredEvent> {
        let is_passed = |event: &StoredEvent| self.timeline.steps().any(|step| step.follows == event.at);
        let is_due = |answer: &Answer| self.review.is_open(answer, self.outline.steps) && self.is_own_answer(answer);
        let answers = events.iter().filter_map(|event| match &event.kind {
            EventKind::AnswerReceived(answer) if is_due(answer) && is_passed(event) => Some(answer),
            _ => None,
        });
        let has_one = |event: &StoredEvent| {
            event.at == self.outline.position
                && matches!(&event.kind, EventKind::AnswerApplied(answer) if self.is_own_answer(answer))
        };
        let answer = answers.min_by_key(|answer| answer.step).filter(|_| !events.iter().any(has_one))?;
        Some(self.event(EventKind::AnswerApplied(answer.clone())))
    }
}
