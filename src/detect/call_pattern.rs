//! Finds repeated calls and patterns of calls, whatever their results. It is eager, so it is off by default.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::registry::Detector;
use super::step::{Run, Step};
use super::thresholds::{Thresholds, within};
use super::trail::Trail;
use super::{Finding, Rung};
use crate::conversation::Fingerprint;

/// The settings of the `call_pattern` detector.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "CallPatternSettings")]
pub struct Settings {
    /// Turn the detector on.
    pub enabled: bool,
    /// The highest rung that it may reach.
    pub max_rung: Rung,
    /// The number of latest steps that are searched.
    pub window: u32,
    /// Warn when the window holds the same calls more often than this.
    pub max_same: u32,
    /// The fewest steps in a pattern.
    pub min_period: u32,
    /// Warn when a pattern has run this often in a row.
    pub laps: u32,
    /// Halt when the rule holds for this many more steps. With 0 it only warns.
    pub halt_after: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { enabled: false, max_rung: Rung::Halt, window: 20, max_same: 3, min_period: 2, laps: 2, halt_after: 3 }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallPattern {
    trail: Trail,
    /// The steps in a row at which the rule held.
    held: Run,
}

impl Detector for CallPattern {
    type Settings = Settings;

    fn check(settings: &Settings) -> Result<(), String> {
        within("window", settings.window, 4, 128)?;
        within("max_same", settings.max_same, 1, settings.window - 1)?;
        within("min_period", settings.min_period, 2, settings.window / 2)?;
        within("laps", settings.laps, 2, settings.window / settings.min_period)?;
        within("halt_after", settings.halt_after, 0, 1000)
    }

    fn observe(&mut self, step: &Step, settings: &Settings) -> Option<Finding> {
        if step.is_finished() {
            return None;
        }
        let calls = Fingerprint(step.summary.calls.iter().fold(0, |sum, call| call.0.wrapping_add(sum)));
        self.trail.push(calls, step, settings.window);
        let Some((period, reason)) = self.rule(calls, settings) else {
            self.held = Run::default();
            return None;
        };
        self.held.extend(step.number);
        let halt = if settings.halt_after == 0 { 0 } else { 1 + settings.halt_after };
        let finding = Thresholds { warn: 1, halt }.finding(self.held, || reason)?;
        Some(Finding { tool: step.summary.tool.clone(), calls: self.trail.calls(period), ..finding })
    }
}

impl CallPattern {
    /// The length of what repeats and a sentence on it, if the rule holds.
    fn rule(&self, calls: Fingerprint, settings: &Settings) -> Option<(u32, String)> {
        let same = self.trail.count(calls);
        if same > settings.max_same as usize {
            return Some((1, format!("The same call was made {same} times in the last {} steps.", settings.window)));
        }
        let fits = |period| period >= settings.min_period && period * settings.laps <= settings.window;
        let mut periods = self.trail.periods();
        let (period, repeats) =
            periods.find(|&(period, repeats)| fits(period) && repeats / period + 1 >= settings.laps)?;
        Some((period, format!("A pattern of {period} calls has run {} times in a row.", repeats / period + 1)))
    }
}
