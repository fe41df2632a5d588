//! Findings into a verdict, a verdict into what is done with each reply, and the wording of notes.

mod activity;
mod budget;
mod burst;
mod contain;
mod decide;
mod event;
mod fold;
mod gate;
mod judgement;
mod ladder;
mod pace;
mod prices;
mod replay;
mod resume;
mod retry;
pub mod review;
pub mod rewrite;
mod settings;
mod steps;
#[cfg(test)]
mod tests;
mod timeline;
mod verdict;
mod wording;

pub use activity::Activity;
pub use budget::{Spending, Used, is_session_halt, is_wrap_up_note};
pub use burst::Bursting;
pub use contain::contain;
pub use decide::{Order, Purpose, Situation, decide};
pub use event::{EventKind, StoredEvent};
pub use fold::{ChainState, Fold, FoldInputs, Opening, ReplyId};
pub use gate::{Gate, GatePlan, GateResult, Hold, Prompt};
pub use judgement::Judgement;
pub use prices::{BYTES_PER_TOKEN, Charge, Sizes, text_size};
pub use replay::{Clock, Detail, Intervention, Replayed, TracedStep, replay};
pub use resume::{Boundary, Folded};
pub use retry::{Cause, Next, Refusal, Retry, Sent};
pub use settings::{HaltForm, Mode, Policy, Settings};
pub use verdict::Verdict;
pub use wording::{excerpt, quote_calls};

/// What stands as the detector of a budget's note or halt.
pub const BUDGET: &str = "budget";
const BURST: &str = "burst";
const LATCH: &str = "latch";
/// What stands as the detector of an operator's halt.
pub const OPERATOR: &str = "operator";
const VACUOUS: &str = "vacuous";

/// What stands as the detector of a finding that is the policy's own.
pub const RULE_NAMES: &[&str] = &[BUDGET, BURST, OPERATOR, VACUOUS, review::NAME];
