//! The Prometheus metrics, behind one method per event.
//!
//! `increase()` cannot see a series' first value, so each series is made at zero as soon as its labels are known.

mod families;
mod labels;
mod money;
mod owners;
#[cfg(test)]
mod tests;
mod totals;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use prometheus::{IntGauge, Registry, TextEncoder};

use self::families::{Health, Loops, MODES, Money, Registrar, Traffic};
pub use self::labels::{Delivery, LoopEnd, Outcome, Reask, RescueGroup, RescueStage, ReviewResult, Spent, Write};
use self::labels::{NONE, Names, OTHER};
pub use self::money::Expenses;
use self::owners::Owners;
pub use self::totals::Totals;
use crate::conversation::Fingerprint;
use crate::detect::Rung;
use crate::policy::Mode;
use crate::wire::{Api, Usage};

const MAX_MODELS: usize = 64;
const MAX_TOOLS: usize = 64;

/// The metrics of one proxy.
pub struct Metrics {
    registry: Registry,
    traffic: Traffic,
    money: Money,
    loops: Loops,
    health: Health,
    models: Names,
    tools: Names,
    owners: Owners,
}

/// Counts one thing as open until it is dropped.
#[must_use]
#[derive(Debug)]
pub struct Open(IntGauge);

impl Open {
    fn new(gauge: &IntGauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Metrics {
    /// Makes the metrics, in a registry of their own.
    #[expect(clippy::expect_used, reason = "only a malformed or doubled name can fail, and the names are constants")]
    pub fn new() -> Arc<Self> {
        Arc::new(Self::register().expect("metric names are valid and distinct"))
    }

    fn register() -> prometheus::Result<Self> {
        let registrar = Registrar::new()?;
        Ok(Self {
            traffic: Traffic::register(&registrar)?,
            money: Money::register(&registrar)?,
            loops: Loops::register(&registrar)?,
            health: Health::register(&registrar)?,
            owners: Owners::register(&registrar)?,
            registry: registrar.0,
            models: Names::new(MAX_MODELS),
            tools: Names::new(MAX_TOOLS),
        })
    }

    /// Everything in Prometheus' text format, with the standard `process_` metrics on Linux.
    pub fn render(&self) -> String {
        self.owners.reset_budgets(super::now());
        let mut families = self.registry.gather();
        // The default registry holds the process collector and nothing else.
        families.extend(prometheus::gather());
        // Encoding fails only for a family without series, and `gather` leaves those out.
        TextEncoder::new().encode_to_string(&families).unwrap_or_default()
    }

    /// Makes the series of these policies and detectors. Call it at start-up and after each reload.
    pub fn declare(
        &self,
        policies: impl IntoIterator<Item: AsRef<str>>,
        detectors: impl IntoIterator<Item: AsRef<str>>,
    ) {
        for policy in policies {
            self.declare_requests(NONE, NONE, policy.as_ref());
            for api in Api::ALL {
                self.declare_requests(api.as_str(), OTHER, policy.as_ref());
            }
        }
        for api in Api::ALL {
            self.declare_tokens(api.as_str(), OTHER);
        }
        for detector in detectors {
            for (rung, mode) in Rung::ALL.into_iter().flat_map(|rung| MODES.map(|mode| (rung, mode))) {
                self.loops.detections.with_label_values(&[detector.as_ref(), rung.as_str(), mode.as_str()]);
            }
        }
    }

    fn declare_requests(&self, api: &str, model: &str, policy: &str) {
        for outcome in Outcome::LABELS {
            self.traffic.requests.with_label_values(&[api, model, policy, outcome]);
        }
    }

    fn declare_tokens(&self, api: &str, model: &str) {
        for spent in Spent::LABELS {
            for direction in ["input", "output"] {
                self.traffic.tokens.with_label_values(&[api, model, direction, spent]);
            }
        }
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
        let counter = self.traffic.requests.with_label_values(&[api, model, policy, outcome.as_str()]);
        if counter.get() == 0 {
            self.declare_requests(api, model, policy);
        }
        counter.inc();
    }

    /// Counts the tokens of one reply.
    pub fn tokens(&self, api: Api, model: &str, usage: Usage, spent: Spent) {
        if usage == Usage::default() {
            return;
        }
        let (api, model) = (api.as_str(), self.models.admit(model));
        for (direction, tokens) in [("input", usage.input), ("output", usage.output)] {
            let counter = self.traffic.tokens.with_label_values(&[api, model, direction, spent.as_str()]);
            if counter.get() == 0 {
                self.declare_tokens(api, model);
            }
            counter.inc_by(tokens);
        }
    }

    /// Counts a loop that reached `rung`.
    pub fn detection(&self, detector: &str, rung: Rung, mode: Mode, tool: Option<&str>) {
        let (tool, mode) = (self.tools.admit(tool.unwrap_or_default()), mode.as_str());
        self.loops.detections.with_label_values(&[detector, rung.as_str(), mode]).inc();
        for each in Rung::ALL {
            let counter = self.loops.tool_detections.with_label_values(&[tool, detector, each.as_str(), mode]);
            counter.inc_by(u64::from(each == rung));
        }
    }

    /// Counts a loop that ended.
    pub fn loop_ended(&self, end: LoopEnd, mode: Mode) {
        self.loops.ended.with_label_values(&[end.as_str(), mode.as_str()]).inc();
    }

    /// Counts a loop that has reached `stage`.
    pub fn rescue(&self, group: RescueGroup, stage: RescueStage) {
        self.loops.rescue.with_label_values(&[group.as_str(), stage.as_str()]).inc();
    }

    /// Counts a further request to the model for one of the client's.
    pub fn reask(&self, reason: Reask) {
        self.loops.reasks.with_label_values(&[reason.as_str()]).inc();
    }

    pub fn review(&self, result: ReviewResult) {
        self.loops.reviews.with_label_values(&[result.as_str()]).inc();
    }

    /// Counts what one call of a reviewer has used.
    pub fn review_tokens(&self, usage: Usage) {
        self.loops.review_tokens.with_label_values(&["input"]).inc_by(usage.input);
        self.loops.review_tokens.with_label_values(&["output"]).inc_by(usage.output);
    }

    /// Counts a request or reply that was relayed without being inspected.
    pub fn uninspected(&self, reason: &'static str) {
        self.traffic.uninspected.with_label_values(&[reason]).inc();
    }

    /// Counts a call of a caller whose steps cannot be followed.
    pub fn blind_call(&self) {
        self.traffic.blind_calls.inc();
    }

    /// Records the wait for an upstream's response headers.
    pub fn upstream_latency(&self, api: Api, took: Duration) {
        self.traffic.upstream_latency[api as usize].observe(took.as_secs_f64());
    }

    /// Records the wait for the first content of a streamed reply.
    pub fn first_token(&self, api: Api, took: Duration) {
        self.traffic.first_token[api as usize].observe(took.as_secs_f64());
    }

    /// Records the time that the proxy itself spent on a request.
    pub fn overhead(&self, took: Duration) {
        self.traffic.overhead.observe(took.as_secs_f64());
    }

    /// Counts a reply as being relayed while the guard lives.
    pub fn open_stream(&self) -> Open {
        Open::new(&self.traffic.open_streams)
    }

    /// Counts a client connection as open while the guard lives.
    pub fn open_connection(&self) -> Open {
        Open::new(&self.traffic.open_connections)
    }

    /// Counts a look-up in the memo.
    pub fn memo(&self, hit: bool) {
        if hit { &self.traffic.memo_hits } else { &self.traffic.memo_misses }.inc();
    }

    /// Records that one buffer's part in the sum of all went from `before` to `after`.
    pub fn buffer_resized(&self, before: usize, after: usize) {
        self.traffic.buffered_bytes.add(after.wrapping_sub(before).cast_signed() as i64);
    }

    /// Counts a request that was judged and sent, but not kept to be asked again.
    pub fn request_not_kept(&self) {
        self.traffic.not_kept.inc();
    }

    /// Records that the settings with this hash are now in force.
    pub fn config_loaded(&self, hash: Fingerprint) {
        self.health.config_info.reset();
        self.health.config_info.with_label_values(&[hash.to_string()]).set(1);
        self.health.config_reload_ok.set(1);
        self.health.config_loaded_at.set(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64());
    }

    /// Records that a reload was refused, so that the earlier settings stay.
    pub fn config_reload_failed(&self) {
        self.health.config_reload_ok.set(0);
        self.health.config_reload_failures.inc();
    }

    /// Sets whether the shared store can be reached.
    pub fn store_up(&self, up: bool) {
        self.health.store_up.set(up.into());
    }

    /// Sets whether the record on disk can be written.
    pub fn record_up(&self, up: bool) {
        self.health.record_up.set(up.into());
    }

    /// Publishes the status page's address, which is empty if it is unknown.
    pub fn status_page(&self, url: &str) {
        self.health.page_info.with_label_values(&[url]).set(1);
    }

    /// Counts a store operation that failed.
    pub fn store_error(&self) {
        self.health.store_errors.inc();
    }

    /// Sets whether any emergency stop is in force.
    pub fn emergency_stop(&self, active: bool) {
        self.health.emergency_stop.set(active.into());
    }

    /// Counts a webhook.
    pub fn webhook(&self, delivery: Delivery) {
        self.health.webhooks.with_label_values(&[delivery.as_str()]).inc();
    }

    /// Counts a checkpoint.
    pub fn checkpoint(&self, write: Write) {
        self.health.checkpoints.with_label_values(&[write.as_str()]).inc();
    }
}
