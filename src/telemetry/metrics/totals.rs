//! Sums over the metrics, for the status page and the summary of `loopfuse run`.

use prometheus::IntCounterVec;
use prometheus::core::Collector;
use serde::Serialize;

use super::Metrics;
use super::labels::{LoopEnd, NONE, Outcome, Spent};
use crate::detect::Rung;
use crate::policy::Mode;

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
}

impl Metrics {
    /// Sums the counters. The work is done here, so that requests pay for no second set of them.
    pub fn totals(&self) -> Totals {
        let (requests, tokens) = (&self.traffic.requests, &self.traffic.tokens);
        let detections = |rung: Rung, mode: Mode| {
            sum(&self.loops.detections, |has| has("action", rung.as_str()) && has("mode", mode.as_str()))
        };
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
            recovered: sum(&self.loops.ended, |has| has("end", LoopEnd::Recovered.as_str())),
            blind_calls: self.traffic.blind_calls.get(),
            uninspected: sum(&self.traffic.uninspected, |_| true),
            tokens: sum(tokens, |_| true),
            loop_tokens: sum(tokens, |has| {
                has("spent", Spent::InLoop.as_str()) || has("spent", Spent::Discarded.as_str())
            }),
            open_streams: self.traffic.open_streams.get(),
        }
    }
}

/// The sum of the series that `select` accepts. It is given a test for one label's value.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the counters hold whole numbers")]
pub(super) fn sum(counters: &IntCounterVec, select: impl Fn(&dyn Fn(&str, &str) -> bool) -> bool) -> u64 {
    let families = counters.collect();
    let selected = families.iter().flat_map(prometheus::proto::MetricFamily::get_metric).filter(|series| {
        select(&|name, value| series.get_label().iter().any(|label| label.name() == name && label.value() == value))
    });
    selected.map(|series| series.get_counter().get_value()).sum::<f64>() as u64
}
