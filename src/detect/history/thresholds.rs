//! Turns a count into a rung.

use std::fmt::Display;
use std::time::Duration;

use crate::detect::step::{JudgedCall, Streak};
use crate::detect::{Cause, Finding, Rung};

/// A redirect comes this many steps before the halt: the default number of replies that may be withheld.
const REDIRECT_LEAD: u32 = 3;

/// The setting whose value is counted from the warning.
const HALT_AFTER: &str = "halt_after";

/// The counts at which a detector warns and halts. With `halt` 0 it only warns.
#[derive(Clone, Copy, Debug)]
pub struct Thresholds {
    pub warn: u32,
    pub halt: u32,
    /// The key in the config that sets `halt`.
    pub setting: &'static str,
    pub set_by: SetBy,
}

/// The narrowest part of the config that can hold a threshold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetBy {
    Detector,
    Tool,
    CommandOrTool,
}

/// Where one of a detector's counts stands.
#[derive(Clone, Debug)]
pub struct Count {
    pub detector: &'static str,
    pub value: u32,
    pub thresholds: Thresholds,
    /// The tool whose profile may set the thresholds.
    pub tool: Option<String>,
}

/// The counts at one step. Each passes through here, so that a verdict can be explained.
pub struct Counts {
    /// The detector that is counting.
    pub(super) detector: &'static str,
    /// The highest rung that it may reach at this step.
    pub(super) max_rung: Rung,
    pub all: Vec<Count>,
}

impl Thresholds {
    /// From the settings `warn` and `halt`.
    pub fn new(warn: u32, halt: u32) -> Self {
        Self::named(warn, halt, "halt")
    }

    /// From the halt's `setting`, and the warning's of the like name.
    pub fn named(warn: u32, halt: u32, setting: &'static str) -> Self {
        Self { warn, halt, setting, set_by: SetBy::Detector }
    }

    /// From a warning and the setting `halt_after`.
    pub fn halting_after(warn: u32, steps: u32) -> Self {
        Self::named(warn, if steps == 0 { 0 } else { warn + steps }, HALT_AFTER)
    }

    /// The same, with no halt.
    pub fn only_warning(self) -> Self {
        Self { halt: 0, ..self }
    }

    /// The thresholds in the profile of the tool that `call` uses, and these where it has none.
    pub fn for_tool(self, call: &JudgedCall<'_>) -> Self {
        let own_warn = call.limits.warn.unwrap_or(0);
        let general_halt = if self.halt == 0 { 0 } else { self.halt.max(own_warn.saturating_add(1)) };
        Self {
            warn: call.limits.warn.unwrap_or(self.warn),
            halt: call.limits.halt.unwrap_or(general_halt),
            set_by: SetBy::CommandOrTool,
            ..self
        }
    }

    /// The rung that `count` reaches.
    pub fn rung(self, count: u32) -> Option<Rung> {
        match self.steps_left(count) {
            Some(0) => Some(Rung::Halt),
            _ if count < self.warn => None,
            Some(..=REDIRECT_LEAD) if count > self.warn => Some(Rung::Redirect),
            _ => Some(Rung::Warn),
        }
    }

    /// The lowest value of the setting with which `count` draws no more than a warning.
    pub fn setting_to_allow(self, count: u32) -> u32 {
        self.setting_for(count.saturating_add(REDIRECT_LEAD + 1))
    }

    /// The value of the setting with which the halt comes twice as late.
    pub fn doubled_setting(self) -> u32 {
        self.setting_for(self.halt.saturating_mul(2))
    }

    fn setting_for(self, halt: u32) -> u32 {
        if self.setting == HALT_AFTER { halt.saturating_sub(self.warn) } else { halt }
    }

    /// Checks the halt's setting and the warning's beside it.
    pub fn check(self) -> Result<(), String> {
        let (halt, warn) = (self.setting, self.setting.replace("halt", "warn"));
        if self.warn < 2 {
            return Err(format!("{warn}: must be 2 or more"));
        }
        if self.halt != 0 && self.halt < self.warn {
            return Err(format!("{halt}: must be at least {warn} ({}), or 0 for never", self.warn));
        }
        Ok(())
    }

    fn steps_left(self, count: u32) -> Option<u32> {
        (self.halt > 0).then(|| self.halt.saturating_sub(count))
    }
}

impl Counts {
    /// Notes `streak`, and gives its finding if it is long enough. The detector adds the calls.
    pub fn judge(
        &mut self,
        streak: Streak,
        thresholds: Thresholds,
        tool: Option<String>,
        reason: impl FnOnce() -> String,
    ) -> Option<Finding> {
        let finding = thresholds.rung(streak.count).map(|rung| Finding {
            tool: tool.clone(),
            steps_left: thresholds.steps_left(streak.count),
            ..Finding::new(Cause::Loop(self.detector.into()), rung, streak.since, reason())
        });
        let thresholds = if self.max_rung == Rung::Halt { thresholds } else { thresholds.only_warning() };
        // One of a kind is no repetition, and healthy steps should cost no allocation.
        if streak.count > 1 || finding.is_some() {
            self.all.push(Count { detector: self.detector, value: streak.count, thresholds, tool });
        }
        finding
    }
}

/// Checks that the setting `key` lies between `least` and `most`.
pub fn within<T: PartialOrd + Display + Copy>(key: &str, value: T, least: T, most: T) -> Result<(), String> {
    if (least..=most).contains(&value) { Ok(()) } else { Err(format!("{key}: must be from {least} to {most}")) }
}

pub fn not_zero(key: &str, time: Duration) -> Result<(), String> {
    if time.is_zero() { Err(format!("{key}: must be longer than 0s")) } else { Ok(()) }
}

/// The finding on the highest rung; of equals, the first.
pub fn gravest(findings: impl Iterator<Item = Finding>) -> Option<Finding> {
    findings.reduce(|best, next| if next.rung > best.rung { next } else { best })
}
