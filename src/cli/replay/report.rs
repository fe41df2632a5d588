//! Prints what would have happened, for people or for programs.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::value::RawValue;

use super::explain;
use super::input::Conversation;
use crate::conversation::StepNumber;
use crate::detect::{Averages, Finding, Rung, SIGNALS};
use crate::engine::{Detail, Intervention, Replayed};
use crate::policy::BYTES_PER_TOKEN;
use crate::wire::Dollars;
use crate::wire::json::{Json, quote};

/// The form of the output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Each incident, then a total
    #[default]
    Text,
    /// One JSON line for each conversation
    Json,
}

/// What `scan` adds to a conversation's line.
#[derive(Clone, Copy, Serialize)]
pub struct ScanFields {
    pub agent: Option<&'static str>,
    pub cost: Option<Dollars>,
}

/// Writes each conversation's result as it comes, and keeps the totals.
#[derive(Default)]
pub struct Reporter {
    pub format: Format,
    pub detail: Detail,
    conversations: usize,
    warned: usize,
    halted: usize,
    steps: usize,
    steps_saved: usize,
    bytes_saved: usize,
}

impl Reporter {
    pub fn new(format: Format, explains: bool) -> Self {
        Self { format, detail: if explains { Detail::Explained } else { Detail::Verdicts }, ..Self::default() }
    }

    pub fn add(
        &mut self,
        out: &mut impl Write,
        conversation: &Conversation<'_>,
        replayed: &Replayed,
        spend: Option<ScanFields>,
    ) -> io::Result<()> {
        let (steps_saved, bytes_saved) = savings(replayed);
        self.conversations += 1;
        self.warned += usize::from(replayed.first_warning.is_some() && replayed.halt.is_none());
        self.halted += usize::from(replayed.halt.is_some());
        self.steps += replayed.steps as usize;
        self.steps_saved += steps_saved;
        self.bytes_saved += bytes_saved;
        match self.format {
            Format::Json => write_json(out, conversation, replayed, self.detail, spend),
            Format::Text if replayed.interventions.is_empty() && self.detail == Detail::Verdicts => Ok(()),
            Format::Text => write_text(out, &conversation.name(), replayed, self.detail),
        }
    }

    pub fn finish(&self, out: &mut impl Write) -> io::Result<()> {
        if self.format == Format::Json {
            return Ok(());
        }
        let (conversations, steps) = (count(self.conversations, "conversation"), count(self.steps, "step"));
        let untouched = self.conversations - self.warned - self.halted;
        writeln!(
            out,
            "{conversations}, {steps}: {} halted, {} only warned, {untouched} untouched.",
            self.halted, self.warned
        )?;
        if self.steps_saved > 0 {
            writeln!(out, "Halting would have saved {}.", saved(self.steps_saved, self.bytes_saved))?;
        }
        Ok(())
    }
}

/// The steps after the halt, and the bytes of history that their requests carried.
fn savings(replayed: &Replayed) -> (usize, usize) {
    let after_halt = replayed.halt.and_then(|halt| replayed.step_ends.get(halt as usize..)).unwrap_or_default();
    (after_halt.len(), after_halt.iter().sum())
}

fn write_json(
    out: &mut impl Write,
    conversation: &Conversation<'_>,
    replayed: &Replayed,
    detail: Detail,
    spend: Option<ScanFields>,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct JsonLine<'a> {
        id: Box<RawValue>,
        steps: StepNumber,
        first_warning: Option<StepNumber>,
        halt: Option<StepNumber>,
        events: Vec<LineEvent<'a>>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        reviewed_at: Vec<StepNumber>,
        #[serde(flatten)]
        spend: Option<ScanFields>,
        #[serde(flatten)]
        explanation: Option<Explanation<'a>>,
    }
    #[derive(Serialize)]
    struct Explanation<'a> {
        trace: Vec<LineStep<'a>>,
        /// The names of each step's `averages`.
        signals: Vec<&'static str>,
        suggestion: Option<&'a str>,
    }
    #[derive(Serialize)]
    struct LineStep<'a> {
        step: StepNumber,
        progress: Option<bool>,
        reason: &'static str,
        score: f64,
        averages: Option<&'a [Averages]>,
    }
    #[derive(Serialize)]
    struct LineEvent<'a> {
        step: StepNumber,
        detector: &'a str,
        action: Rung,
        reason: &'a str,
    }
    let (name, is_text) = (conversation.name(), conversation.recorded.id.is_none_or(Json::is_string));
    let id = RawValue::from_string(if is_text { quote(&name) } else { name.into_owned() })?;
    let Replayed { steps, first_warning, halt, .. } = *replayed;
    let events = replayed.interventions.iter().map(|Intervention { step, finding, .. }| LineEvent {
        step: *step,
        detector: finding.cause.name(),
        action: finding.rung,
        reason: &finding.reason,
    });
    let trace = replayed.trace.iter().map(|traced| LineStep {
        step: traced.step,
        progress: traced.rule.progress.verdict(),
        reason: traced.rule.name,
        score: f64::from(traced.score) / 100.0,
        averages: traced.averages.as_deref(),
    });
    let explanation = Explanation {
        trace: trace.collect(),
        signals: SIGNALS.iter().map(|signal| signal.name).collect(),
        suggestion: replayed.suggestion.as_deref(),
    };
    let explanation = (detail == Detail::Explained).then_some(explanation);
    let line = JsonLine {
        id,
        steps,
        first_warning,
        halt,
        events: events.collect(),
        reviewed_at: replayed.reviews.iter().map(|answer| answer.step).collect(),
        spend,
        explanation,
    };
    writeln!(out, "{}", serde_json::to_string(&line)?)
}

fn write_text(out: &mut impl Write, name: &str, replayed: &Replayed, detail: Detail) -> io::Result<()> {
    writeln!(out, "{} ({})", printable(name), count(replayed.steps as usize, "step"))?;
    if detail == Detail::Explained {
        explain::write(out, replayed)?;
        return writeln!(out);
    }
    for incident in replayed.interventions.chunk_by(|one, next| one.since == next.since) {
        write_incident(out, incident)?;
    }
    if replayed
        .interventions
        .last()
        .is_some_and(|last| last.step == replayed.steps && last.finding.rung == Rung::Redirect)
    {
        writeln!(
            out,
            "  It ends here. Live, replies that repeat the loop are withheld from now on, and bring the halt."
        )?;
    }
    let (steps, bytes) = savings(replayed);
    if steps > 0 {
        writeln!(out, "  The halt would have saved {}.", saved(steps, bytes))?;
    }
    writeln!(out)
}

fn write_incident(out: &mut impl Write, events: &[Intervention]) -> io::Result<()> {
    let Some(last) = events.last() else { return Ok(()) };
    let calls = format!("  A loop from step {}. {}", last.since, printable(&last.calls));
    writeln!(out, "{}", calls.trim_end())?;
    for Intervention { step, finding: Finding { cause, rung, reason, .. }, .. } in events {
        let detector = cause.name();
        writeln!(out, "    {:<8} after step {step} ({detector}): {}", rung.as_str(), printable(reason))?;
    }
    Ok(())
}

fn saved(steps: usize, bytes: usize) -> String {
    format!("{} and about {}", count(steps, "step"), count(bytes / BYTES_PER_TOKEN, "input token"))
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number as u64), if number == 1 { "" } else { "s" })
}

/// Escapes the characters with which text from the input could move the cursor or reorder a line.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}
