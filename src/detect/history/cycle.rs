//! Finds a sequence of steps that comes round again with the same results.
//!
//! An example is an edit, a failed build, the edit's undoing and another failed build. A step whose results the client
//! has removed ends a lap.

use serde::{Deserialize, Serialize};

use super::Detector;
use super::laps::Laps;
use super::table::CycleSettings;
use super::thresholds::{Counts, Thresholds};
use crate::detect::Finding;
use crate::detect::step::{Step, Streak};

/// Doing two things twice is common in healthy work.
const FEWEST_REPEATS: u32 = 4;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cycle {
    #[serde(alias = "trail")]
    recent: Laps,
}

impl Detector for Cycle {
    type Settings = CycleSettings;

    fn observe(&mut self, step: &Step, settings: &CycleSettings, counts: &mut Counts) -> Option<Finding> {
        if step.is_finished() {
            return None;
        }
        self.recent.push(step.summary.fingerprint, step, settings.max_period);
        // Without its results, a step cannot be shown to equal another.
        if step.progress().is_made() || step.polls() || step.is_blind() {
            self.recent.break_laps();
            return None;
        }
        let needed = |period: u32| (period * (settings.laps - 1)).max(FEWEST_REPEATS);
        let (period, repeats) = self.recent.periods().find(|&(period, repeats)| repeats >= needed(period))?;
        // A shorter period explains the same steps better, and one of a single step is the `repeat` detector's.
        if period < settings.min_period {
            return None;
        }
        let streak = Streak { count: repeats, since: (step.number + 1).saturating_sub(repeats + period) };
        let laps = repeats / period + 1;
        let reason = || format!("A cycle of {period} steps has run {laps} times with the same results.");
        let thresholds = Thresholds::halting_after(needed(period), settings.halt_after);
        let finding = counts.judge(streak, thresholds, step.summary.tool.clone(), reason)?;
        Some(Finding { calls: self.recent.calls(period), ..finding })
    }
}
