//! Finds round after round of new edits whose check keeps giving the same outcome.
//!
//! Outcomes are compared without line numbers and numbers in names. A new failure resets the count, and so does a pass
//! of the same check. Only a check that fails counts.
//!
//! Only failing rounds that rewrite files count towards a halt. An edit of a further file may be other work, such as a
//! refactoring beside a test that fails for its own reasons, and starts that count again.

use serde::{Deserialize, Serialize};

use super::Detector;
use super::table::TreadmillSettings;
use super::thresholds::{Counts, Thresholds, gravest};
use crate::conversation::{Fingerprint, Kind, Status, StepNumber};
use crate::detect::Finding;
use crate::detect::progress::Progress;
use crate::detect::step::{JudgedCall, Step, Streak};

/// The most outcomes that are followed. An edit and its revert make two, and there may be two checks.
const MOST_OUTCOMES: usize = 4;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Treadmill {
    /// From the least recently seen.
    outcomes: Vec<CheckOutcome>,
    /// The latest step with a new edit.
    edited_at: StepNumber,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct CheckOutcome {
    call: Fingerprint,
    gist: Fingerprint,
    rounds: Streak,
    /// The latest of them that failed, and that only rewrote files.
    #[serde(default)]
    proven: u32,
    seen_at: StepNumber,
}

impl Detector for Treadmill {
    type Settings = TreadmillSettings;

    fn observe(&mut self, step: &Step, settings: &TreadmillSettings, counts: &mut Counts) -> Option<Finding> {
        let edits = |call: &JudgedCall| call.progress() == Progress::Change && call.action.writes();
        if step.calls.iter().any(|call| edits(call) && !call.rewrites_file) {
            self.outcomes.iter_mut().for_each(|outcome| outcome.proven = 0);
        }
        if step.calls.iter().any(edits) {
            self.edited_at = step.number;
        }
        let checks = step.calls.iter().filter(|call| is_check(call));
        let finding = gravest(checks.filter_map(|call| {
            let (rounds, proven) = self.count_round(call, step.number)?;
            let thresholds = Thresholds::new(settings.warn, settings.halt);
            let (rounds, thresholds) = if proven >= settings.warn {
                (Streak { count: proven, ..rounds }, thresholds)
            } else {
                (rounds, thresholds.only_warning())
            };
            let reason = || format!("The check has had the same outcome after {} rounds of new edits.", rounds.count);
            counts.judge(rounds, thresholds, call.tool(), reason)
        }));
        finding.map(Finding::without_redirect)
    }
}

impl CheckOutcome {
    fn reset(&mut self) {
        (self.rounds, self.proven) = (Streak::default(), 0);
    }
}

impl Treadmill {
    /// Takes in a check. Gives the rounds of its outcome and how many are proof, if it completes another.
    fn count_round(&mut self, check: &JudgedCall, number: StepNumber) -> Option<(Streak, u32)> {
        let call = check.action.call;
        let Some(index) = self.outcomes.iter().position(|outcome| outcome.gist == check.gist) else {
            // Any new failure shows that the work moves, and so does a new outcome of the same check.
            self.outcomes.iter_mut().filter(|it| check.failed() || it.call == call).for_each(CheckOutcome::reset);
            if self.outcomes.len() >= MOST_OUTCOMES {
                self.outcomes.remove(0);
            }
            self.outcomes.push(CheckOutcome {
                call,
                gist: check.gist,
                rounds: Streak::starting(number),
                proven: check.failed().into(),
                seen_at: number,
            });
            return None;
        };
        let mut outcome = self.outcomes.remove(index);
        let is_round = check.failed() && self.edited_at > outcome.seen_at;
        if is_round {
            outcome.rounds.extend(number);
            outcome.proven += 1;
        }
        if !check.failed() {
            // A check that passes now and then was mended each time.
            self.outcomes.iter_mut().filter(|it| it.call == call).for_each(CheckOutcome::reset);
        }
        let counts = (outcome.rounds, outcome.proven);
        self.outcomes.push(CheckOutcome { call, seen_at: number, ..outcome });
        is_round.then_some(counts)
    }
}

/// Whether `call` runs something, and so can show what the edits did.
fn is_check(call: &JudgedCall) -> bool {
    matches!(call.action.kind, Kind::Shell | Kind::Other) && !call.polls && call.status != Status::Unknown
}
