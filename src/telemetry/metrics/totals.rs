//! Sums over the metrics, for the status page and the summary of `loopfuse run`.

use prometheus::IntCounterVec;
use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use serde::Serialize;

use super::Metrics;
use super::labels::{LoopEnd, NONE, OTHER, Outcome, Spent};
use crate::detect::{BudgetScope, Cause, Rung};
use crate::policy::Mode;
use crate::wire::Dollars;

/// What this process has seen since it started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    /// Finished exchanges of any kind.
    pub requests: u64,
    /// Finished model calls.
    pub model_requests: u64,
    /// Requests answered with a halt, whether a detector, a budget or an operator called for it.
    pub halted_requests: u64,
    /// Loops that were warned.
    pub warnings: u64,
    /// Loops that were redirected.
    pub redirects: u64,
    /// Loops that were halted.
    pub halts: u64,
    /// Loops that observe mode would have warned.
    pub observed_warnings: u64,
    /// Loops that observe mode would have redirected.
    pub observed_redirects: u64,
    /// Loops that observe mode would have halted.
    pub observed_halts: u64,
    /// Loops that ended in progress, in either mode.
    pub recovered: u64,
    /// Requests and replies that were relayed without being inspected.
    pub uninspected: u64,
    /// Calls of callers whose steps cannot be followed.
    pub blind_calls: u64,
    /// Tokens, input and output together.
    pub tokens: u64,
    /// The part of `tokens` that was spent inside loops or on withheld replies.
    pub loop_tokens: u64,
    /// Replies that are being relayed now.
    pub open_streams: i64,
    #[serde(skip)]
    pub expenses: Expenses,
}

/// What only the summary of `loopfuse run` tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Expenses {
    /// Calls that were sent to a model, re-asks included.
    pub calls: u64,
    pub cost: Dollars,
    /// Replies whose tokens were estimated.
    pub estimated: u64,
    /// Replies from a model with no price.
    pub unpriced: u64,
    /// The part of the warnings and of the halts that budgets gave.
    pub warnings: u64,
    pub halts: u64,
}

impl Metrics {
    /// Sums the counters. The work is done here, so that requests pay for no second set of them.
    pub fn totals(&self) -> Totals {
        let (requests, tokens) = (&self.requests, &self.tokens);
        let detections = |rung: Rung, mode: Mode| {
            sum(&self.detections, |has| has("action", rung.as_str()) && has("mode", mode.as_str()))
        };
        let by_budget = |rung: Rung| {
            let budget = Cause::Budget(BudgetScope::Session);
            sum(&self.detections, |has| {
                has("detector", budget.name()) && has("action", rung.as_str()) && has("mode", Mode::Enforce.as_str())
            })
        };
        let costs = self.cost.collect();
        let costs = costs.iter().flat_map(MetricFamily::get_metric).map(|series| series.get_counter().get_value());
        Totals {
            requests: sum(requests, |_| true),
            model_requests: sum(requests, |has| !has("api", NONE)),
            halted_requests: sum(requests, |has| has("outcome", Outcome::Halted.as_str())),
            warnings: detections(Rung::Warn, Mode::Enforce),
            redirects: detections(Rung::Redirect, Mode::Enforce),
            halts: detections(Rung::Halt, Mode::Enforce),
            observed_warnings: detections(Rung::Warn, Mode::Observe),
            observed_redirects: detections(Rung::Redirect, Mode::Observe),
            observed_halts: detections(Rung::Halt, Mode::Observe),
            recovered: sum(&self.loops_ended, |has| has("end", LoopEnd::Recovered.as_str())),
            blind_calls: self.blind_calls.get(),
            uninspected: sum(&self.uninspected, |_| true),
            tokens: sum(tokens, |_| true),
            loop_tokens: sum(tokens, |has| {
                has("spent", Spent::InLoop.as_str()) || has("spent", Spent::Discarded.as_str())
            }),
            open_streams: self.open_streams.get(),
            expenses: Expenses {
                calls: self.model_calls.get(),
                cost: costs.map(Dollars::from).sum(),
                estimated: sum(&self.estimated, |_| true),
                unpriced: sum(&self.unpriced, |_| true),
                warnings: by_budget(Rung::Warn),
                halts: by_budget(Rung::Halt),
            },
        }
    }

    /// The models with no price that have replied.
    pub fn unpriced_models(&self) -> Vec<String> {
        let families = self.unpriced.collect();
        let models = families.iter().flat_map(MetricFamily::get_metric).map(|series| series.get_label()[0].value());
        models.filter(|model| ![NONE, OTHER].contains(model)).map(str::to_owned).collect()
    }
}

/// The sum of the series that `select` accepts. It is given a test for one label's value.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the counters hold whole numbers")]
fn sum(counters: &IntCounterVec, select: impl Fn(&dyn Fn(&str, &str) -> bool) -> bool) -> u64 {
    let families = counters.collect();
    let selected = families.iter().flat_map(MetricFamily::get_metric).filter(|series| {
        select(&|name, value| series.get_label().iter().any(|label| label.name() == name && label.value() == value))
    });
    selected.map(|series| series.get_counter().get_value()).sum::<f64>() as u64
}
