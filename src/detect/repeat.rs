//! Finds one call that keeps giving the same result.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::registry::Detector;
use super::step::{Act, Gain, Step};
use super::thresholds::{Thresholds, gravest, within};
use super::{Finding, Rung};

/// The settings of the `repeat` detector.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "RepeatSettings")]
pub struct Settings {
    /// Turn the detector on.
    pub enabled: bool,
    /// The highest rung that it may reach.
    pub max_rung: Rung,
    /// Warn at this many equal calls and results with no progress between.
    pub warn: u32,
    /// Halt at this many. With 0 it only warns.
    pub halt: u32,
    /// A call is forgotten this many steps after it was last made.
    pub window: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { enabled: true, max_rung: Rung::Halt, warn: 3, halt: 8, window: 50 }
    }
}

/// The ledger does the counting, since other detectors need it too.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Repeat;

impl Detector for Repeat {
    type Settings = Settings;

    fn check(settings: &Settings) -> Result<(), String> {
        Thresholds { warn: settings.warn, halt: settings.halt }.check("")?;
        within("window", settings.window, 2, 1000)
    }

    fn observe(&mut self, step: &Step, settings: &Settings) -> Option<Finding> {
        if step.gain.is_progress() || step.polls() {
            return None;
        }
        let repeats = || step.acts.iter().filter(|act| act.gain == Gain::Repeat);
        let finding = gravest(repeats().filter_map(|act| judge(act, settings)))?;
        Some(Finding { calls: repeats().map(|act| act.action.call).collect(), ..finding })
    }
}

fn judge(act: &Act, settings: &Settings) -> Option<Finding> {
    let thresholds = act.limits.or(Thresholds { warn: settings.warn, halt: settings.halt });
    let reason = |count: u32| {
        let outcome = if act.failed { "failed in the same way" } else { "had the same result" };
        format!("{} has {outcome} {count} times.", act.subject())
    };
    // With reads of new things between the repeats, there is a hint but no proof.
    let hint = || Thresholds { halt: 0, ..thresholds }.finding(act.loose_run, || reason(act.loose_run.count));
    let finding =
        thresholds.finding(act.run, || reason(act.run.count)).or_else(|| hint().filter(|_| !act.action.advances))?;
    Some(Finding { tool: act.tool(), ..finding })
}
