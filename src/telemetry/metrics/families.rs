//! Every metric's name, help text, labels and buckets.

use std::sync::Arc;

use prometheus::core::{Atomic, Collector, GenericCounter, GenericCounterVec, GenericGauge, GenericGaugeVec};
use prometheus::{
    Counter, CounterVec, Gauge, GaugeVec, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge,
    IntGaugeVec, Opts, Registry, Result,
};

use super::labels::{
    Delivery, LabelCap, LoopEnd, MODES, OTHER, Reask, RescueGroup, RescueStage, ReviewResult, Write, declare,
};
use crate::telemetry::log::DROPPED_LINES;
use crate::wire::Api;

pub(super) const MAX_MODELS: usize = 64;
pub(super) const MAX_TOOLS: usize = 64;
pub(super) const MAX_OWNERS: usize = 256;

const UNINSPECTED_REASONS: &[&str] =
    &["too_large", "memory", "encoding", "malformed", "shape", "api", "chain", "upgrade", "panic", "reply"];
/// Models answer in anything from a tenth of a second to several minutes.
const MODEL_BUCKETS: &[f64] = &[0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 40.0, 80.0, 160.0, 320.0];
const OVERHEAD_BUCKETS: &[f64] = &[1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.05, 0.25, 1.0];

/// The metrics of one process. Those that are not public have a method that chooses their labels.
pub struct Metrics {
    pub(super) registry: Registry,
    pub(super) models: LabelCap,
    pub(super) tools: LabelCap,
    pub(super) owners: LabelCap,

    pub(super) requests: IntCounterVec,
    pub model_calls: IntCounter,
    pub(super) uninspected: IntCounterVec,
    pub blind_calls: IntCounter,
    /// In the order of [`Api::ALL`], as is `first_token`.
    pub upstream_latency: Vec<Histogram>,
    pub first_token: Vec<Histogram>,
    pub overhead: Histogram,
    pub open_streams: IntGauge,
    pub open_connections: IntGauge,
    pub buffered_bytes: IntGauge,
    pub not_kept: IntCounter,
    pub memo_hits: IntCounter,
    pub memo_misses: IntCounter,

    pub(super) tokens: IntCounterVec,
    pub(super) cost: CounterVec,
    pub(super) penalty: Counter,
    pub(super) estimated: IntCounterVec,
    pub(super) unpriced: IntCounterVec,

    pub(super) detections: IntCounterVec,
    pub(super) tool_detections: IntCounterVec,
    pub(super) loops_ended: IntCounterVec,
    pub(super) rescues: IntCounterVec,
    pub(super) reasks: IntCounterVec,
    pub(super) reviews: IntCounterVec,
    pub(super) review_tokens: IntCounterVec,

    // Owners have families of their own, so that they multiply no other label.
    pub(super) owner_detections: IntCounterVec,
    pub(super) owner_tokens: IntCounterVec,
    pub(super) avoidable_cost: CounterVec,
    pub(super) budget_used: GaugeVec,
    pub(super) budget_resets: GaugeVec,

    pub(super) config_info: IntGaugeVec,
    pub(super) config_reload_ok: IntGauge,
    pub(super) config_reload_failures: IntCounter,
    pub(super) config_loaded_at: Gauge,
    pub store_up: IntGauge,
    pub store_errors: IntCounter,
    pub record_up: IntGauge,
    pub page_info: IntGaugeVec,
    pub emergency_stop: IntGauge,
    pub(super) webhooks: IntCounterVec,
    pub(super) checkpoints: IntCounterVec,
}

