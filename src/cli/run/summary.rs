//! The closing lines of a run.

use std::time::Duration;

use crate::detect::{BudgetScope, Cause, Rung};

use crate::engine::ReviewReport;
use crate::policy::Mode;
use crate::proxy::{Given, GivenHalt};
use crate::telemetry::{Expenses, Incident, IncidentStatus, Totals};
use crate::wire::Dollars;

/// The most loops that are described besides the halts, and the latest incidents among which they are looked for.
const DESCRIBED: usize = 5;
pub const SEARCHED: usize = 500;

const NO_TRAFFIC: &str = "no model calls came through, so nothing was protected. The command must take its base URL \
                          from OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL: remove any that its code \
                          or settings fix, or set that to the variable's value.";

/// What a run has come to.
pub struct Summary<'a> {
    pub totals: &'a Totals,
    pub expenses: Expenses,
    pub has_dollar_cap: bool,
    /// The cap in dollars, as it last stood.
    pub cap: Option<Dollars>,
    /// What is to be said of agents that went past the proxy.
    pub unprotected: Vec<String>,
    pub price_warnings: Vec<String>,
    pub time: Duration,
    pub halts: Given,
    pub reviews: ReviewReport,
    /// Newest first.
    pub incidents: Vec<Incident>,
}

impl Summary<'_> {
    /// What was spent, the counts, each halt, and then the other loops.
    pub fn lines(&self) -> Vec<String> {
        let counts = match (self.totals.model_requests, self.totals.uninspected) {
            (0, 0) if !self.unprotected.is_empty() => return self.unprotected.clone(),
            (0, 0) => return vec![NO_TRAFFIC.to_owned()],
            (0, unread) => format!("no loop could be seen: {unread} relayed without inspection"),
            _ => counts(self.totals, self.expenses),
        };
        let mut lines = [vec![self.spent()], self.price_warnings.clone(), vec![counts], self.reviews.lines()].concat();
        lines.extend(self.halts.first.iter().flat_map(describe_halt));
        let is_told_otherwise = |incident: &Incident| {
            let was_halted = incident.action == Rung::Halt && incident.mode == Mode::Enforce;
            was_halted
                || incident.status == IncidentStatus::Released
                || (incident.cause.is_budget() && self.halts.of_run.is_some())
        };
        let others: Vec<_> = self.incidents.iter().filter(|one| !is_told_otherwise(one)).take(DESCRIBED).collect();
        lines.extend(others.into_iter().rev().map(describe));
        if let Some(halt) = &self.halts.of_run {
            let command = halt.resume.as_deref().unwrap_or("COMMAND");
            lines.push(format!("halt by {}: {}", halt.cause.name(), halt.reason));
            lines.push(if halt.cause == Cause::Budget(BudgetScope::Owner) {
                format!("  to go on sooner, raise `owner_budget` in the config, and then: loopfuse run -- {command}")
            } else {
                format!("  a new run has a new budget; to go on: loopfuse run --max-cost DOLLARS -- {command}")
            });
        }
        lines.extend(self.cap_reached_unseen().map(|cap| format!("the last model call used up the cap of {cap}")));
        lines.extend(self.unprotected.iter().cloned());
        // Tool names and calls are the model's choice, and must not drive the terminal.
        lines.iter().map(|line| line.replace(char::is_control, " ")).collect()
    }

    /// The cap, if it was reached and no call came after that to be halted.
    pub fn cap_reached_unseen(&self) -> Option<Dollars> {
        self.cap.filter(|cap| self.expenses.cost + self.expenses.penalty >= *cap && self.halts.of_run.is_none())
    }

    fn spent(&self) -> String {
        let Expenses { cost, estimated, unpriced, .. } = self.expenses;
        let time = humantime::format_duration(Duration::from_secs(self.time.as_secs()));
        let mut parts = vec![format!("spent {cost} and {} tokens in {time}", self.totals.tokens)];
        if estimated > 0 {
            parts.push(format!("replies estimated from their size: {estimated}"));
        }
        if unpriced > 0 {
            let counted =
                if self.has_dollar_cap { "counted at a high rate towards the cap" } else { "left out of the cost" };
            parts.push(format!("replies from a model with no price, {counted}: {unpriced} "));
        }
        parts.join("; ")
    }
}

fn counts(totals: &Totals, expenses: Expenses) -> String {
    let of_loops = [
        (totals.warnings.saturating_sub(expenses.warnings), "warned"),
        (totals.redirects, "redirected"),
        (totals.halts.saturating_sub(expenses.halts), "halted"),
        (totals.observed_warnings, "would have been warned"),
        (totals.observed_redirects, "would have been redirected"),
        (totals.observed_halts, "would have been halted"),
        (totals.recovered, "recovered"),
    ];
    let noun = if expenses.calls == 1 { "call" } else { "calls" };
    let mut parts = vec![format!("{} model {noun}", expenses.calls)];
    parts.extend(listed("loops", &of_loops).or_else(|| (totals.blind_calls == 0).then(|| "no loops".to_owned())));
    if totals.blind_calls > 0 {
        parts.push(format!(
            "no step could be followed in {} of them, so a loop there would not be seen",
            totals.blind_calls
        ));
    }
    parts.extend(listed("budgets", &[(expenses.warnings, "warned"), (expenses.halts, "halted")]));
    if totals.uninspected > 0 {
        parts.push(format!("{} relayed without inspection", totals.uninspected));
    }
    parts.join("; ")
}

/// The `counts` that are not zero, if there are any.
fn listed(title: &str, counts: &[(u64, &str)]) -> Option<String> {
    let items: Vec<_> = counts.iter().filter(|(count, _)| *count > 0).map(|(n, what)| format!("{n} {what}")).collect();
    (!items.is_empty()).then(|| format!("{title}: {}", items.join(", ")))
}

fn describe_halt(halt: &GivenHalt) -> Vec<String> {
    let who = if halt.is_sub_agent { "a sub-agent" } else { "the main agent" };
    let place = halt.calls.as_ref().map_or_else(|| format!("  in {who}"), |calls| format!("  in {who}, at {calls}"));
    let way_on = match (&halt.resume, halt.cause.is_budget()) {
        (_, true) => "raise the budget, or start a new conversation".to_owned(),
        (Some(command), _) => format!("fix the cause, and say so in: loopfuse run -- {command}"),
        (None, _) => "fix the cause, and say so in a new message".to_owned(),
    };
    vec![format!("halt by {}: {}", halt.cause.name(), halt.reason), place, format!("  to go on, {way_on}")]
}

fn describe(incident: &Incident) -> String {
    let observed = if incident.mode == Mode::Observe { " (observed only)" } else { "" };
    format!("{}{observed} by {}: {}", incident.action.as_str(), incident.cause.name(), incident.reason)
}
