//! Whether a call gained anything, and why.
//!
//! The turn's `memory` turns a call and its result into `facts`. The first of the `rules` that holds for those facts
//! decides, and its name is the reason that users see.

mod attempts;
mod facts;
mod memory;
mod rules;
mod same_result;
mod seen;
mod tuning;

pub use facts::Novelty;
pub use memory::TurnMemory;
#[cfg(test)]
pub use rules::SWITCHED_OFF;
pub use rules::{NO_CALL, NO_RESULT, RULES, Rule, WALKING_BACK};
pub use seen::{Key, Seen};
pub use tuning::{ACKNOWLEDGEMENT_WORDS, FEW_WORDS, MESSAGE_WORDS};

/// What a call brought, from the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    /// No evidence either way. The counts stay as they are.
    Unknown,
    /// A recent call again, with the same result.
    SameResult,
    /// Another call, which brought only what was already shown.
    NothingNew,
    /// Output that was not shown before.
    NewOutput,
    /// Something was done that may change what other calls give.
    Change,
}

impl Progress {
    /// Whether this is progress. `None` means that there is no evidence.
    pub fn verdict(self) -> Option<bool> {
        (self != Self::Unknown).then_some(self.is_made())
    }

    /// The same, as a word.
    pub fn as_str(self) -> &'static str {
        self.verdict().map_or("unknown", |is_made| if is_made { "yes" } else { "no" })
    }

    pub fn is_made(self) -> bool {
        self >= Self::NewOutput
    }
}
