//! Counts the steps in vain while the screen's score is high. A score is no proof, so by default this only warns.
//!
//! Work through a list scores high too, and so do edits between tests. So a step counts only if it made no progress,
//! walked through known places or reworded the calls before it. New output takes one off the count, and a change ends
//! it. The reviewer is called all the same.

use serde::{Deserialize, Serialize};

use super::Detector;
use super::table::StallSettings;
use super::thresholds::{Counts, Thresholds};
use crate::conversation::{Kind, Status};
use crate::detect::Finding;
use crate::detect::progress::{Progress, WALKING_BACK};
use crate::detect::screen::Weights;
use crate::detect::step::{JudgedCall, Step, Streak};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stall {
    high_scores: Streak,
}

impl StallSettings {
    pub fn weights(&self) -> &Weights {
        self.weights.as_ref().unwrap_or_else(|| Weights::built_in())
    }
}

impl Detector for Stall {
    type Settings = StallSettings;

    fn observe(&mut self, step: &Step, settings: &StallSettings, counts: &mut Counts) -> Option<Finding> {
        if !step.is_screened() {
            return None;
        }
        let only_rewords = step.screen.is_rewording() && !step.calls.iter().any(may_do_work);
        let is_high = f64::from(step.screen.score()) >= (settings.score * 100.0).round();
        if !is_high || (step.progress() == Progress::Change && !only_rewords) {
            self.high_scores = Streak::default();
            return None;
        }
        if step.progress().is_made() && !only_rewords {
            self.high_scores.count = self.high_scores.count.saturating_sub(1);
            return None;
        }
        let is_in_vain = step.progress().verdict() == Some(false) && !step.calls.iter().any(is_left_to_others);
        if !is_in_vain && !only_rewords && step.summary.rule.name != WALKING_BACK.name {
            return None;
        }
        self.high_scores.extend(step.number);
        if step.is_left_to_repeat() || !step.screen.is_settled() {
            return None;
        }
        let (thresholds, reason) =
            (Thresholds::new(settings.warn, settings.halt), || step.screen.reason(settings.weights()));
        let finding = counts.judge(self.high_scores, thresholds, step.summary.tool.clone(), reason)?;
        Some(finding.without_redirect())
    }
}

fn may_do_work(call: &JudgedCall) -> bool {
    call.action.writes() || call.action.always_advances || call.status == Status::Succeeded
}

/// A refused edit, and a command that is run again after a change, are ordinary work until another detector objects.
fn is_left_to_others(call: &JudgedCall) -> bool {
    let checks_again = call.action.kind == Kind::Shell && call.progress() == Progress::SameResult && !call.retraces;
    call.action.writes() || checks_again
}
