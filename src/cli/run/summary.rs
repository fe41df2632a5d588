//! The closing lines of a run.

use std::time::Duration;

use super::cap::cap_of;
use crate::config::Snapshot;
use crate::detect::{BudgetScope, Cause, Rung};
use crate::engine::Engine;
use crate::policy::{Mode, age_warning, price_advice};
use crate::proxy::{Given, GivenHalt};
use crate::store::Listed;
use crate::telemetry::{self, Expenses, Incident, IncidentStatus, Totals};
use crate::wire::Dollars;

/// The most loops that are described besides the halts.
const DESCRIBED: usize = 5;

const NO_TRAFFIC: &str = "no model calls came through, so nothing was protected. The command must take its base URL \
                          from OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL: remove any that its code \
                          or settings fix, or set that to the variable's value.";

/// What a run has come to.
pub struct Summary<'a> {
    engine: &'a Engine,
    totals: Totals,
    has_dollar_cap: bool,
    /// The cap, if it was reached and no call came after that to be halted.
    pub used_up_cap: Option<Dollars>,
    /// What is to be said of agents that went past the proxy.
    unprotected: Vec<String>,
    time: Duration,
    pub halts: Given,
}

impl<'a> Summary<'a> {
    pub fn new(
        engine: &'a Engine,
        snapshot: &Snapshot,
        halts: Given,
        unprotected: Vec<String>,
        time: Duration,
    ) -> Self {
        // A run's store has no session but the run's own.
        let accounts = engine.store.tables.sessions.select(|_, account| Some(account.balance().tally));
        let used: Dollars = accounts.iter().map(|tally| tally.cost + tally.penalty).sum();
        let used_up_cap = cap_of(snapshot).filter(|cap| used >= *cap && halts.of_run.is_none());
        let (totals, has_dollar_cap) = (engine.metrics.totals(), snapshot.default_policy().prices.charges_unpriced);
        Self { engine, totals, has_dollar_cap, used_up_cap, unprotected, time, halts }
    }

    /// What was spent, the counts, each halt, and then the other loops.
    pub fn lines(&self) -> Vec<String> {
        let counts = match (self.totals.model_requests, self.totals.uninspected) {
            (0, 0) if !self.unprotected.is_empty() => return self.unprotected.clone(),
            (0, 0) => return vec![NO_TRAFFIC.to_owned()],
            (0, unread) => format!("no loop could be seen: {unread} relayed without inspection"),
            _ => counts(&self.totals, self.halts.first.iter().any(|halt| !halt.cause.is_budget())),
        };
        let (mut lines, unpriced) = (vec![self.spent()], self.engine.metrics.unpriced_models());
        lines.extend(unpriced.iter().map(|model| format!("a model has no price. {}", price_advice(model))));
        lines.extend(
            age_warning(telemetry::now()).into_iter().chain([counts]).chain(self.engine.review_report().lines()),
        );
        lines.extend(self.halts.first.iter().flat_map(describe_halt));
        let is_told_otherwise = |incident: &Incident| {
            let was_halted = incident.action == Rung::Halt && incident.mode == Mode::Enforce;
            was_halted
                || incident.status == IncidentStatus::Released
                || (incident.cause.is_budget() && self.halts.of_run.is_some())
        };
        let incidents = self.engine.store.listing();
        let others: Vec<_> =
            incidents.iter().map(Listed::shown).filter(|one| !is_told_otherwise(one)).take(DESCRIBED).collect();
        lines.extend(others.iter().rev().map(describe));
        if let Some(halt) = &self.halts.of_run {
            let command = halt.resume.as_deref().unwrap_or("COMMAND");
            lines.push(format!("halt by {}: {}", halt.cause.name(), halt.reason));
            lines.push(if halt.cause == Cause::Budget(BudgetScope::Owner) {
                format!("  to go on sooner, raise `owner_budget` in the config, and then: loopfuse run -- {command}")
            } else {
                format!("  a new run has a new budget; to go on: loopfuse run --max-cost DOLLARS -- {command}")
            });
        }
        lines.extend(self.used_up_cap.map(|cap| format!("the last model call used up the cap of {cap}")));
        lines.extend(self.unprotected.iter().cloned());
        // Tool names and calls are the model's choice, and must not drive the terminal.
        lines.iter().map(|line| line.replace(char::is_control, " ")).collect()
    }

    fn spent(&self) -> String {
        let Expenses { cost, estimated, unpriced, .. } = self.totals.expenses;
        let time = humantime::format_duration(Duration::from_secs(self.time.as_secs()));
        let mut parts = vec![format!("spent {cost} and {} tokens in {time}", self.totals.tokens)];
        if estimated > 0 {
            parts.push(format!("replies estimated from their size: {estimated}"));
        }
        if unpriced > 0 {
            let counted =
                if self.has_dollar_cap { "counted at a high rate towards the cap" } else { "left out of the cost" };
            parts.push(format!("replies from a model with no price, {counted}: {unpriced}"));
        }
        parts.join("; ")
    }
}

/// A conversation that `is_halted` may have looped before this run, and so be in no count.
fn counts(totals: &Totals, is_halted: bool) -> String {
    let expenses = totals.expenses;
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
    let has_no_loop = totals.blind_calls == 0 && !is_halted;
    parts.extend(listed("loops", &of_loops).or_else(|| has_no_loop.then(|| "no loops".to_owned())));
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
    let remedy = match (&halt.resume, halt.cause.is_budget()) {
        (_, true) => "raise the budget, or start a new conversation".to_owned(),
        (Some(command), _) => format!("fix the cause, and say so in: loopfuse run -- {command}"),
        (None, _) => "fix the cause, and say so in a new message".to_owned(),
    };
    vec![format!("halt by {}: {}", halt.cause.name(), halt.reason), place, format!("  to go on, {remedy}")]
}

fn describe(incident: &Incident) -> String {
    let observed = if incident.mode == Mode::Observe { " (observed only)" } else { "" };
    format!("{}{observed} by {}: {}", incident.action.as_str(), incident.cause.name(), incident.reason)
}
