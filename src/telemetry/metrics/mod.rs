//! The Prometheus metrics. Each series is made at zero as soon as its labels are known.

mod families;
mod labels;
#[cfg(test)]
mod tests;
mod totals;

use prometheus::core::Collector as _;
use prometheus::proto::MetricFamily;
use prometheus::{IntGauge, TextEncoder};
use scopeguard::ScopeGuard;

pub use self::families::Metrics;
pub use self::labels::{Delivery, LoopEnd, Outcome, Reask, RescueGroup, RescueStage, ReviewResult, Spent, Write};
use self::labels::{MODES, NONE, OTHER, declare};
pub use self::totals::{Expenses, Totals};
use crate::conversation::{Fingerprint, Moment};
use crate::detect::{Finding, Rung};
use crate::policy::{Charge, Mode};
use crate::wire::{Api, Usage};

const DIRECTIONS: &[&str] = &["input", "output"];

/// Counts one thing in a gauge until it is dropped.
pub type GaugeGuard = ScopeGuard<IntGauge, fn(IntGauge)>;

pub fn counted_in(gauge: &IntGauge) -> GaugeGuard {
    gauge.inc();
    scopeguard::guard(gauge.clone(), |gauge| gauge.dec())
}

impl Metrics {
    /// Everything in Prometheus' text format, with the standard `process_` metrics on Linux.
    pub fn render(&self) -> String {
        // An owner whose period has ended may send nothing more that would empty its budget.
        for series in self.budget_resets.collect().iter().flat_map(MetricFamily::get_metric) {
            if series.get_gauge().get_value() <= super::now().unix_seconds() as f64 {
                self.budget_used.with_label_values(&[series.get_label()[0].value()]).set(0.0);
            }
        }
        let mut families = self.registry.gather();
        // The default registry holds the process collector and nothing else.
        families.extend(prometheus::gather());
        // Encoding fails only for a family without series, and `gather` leaves those out.
        TextEncoder::new().encode_to_string(&families).unwrap_or_default()
    }

    /// Records that the settings with this `hash` are now in force, and makes the series of their policies.
    pub fn config_loaded(&self, hash: Fingerprint, policies: &[&str], detectors: &[&str]) {
        self.config_info.reset();
        self.config_info.with_label_values(&[hash.to_string()]).set(1);
        self.config_reload_ok.set(1);
        self.config_loaded_at.set(super::now().since(Moment::default()).as_secs_f64());
        let apis = Api::ALL.map(Api::as_str);
        declare(&self.requests, &[&[NONE], &[NONE], policies, Outcome::LABELS]);
        declare(&self.requests, &[&apis, &[OTHER], policies, Outcome::LABELS]);
        declare(&self.tokens, &[&apis, &[OTHER], DIRECTIONS, Spent::LABELS]);
        declare(&self.detections, &[detectors, &Rung::ALL.map(Rung::as_str), MODES]);
    }

    /// Records that a reload was refused, so that the earlier settings stay.
    pub fn config_reload_failed(&self) {
        self.config_reload_ok.set(0);
        self.config_reload_failures.inc();
    }

    /// Counts a finished exchange. `api` is `None` and `model` empty for anything but a model call.
    pub fn request(&self, api: Option<Api>, model: &str, policy: &str, outcome: Outcome) {
        let api = api.map_or(NONE, Api::as_str);
        let model = match outcome {
            // A mistyped or made-up name must not take the place of a real model.
            Outcome::UpstreamError | Outcome::ProxyError | Outcome::ClientLeft | Outcome::Stopped => {
                self.models.known(model)
            }
            _ => self.models.admit(model),
        };
        let counter = self.requests.with_label_values(&[api, model, policy, outcome.as_str()]);
        if counter.get() == 0 {
            declare(&self.requests, &[&[api], &[model], &[policy], Outcome::LABELS]);
        }
        counter.inc();
    }

