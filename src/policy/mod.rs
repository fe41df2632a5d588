//! Findings into a verdict, and the wording of notes.

mod gate;
mod mark;
mod settings;

pub use gate::{Gate, GatePlan, Hold, Passed};
pub use mark::{Mark, MarkKind};
pub use settings::{HaltForm, Mode, Policy, Settings};