impl Metrics {
    /// Makes the metrics, in a registry of their own.
    #[expect(clippy::expect_used, reason = "only a malformed or doubled name can fail, and the names are constants")]
    pub fn new() -> Arc<Self> {
        let registry = Registry::new_custom(Some("loopfuse".into()), None);
        let metrics = registry.and_then(|registry| Self::register(&Registrar(registry)));
        let metrics = metrics.expect("metric names are valid and distinct");
        declare(&metrics.uninspected, &[UNINSPECTED_REASONS]);
        declare(&metrics.estimated, &[&[OTHER]]);
        declare(&metrics.unpriced, &[&[OTHER]]);
        declare(&metrics.loops_ended, &[LoopEnd::LABELS, MODES]);
        declare(&metrics.rescues, &[RescueGroup::LABELS, RescueStage::LABELS]);
        metrics.review_tokens(crate::wire::Usage::default());
        for gauge in [&metrics.config_reload_ok, &metrics.store_up, &metrics.record_up] {
            gauge.set(1);
        }
        Arc::new(metrics)
    }

    #[expect(clippy::too_many_lines, reason = "it is a table")]
    fn register(r: &Registrar) -> Result<Self> {
        let build: IntGaugeVec = r.gauges("build_info", "The running version.", "version")?;
        build.with_label_values(&[env!("CARGO_PKG_VERSION")]).set(1);
        r.add(DROPPED_LINES.clone())?;
        let memo: IntCounterVec =
            r.counters("memo_lookups_total", "Look-ups of a history's folded state.", &["result"])?;
        Ok(Self {
            registry: r.0.clone(),
            models: LabelCap::new(MAX_MODELS),
            tools: LabelCap::new(MAX_TOOLS),
            owners: LabelCap::new(MAX_OWNERS),

            requests: r.counters(
                "requests_total",
                "Finished exchanges. The API is none for anything but a model call.",
                &["api", "model", "policy", "outcome"],
            )?,
            model_calls: r.counter("model_calls_total", "Calls that were sent to a model, re-asks included.")?,
            uninspected: r.counters(
                "uninspected_total",
                "Requests and replies that were relayed without being inspected.",
                &["reason"],
            )?,
            blind_calls: r.counter("blind_calls_total", "Calls of callers whose steps cannot be followed.")?,
            upstream_latency: r.per_api("upstream_latency_seconds", "Time until the upstream's response headers.")?,
            first_token: r.per_api("first_token_seconds", "Time until the first content of a streamed reply.")?,
            overhead: r.add(Histogram::with_opts(
                HistogramOpts::new("overhead_seconds", "Time that the proxy took to read, judge and edit a request.")
                    .buckets(OVERHEAD_BUCKETS.to_vec()),
            )?)?,
            open_streams: r.gauge("open_streams", "Replies that are being relayed.")?,
            open_connections: r.gauge("open_connections", "Client connections that are open.")?,
            buffered_bytes: r.gauge("buffered_bytes", "Bytes of bodies that are held in memory for inspection.")?,
            not_kept: r.counter(
                "requests_not_kept_total",
                "Judged requests that could not be asked again, for lack of memory.",
            )?,
            memo_hits: memo.with_label_values(&["hit"]),
            memo_misses: memo.with_label_values(&["miss"]),

            tokens: r.counters(
                "tokens_total",
                "Tokens, by what they were spent on.",
                &["api", "model", "direction", "spent"],
            )?,
            cost: r.counters(
                "cost_dollars_total",
                "US dollars, by who pays and what they were spent on.",
                &["owner", "mode", "model", "spent"],
            )?,
            penalty: r.counter("penalty_dollars_total", "What models with no price have counted for towards caps.")?,
            estimated: r.counters(
                "estimated_replies_total",
                "Replies whose tokens were estimated from their size.",
                &["model"],
            )?,
            unpriced: r.counters("unpriced_replies_total", "Replies from a model with no price.", &["model"])?,

            detections: r.counters(
                "detections_total",
                "Loops that reached a rung of the ladder, each counted once per rung.",
                &["detector", "action", "mode"],
            )?,
            tool_detections: r.counters(
                "tool_detections_total",
                "Detections by the tool at the centre of the loop.",
                &["tool", "detector", "action", "mode"],
            )?,
            loops_ended: r.counters(
                "loops_ended_total",
                "Loops that ended, in recovery or in a halt.",
                &["end", "mode"],
            )?,
            rescues: r.counters(
                "rescue_loops_total",
                "Loops in enforce mode, with and without help.",
                &["group", "stage"],
            )?,
            reasks: r.counters_of("reasks_total", "Times that a model was asked again.", "reason", Reask::LABELS)?,
            reviews: r.counters_of(
                "reviews_total",
                "Reviews that were due, by what became of them.",
                "result",
                ReviewResult::LABELS,
            )?,
            review_tokens: r.counters(
                "review_tokens_total",
                "Tokens as the reviewer reported them.",
                &["direction"],
            )?,

            owner_detections: r.counters(
                "owner_detections_total",
                "Detections by the team or person that pays.",
                &["owner", "action", "mode"],
            )?,
            owner_tokens: r.counters(
                "owner_tokens_total",
                "Tokens, input and output together, by the team or person that pays.",
                &["owner", "mode", "spent"],
            )?,
            avoidable_cost: r.counters(
                "avoidable_cost_dollars_total",
                "Spend on requests that observe mode would have halted.",
                &["owner"],
            )?,
            budget_used: r.gauges(
                "owner_budget_used_ratio",
                "The share of its budget that an owner has used.",
                "owner",
            )?,
            budget_resets: r.gauges("owner_budget_reset_timestamp_seconds", "When that budget resets.", "owner")?,

            config_info: r.gauges("config_info", "The hash of the settings in force.", "hash")?,
            config_reload_ok: r.gauge("config_last_reload_successful", "0 if the latest reload was refused.")?,
            config_reload_failures: r.counter("config_reload_failures_total", "Reloads that were refused.")?,
            config_loaded_at: r.gauge("config_loaded_timestamp_seconds", "When the settings in force were loaded.")?,
            store_up: r.gauge("store_up", "0 while the shared store cannot be reached.")?,
            store_errors: r.counter("store_errors_total", "Store operations that failed or timed out.")?,
            record_up: r.gauge("record_up", "0 while incidents and orders cannot be written to the state folder.")?,
            page_info: r.gauges("status_page_info", "The status page's address, for alerts to link to.", "url")?,
            emergency_stop: r.gauge("emergency_stop_active", "1 while all traffic or a policy's is stopped.")?,
            webhooks: r.counters_of("webhooks_total", "Webhook deliveries.", "result", Delivery::LABELS)?,
            checkpoints: r.counters_of("checkpoints_total", "Checkpoint writes.", "result", Write::LABELS)?,
        })
    }
}

