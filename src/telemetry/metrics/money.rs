//! The metrics of spend.

use prometheus::core::Collector;
use prometheus::proto::MetricFamily;

use super::Metrics;
use super::labels::{NONE, OTHER, Spent};
use super::totals::sum;
use crate::detect::{BudgetScope, Cause, Rung};
use crate::policy::{Charge, Mode, age_warning, price_advice};
use crate::wire::Dollars;

/// What this process has spent since it started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Expenses {
    /// Calls that were sent to a model, re-asks included.
    pub calls: u64,
    pub cost: Dollars,
    /// What models with no price have counted for towards caps.
    pub penalty: Dollars,
    /// Replies whose tokens were estimated.
    pub estimated: u64,
    /// Replies from a model with no price.
    pub unpriced: u64,
    /// Conversations that were told that a budget was nearly used.
    pub warnings: u64,
    /// Conversations that a budget halted.
    pub halts: u64,
}

impl Metrics {
    /// Counts a call that is sent to a model.
    pub fn model_call(&self) {
        self.money.calls.inc();
    }

    /// Sums the counters.
    pub fn expenses(&self) -> Expenses {
        let costs = self.money.cost.collect();
        let costs = costs.iter().flat_map(MetricFamily::get_metric).map(|series| series.get_counter().get_value());
        let by_budget = |rung: Rung| {
            sum(&self.loops.detections, |has| {
                has("detector", Cause::Budget(BudgetScope::Session).name())
                    && has("action", rung.as_str())
                    && has("mode", Mode::Enforce.as_str())
            })
        };
        Expenses {
            warnings: by_budget(Rung::Warn),
            halts: by_budget(Rung::Halt),
            calls: self.money.calls.get(),
            cost: costs.map(Dollars::from).sum(),
            penalty: self.money.penalty.get().into(),
            estimated: sum(&self.money.estimated, |_| true),
            unpriced: sum(&self.money.unpriced, |_| true),
        }
    }

    /// Counts what one reply cost its `owner`.
    pub fn cost(&self, owner: Option<&str>, mode: Mode, model: &str, charge: &Charge, spent: Spent) {
        let (owner, model) = (self.owner_label(owner), self.models.admit(model));
        let counter = self.money.cost.with_label_values(&[owner, mode.as_str(), model, spent.as_str()]);
        if counter.get() == 0.0 {
            for spent in Spent::LABELS {
                self.money.cost.with_label_values(&[owner, mode.as_str(), model, spent]);
            }
        }
        counter.inc_by(charge.cost.into());
        self.money.penalty.inc_by(charge.penalty.into());
        if charge.is_estimate {
            self.money.estimated.with_label_values(&[model]).inc();
        }
    }

    /// What a user should know of the prices behind those sums.
    pub fn price_warnings(&self) -> Vec<String> {
        let unpriced =
            self.unpriced_models().into_iter().map(|model| format!("a model has no price. {}", price_advice(&model)));
        unpriced.chain(age_warning(crate::telemetry::now())).collect()
    }

    /// The models with no price that have replied.
    pub fn unpriced_models(&self) -> Vec<String> {
        let families = self.money.unpriced.collect();
        let series =
            families.iter().flat_map(MetricFamily::get_metric).filter(|series| series.get_counter().get_value() > 0.0);
        series
            .map(|series| series.get_label()[0].value().to_owned())
            .filter(|model| ![NONE, OTHER].contains(&model.as_str()))
            .collect()
    }

    /// Counts a reply from a model with no price. True for the model's first.
    pub fn unpriced(&self, model: &str) -> bool {
        let counter = self.money.unpriced.with_label_values(&[self.models.admit(model)]);
        counter.inc();
        counter.get() == 1
    }
}
