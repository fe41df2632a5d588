//! What operators see: metrics, incidents, logs and webhooks.

pub mod as_text;
mod incident;
mod log;
mod metrics;
mod on_halt;
mod signature;
mod slack;
mod spend;
mod timestamp;
mod webhook;

pub use incident::{Incident, IncidentEvent, IncidentStatus, Mark, MarkedAs, NO_OWNER, TimelineStep, clip_name};
pub use log::start_log;
pub use metrics::{
    Delivery, Expenses, GaugeGuard, LoopEnd, Metrics, Outcome, Reask, RescueGroup, RescueStage, ReviewResult, Spent,
    Totals, Write, counted_in,
};
pub use signature::Signature;
pub use spend::{Shares, Spend, round_dollars};
pub use timestamp::{Timestamp, now};
pub use webhook::Webhooks;
