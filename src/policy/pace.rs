//! What the clock says about a conversation's waits, which its history cannot.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Activity, Fold, Policy};
use crate::conversation::{Moment, StepNumber};
use crate::detect::Finding;

/// A poll that comes sooner than this after the one before, the model's own time included, has not waited.
const HURRIED: Duration = Duration::from_secs(1);
/// After the warning, so many such polls in a row show that no time is being let pass.
const HURRIED_POLLS: u32 = 10;

/// How quickly the polls of a wait that was warned about follow each other.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Pace {
    last_poll: Option<(StepNumber, Moment)>,
    hurried_polls: u32,
}

impl Pace {
    /// Takes in a request with the history of `fold`. A client's retry changes nothing.
    pub fn requested(&mut self, now: Moment, fold: &Fold) {
        let step = fold.outline.steps;
        let is_warned_wait = fold.ladder.finding().is_some_and(|finding| finding.patience.is_some());
        if !is_warned_wait || !now.is_known() || self.last_poll.is_some_and(|(last, _)| last == step) {
            return;
        }
        let is_hurried = self.last_poll.replace((step, now)).is_some_and(|(_, at)| now.since(at) < HURRIED);
        self.hurried_polls = if is_hurried { self.hurried_polls + 1 } else { 0 };
    }

    /// Whether the `wait` has used half of its budget, and does not earn the rest because no time passes.
    pub fn forfeits(self, wait: &Finding, policy: &Policy) -> bool {
        let half = policy.settings.detectors.poll.halt / 2;
        wait.patience.is_some()
            && self.hurried_polls >= HURRIED_POLLS
            && wait.steps_left.is_some_and(|left| left <= half)
    }
}

impl Activity {
    /// Whether the latest step repeats a call, and the client took so long over it that it is a wait.
    pub fn step_blocked(&self, now: Moment, fold: &Fold, policy: &Policy) -> bool {
        let answered = self.last_reply.filter(|(step, _)| *step == fold.outline.steps);
        let took_long = answered.is_some_and(|(_, at)| now.since(at) >= policy.settings.detectors.poll.blocking);
        fold.outline.may_be_a_wait && took_long
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::detect::Rung;
    use crate::policy::tests::{fold, policy, ran, repeated};
    use crate::policy::{Situation, decide};

    /// The poll at which a wait is halted, when one comes every `interval`.
    fn halted_at(interval: Duration) -> Option<u32> {
        let (policy, mut activity) = (policy(json!({})), Activity::default());
        (19..=60).find(|&polls| {
            let fold = fold(&repeated(ran("./report", "still running"), polls as usize), &policy, &[]);
            activity.pace.requested((interval * polls).into(), &fold);
            decide(Situation::of(&fold, &activity), &policy).is_some_and(|verdict| verdict.finding.rung == Rung::Halt)
        })
    }

    #[test]
    fn only_polls_that_let_time_pass_earn_the_whole_budget() {
        assert_eq!((halted_at(Duration::from_millis(900)), halted_at(Duration::from_secs(1))), (Some(30), Some(60)));
    }
}
