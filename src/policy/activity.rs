//! What one replica has seen of a conversation: its pace, its waits and its recent calls.

use serde::{Deserialize, Serialize};

use super::burst::RecentCalls;
use super::fold::Fold;
use super::ladder::OperatorRelease;
use super::pace::Pace;
use super::{Charge, Policy};
use crate::conversation::{Moment, StepNumber};

/// The most replies whose charges are kept for a loop that may yet be found.
const MAX_CHARGES: usize = 50;

/// A conversation's activity since it began, or since an operator last released it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Activity {
    pub recent_calls: RecentCalls,
    counted_from: Option<OperatorRelease>,
    pub pace: Pace,
    pub(super) last_reply: Option<(StepNumber, Moment)>,
    /// The human turn that began after this step is known to go on by schedule.
    scheduled_turn: Option<StepNumber>,
    /// The wait that began at this step was first noticed at this time.
    wait: Option<(StepNumber, Moment)>,
    /// What the latest steps without progress have cost, where no incident has been charged for them.
    #[serde(skip)]
    charges: Vec<(StepNumber, Charge)>,
}

impl Activity {
    /// Whether a conversation's first reply is worth remembering. Most never have a second.
    pub fn needed_from_start(policy: &Policy) -> bool {
        let settings = &policy.settings;
        settings.burst.enabled
            || settings.budget.needs_totals()
            || settings.session_budget.is_set()
            || settings.owner_budget.is_set()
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
        self.charges.retain(|(number, _)| {
            let step = fold.timeline.steps().rfind(|step| step.number == *number);
            step.is_some_and(|step| step.progress != Some(true))
        });
    }

    /// Keeps the charge of the reply that opens `step`, in case that turns out to be a repeat.
    pub fn keep_charge(&mut self, step: StepNumber, charge: Charge) {
        if self.charges.len() == MAX_CHARGES {
            self.charges.remove(0);
        }
        self.charges.reserve_exact(1);
        self.charges.push((step, charge));
    }

    /// Gives up the charges that were kept of the steps from `first` on.
    pub fn take_charges(&mut self, first: StepNumber) -> Vec<Charge> {
        self.charges.extract_if(.., |(step, _)| *step >= first).map(|(_, charge)| charge).collect()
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
