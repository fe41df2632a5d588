//! Adds up the signs of being stuck over the latest steps, so that a scrap of progress does not wipe out the rest.
//!
//! A step can show four signs:
//!
//! - It made no progress.
//! - It failed in words that earlier failures had, however a scrolling screen breaks its lines.
//! - The model complains, and the result shows next to nothing new.
//! - It repeats an earlier call and result, with no change between.
//!
//! Such signs are no proof, so by default it only warns.

use serde::{Deserialize, Serialize};

use super::Detector;
use super::table::StallSettings;
use super::thresholds::{Counts, Thresholds};
use crate::conversation::StepNumber;
use crate::detect::step::{Step, Streak};
use crate::detect::{Finding, Rung};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stall {
    /// The latest steps with their signs, from the oldest.
    steps: Vec<(StepNumber, u8)>,
}

impl Detector for Stall {
    type Settings = StallSettings;

    fn observe(&mut self, step: &Step, settings: &StallSettings, counts: &mut Counts) -> Option<Finding> {
        if step.is_blind() || step.polls() {
            return None;
        }
        let retraces = !step.calls.is_empty() && step.calls.iter().all(|call| call.retraces);
        let signs = step.signs() + u8::from(retraces);
        self.steps.push((step.number, signs));
        self.steps.drain(..self.steps.len().saturating_sub(settings.window as usize));
        let count = self.steps.iter().map(|(_, signs)| u32::from(*signs)).sum();
        if signs == 0 || step.is_left_to_repeat() || 2 * count < settings.warn {
            return None;
        }
        let &(since, _) = self.steps.iter().find(|(_, signs)| *signs > 0)?;
        let reason = || {
            let steps = self.steps.iter().filter(|(_, signs)| *signs > 0).count();
            format!("{steps} of the last {} steps have brought nothing new or failed in known ways.", self.steps.len())
        };
        let thresholds = Thresholds::new(settings.warn, settings.halt);
        let finding = counts.judge(Streak { count, since }, thresholds, step.summary.tool.clone(), reason)?;
        // Where calls are written as text, a human's new words arrive inside a result, and must let the run go on.
        let max_rung = if step.progress().is_made() { Rung::Warn } else { Rung::Halt };
        Some(finding.capped(max_rung).without_redirect())
    }
}
