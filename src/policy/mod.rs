//! Findings into a verdict, and the wording of notes.

mod mark;
mod settings;

pub use mark::{Mark, MarkKind};
pub use settings::{HaltForm, Mode, Policy, Settings};
