//! Finds the same text or reasoning in reply after reply: narration beside calls, and echoes across turns.
//!
//! Beside calls, text counts only while the calls gain nothing. With `despite_progress` it counts beside progress too.
//! Either way it only warns. Together with a `similarity` of 1, that is the rule that ARES documents.
//!
//! Across finished turns that no human began, it finds two agents that echo each other, and scripts that say
//! "continue". Turns that come after `ladder.idle_gap` of silence are on a schedule, and do not count. Turns that
//! repeat their calls are only warned about if they wait, or end in a long new text.

use serde::{Deserialize, Serialize};

use super::Detector;
use super::rewording::Rewording;
use super::table::TextSettings;
use super::thresholds::{Counts, Thresholds};
use crate::conversation::{Prose, StepNumber};
use crate::detect::progress::Progress;
use crate::detect::step::{Step, Streak};
use crate::detect::{Finding, Speaker};

/// The fewest characters in a reply that may be an answer, and not a mere report that all is done.
const ANSWER: u32 = 80;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Text {
    /// This turn's latest replies with calls.
    narration: Vec<Said>,
    /// The last replies of the latest turns.
    endings: Vec<Said>,
    /// The turns in a row that only repeated earlier ones, with the one that they began from.
    echo: Streak,
    /// The same, from the latest turn that waited or ended in a new text.
    bare_echo: Streak,
    /// The calls and results of this turn, summed.
    work: u64,
    /// This turn has slept or waited.
    waited: bool,
    progress_at: StepNumber,
    #[serde(default)]
    rewording: Rewording,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Said {
    step: StepNumber,
    text: Prose,
    reasoning: Prose,
    work: u64,
}

impl Detector for Text {
    type Settings = TextSettings;

    fn observe(&mut self, step: &Step, settings: &TextSettings, counts: &mut Counts) -> Option<Finding> {
        let said = Said { step: step.number, text: step.reply.text, reasoning: step.reply.reasoning, work: self.work };
        if step.is_finished() {
            self.echo(step, said, settings, counts)
        } else {
            self.narration(step, said, settings, counts)
        }
    }

    fn end_turn(&mut self) {
        self.narration.clear();
    }
}

impl Text {
    fn narration(&mut self, step: &Step, said: Said, settings: &TextSettings, counts: &mut Counts) -> Option<Finding> {
        self.work = self.work.wrapping_add(step.summary.fingerprint.0);
        self.waited |= step.calls.iter().any(|call| call.action.waits);
        let healthy = step.progress().is_made() || step.progress() == Progress::Unknown || step.polls();
        if healthy {
            self.progress_at = step.number;
        }
        remember(&mut self.narration, said, settings);
        let same =
            |own: &Prose, other: &Prose| own.length >= settings.min_length && own.resembles(other, settings.similarity);
        let streak_from = |first: StepNumber| {
            let mut streak = Streak::default();
            let alike = |other: &&Said| same(&said.text, &other.text) || same(&said.reasoning, &other.reasoning);
            self.narration
                .iter()
                .filter(|other| other.step >= first)
                .filter(alike)
                .for_each(|it| streak.extend(it.step));
            streak
        };
        let mut judge = |streak: Streak| {
            let reason = || format!("The model has said nearly the same thing {} times.", streak.count);
            counts.judge(streak, Thresholds::new(settings.warn, 0), step.summary.tool.clone(), reason)
        };
        let since_progress = streak_from(self.progress_at);
        let is_evidence = since_progress.count > 1 && since_progress.since < step.same_since;
        let without_progress = if is_evidence { judge(since_progress) } else { None };
        let finding =
            without_progress.or_else(|| if settings.despite_progress { judge(streak_from(0)) } else { None })?;
        let calls = if healthy { Vec::new() } else { step.summary.calls.clone() };
        Some(Finding { calls, ..finding })
    }

    /// A turn repeats an earlier one if it made the same calls with the same results or, with no calls, said the same.
    fn echo(&mut self, step: &Step, said: Said, settings: &TextSettings, counts: &mut Counts) -> Option<Finding> {
        let repeats = |other: &&Said| {
            other.work == said.work && (said.work != 0 || said.text.resembles(&other.text, settings.similarity))
        };
        self.work = 0;
        match self.endings.iter().rfind(repeats) {
            None => self.echo = Streak::default(),
            Some(first) if self.echo.count == 0 => self.echo = Streak { count: 2, since: first.step },
            Some(_) => self.echo.extend(step.number),
        }
        // The same lookup may serve a new answer each time, above all where a person may be asking for the next.
        let is_answer = said.text.is_long() || (step.summary.speaker != Speaker::Machine && said.text.length >= ANSWER);
        let is_new = || !self.endings.iter().any(|other| said.text.resembles(&other.text, settings.similarity));
        if std::mem::take(&mut self.waited) || self.echo.count == 0 || (is_answer && is_new()) {
            self.bare_echo = Streak::starting(step.number);
        } else {
            self.bare_echo = Streak { count: self.echo.count.min(self.bare_echo.count + 1), ..self.echo };
        }
        let what = if said.work == 0 { "given the same reply" } else { "made the same calls with the same results" };
        remember(&mut self.endings, said, settings);

        let mut judge = |streak: Streak, halt| {
            let reason = || format!("The model has {what} in {} turns, with no new input between.", streak.count);
            counts.judge(streak, Thresholds::new(settings.warn, halt), None, reason)
        };
        let exact = judge(self.bare_echo, settings.halt).or_else(|| judge(self.echo, 0));
        // New words are weaker evidence than the same words, so it takes twice as many.
        let thresholds = Thresholds::new(settings.warn.saturating_mul(2), settings.halt.saturating_mul(2));
        let finding = match (exact, self.rewording.observe(step, said.work != 0)) {
            (None, Some(streak)) => counts.judge(streak, thresholds, None, || {
                format!("The model has answered one message {} times with nothing new.", streak.count)
            })?,
            (exact, _) => exact?,
        };
        Some(Finding { across_turns: true, ..finding })
    }
}

fn remember(window: &mut Vec<Said>, said: Said, settings: &TextSettings) {
    window.push(said);
    window.drain(..window.len().saturating_sub(settings.window as usize));
}
