//! What one replica has counted of a conversation: time, tokens and recent calls.
//!
//! Times are durations since any fixed moment.

use std::time::Duration;

use super::Policy;
use super::burst::RecentCalls;
use super::fold::Fold;
use super::ladder::OperatorRelease;
use super::pace::Pace;
use crate::conversation::StepNumber;

/// Where runs cannot be told apart, one that arrives after so long a silence may be another. No model call or ordinary
/// tool takes as long.
const NEW_RUN_AFTER: Duration = Duration::from_mins(10);

/// A conversation's totals since it began, or since an operator last released it.
#[derive(Clone, Debug, Default)]
pub struct Activity {
    pub(super) began: Option<Duration>,
    pub(super) tokens: u64,
    pub recent_calls: RecentCalls,
    counted_from: Option<OperatorRelease>,
    pub pace: Pace,
    pub(super) last_reply: Option<(StepNumber, Duration)>,
    /// The human turn that began after this step is known to go on by schedule.
    scheduled_turn: Option<StepNumber>,
    /// The wait that began at this step was first noticed at this time.
    wait: Option<(StepNumber, Duration)>,
}

impl Activity {
    /// Whether a conversation's first reply is worth remembering. Most never have a second.
    pub fn needed_from_start(policy: &Policy) -> bool {
        let settings = &policy.settings;
        settings.burst.enabled || settings.budget.tokens.is_some() || settings.budget.time.is_some()
    }

    /// Takes over the totals of the step before, in a run that another may have matched reply for reply. Of two runs
    /// the later start counts, so that neither is halted for the other's time.
    pub fn continue_from(&mut self, earlier: Self, now: Duration) {
        let is_recent = earlier.last_reply.is_some_and(|(_, at)| now.saturating_sub(at) < NEW_RUN_AFTER);
        let began = if is_recent { earlier.began.max(self.began) } else { None };
        *self = Self { began, ..earlier };
    }

    /// Whether a repeated turn comes after an idle gap, as a heartbeat does. True once between two human turns.
    pub fn newly_scheduled(&mut self, now: Duration, fold: &Fold, policy: &Policy) -> bool {
        let outline = &fold.outline;
        let Some((step, at)) = self.last_reply.filter(|(step, _)| *step <= outline.steps) else { return false };
        // Other replicas may have served the steps between, so the gap is shared out over them.
        let was_idle = now.saturating_sub(at) / (outline.steps - step + 1) >= policy.settings.ladder.idle_gap;
        was_idle && self.scheduled_turn.replace(outline.turn_began) != Some(outline.turn_began)
    }

    /// Takes in a request with the history of `fold`.
    pub fn requested(&mut self, now: Duration, fold: &Fold) {
        if fold.ladder.operator_release > self.counted_from {
            *self = Self { counted_from: fold.ladder.operator_release, ..Self::default() };
        }
        self.began.get_or_insert(now);
        if let Some(wait) = fold.ladder.finding().filter(|finding| finding.patience.is_some()) {
            self.wait = Some((wait.since, self.wait_noticed(wait.since).unwrap_or(now)));
        }
    }

    /// Takes in the reply that opens `step`, which was asked for at `asked`.
    pub fn replied(&mut self, asked: Duration, now: Duration, step: StepNumber) {
        self.began = Some(if step == 1 { asked } else { self.began.unwrap_or(asked) });
        self.last_reply = Some((step, now));
    }

    /// Counts tokens that were spent on the conversation.
    pub fn spent(&mut self, tokens: u64) {
        self.tokens = self.tokens.saturating_add(tokens);
    }

    /// When the wait that began at step `since` was first warned about.
    pub fn wait_noticed(&self, since: StepNumber) -> Option<Duration> {
        self.wait.filter(|(began, _)| *began == since).map(|(_, at)| at)
    }
}
