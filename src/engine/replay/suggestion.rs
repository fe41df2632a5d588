//! Finds the narrowest settings that would have let a halted run go on.

use std::collections::BTreeMap;

use super::{Replayed, TracedStep};
use crate::conversation::{Kind, MARKER};
use crate::detect::{Cause, Count, Rung, SetBy};
use crate::policy::Policy;
use crate::wire::json::quote;

/// So much of a command is spelt out in its pattern.
const COMMAND_BYTES: usize = 80;

/// TOML that raises each threshold which the run came near, to just above what the run needed. Where the recording ends
/// in the loop, that is unknown, and the threshold is doubled.
pub fn to_go_on(Replayed { trace, interventions, .. }: &Replayed, policy: &Policy) -> Option<String> {
    let steps = trace.last()?.step;
    let mut tables = BTreeMap::<String, BTreeMap<&str, u32>>::new();
    for (index, traced) in trace.iter().enumerate() {
        let is_cut_off = trace.get(index + 1).is_none_or(|next| next.action.starts_with(MARKER));
        for count in traced.counts.iter().filter(|count| count.thresholds.rung(count.value) >= Some(Rung::Redirect)) {
            let doubled = if is_cut_off { count.thresholds.doubled_setting() } else { 0 };
            let value =
                tables.entry(table(count, traced, policy)).or_default().entry(count.thresholds.setting).or_default();
            *value = count.thresholds.setting_to_allow(count.value).max(doubled).max(*value);
        }
    }
    if let Some(budget) = policy.settings.budget.steps.filter(|budget| steps >= *budget) {
        tables.insert("budget".to_owned(), [("steps", budget.saturating_mul(2).max(steps + 1))].into());
    }
    if interventions.last().is_some_and(|halt| halt.finding.cause == Cause::Reviewer) {
        tables.insert(Cause::Reviewer.name().to_owned(), [("halt", 0)].into());
    }
    let prefix = if policy.is_default() { "" } else { "policies." };
    let lines = tables.into_iter().flat_map(|(table, keys)| {
        let keys = keys.into_iter().map(|(key, value)| format!("{key} = {value}\n"));
        std::iter::once(format!("[{prefix}{table}]\n")).chain(keys)
    });
    Some(lines.collect::<String>()).filter(|toml| !toml.is_empty())
}

/// A command's or a tool's own threshold is narrower than the detector's. A whole shell's is not: it would also cut
/// its polls short.
fn table(count: &Count, traced: &TracedStep, policy: &Policy) -> String {
    if let (Some(command), SetBy::CommandOrTool) = (&traced.command, count.thresholds.set_by) {
        let start = &command[..command.floor_char_boundary(COMMAND_BYTES)];
        let rest = if start.len() < command.len() { "*" } else { "" };
        return format!("commands.{}", quote(&format!("{start}{rest}")));
    }
    let tool = count.tool.as_deref().filter(|tool| {
        let profile = policy.knowledge.tools.find(tool);
        let is_shell = profile.get(|profile| profile.kind) == Some(Kind::Shell);
        match count.thresholds.set_by {
            SetBy::CommandOrTool => !is_shell || profile.get(|profile| profile.halt).is_some(),
            set_by => set_by == SetBy::Tool,
        }
    });
    tool.map_or_else(|| format!("detectors.{}", count.detector), |tool| format!("tools.{}", quote(tool)))
}
