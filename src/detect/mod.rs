//! Detectors: steps in, findings out.

mod call_cap;
mod call_pattern;
mod cycle;
mod finding;
mod flood;
mod fold;
mod guards;
mod ledger;
mod no_progress;
mod poll;
mod recurrence;
mod registry;
mod repeat;
mod reread;
mod runaway;
mod seen;
mod speaker;
mod step;
#[cfg(test)]
mod tests;
mod text;
mod thresholds;
mod trail;
mod vacuous;

pub use finding::{Finding, Rung};
pub use flood::{Flood, Repetition};
pub use fold::Detectors;
pub use guards::{GUARD_NAMES, GuardSettings};
pub use recurrence::{Recurrence, Sighting};
pub use registry::{NAMES, Settings};
pub use runaway::{Channel, Passages, Runaway};
pub use step::{Style, Turn};
