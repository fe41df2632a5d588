//! Finds a sequence of steps that comes round again with the same results.
//!
//! An example is an edit, a failed build, the edit's undoing and another failed build. A step whose results the client
//! has removed ends a lap.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Detector;
use super::laps::Laps;
use super::thresholds::{Counts, Thresholds, within};
use crate::detect::step::{Step, Streak};
use crate::detect::{Finding, Rung};

/// Doing two things twice is common in healthy work.
const FEWEST_REPEATS: u32 = 4;

/// The settings of the `cycle` detector.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "CycleSettings")]
pub struct Settings {
    /// Turn the detector on.
    pub enabled: bool,
    /// The highest rung that it may reach.
    pub max_rung: Rung,
    /// The fewest steps in a cycle.
    pub min_period: u32,
    /// The most steps in a cycle.
    pub max_period: u32,
    /// Warn once a cycle has been gone through this often, and at least 4 steps were repeats.
    pub laps: u32,
    /// Halt this many steps after the warning. With 0 it only warns.
    pub halt_after: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { enabled: true, max_rung: Rung::Halt, min_period: 2, max_period: 24, laps: 2, halt_after: 5 }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cycle {
    #[serde(alias = "trail")]
    recent: Laps,
}

impl Detector for Cycle {
    type Settings = Settings;

    fn check(settings: &Settings) -> Result<(), String> {
        within("min_period", settings.min_period, 2, 64)?;
        within("max_period", settings.max_period, settings.min_period, 64)?;
        within("laps", settings.laps, 2, 100)?;
        within("halt_after", settings.halt_after, 0, 1000)
    }

    fn observe(&mut self, step: &Step, settings: &Settings, counts: &mut Counts) -> Option<Finding> {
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
