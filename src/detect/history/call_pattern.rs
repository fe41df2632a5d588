//! Finds repeated calls and patterns of calls, whatever their results. It is eager, so it is off by default.
//!
//! This is the rule that nanobot documents. It also stops healthy polling and testing.

use serde::{Deserialize, Serialize};

use super::Detector;
use super::laps::Laps;
use super::table::CallPatternSettings;
use super::thresholds::{Counts, Thresholds};
use crate::conversation::Fingerprint;
use crate::detect::Finding;
use crate::detect::step::{Step, Streak};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallPattern {
    #[serde(alias = "trail")]
    recent: Laps,
    /// The steps in a row that matched the rule.
    #[serde(alias = "held")]
    matches: Streak,
}

impl Detector for CallPattern {
    type Settings = CallPatternSettings;

    fn observe(&mut self, step: &Step, settings: &CallPatternSettings, counts: &mut Counts) -> Option<Finding> {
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
    fn rule(&self, calls: Fingerprint, settings: &CallPatternSettings) -> Option<(u32, String)> {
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
