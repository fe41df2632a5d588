//! Findings into a verdict: the fold of a history, the ladder, budgets, prices, and the wording of notes.

mod activity;
mod budget;
mod burst;
mod contain;
mod decide;
mod event;
mod fold;
mod judgement;
mod ladder;
mod pace;
mod period;
mod prices;
mod resume;
pub mod review;
mod settings;
mod steps;
#[cfg(test)]
mod tests;
mod timeline;
mod verdict;
mod wording;

pub use activity::Activity;
pub use budget::{OwnerUse, SessionBudget, Spending, Used};
pub use burst::Bursting;
pub use contain::{contain, lock};
pub use decide::{Order, Purpose, Situation, decide};
pub use event::{EventKind, StoredEvent};
pub use fold::{ChainState, Continues, Fold, FoldInputs, Note, Opening, ReplyId, Rewind, Shown, reply_key};
pub use judgement::Judgement;
pub use period::Term;
pub use prices::{BYTES_PER_TOKEN, Charge, Guess, Reported, Sizes, age_warning, price_advice, said_size, text_size};
pub use resume::{Boundary, Folded};
pub use settings::{HaltForm, Mode, Policy, Settings};
pub use steps::{RawStep, Steps};
pub use verdict::Verdict;
pub use wording::{HALT_PREFIX, excerpt, quote_calls, quote_reply};
