//! Finds repeated calls and patterns of calls, whatever their results. It is eager, so it is off by default.
//!
//! This is the rule that nanobot documents. It also stops healthy polling and testing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Detector;
use super::laps::Laps;
use super::thresholds::{Counts, Thresholds, within};
use crate::conversation::Fingerprint;
use crate::detect::step::{Step, Streak};
use crate::detect::{Finding, Rung};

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
    #[serde(alias = "trail")]
    recent: Laps,
    /// The steps in a row that matched the rule.
    #[serde(alias = "held")]
    matches: Streak,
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

    fn observe(&mut self, step: &Step, settings: &Settings, counts: &mut Counts) -> Option<Finding> {
        if step.is_finished() {
            return None;
        }
        let calls = Fingerprint::of_unordered(step.summary.calls.iter().copied());
        self.recent.push(calls, step, settings.window);
        let Some((period, reason)) = self.rule(calls, settings) else {
            self.matches = Streak::default();
            return None;
        };
        self.matches.extend(step.number);
        let thresholds = Thresholds::halting_after(1, settings.halt_after);
        let finding = counts.judge(self.matches, thresholds, step.summary.tool.clone(), || reason)?;
        Some(Finding { calls: self.recent.calls(period), ..finding })
    }
}

impl CallPattern {
    /// The length of what repeats and a sentence on it, if the rule holds.
    fn rule(&self, calls: Fingerprint, settings: &Settings) -> Option<(u32, String)> {
        let same = self.recent.count(calls);
        if same > settings.max_same as usize {
            return Some((1, format!("The same call was made {same} times in the last {} steps.", settings.window)));
        }
        let fits = |period| period >= settings.min_period && period * settings.laps <= settings.window;
        let mut periods = self.recent.periods();
        let (period, repeats) =
            periods.find(|&(period, repeats)| fits(period) && repeats / period + 1 >= settings.laps)?;
        Some((period, format!("A pattern of {period} calls has run {} times in a row.", repeats / period + 1)))
    }
}