    /// Counts the tokens and the cost of one reply. True if it is the first from a model with no price.
    pub fn charge(
        &self,
        api: Api,
        model: &str,
        owner: Option<&str>,
        mode: Mode,
        charge: &Charge,
        spent: Spent,
    ) -> bool {
        let (model, owner) = (self.models.admit(model), self.owners.admit(owner.unwrap_or_default()));
        let (api, mode, spent, usage) = (api.as_str(), mode.as_str(), spent.as_str(), charge.usage);
        for (direction, tokens) in DIRECTIONS.iter().zip([usage.input, usage.output]).filter(|(_, tokens)| *tokens > 0)
        {
            let counter = self.tokens.with_label_values(&[api, model, direction, spent]);
            if counter.get() == 0 {
                declare(&self.tokens, &[&[api], &[model], DIRECTIONS, Spent::LABELS]);
            }
            counter.inc_by(tokens);
        }
        let of_owner = self.owner_tokens.with_label_values(&[owner, mode, spent]);
        if of_owner.get() == 0 {
            declare(&self.owner_tokens, &[&[owner], &[mode], Spent::LABELS]);
            declare(&self.owner_detections, &[&[owner], &Rung::ALL.map(Rung::as_str), &[mode]]);
            declare(&self.avoidable_cost, &[&[owner]]);
        }
        of_owner.inc_by(usage.tokens());
        let cost = self.cost.with_label_values(&[owner, mode, model, spent]);
        // It stays at zero for a model with no price, so this must be cheap.
        if cost.get() == 0.0 {
            for spent in Spent::LABELS {
                self.cost.with_label_values(&[owner, mode, model, spent]);
            }
        }
        cost.inc_by(charge.cost.into());
        self.penalty.inc_by(charge.penalty.into());
        if charge.is_estimate {
            self.estimated.with_label_values(&[model]).inc();
        }
        let unpriced = charge.is_unpriced.then(|| self.unpriced.with_label_values(&[model]));
        unpriced.inspect(prometheus::IntCounter::inc).is_some_and(|replies| replies.get() == 1)
    }

    /// Counts to `owner` a reply that enforcing would have spared.
    pub fn avoidable_cost(&self, owner: Option<&str>, dollars: f64) {
        self.avoidable_cost.with_label_values(&[self.owners.admit(owner.unwrap_or_default())]).inc_by(dollars);
    }

    /// Records the `share` of its budget that `owner` has used. Shares of several owners cannot be put together.
    pub fn owner_budget(&self, owner: Option<&str>, share: f64, resets: Moment) {
        let label = self.owners.admit(owner.unwrap_or_default());
        if label != OTHER || owner == Some(OTHER) {
            self.budget_resets.with_label_values(&[label]).set(resets.unix_seconds() as f64);
            self.budget_used.with_label_values(&[label]).set(share);
        }
    }

    /// Counts a loop that has reached the rung of `finding`.
    pub fn detection(&self, Finding { cause, rung, tool, .. }: &Finding, owner: Option<&str>, mode: Mode) {
        let (tool, owner) = (tool.as_deref().unwrap_or_default(), owner.unwrap_or_default());
        let (tool, detector, mode) = (self.tools.admit(tool), cause.name(), mode.as_str());
        self.detections.with_label_values(&[detector, rung.as_str(), mode]).inc();
        self.owner_detections.with_label_values(&[self.owners.admit(owner), rung.as_str(), mode]).inc();
        for each in Rung::ALL {
            self.tool_detections
                .with_label_values(&[tool, detector, each.as_str(), mode])
                .inc_by((each == *rung).into());
        }
    }

    pub fn loop_ended(&self, end: LoopEnd, mode: Mode) {
        self.loops_ended.with_label_values(&[end.as_str(), mode.as_str()]).inc();
    }

    pub fn rescue(&self, group: RescueGroup, stage: RescueStage) {
        self.rescues.with_label_values(&[group.as_str(), stage.as_str()]).inc();
    }

    pub fn reask(&self, reason: Reask) {
        self.reasks.with_label_values(&[reason.as_str()]).inc();
    }

    pub fn review(&self, result: ReviewResult) {
        self.reviews.with_label_values(&[result.as_str()]).inc();
    }

    pub fn review_tokens(&self, usage: Usage) {
        self.review_tokens.with_label_values(&["input"]).inc_by(usage.input);
        self.review_tokens.with_label_values(&["output"]).inc_by(usage.output);
    }

    pub fn uninspected(&self, reason: &'static str) {
        self.uninspected.with_label_values(&[reason]).inc();
    }

    pub fn webhook(&self, delivery: Delivery) {
        self.webhooks.with_label_values(&[delivery.as_str()]).inc();
    }

    pub fn checkpoint(&self, write: Write) {
        self.checkpoints.with_label_values(&[write.as_str()]).inc();
    }
}
