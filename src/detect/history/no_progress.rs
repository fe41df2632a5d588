//! Finds a stretch of varied steps that bring nothing new.
//!
//! It counts the steps since the last progress in three ways, and the stronger the evidence, the sooner it acts: steps
//! that repeat an earlier call and result, steps that fail in a way already seen, and all steps that bring nothing new.
//!
//! Any such stretch is warned about. Only the steps since the latest call about something else count towards a halt.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Detector;
use super::thresholds::{Counts, Thresholds, gravest};
use crate::conversation::Fingerprint;
use crate::detect::progress::{FEW_WORDS, Progress};
use crate::detect::step::{JudgedCall, Step, Streak};
use crate::detect::{Finding, Rung};

/// The most calls that a finding names.
const MOST_CALLS: usize = 32;
/// From this many steps without progress, a result with few new words no longer resets the counts. Chosen: one more
/// than the first warning needs.
const LONG_STRETCH: u32 = 4;

/// The settings of the `no_progress` detector.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "NoProgressSettings")]
pub struct Settings {
    /// Turn the detector on.
    pub enabled: bool,
    /// The highest rung that it may reach.
    pub max_rung: Rung,
    /// Warn at this many steps that brought nothing new.
    pub warn: u32,
    /// Halt at this many such steps that vary one attempt. With 0 it only warns.
    pub halt: u32,
    /// Warn at this many steps without progress that failed in a way already seen.
    pub wall_warn: u32,
    /// Halt at this many such failures of one attempt and its variations. With 0 it only warns.
    pub wall_halt: u32,
    /// Warn at this many steps that repeated an earlier call and result, with no change between.
    pub retrace_warn: u32,
    /// Halt at this many such steps, with no call about something else between. With 0 it only warns.
    pub retrace_halt: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            max_rung: Rung::Halt,
            warn: 7,
            halt: 11,
            wall_warn: 5,
            wall_halt: 10,
            retrace_warn: 3,
            retrace_halt: 5,
        }
    }
}

impl Settings {
    /// The thresholds for repeated failures, for retraced steps, and for all steps without progress.
    fn thresholds(&self) -> [Thresholds; 3] {
        [
            Thresholds { warn: self.wall_warn, halt: self.wall_halt, setting: "wall_halt" },
            Thresholds { warn: self.retrace_warn, halt: self.retrace_halt, setting: "retrace_halt" },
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
    type Settings = Settings;

    fn check(settings: &Settings) -> Result<(), String> {
        settings.thresholds().into_iter().try_for_each(Thresholds::check)
    }

    fn observe(&mut self, step: &Step, settings: &Settings, counts: &mut Counts) -> Option<Finding> {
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
        self.failures += u32::from(step.calls.iter().all(JudgedCall::failed));
        self.retraced += u32::from(step.calls.iter().all(|call| call.retraces));
    }

    fn judge(self, step: &Step, thresholds: [Thresholds; 3], counts: &mut Counts) -> Option<Finding> {
        if self.stretch.since >= step.same_since {
            return None;
        }
        let measures = [
            (self.failures, "attempts have failed in the same few ways"),
            (self.retraced, "steps have only repeated earlier calls, with the same results"),
            (self.stretch.count, "steps have brought nothing new"),
        ];
        gravest(measures.into_iter().zip(thresholds).filter_map(|((count, what), thresholds)| {
            let streak = Streak { count, ..self.stretch };
            counts.judge(streak, thresholds, step.summary.tool.clone(), || format!("{count} {what}."))
        }))
    }

    /// Progress ends the stretch. A short new error only pauses it, and a few new words only shorten a long one.
    fn credit_progress(&mut self, step: &Step) {
        let says_little = step.new_words() <= FEW_WORDS || step.calls.iter().all(|call| call.fails_in_known_words);
        let is_slight = step.progress() == Progress::NewOutput && says_little && !step.polls();
        if is_slight && step.calls.iter().all(JudgedCall::failed) {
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
