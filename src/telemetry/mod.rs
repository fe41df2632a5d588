//! What operators see: metrics, incidents, logs and webhooks.

mod metrics;

pub use metrics::{Delivery, LoopEnd, Metrics, Open, Outcome, Reask, Spent, Totals, Write};
