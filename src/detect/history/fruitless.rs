//! Finds try after try that turns up nothing, each in a new place or in new words.
//!
//! Work through a list can look the same. So this needs the model's own words beside the tries, and a search for an
//! unrelated or listed name does not count.

use serde::{Deserialize, Serialize};

use super::Detector;
use super::table::FruitlessSettings;
use super::thresholds::{Counts, Thresholds};
use crate::conversation::Status;
use crate::detect::Finding;
use crate::detect::progress::FEW_WORDS;
use crate::detect::step::{JudgedCall, Step, Streak};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Fruitless {
    /// The tries at which the model said that it is not getting on.
    tries: Streak,
}

impl Detector for Fruitless {
    type Settings = FruitlessSettings;

    fn observe(&mut self, step: &Step, settings: &FruitlessSettings, counts: &mut Counts) -> Option<Finding> {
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
