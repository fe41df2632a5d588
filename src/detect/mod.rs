//! Detectors: steps in, findings out.
//!
//! `progress` says whether each step gained anything, `history` counts the steps that did not, and `reply` watches one
//! reply as it is written.

mod answers;
mod cause;
mod finding;
mod fold;
mod history;
mod progress;
mod reply;
mod speaker;
mod step;
#[cfg(test)]
mod tests;

pub use cause::{BudgetScope, Cause};
pub use finding::{Finding, Rung};
pub use fold::Detectors;
pub use history::{
    Count, NAMES, Recurrence, Replied, Requested, Role, Scratchpad, SetBy, Settings, Sighting, Succession,
};
pub use progress::{NO_CALL, NO_RESULT, RULES, Rule};
pub use reply::{Channel, Flood, GuardSettings, Passages, Repetition, Runaway};
pub use speaker::Speaker;
pub use step::{StepSummary, Style};
