//! Gives waiting a budget of steps and time.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::registry::Detector;
use super::step::{Gain, Step};
use super::thresholds::{Thresholds, gravest};
use super::{Finding, Rung};

/// The settings of the `poll` detector.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "PollSettings")]
pub struct Settings {
    /// Turn the detector on.
    pub enabled: bool,
    /// The highest rung that it may reach.
    pub max_rung: Rung,
    /// Warn at this many polls with an unchanged result.
    pub warn: u32,
    /// Halt at this many. With 0 it only warns.
    pub halt: u32,
    /// Halt polling that was warned about once it has lasted this long.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub patience: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self { enabled: true, max_rung: Rung::Halt, warn: 20, halt: 60, patience: Duration::from_mins(30) }
    }
}

/// The ledger does the counting.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Poll;

impl Detector for Poll {
    type Settings = Settings;

    fn check(settings: &Settings) -> Result<(), String> {
        if settings.patience.is_zero() {
            return Err("patience: must be longer than 0s".to_owned());
        }
        Thresholds { warn: settings.warn, halt: settings.halt }.check("")
    }

    fn observe(&mut self, step: &Step, settings: &Settings) -> Option<Finding> {
        if step.gain.is_progress() || !step.polls() {
            return None;
        }
        let finding = gravest(step.acts.iter().filter(|act| act.gain == Gain::Repeat).filter_map(|act| {
            let reason = || format!("{} has polled {} times with no change.", act.subject(), act.run.count);
            let thresholds = act.limits.or(Thresholds { warn: settings.warn, halt: settings.halt });
            Some(Finding { tool: act.tool(), ..thresholds.finding(act.run, reason)? })
        }))?;
        Some(Finding {
            // Blocking a poll would leave the agent no way to see the work end.
            rung: if finding.rung == Rung::Redirect { Rung::Warn } else { finding.rung },
            calls: step.summary.calls.clone(),
            patience: finding.steps_left.map(|_| settings.patience),
            ..finding
        })
    }
}
