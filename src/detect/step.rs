//! A step as detectors see it: each call with what it gained.

use serde::{Deserialize, Serialize};

use super::thresholds::Thresholds;
use crate::conversation::{Action, Fingerprint, Reply, StepNumber};

/// The most tokens in a status message; a longer result is content.
pub const MESSAGE: u32 = 48;

/// How a reply asked for things to be done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Style {
    /// By structured calls.
    Calls,
    /// In its text; the result came back as user text.
    TextAction,
    /// It did not: the turn is over.
    Finished,
}

/// Who wrote the user text that follows a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Turn {
    /// There is none, results aside.
    None,
    /// The client, by a known pattern.
    Machine,
    /// Unknown, but it was said before, so it is part of any repetition.
    Repeated,
    Human,
}

/// What others need to know of a step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepSummary {
    /// The calls and their masked results, without ids; for a finished turn, its text.
    pub fingerprint: Fingerprint,
    pub calls: Vec<Fingerprint>,
    /// The first call's tool.
    pub tool: Option<String>,
    pub style: Style,
    pub turn: Turn,
}

/// What a call brought, from the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gain {
    /// No evidence either way: a missing result, a new place found empty, a read after a failed edit.
    Unclear,
    /// A recent call again, with the same result.
    Repeat,
    /// A failure that says nothing new.
    Wall,
    /// Only what was already shown.
    Stale,
    /// Content that was not shown before.
    News,
    /// Work on a new target, or a write never made before.
    Change,
}

impl Gain {
    pub fn is_progress(self) -> bool {
        self >= Self::News
    }
}

/// A run of equal calls and results.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Run {
    pub count: u32,
    pub since: StepNumber,
}

impl Run {
    pub fn starting(since: StepNumber) -> Self {
        Self { count: 1, since }
    }

    /// Counts step `number`, which starts the run if it is empty.
    pub fn extend(&mut self, number: StepNumber) {
        *self = if self.count == 0 { Self::starting(number) } else { Self { count: self.count + 1, ..*self } };
    }
}

/// One call of a step, appraised.
#[derive(Debug)]
pub struct Act<'a> {
    pub action: &'a Action,
    pub gain: Gain,
    /// The result, equal for results that differ only in noise.
    pub result: Fingerprint,
    /// How many tokens the result has, unless it is missing or was cleared.
    pub size: Option<u32>,
    /// How many of them are new.
    pub news: u32,
    pub failed: bool,
    /// This very call and result came before, and nothing since can have changed anything.
    pub retraced: bool,
    /// The call waits, follows a wait, or was told that the work is still running.
    pub polls: bool,
    /// The repeats of this call with no progress between.
    pub run: Run,
    /// The repeats of this call with nothing but reads between.
    pub loose_run: Run,
    pub limits: ToolLimits,
}

/// The limits in a tool's profile.
#[derive(Clone, Copy, Debug, Default)]
pub struct ToolLimits {
    pub warn: Option<u32>,
    pub halt: Option<u32>,
    pub per_turn: Option<u32>,
}

impl ToolLimits {
    /// These thresholds, with `general` where the profile has none.
    pub fn or(self, general: Thresholds) -> Thresholds {
        let halt = self.halt.unwrap_or(if general.halt == 0 {
            0
        } else {
            general.halt.max(self.warn.unwrap_or(0).saturating_add(1))
        });
        Thresholds { warn: self.warn.unwrap_or(general.warn), halt }
    }
}

/// One reply and what came back, appraised.
#[derive(Debug)]
pub struct Step<'a> {
    pub number: StepNumber,
    pub reply: &'a Reply,
    /// Empty for a finished turn.
    pub acts: Vec<Act<'a>>,
    pub summary: &'a StepSummary,
    /// The most that any call gained.
    pub gain: Gain,
    /// The step from which every step has been this very one. Such a loop is left to the `repeat` detector.
    pub same_since: StepNumber,
}

impl Step<'_> {
    /// Whether the step waits for something. Waiting has a budget of its own.
    pub fn polls(&self) -> bool {
        self.acts.iter().any(|act| act.polls)
    }

    pub fn is_finished(&self) -> bool {
        self.summary.style == Style::Finished
    }
}

impl Act<'_> {
    pub fn tool(&self) -> Option<String> {
        Some(self.action.tool.clone()).filter(|tool| !tool.is_empty())
    }

    /// The call, as the subject of a sentence.
    pub fn subject(&self) -> String {
        self.tool().map_or_else(|| "The same action".to_owned(), |tool| format!("The same `{tool}` call"))
    }
}
