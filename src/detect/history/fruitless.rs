//! Finds search after search that comes up empty, each in a new place or for a new name.
//!
//! A sweep in which "no" is the answer looks the same, so this needs the model's own words beside it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Detector;
use super::thresholds::{Counts, Thresholds};
use crate::detect::progress::FEW_WORDS;
use crate::detect::step::{Step, Streak};
use crate::detect::{Finding, Rung};

/// The model must say that it is not getting on at one in so many searches.
const SEARCHES_PER_COMPLAINT: u32 = 4;

/// The settings of the `fruitless` detector.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "FruitlessSettings")]
pub struct Settings {
    /// Turn the detector on.
    pub enabled: bool,
    /// The highest rung that it may reach.
    pub max_rung: Rung,
    /// Warn at this many searches that found nothing, if the model complained at one in four of them.
    pub warn: u32,
    /// Halt when the count for `warn` reaches this. With 0 it only warns.
    pub halt: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { enabled: true, max_rung: Rung::Halt, warn: 8, halt: 20 }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Fruitless {
    searches: Streak,
    /// Those of them at which the model said that it is not getting on.
    complaints: u32,
}

impl Detector for Fruitless {
    type Settings = Settings;

    fn check(settings: &Settings) -> Result<(), String> {
        Thresholds::new(settings.warn, settings.halt).check()
    }

    fn observe(&mut self, step: &Step, settings: &Settings, counts: &mut Counts) -> Option<Finding> {
        if step.is_finished() || step.polls() || step.same_since < step.number {
            return None;
        }
        if !step.calls.iter().all(|call| call.finds_nothing) {
            let acts = step.calls.iter().any(|call| call.action.writes());
            if step.progress().is_made() && (acts || step.new_words() > FEW_WORDS) {
                *self = Self::default();
            }
            return None;
        }
        self.searches.extend(step.number);
        self.complaints += u32::from(step.reply.complains);
        if self.complaints * SEARCHES_PER_COMPLAINT < self.searches.count {
            return None;
        }
        let reason = || {
            format!(
                "{} searches have found nothing, and the model says that it is not getting on.",
                self.searches.count
            )
        };
        let thresholds = Thresholds::new(settings.warn, settings.halt);
        counts.judge(self.searches, thresholds, step.summary.tool.clone(), reason).map(Finding::without_redirect)
    }
}
