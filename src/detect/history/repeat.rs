//! Finds one call that keeps giving the same result.
//!
//! The repeats need not be adjacent. Progress between them resets the count, and if only reads of new things lie
//! between, there is a later warning and no halt. One odd result is let pass. `progress/same_result.rs` says which
//! results are the same.
//!
//! A run of identical steps is judged by this detector alone, so that its thresholds, and a tool's own, hold exactly.

use serde::{Deserialize, Serialize};

use super::Detector;
use super::table::RepeatSettings;
use super::thresholds::{Counts, Thresholds, gravest};
use crate::detect::Finding;
use crate::detect::progress::Progress;
use crate::detect::step::{JudgedCall, Step, Streak};

/// The turn's memory does the counting, since other detectors need it too.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Repeat;

impl Detector for Repeat {
    type Settings = RepeatSettings;

    fn observe(&mut self, step: &Step, settings: &RepeatSettings, counts: &mut Counts) -> Option<Finding> {
        if step.progress().is_made() || step.polls() {
            return None;
        }
        let repeats = || step.calls.iter().filter(|call| call.progress() == Progress::SameResult);
        let finding = gravest(repeats().filter_map(|call| judge(call, settings, counts)))?;
        Some(Finding { calls: repeats().map(|call| call.action.call).collect(), ..finding })
    }
}

fn judge(call: &JudgedCall, settings: &RepeatSettings, counts: &mut Counts) -> Option<Finding> {
    let outcome = if call.failed() { "failed in the same way" } else { "had the same result" };
    // A page may be slow, so clicking once more is ordinary.
    let warn = settings.warn.saturating_add(call.is_on_page.into());
    let thresholds = Thresholds::new(warn, settings.halt).for_tool(call);
    // With reads of new things between the repeats, there is a hint but no proof.
    let has_hint =
        !call.action.advances && (call.repeats.count + 1..=call.repeats_across_reads).contains(&thresholds.warn);
    let streak =
        Streak { count: if has_hint { call.repeats_across_reads + 1 } else { call.repeats.count }, ..call.repeats };
    let reason = || format!("{} has {outcome} {} times.", call.subject(), streak.count);
    counts.judge(streak, if has_hint { thresholds.only_warning() } else { thresholds }, call.tool(), reason)
}
