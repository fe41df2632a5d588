//! What each owner's agents use and run into. These are families of their own, so that owners multiply no other label.

use prometheus::core::Collector as _;
use prometheus::proto::MetricFamily;
use prometheus::{CounterVec, GaugeVec, IntCounterVec, Opts, Result};

use super::Metrics;
use super::families::Registrar;
use super::labels::{Names, OTHER, Spent};
use crate::conversation::Moment;
use crate::detect::Rung;
use crate::policy::Mode;
use crate::wire::Usage;

/// The owners that get series of their own. Later ones are counted together.
const MAX_OWNERS: usize = 256;

pub(super) struct Owners {
    names: Names,
    detections: IntCounterVec,
    tokens: IntCounterVec,
    avoidable_cost: CounterVec,
    budget_used: GaugeVec,
    budget_resets: GaugeVec,
}

impl Owners {
    pub(super) fn register(r: &Registrar) -> Result<Self> {
        let gauges = |name, help| r.add(GaugeVec::new(Opts::new(name, help), &["owner"])?);
        Ok(Self {
            budget_used: gauges("owner_budget_used_ratio", "The share of its budget that an owner has used.")?,
            budget_resets: gauges("owner_budget_reset_timestamp_seconds", "When that budget resets.")?,
            names: Names::new(MAX_OWNERS),
            detections: r.counters(
                "owner_detections_total",
                "Detections by the team or person that pays.",
                &["owner", "action", "mode"],
            )?,
            tokens: r.counters(
                "owner_tokens_total",
                "Tokens, input and output together, by the team or person that pays.",
                &["owner", "mode", "spent"],
            )?,
            avoidable_cost: r.add(CounterVec::new(
                Opts::new("avoidable_cost_dollars_total", "Spend on requests that observe mode would have halted."),
                &["owner"],
            )?)?,
        })
    }

    /// Empties the budgets whose period has ended, since their owners may send nothing more that would.
    pub(super) fn reset_budgets(&self, now: Moment) {
        for series in self.budget_resets.collect().iter().flat_map(MetricFamily::get_metric) {
            if series.get_gauge().get_value() <= now.unix_seconds() as f64 {
                self.budget_used.with_label_values(&[series.get_label()[0].value()]).set(0.0);
            }
        }
    }

    /// Makes an owner's series at zero, so that `increase()` sees its first loop.
    fn declare(&self, owner: &str, mode: Mode) {
        for rung in Rung::ALL {
            self.detections.with_label_values(&[owner, rung.as_str(), mode.as_str()]);
        }
        self.avoidable_cost.with_label_values(&[owner]);
        for spent in Spent::LABELS {
            self.tokens.with_label_values(&[owner, mode.as_str(), spent]);
        }
    }
}

impl Metrics {
    /// The value of the label `owner`: the name, `none` without one, or `other` past the bound.
    pub(super) fn owner_label<'a>(&self, owner: Option<&'a str>) -> &'a str {
        self.owners.names.admit(owner.unwrap_or_default())
    }

    /// Records the `share` of its budget that `owner` has used. Shares of several owners cannot be put together.
    pub fn owner_budget(&self, owner: Option<&str>, share: f64, resets: Moment) {
        let label = self.owner_label(owner);
        if label != OTHER || owner == Some(OTHER) {
            self.owners.budget_resets.with_label_values(&[label]).set(resets.unix_seconds() as f64);
            self.owners.budget_used.with_label_values(&[label]).set(share);
        }
    }

    /// Counts to `owner` a loop that reached `rung`.
    pub fn owner_detection(&self, owner: Option<&str>, rung: Rung, mode: Mode) {
        self.owners.detections.with_label_values(&[self.owner_label(owner), rung.as_str(), mode.as_str()]).inc();
    }

    /// Counts to `owner` a reply that enforcing would have spared.
    pub fn avoidable_cost(&self, owner: Option<&str>, dollars: f64) {
        self.owners.avoidable_cost.with_label_values(&[self.owner_label(owner)]).inc_by(dollars);
    }

    /// Counts to `owner` the tokens of one reply.
    pub fn owner_tokens(&self, owner: Option<&str>, mode: Mode, usage: Usage, spent: Spent) {
        let owner = self.owner_label(owner);
        let counter = self.owners.tokens.with_label_values(&[owner, mode.as_str(), spent.as_str()]);
        if counter.get() == 0 {
            self.owners.declare(owner, mode);
        }
        counter.inc_by(usage.tokens());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn owners_past_the_bound_are_counted_together() {
        let metrics = Metrics::new();
        for team in 0..MAX_OWNERS + 10 {
            metrics.owner_detection(Some(&format!("team-{team}")), Rung::Halt, Mode::Enforce);
        }
        let text = metrics.render();
        assert_eq!(text.matches("loopfuse_owner_detections_total{").count(), MAX_OWNERS + 1);
        assert!(text.contains(r#"loopfuse_owner_detections_total{action="halt",mode="enforce",owner="other"} 10"#));
    }
}
