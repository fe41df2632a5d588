//! The detectors that count steps. `table.rs` lists them.

#[macro_use]
mod rows;

mod call_cap;
mod call_pattern;
mod cycle;

mod laps;
mod no_progress;
mod poll;
mod recurrence;
mod repeat;
mod reread;
mod rewording;
mod stall;
mod succession;
mod table;
mod text;
mod thresholds;
mod treadmill;

pub use self::recurrence::{Recurrence, Sighting};

pub use self::succession::{Replied, Requested, Role, Succession};
pub use self::table::{NAMES, Settings, States};
use self::thresholds::Counts;
pub use self::thresholds::{Count, SetBy};
use super::Finding;
use super::step::Step;

/// A detector's counter.
trait Detector: Default {
    type Settings;

    /// Folds in `step`, and reports a loop that holds at it.
    fn observe(&mut self, step: &Step, settings: &Self::Settings, counts: &mut Counts) -> Option<Finding>;

    /// The model has finished its turn, and user text has begun another.
    fn end_turn(&mut self) {
        *self = Self::default();
    }
}
