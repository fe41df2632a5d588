//! Finds a stretch of varied steps that bring nothing new.
//!
//! It counts the steps since the last progress in three ways, and the stronger the evidence, the sooner it acts: steps
//! that repeat an earlier call and result, steps that fail in a way already seen, and all steps that bring nothing new.
//!
//! Any such stretch is warned about. Only the steps since the latest call about something else count towards a halt.

use serde::{Deserialize, Serialize};

use super::Detector;
use super::table::NoProgressSettings;
use super::thresholds::{Counts, Thresholds, gravest};
use crate::conversation::Fingerprint;
use crate::detect::Finding;
use crate::detect::progress::{FEW_WORDS, Progress};
use crate::detect::step::{JudgedCall, Step, Streak};

/// The most calls that a finding names.
const MOST_CALLS: usize = 32;
/// From this many steps without progress, a result with few new words no longer resets the counts. Chosen: one more
/// than the first warning needs.
const LONG_STRETCH: u32 = 4;

impl NoProgressSettings {
    /// The thresholds for repeated failures, for retraced steps, and for all steps without progress.
    pub(super) fn thresholds(&self) -> [Thresholds; 3] {
        [
            Thresholds::named(self.wall_warn, self.wall_halt, "wall_halt"),
            Thresholds::named(self.retrace_warn, self.retrace_halt, "retrace_halt"),
            Thresholds::new(self.warn, self.halt),
        ]
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NoProgress {
    /// The steps that brought nothing.
    all: Tally,
    /// The latest of them that are variations of one attempt.
    #[serde(flatten)]
    variations: Tally,
    /// Their calls, from the oldest.
    calls: Vec<Fingerprint>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Tally {
    #[serde(alias = "idle")]
    stretch: Streak,
    /// The steps in it that failed.
    #[serde(alias = "walls")]
    failures: u32,
    /// The steps in it that only repeated earlier calls and results.
    retraced: u32,
}

impl Detector for NoProgress {
    type Settings = NoProgressSettings;

    fn observe(&mut self, step: &Step, settings: &NoProgressSettings, counts: &mut Counts) -> Option<Finding> {
        if step.tries_something_else() {
            self.variations = Tally::default();
        }
        if step.progress().is_made() {
            self.all.credit_progress(step);
            self.variations.credit_progress(step);
            return None;
        }
        if step.progress() == Progress::Unknown || step.polls() {
            return None;
        }
        self.count(step);
        let mut finding = self.variations.judge(step, settings.thresholds(), counts);
        if finding.is_none() && self.all.stretch.count > self.variations.stretch.count {
            finding = self.all.judge(step, settings.thresholds().map(Thresholds::only_warning), counts);
        }
        finding.map(|finding| Finding { calls: self.calls.clone(), ..finding })
    }
}

impl NoProgress {
    fn count(&mut self, step: &Step) {
        if self.variations.stretch.count == 0 {
            self.calls.clear();
        }
        self.all.count(step);
        self.variations.count(step);
        for call in step.summary.calls.iter().take(MOST_CALLS) {
            self.calls.retain(|known| known != call);
            self.calls.push(*call);
        }
        self.calls.drain(..self.calls.len().saturating_sub(MOST_CALLS));
    }
}

impl Tally {
    fn count(&mut self, step: &Step) {
        self.stretch.extend(step.number);
        self.failures += u32::from(fails(step));
        self.retraced += u32::from(retraces(step));
    }

    fn judge(self, step: &Step, thresholds: [Thresholds; 3], counts: &mut Counts) -> Option<Finding> {
        if self.stretch.since >= step.same_since {
            return None;
        }
        // Only a step that adds to a count is judged by it, so that an agent is not halted as it turns to something else.
        let measures = [
            fails(step).then_some((self.failures, "attempts have failed in the same few ways")),
            retraces(step).then_some((self.retraced, "steps have only repeated earlier calls, with the same results")),
            Some((self.stretch.count, "steps have brought nothing new")),
        ];
        gravest(measures.into_iter().zip(thresholds).filter_map(|(measure, thresholds)| {
            let (count, what) = measure?;
            let streak = Streak { count, ..self.stretch };
            counts.judge(streak, thresholds, step.summary.tool.clone(), || format!("{count} {what}."))
        }))
    }

    /// Progress ends the stretch. A short new error only pauses it, and a few new words only shorten a long one.
    fn credit_progress(&mut self, step: &Step) {
        let is_slight = step.progress() == Progress::NewOutput && step.new_words() <= FEW_WORDS && !step.polls();
        if is_slight && fails(step) {
            return;
        }
        if is_slight && self.stretch.count >= LONG_STRETCH {
            self.stretch.count -= 1;
            self.retraced = self.retraced.saturating_sub(1);
            self.failures = self.failures.saturating_sub(1);
        } else {
            *self = Self::default();
        }
    }
}

fn fails(step: &Step) -> bool {
    step.calls.iter().all(JudgedCall::failed)
}

fn retraces(step: &Step) -> bool {
    step.calls.iter().all(|call| call.retraces)
}
