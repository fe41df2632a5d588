//! Every metric's name, help text, labels and buckets.

use prometheus::core::Collector;
use prometheus::{
    Counter, CounterVec, Gauge, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge,
    IntGaugeVec, Opts, Registry, Result,
};

use super::labels::{Delivery, LoopEnd, OTHER, Reask, RescueGroup, RescueStage, ReviewResult, Write};
use crate::policy::Mode;
use crate::telemetry::log::DROPPED_LINES;
use crate::wire::Api;

pub(super) const MODES: [Mode; 2] = [Mode::Enforce, Mode::Observe];

const UNINSPECTED_REASONS: &[&str] =
    &["too_large", "memory", "encoding", "malformed", "shape", "api", "chain", "upgrade", "panic", "reply"];
/// Models answer in anything from a tenth of a second to several minutes.
const MODEL_BUCKETS: &[f64] = &[0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 40.0, 80.0, 160.0, 320.0];
const OVERHEAD_BUCKETS: &[f64] = &[1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.05, 0.25, 1.0];

/// What passes through the proxy, and how fast.
pub(super) struct Traffic {
    pub requests: IntCounterVec,
    pub tokens: IntCounterVec,
    pub uninspected: IntCounterVec,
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
}

impl Traffic {
    pub(super) fn register(r: &Registrar) -> Result<Self> {
        let memo = r.counters("memo_lookups_total", "Look-ups of a history's folded state.", &["result"])?;
        Ok(Self {
            requests: r.counters(
                "requests_total",
                "Finished exchanges. The API is none for anything but a model call.",
                &["api", "model", "policy", "outcome"],
            )?,
            tokens: r.counters(
                "tokens_total",
                "Tokens, by what they were spent on.",
                &["api", "model", "direction", "spent"],
            )?,
            uninspected: r.counters_of(
                "uninspected_total",
                "Requests and replies that were relayed without being inspected.",
                ("reason", UNINSPECTED_REASONS),
            )?,
            blind_calls: r
                .add(IntCounter::new("blind_calls_total", "Calls of callers whose steps cannot be followed.")?)?,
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
        })
    }
}

/// What replies cost, and how well that is known.
pub(super) struct Money {
    pub calls: IntCounter,
    pub cost: CounterVec,
    pub penalty: Counter,
    pub estimated: IntCounterVec,
    pub unpriced: IntCounterVec,
}

impl Money {
    pub(super) fn register(r: &Registrar) -> Result<Self> {
        let cost = Opts::new("cost_dollars_total", "US dollars, by who pays and what they were spent on.");
        Ok(Self {
            calls: r.counter("model_calls_total", "Calls that were sent to a model, re-asks included.")?,
            cost: r.add(CounterVec::new(cost, &["owner", "mode", "model", "spent"])?)?,
            penalty: r.add(Counter::new(
                "penalty_dollars_total",
                "What models with no price have counted for towards caps.",
            )?)?,
            estimated: r.counters_of(
                "estimated_replies_total",
                "Replies whose tokens were estimated from their size.",
                ("model", &[OTHER]),
            )?,
            unpriced: r.counters_of(
                "unpriced_replies_total",
                "Replies from a model with no price.",
                ("model", &[OTHER]),
            )?,
        })
    }
}

/// What the detectors found, and what came of it.
pub(super) struct Loops {
    pub detections: IntCounterVec,
    pub tool_detections: IntCounterVec,
    pub ended: IntCounterVec,
    pub rescue: IntCounterVec,
    pub reasks: IntCounterVec,
    pub reviews: IntCounterVec,
    pub review_tokens: IntCounterVec,
}

impl Loops {
    pub(super) fn register(r: &Registrar) -> Result<Self> {
        let ended = r.counters("loops_ended_total", "Loops that ended, in recovery or in a halt.", &["end", "mode"])?;
        for end in LoopEnd::LABELS {
            for mode in MODES {
                ended.with_label_values(&[end, mode.as_str()]);
            }
        }
        let rescue =
            r.counters("rescue_loops_total", "Loops in enforce mode, with and without help.", &["group", "stage"])?;
        for group in RescueGroup::LABELS {
            for stage in RescueStage::LABELS {
                rescue.with_label_values(&[group, stage]);
            }
        }
        Ok(Self {
            rescue,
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
            ended,
            reviews: r.counters_of(
                "reviews_total",
                "Reviews that were due, by what became of them.",
                ("result", ReviewResult::LABELS),
            )?,
            review_tokens: r.counters_of(
                "review_tokens_total",
                "Tokens as the reviewer reported them.",
                ("direction", &["input", "output"]),
            )?,
            reasks: r.counters_of("reasks_total", "Times that a model was asked again.", ("reason", Reask::LABELS))?,
        })
    }
}

