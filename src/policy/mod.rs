//! Findings into a verdict, and the wording of notes.

mod activity;
mod contain;
mod fold;
mod gate;
mod ladder;
mod mark;
mod replay;
mod resume;
mod rewrite;
mod settings;
mod steps;
#[cfg(test)]
mod tests;
mod trail;
mod verdict;
mod wording;

pub use activity::{Activity, Bursting};
pub use contain::contain;
pub use fold::{Awaiting, Fold, Opening, Rules, identity};
pub use gate::{Gate, GatePlan, Hold, Passed, Prompt};
pub use mark::{Mark, MarkKind};
pub use replay::{Detail, Intervention, Replayed, TracedStep, replay};
pub use resume::{Boundary, Folded};
pub use rewrite::{Changes, Notes, Rewritten};
pub use settings::{HaltForm, Mode, Policy, Settings};
pub use verdict::{Verdict, vacuous_finding};
pub use wording::{Facts, excerpt};

const BUDGET: &str = "budget";
const BURST: &str = "burst";
const LATCH: &str = "latch";
const OPERATOR: &str = "operator";
const VACUOUS: &str = "vacuous";

/// What stands as the detector of a finding that is the policy's own.
pub const RULE_NAMES: &[&str] = &[BUDGET, BURST, OPERATOR, VACUOUS];
