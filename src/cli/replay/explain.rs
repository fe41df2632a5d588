//! Prints why each step of a conversation did or did not count.

use std::io::{self, Write};

use super::report::printable;
use crate::detect::{Count, Rule};
use crate::engine::{Replayed, TracedStep};
use crate::policy::excerpt;

/// The characters shown of a step's calls.
const CALL_WIDTH: usize = 44;

pub fn write(out: &mut impl Write, replayed: &Replayed) -> io::Result<()> {
    let mut rules: Vec<&Rule> = replayed.trace.iter().map(|traced| traced.rule).collect();
    rules.sort_by_key(|rule| rule.name);
    rules.dedup_by_key(|rule| rule.name);
    let width = rules.iter().map(|rule| rule.name.len()).max().unwrap_or_default();

    writeln!(out, "  step  {:CALL_WIDTH$}  progress  {:width$}  score  counts", "call", "reason")?;
    let mut interventions = replayed.interventions.iter().peekable();
    for TracedStep { step, action, rule, counts, score, .. } in &replayed.trace {
        let call = excerpt(&printable(action), CALL_WIDTH - 1);
        let counts = counts.iter().map(describe).collect::<Vec<_>>().join(", ");
        let score = f64::from(*score) / 100.0;
        let line = format!(
            "{step:>6}  {call:CALL_WIDTH$}  {:8}  {:width$}  {score:5.2}  {counts}",
            rule.progress.as_str(),
            rule.name
        );
        writeln!(out, "{}", line.trim_end())?;
        for answer in replayed.reviews.iter().filter(|answer| answer.step == *step) {
            let line = format!(
                "        -> reviewed: {}% sure that it is stuck. {}",
                answer.percent,
                printable(&answer.advice)
            );
            writeln!(out, "{}", line.trim_end())?;
        }
        while let Some(finding) = interventions.next_if(|next| next.step == *step).map(|next| &next.finding) {
            writeln!(
                out,
                "        -> {} ({}): {}",
                finding.rung.as_str(),
                finding.cause.name(),
                printable(&finding.reason)
            )?;
        }
    }
    writeln!(out)?;
    for rule in rules {
        writeln!(out, "  {:width$}  {}", rule.name, rule.sentence)?;
    }
    if let Some(toml) = &replayed.suggestion {
        let place = if toml.starts_with("[policies.") { "the policy that this run matches" } else { "your config" };
        writeln!(out, "\n  If this run was healthy, add this to {place}:\n")?;
        toml.lines().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
    }
    Ok(())
}

/// Such as `repeat 3/8`, or `no_progress.wall 2/10` for the setting `wall_halt`.
fn describe(Count { detector, value, thresholds, .. }: &Count) -> String {
    let part = thresholds.setting.strip_suffix("_halt").map(|part| format!(".{part}")).unwrap_or_default();
    match thresholds.halt {
        0 => format!("{detector}{part} {value}"),
        halt => format!("{detector}{part} {value}/{halt}"),
    }
}