/// The state of the process and of what it depends on.
pub(super) struct Health {
    pub config_info: IntGaugeVec,
    pub config_reload_ok: IntGauge,
    pub config_reload_failures: IntCounter,
    pub config_loaded_at: Gauge,
    pub store_up: IntGauge,
    pub store_errors: IntCounter,
    pub record_up: IntGauge,
    pub page_info: IntGaugeVec,
    pub emergency_stop: IntGauge,
    pub webhooks: IntCounterVec,
    pub checkpoints: IntCounterVec,
}

impl Health {
    pub(super) fn register(r: &Registrar) -> Result<Self> {
        r.info("build_info", "The running version.", "version")?.with_label_values(&[env!("CARGO_PKG_VERSION")]).set(1);
        r.add(DROPPED_LINES.clone())?;
        let health = Self {
            config_info: r.info("config_info", "The hash of the settings in force.", "hash")?,
            config_reload_ok: r.gauge("config_last_reload_successful", "0 if the latest reload was refused.")?,
            config_reload_failures: r.counter("config_reload_failures_total", "Reloads that were refused.")?,
            config_loaded_at: r
                .add(Gauge::new("config_loaded_timestamp_seconds", "When the settings in force were loaded.")?)?,
            store_up: r.gauge("store_up", "0 while the shared store cannot be reached.")?,
            store_errors: r.counter("store_errors_total", "Store operations that failed or timed out.")?,
            record_up: r.gauge("record_up", "0 while incidents and orders cannot be written to the state folder.")?,
            page_info: r.info("status_page_info", "The status page's address, for alerts to link to.", "url")?,
            emergency_stop: r.gauge("emergency_stop_active", "1 while all traffic or a policy's is stopped.")?,
            webhooks: r.counters_of("webhooks_total", "Webhook deliveries.", ("result", Delivery::LABELS))?,
            checkpoints: r.counters_of("checkpoints_total", "Checkpoint writes.", ("result", Write::LABELS))?,
        };
        health.config_reload_ok.set(1);
        health.store_up.set(1);
        health.record_up.set(1);
        Ok(health)
    }
}

/// A registry that puts `loopfuse_` before each name.
pub(super) struct Registrar(pub Registry);

impl Registrar {
    pub(super) fn new() -> Result<Self> {
        Registry::new_custom(Some("loopfuse".into()), None).map(Self)
    }

    pub(super) fn add<C: Collector + Clone + 'static>(&self, collector: C) -> Result<C> {
        self.0.register(Box::new(collector.clone()))?;
        Ok(collector)
    }

    fn counter(&self, name: &str, help: &str) -> Result<IntCounter> {
        self.add(IntCounter::new(name, help)?)
    }

    pub(super) fn counters(&self, name: &str, help: &str, labels: &[&str]) -> Result<IntCounterVec> {
        self.add(IntCounterVec::new(Opts::new(name, help), labels)?)
    }

    /// Counters under one label, with a series at zero for each of its values.
    fn counters_of(&self, name: &str, help: &str, (label, values): (&str, &[&str])) -> Result<IntCounterVec> {
        let counters = self.counters(name, help, &[label])?;
        for value in values {
            counters.with_label_values(&[value]);
        }
        Ok(counters)
    }

    fn gauge(&self, name: &str, help: &str) -> Result<IntGauge> {
        self.add(IntGauge::new(name, help)?)
    }

    fn info(&self, name: &str, help: &str, label: &str) -> Result<IntGaugeVec> {
        self.add(IntGaugeVec::new(Opts::new(name, help), &[label])?)
    }

    fn per_api(&self, name: &str, help: &str) -> Result<Vec<Histogram>> {
        let options = HistogramOpts::new(name, help).buckets(MODEL_BUCKETS.to_vec());
        let histograms = self.add(HistogramVec::new(options, &["api"])?)?;
        Ok(Api::ALL.iter().map(|api| histograms.with_label_values(&[api.as_str()])).collect())
    }
}
