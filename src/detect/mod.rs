//! Detectors: steps in, findings out.
//!
//! `progress` says whether each step gained anything, `history` counts the steps that did not, `screen` estimates
//! whether the run is stuck, and `reply` watches one reply as it is written.

mod answers;
mod cause;
mod finding;
mod fold;
mod history;
mod progress;
mod reply;
mod screen;
mod speaker;
mod step;
#[cfg(test)]
mod tests;

pub use cause::{BudgetScope, Cause};
pub use finding::{Finding, Rung};
pub use fold::Detectors;
pub use history::{Count, NAMES, Recurrence, Replied, Requested, Role, SetBy, Settings, Sighting, Succession};
pub use progress::{Key, NO_CALL, NO_RESULT, Novelty, RULES, Rule, Seen};
pub use reply::{Channel, Flood, GuardSettings, Passages, Repetition, Runaway};
pub use screen::{Averages, SIGNALS};
pub use speaker::Speaker;
pub use step::{StepSummary, Style};
