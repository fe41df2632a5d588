//! Finds one call that keeps giving the same result.
//!
//! The repeats need not be adjacent. Progress between them resets the count, and if only reads of new things lie
//! between, there is a warning but no halt. One odd result is let pass. `progress/same_result.rs` says which results
//! are the same.
//!
//! A run of identical steps is judged by this detector alone, so that its thresholds, and a tool's own, hold exactly.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Detector;
use super::thresholds::{Counts, Thresholds, gravest, within};
use crate::detect::progress::Progress;
use crate::detect::step::{JudgedCall, Step, Streak};
use crate::detect::{Finding, Rung};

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
    /// Halt when the count for `warn` reaches this. With 0 it only warns.
    pub halt: u32,
    /// A call is forgotten this many steps after it was last made.
    pub window: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { enabled: true, max_rung: Rung::Halt, warn: 3, halt: 8, window: 50 }
    }
}

/// The turn's memory does the counting, since other detectors need it too.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Repeat;

impl Detector for Repeat {
    type Settings = Settings;

    fn check(settings: &Settings) -> Result<(), String> {
        Thresholds::new(settings.warn, settings.halt).check()?;
        within("window", settings.window, 2, 1000)
    }

    fn observe(&mut self, step: &Step, settings: &Settings, counts: &mut Counts) -> Option<Finding> {
        if step.progress().is_made() || step.polls() {
            return None;
        }
        let repeats = || step.calls.iter().filter(|call| call.progress() == Progress::SameResult);
        let finding = gravest(repeats().filter_map(|call| judge(call, settings, counts)))?;
        Some(Finding { calls: repeats().map(|call| call.action.call).collect(), ..finding })
    }
}

fn judge(call: &JudgedCall, settings: &Settings, counts: &mut Counts) -> Option<Finding> {
    let outcome = if call.failed() { "failed in the same way" } else { "had the same result" };
    let mut judge = |streak: Streak, thresholds| {
        counts.judge(streak, thresholds, call.tool(), || {
            format!("{} has {outcome} {} times.", call.subject(), streak.count)
        })
    };
    let thresholds = Thresholds::new(settings.warn, settings.halt).for_tool(call);
    let proof = judge(call.repeats, thresholds);
    // With reads of new things between the repeats, there is a hint but no proof.
    let has_hint = call.repeats_across_reads.count > call.repeats.count && !call.action.advances;
    if proof.is_none() && has_hint { judge(call.repeats_across_reads, thresholds.only_warning()) } else { proof }
}