struct Registrar(Registry);

impl Registrar {
    fn add<C: Collector + Clone + 'static>(&self, collector: C) -> Result<C> {
        self.0.register(Box::new(collector.clone()))?;
        Ok(collector)
    }

    fn counter<P: Atomic + 'static>(&self, name: &str, help: &str) -> Result<GenericCounter<P>> {
        self.add(GenericCounter::new(name, help)?)
    }

    fn counters<P: Atomic + 'static>(&self, name: &str, help: &str, labels: &[&str]) -> Result<GenericCounterVec<P>> {
        self.add(GenericCounterVec::new(Opts::new(name, help), labels)?)
    }

    /// Counters under one label, with a series at zero for each of its `values`.
    fn counters_of(&self, name: &str, help: &str, label: &str, values: &[&str]) -> Result<IntCounterVec> {
        self.counters(name, help, &[label]).inspect(|family| declare(family, &[values]))
    }

    fn gauge<P: Atomic + 'static>(&self, name: &str, help: &str) -> Result<GenericGauge<P>> {
        self.add(GenericGauge::new(name, help)?)
    }

    fn gauges<P: Atomic + 'static>(&self, name: &str, help: &str, label: &str) -> Result<GenericGaugeVec<P>> {
        self.add(GenericGaugeVec::new(Opts::new(name, help), &[label])?)
    }

    fn per_api(&self, name: &str, help: &str) -> Result<Vec<Histogram>> {
        let options = HistogramOpts::new(name, help).buckets(MODEL_BUCKETS.to_vec());
        let histograms = self.add(HistogramVec::new(options, &["api"])?)?;
        Ok(Api::ALL.iter().map(|api| histograms.with_label_values(&[api.as_str()])).collect())
    }
}
