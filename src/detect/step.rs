//! A step as detectors see it: each call with the rule that judged it.

use serde::{Deserialize, Serialize};

use super::Rung;
use super::progress::{Progress, Rule};
use super::screen::Screen;
use super::speaker::Speaker;
use crate::conversation::{Action, Fingerprint, Reply, Status, StepNumber};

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

/// What others need to know of a step.
#[derive(Clone, Debug)]
pub struct StepSummary {
    /// The calls and their masked results, without ids; for a finished turn, its text.
    pub fingerprint: Fingerprint,
    pub calls: Vec<Fingerprint>,
    /// The masked results alone.
    pub results: Fingerprint,
    /// The first call's tool.
    pub tool: Option<String>,
    pub style: Style,
    /// Who wrote the user text after it.
    pub speaker: Speaker,
    /// The words in that text, as far as a message's length matters.
    pub user_words: usize,
    /// The rule of the call that gained the most.
    pub rule: &'static Rule,
    /// The step repeats calls that did not fail and are not known to wait. Only a clock can tell whether they do.
    pub may_be_a_wait: bool,
    /// The highest rung that its tools' profiles allow.
    pub max_rung: Rung,
}

/// A number of steps that count towards one finding, and the first of them.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Streak {
    pub count: u32,
    pub since: StepNumber,
}

impl Streak {
    pub fn starting(since: StepNumber) -> Self {
        Self { count: 1, since }
    }

    /// Counts step `number`, which starts the streak if it is empty.
    pub fn extend(&mut self, number: StepNumber) {
        *self = if self.count == 0 { Self::starting(number) } else { Self { count: self.count + 1, ..*self } };
    }
}

/// One call of a step, judged.
#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "the facts are independent of each other")]
pub struct JudgedCall<'a> {
    pub action: &'a Action,
    pub rule: &'static Rule,
    /// It is no variation of an earlier call, so whatever it gives is no proof of a loop.
    pub tries_something_else: bool,
    /// It writes a file that this turn has written before.
    pub rewrites_file: bool,
    /// The result, equal for results that differ only in noise.
    pub result: Fingerprint,
    /// The result without the numbers of lines and in names.
    pub gist: Fingerprint,
    pub status: Status,
    /// The words in the result's new lines.
    pub new_words: u32,
    /// This very call and result came before, and nothing since can have changed anything.
    pub retraces: bool,
    /// The call waits, follows a wait, or was told that the work is still running.
    pub polls: bool,
    /// Its result is a page or a screen.
    pub is_on_page: bool,
    /// The repeats of this call with no progress between.
    pub repeats: Streak,
    /// How often it has been made again with nothing but reads between.
    pub repeats_across_reads: u32,
    pub limits: ToolLimits,
}

/// The limits in a tool's profile.
#[derive(Clone, Copy, Debug, Default)]
pub struct ToolLimits {
    pub warn: Option<u32>,
    pub halt: Option<u32>,
    pub per_turn: Option<u32>,
}

/// One reply and what came back, judged.
#[derive(Debug)]
pub struct Step<'a> {
    pub number: StepNumber,
    pub reply: &'a Reply,
    /// Empty for a finished turn.
    pub calls: Vec<JudgedCall<'a>>,
    pub summary: &'a StepSummary,
    /// The step from which every step has been this very one. Such a loop is left to the `repeat` detector.
    pub same_since: StepNumber,
    /// The screen, with this step taken in.
    pub screen: &'a Screen,
}

impl Step<'_> {
    /// The most that any call gained.
    pub fn progress(&self) -> Progress {
        self.summary.rule.progress
    }

    /// Whether any call is about something that no earlier one was.
    pub fn tries_something_else(&self) -> bool {
        self.calls.iter().any(|call| call.tries_something_else)
    }

    /// Whether the step waits for something. Waiting has a budget of its own.
    pub fn polls(&self) -> bool {
        self.calls.iter().any(|call| call.polls)
    }

    /// The words in the new lines of its results.
    pub fn new_words(&self) -> u32 {
        self.calls.iter().map(|call| call.new_words).fold(0, u32::saturating_add)
    }

    /// Whether it equals the step before. The `repeat` detector alone judges such a run, so that its thresholds hold.
    pub fn is_left_to_repeat(&self) -> bool {
        self.same_since < self.number
    }

    /// Whether its results are missing.
    pub fn is_blind(&self) -> bool {
        self.calls.iter().all(|call| call.status == Status::Unknown)
    }

    /// Whether the screen has taken it in.
    pub fn is_screened(&self) -> bool {
        self.screen.averages_at(self.number).is_some()
    }

    pub fn is_finished(&self) -> bool {
        self.summary.style == Style::Finished
    }
}

impl JudgedCall<'_> {
    pub fn progress(&self) -> Progress {
        self.rule.progress
    }

    pub fn failed(&self) -> bool {
        self.status == Status::Failed
    }

    pub fn tool(&self) -> Option<String> {
        (!self.action.tool.is_empty()).then(|| self.action.tool.clone())
    }

    /// The call, as the subject of a sentence.
    pub fn subject(&self) -> String {
        self.tool().map_or_else(|| "The same action".to_owned(), |tool| format!("The same `{tool}` call"))
    }
}
