//! Finds the same text or reasoning in reply after reply: narration beside calls, and echoes across turns.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::registry::Detector;
use super::step::{Gain, Run, Step, Turn};
use super::thresholds::{Thresholds, within};
use super::{Finding, Rung};
use crate::conversation::{Prose, StepNumber};

/// The fewest characters in a reply that may be an answer, and not a mere report that all is done.
const ANSWER: u32 = 80;

/// The settings of the `text` detector.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "TextSettings")]
pub struct Settings {
    /// Turn the detector on.
    pub enabled: bool,
    /// The highest rung that it may reach.
    pub max_rung: Rung,
    /// Warn at this many equal or similar replies within the window.
    pub warn: u32,
    /// Halt at this many with no progress between. With 0 it only warns.
    pub halt: u32,
    /// The number of latest replies that are compared.
    pub window: u32,
    /// Beside calls, text with fewer characters than this is not compared.
    pub min_length: u32,
    /// The share of SimHash bits that similar texts have in common. With 1 they must be equal.
    pub similarity: f64,
    /// Warn even when the calls beside the text make progress.
    pub despite_progress: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            max_rung: Rung::Halt,
            warn: 3,
            halt: 8,
            window: 10,
            min_length: 20,
            similarity: 0.9,
            despite_progress: false,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Text {
    /// This turn's latest replies with calls.
    narration: Vec<Said>,
    /// The last replies of the latest turns.
    endings: Vec<Said>,
    /// The turns in a row that only repeated earlier ones, with the one that they began from.
    echo: Run,
    /// The same, from the latest turn that waited or ended in a new text.
    bare_echo: Run,
    /// The calls and results of this turn, summed.
    work: u64,
    /// This turn has slept or waited.
    waited: bool,
    progress_at: StepNumber,
    /// Text that stood beside progress twice running, and so says nothing about a loop.
    habit: Prose,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Said {
    step: StepNumber,
    text: Prose,
    reasoning: Prose,
    work: u64,
}

impl Detector for Text {
    type Settings = Settings;

    fn check(settings: &Settings) -> Result<(), String> {
        Thresholds { warn: settings.warn, halt: settings.halt }.check("")?;
        within("window", settings.window, settings.warn, 100)?;
        if (0.75..=1.0).contains(&settings.similarity) {
            Ok(())
        } else {
            Err("similarity: must be from 0.75 to 1".into())
        }
    }

    fn observe(&mut self, step: &Step, settings: &Settings) -> Option<Finding> {
        let said = Said { step: step.number, text: step.reply.text, reasoning: step.reply.reasoning, work: self.work };
        if step.is_finished() { self.echo(step, said, settings) } else { self.narration(step, said, settings) }
    }

    fn end_turn(&mut self) {
        self.narration.clear();
    }
}

impl Text {
    fn narration(&mut self, step: &Step, said: Said, settings: &Settings) -> Option<Finding> {
        self.work = self.work.wrapping_add(step.summary.fingerprint.0);
        self.waited |= step.acts.iter().any(|act| act.action.waits);
        let healthy = step.gain.is_progress() || step.gain == Gain::Unclear || step.polls();
        if healthy {
            if self.narration.last().is_some_and(|last| last.step == self.progress_at && last.text == said.text) {
                self.habit = said.text;
            }
            self.progress_at = step.number;
        }
        remember(&mut self.narration, said, settings);
        let same =
            |own: &Prose, other: &Prose| own.length >= settings.min_length && own.resembles(other, settings.similarity);
        let run_from = |first: StepNumber| {
            let mut run = Run::default();
            let alike = |other: &&Said| same(&said.text, &other.text) || same(&said.reasoning, &other.reasoning);
            self.narration.iter().filter(|other| other.step >= first).filter(alike).for_each(|it| run.extend(it.step));
            run
        };
        let judge = |run: Run, halt| {
            let reason = || format!("The model has said nearly the same thing {} times.", run.count);
            Thresholds { warn: settings.warn, halt }.finding(run, reason)
        };
        let idle = run_from(self.progress_at);
        let proof =
            if idle.since < step.same_since && (said.text != self.habit || said.text.length < settings.min_length) {
                judge(idle, settings.halt)
            } else {
                None
            };
        let finding = proof.or_else(|| if settings.despite_progress { judge(run_from(0), 0) } else { None })?;
        let calls = if healthy { Vec::new() } else { step.summary.calls.clone() };
        Some(Finding { tool: step.summary.tool.clone(), calls, ..finding })
    }

    /// A turn repeats an earlier one if it made the same calls with the same results or, with no calls, said the same.
    fn echo(&mut self, step: &Step, said: Said, settings: &Settings) -> Option<Finding> {
        let repeats = |other: &&Said| {
            other.work == said.work && (said.work != 0 || said.text.resembles(&other.text, settings.similarity))
        };
        self.work = 0;
        match self.endings.iter().rfind(repeats) {
            None => self.echo = Run::default(),
            Some(first) if self.echo.count == 0 => self.echo = Run { count: 2, since: first.step },
            Some(_) => self.echo.extend(step.number),
        }
        // The same lookup may serve a new answer each time, above all where a person may be asking for the next.
        let is_answer = said.text.is_long() || (step.summary.turn != Turn::Machine && said.text.length >= ANSWER);
        let is_new = || !self.endings.iter().any(|other| said.text.resembles(&other.text, settings.similarity));
        if std::mem::take(&mut self.waited) || self.echo.count == 0 || (is_answer && is_new()) {
            self.bare_echo = Run::starting(step.number);
        } else {
            self.bare_echo = Run { count: self.echo.count.min(self.bare_echo.count + 1), ..self.echo };
        }
        let what = if said.work == 0 { "given the same reply" } else { "made the same calls with the same results" };
        remember(&mut self.endings, said, settings);

        let judge = |run: Run, halt| {
            let reason = || format!("The model has {what} in {} turns, with no new input between.", run.count);
            Thresholds { warn: settings.warn, halt }.finding(run, reason)
        };
        let finding = judge(self.bare_echo, settings.halt).or_else(|| judge(self.echo, 0))?;
        Some(Finding { across_turns: true, ..finding })
    }
}

fn remember(window: &mut Vec<Said>, said: Said, settings: &Settings) {
    window.push(said);
    window.drain(..window.len().saturating_sub(settings.window as usize));
}
