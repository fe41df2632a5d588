//! What one replica has seen of a conversation: its pace, its waits and its recent calls.

use super::Policy;
use super::burst::RecentCalls;
use super::fold::Fold;
use super::ladder::OperatorRelease;
use super::pace::Pace;
use crate::conversation::{Moment, StepNumber};

/// A conversation's activity since it began, or since an operator last released it.
#[derive(Clone, Debug, Default)]
pub struct Activity {
    pub recent_calls: RecentCalls,
    counted_from: Option<OperatorRelease>,
    pub pace: Pace,
    pub(super) last_reply: Option<(StepNumber, Moment)>,
    /// The human turn that began after this step is known to go on by schedule.
    scheduled_turn: Option<StepNumber>,
    /// The wait that began at this step was first noticed at this time.
    wait: Option<(StepNumber, Moment)>,
}

impl Activity {
    /// Whether a conversation's first reply is worth remembering. Most never have a second.
    pub fn needed_from_start(policy: &Policy) -> bool {
        let settings = &policy.settings;
        settings.burst.enabled || settings.budget.needs_totals() || settings.session_budget.is_set()
    }

    /// Whether a repeated turn comes after an idle gap, as a heartbeat does. True once between two human turns.
    pub fn newly_scheduled(&mut self, now: Moment, fold: &Fold, policy: &Policy) -> bool {
        let outline = &fold.outline;
        let Some((step, at)) = self.last_reply.filter(|(step, _)| *step <= outline.steps) else { return false };
        // Other replicas may have served the steps between, so the gap is shared out over them.
        let was_idle = now.since(at) / (outline.steps - step + 1) >= policy.settings.ladder.idle_gap;
        was_idle && self.scheduled_turn.replace(outline.turn_began) != Some(outline.turn_began)
    }

    /// Takes in a request with the history of `fold`.
    pub fn requested(&mut self, now: Moment, fold: &Fold) {
        if fold.ladder.operator_release > self.counted_from {
            *self = Self { counted_from: fold.ladder.operator_release, ..Self::default() };
        }
        if let Some(wait) = fold.ladder.finding().filter(|finding| finding.patience.is_some()) {
            self.wait = Some((wait.since, self.wait_noticed(wait.since).unwrap_or(now)));
        }
        self.pace.requested(now, fold);
    }

    /// Takes in the reply that opens `step`.
    pub fn replied(&mut self, now: Moment, step: StepNumber) {
        self.last_reply = Some((step, now));
    }

    /// When the wait that began at step `since` was first warned about.
    pub fn wait_noticed(&self, since: StepNumber) -> Option<Moment> {
        self.wait.filter(|(began, _)| *began == since).map(|(_, at)| at)
    }
}
