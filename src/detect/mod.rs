//! Detectors: steps in, findings out.

mod call_cap;
mod call_pattern;
mod cycle;
mod finding;
mod fold;
mod ledger;
mod no_progress;
mod poll;
mod registry;
mod repeat;
mod reread;
mod seen;
mod speaker;
mod step;
mod text;
mod thresholds;
mod trail;

pub use finding::{Finding, Rung};
pub use fold::{Detectors, Observed};
pub use registry::{NAMES, Settings};
pub use step::{StepSummary, Style, Turn};
