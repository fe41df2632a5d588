//! What to do about a request, given the fold of its history.

use super::fold::Fold;
use super::{BUDGET, HaltForm, OPERATOR, Policy};
use crate::conversation::{RawReply, StepNumber};
use crate::detect::{Finding, Rung, Style};
use crate::wire::Envelope;

/// An intervention that is due. A healthy conversation has none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// The evidence, and the rung that it reaches.
    pub finding: Finding,
    /// The first step of the loop, which names its incident.
    pub since: StepNumber,
    /// A human's turn would release a halt.
    pub releasable: bool,
    /// The client was given this halt before.
    pub repeated: bool,
}

impl Verdict {
    /// The verdict that follows from the history and its marks.
    pub fn of(fold: &Fold, policy: &Policy) -> Option<Self> {
        if fold.side_call {
            return None;
        }
        let start = fold.released_at.unwrap_or_default();
        if let Some(limit) = policy.settings.budget.steps.filter(|limit| fold.steps - start >= *limit) {
            let reason = format!("The conversation has used its budget of {limit} steps.");
            return Some(Self::final_halt(BUDGET, reason, start + limit, fold));
        }
        let finding = fold.ladder.finding()?.clone();
        Some(Self {
            since: fold.ladder.latest().map_or(finding.since, |latest| latest.since),
            releasable: fold.ladder.releasable(policy.settings.ladder.max_releases),
            repeated: fold.ladder.halt_given(),
            finding,
        })
    }

    /// A verdict on evidence from outside the history.
    pub fn on(finding: Finding) -> Self {
        Self { since: finding.since, releasable: true, repeated: false, finding }
    }

    /// A halt that only an operator can release.
    pub fn final_halt(detector: &str, reason: String, since: StepNumber, fold: &Fold) -> Self {
        let finding = Finding::new(detector, Rung::Halt, since, reason);
        Self { finding, since, releasable: false, repeated: fold.ladder.halt_given() }
    }

    /// The halt that an operator ordered.
    pub fn by_operator(fold: &Fold) -> Self {
        let since = fold.ladder.latest().map_or(fold.released_at.unwrap_or_default() + 1, |latest| latest.since);
        Self::final_halt(OPERATOR, "An operator halted this conversation.".to_owned(), since, fold)
    }

    /// The halt for a request that names a halt message as the reply to go on from.
    pub fn after_halt_message(fold: &Fold) -> Self {
        let reason = "The id to continue from is that of a halt message, which the provider does not know: send the \
                      whole history instead.";
        Self { releasable: true, repeated: true, ..Self::final_halt(super::LATCH, reason.to_owned(), 1, fold) }
    }

    /// Whether an operator ordered this.
    pub fn is_by_operator(&self) -> bool {
        self.finding.detector == OPERATOR
    }

    /// Whether a halt must be an error, because text would not stop this client or would corrupt its state.
    /// A `retry` that the client marks as such gets the answer that it missed.
    pub fn needs_error(&self, fold: &Fold, envelope: &Envelope, policy: &Policy, retry: bool) -> bool {
        policy.settings.ladder.halt_form == HaltForm::Error
            || envelope.forces_tool
            || envelope.structured
            || envelope.is_chained()
            || fold.style == Some(Style::TextAction)
            || (self.repeated && !retry)
    }

    /// How many replies that take up the loop again are withheld. A withheld reply counts as a step, so a live halt
    /// and a replayed one fall on the same count. Nothing is withheld from an agent that acts through text.
    pub fn attempts(&self, fold: &Fold, policy: &Policy) -> u32 {
        let withholds = self.finding.rung == Rung::Redirect && fold.style == Some(Style::Calls);
        let allowed = if withholds { policy.settings.ladder.blocked_attempts } else { 0 };
        self.finding.steps_left.map_or(allowed, |left| left.min(allowed))
    }

    /// Whether `reply` is to be withheld, because it makes no call but those of the loop.
    pub fn blocks(&self, reply: &RawReply<'_>, fold: &Fold, policy: &Policy) -> bool {
        let repeats = |call| self.finding.calls.contains(&policy.knowledge.call_fingerprint(call));
        self.attempts(fold, policy) > 0 && !reply.calls.is_empty() && reply.calls.iter().all(repeats)
    }

    /// The halt after `withheld` replies, unless the detector may not halt.
    pub fn after_withheld(self, withheld: u32) -> Option<Self> {
        self.finding.steps_left?;
        let times = if withheld == 1 { "once more".to_owned() } else { format!("{withheld} more times") };
        let reason = format!("{} The model was told, and tried it {times}.", self.finding.reason);
        Some(self.halted(reason))
    }

    /// The same evidence, raised to a halt for `reason`.
    #[must_use]
    pub fn halted(self, reason: String) -> Self {
        Self { finding: Finding { rung: Rung::Halt, reason, ..self.finding }, ..self }
    }

    /// The one-line notice, where this reply is the one in its turn to carry it and the client can take it.
    pub fn notice(&self, fold: &Fold, envelope: &Envelope, policy: &Policy) -> Option<String> {
        let safe = fold.style == Some(Style::Calls) && !envelope.structured && !envelope.is_chained();
        (policy.settings.ladder.notice && safe && fold.notice_at == Some(fold.steps))
            .then(|| policy.settings.wording.notice(&self.finding.reason))
    }
}

/// The finding for a reply after `fold` that says nothing.
pub fn vacuous_finding(fold: &Fold) -> Finding {
    Finding::new(super::VACUOUS, Rung::Redirect, fold.steps + 1, "The model's reply said nothing.".to_owned())
}
