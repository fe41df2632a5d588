//! An intervention that is due.

use super::Policy;
use super::fold::Fold;
use super::ladder::Release;
use crate::conversation::StepNumber;
use crate::detect::{Finding, Rung, Speaker};

/// An intervention that is due. A healthy conversation has none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// The evidence, and the rung that it reaches.
    pub finding: Finding,
    /// The first step of the loop, which names its incident.
    pub since: StepNumber,
    pub remedy: Remedy,
    /// The client was given this halt before.
    pub was_given: bool,
}

/// What the user can do about a halt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    AnyMessage,
    /// The last message repeated an earlier one.
    NewWords,
    /// The loop was released so often that its calls stay blocked.
    OtherWork,
    NewConversation,
    /// The whole session has used its budget.
    NewSession,
    /// The owner has used its budget for this period.
    NextPeriod,
    /// An operator halted the whole session.
    SessionRelease,
}

impl Remedy {
    /// The way on from a halt after the latest step of `fold`.
    pub(super) fn of(fold: &Fold, policy: &Policy) -> Self {
        let repeated_itself = matches!(fold.outline.speaker, Speaker::Repeated { .. });
        match fold.ladder.next_release(policy.settings.ladder.max_releases) {
            Release::Retry if repeated_itself => Self::NewWords,
            Release::Retry => Self::AnyMessage,
            Release::OtherWork => Self::OtherWork,
            Release::Refused => Self::NewConversation,
        }
    }
}

impl Verdict {
    /// A verdict on evidence from outside the history.
    pub fn on(finding: Finding) -> Self {
        Self { since: finding.since, remedy: Remedy::AnyMessage, was_given: false, finding }
    }

    /// Whether it is about a loop, and not only about what was spent.
    pub fn is_loop(&self) -> bool {
        !self.finding.cause.is_budget()
    }

    /// The same evidence, raised to a halt for `reason`.
    #[must_use]
    pub fn halted(self, reason: String) -> Self {
        Self { finding: Finding { rung: Rung::Halt, reason, ..self.finding }, ..self }
    }
}
