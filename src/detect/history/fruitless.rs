//! Finds try after try that turns up nothing, each in a new place or in new words.
//!
//! Work through a list can look the same. So this needs the model's own words beside the tries, and a search for an
//! unrelated or listed name does not count.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Detector;
use super::thresholds::{Counts, Thresholds};
use crate::conversation::Status;
use crate::detect::progress::FEW_WORDS;
use crate::detect::step::{JudgedCall, Step, Streak};
use crate::detect::{Finding, Rung};

/// The settings of the `fruitless` detector.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "FruitlessSettings")]
pub struct Settings {
    /// Turn the detector on.
    pub enabled: bool,
    /// The highest rung that it may reach.
    pub max_rung: Rung,
    /// Warn at this many tries that turned up nothing, and at which the model said that it is not getting on.
    pub warn: u32,
    /// Halt when the count for `warn` reaches this. With 0 it only warns, since the model's words are no proof.
    pub halt: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { enabled: true, max_rung: Rung::Halt, warn: 5, halt: 0 }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Fruitless {
    /// The tries at which the model said that it is not getting on.
    tries: Streak,
}

impl Detector for Fruitless {
    type Settings = Settings;

    fn check(settings: &Settings) -> Result<(), String> {
        Thresholds::new(settings.warn, settings.halt).check()
    }

    fn observe(&mut self, step: &Step, settings: &Settings, counts: &mut Counts) -> Option<Finding> {
        if step.is_finished() || step.is_blind() || step.polls() || step.is_left_to_repeat() {
            return None;
        }
        if !step.calls.iter().all(turns_up_nothing) {
            self.credit_progress(step);
            return None;
        }
        if !step.reply.complains || step.calls.iter().any(|call| call.sweeps) {
            return None;
        }
        self.tries.extend(step.number);
        let reason = || {
            format!(
                "{} tries have turned up nothing new, and the model says that it is not getting on.",
                self.tries.count
            )
        };
        let thresholds = Thresholds::new(settings.warn, settings.halt);
        counts.judge(self.tries, thresholds, step.summary.tool.clone(), reason).map(Finding::without_redirect)
    }
}

impl Fruitless {
    /// An edit or real content ends the count. A few new words take one off it.
    fn credit_progress(&mut self, step: &Step) {
        if !step.progress().is_made() {
            return;
        }
        let is_real = step.new_words() > FEW_WORDS || step.calls.iter().any(|call| call.action.writes());
        self.tries.count = if is_real { 0 } else { self.tries.count.saturating_sub(1) };
    }
}

/// Whether `call` is known neither to have changed anything nor to have shown anything new.
fn turns_up_nothing(call: &JudgedCall) -> bool {
    let went_through = call.progress().is_made() && (call.status == Status::Succeeded || call.is_silent);
    let is_known = call.new_words == 0 && call.progress().verdict() == Some(false);
    let shows_nothing = is_known || call.finds_nothing || call.fails_in_known_words;
    shows_nothing && !went_through && !call.action.writes()
}
