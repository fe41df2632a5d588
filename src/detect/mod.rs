//! Detectors: steps in, findings out.

mod finding;

pub use finding::{Finding, Rung};
