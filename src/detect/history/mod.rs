//! The detectors that count steps. The list at the end makes their settings and their joint state.

mod call_cap;
mod call_pattern;
mod cycle;
mod fruitless;
mod laps;
mod no_progress;
mod poll;
mod recurrence;
mod repeat;
mod reread;
mod scratchpad;
mod stall;
mod succession;
mod text;
mod thresholds;
mod treadmill;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::recurrence::{Recurrence, Sighting};
pub use self::scratchpad::Scratchpad;
pub use self::succession::{Replied, Requested, Role, Succession};
pub use self::thresholds::Count;
use self::thresholds::Counts;
use super::step::Step;
use super::{Finding, Rung};

/// A detector's state. Its settings have the fields `enabled` and `max_rung`.
trait Detector: Default {
    type Settings;

    /// Checks `settings`. An error begins with the key at fault.
    fn check(settings: &Self::Settings) -> Result<(), String>;

    /// Folds in `step`, and reports a loop that holds at it.
    fn observe(&mut self, step: &Step, settings: &Self::Settings, counts: &mut Counts) -> Option<Finding>;

    /// The model has finished its turn, and user text has begun another.
    fn end_turn(&mut self) {
        *self = Self::default();
    }
}

macro_rules! detectors {
    ($(#[doc = $doc:literal] $name:ident: $state:ident,)*) => {
        /// The names of the history detectors.
        pub const NAMES: &[&str] = &[$(stringify!($name),)*];

        /// The settings of the detectors that read a conversation's history.
        #[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        #[schemars(rename = "DetectorSettings")]
        pub struct Settings {
            $(#[doc = $doc] pub $name: $name::Settings,)*
            /// The same steps again after each compaction or restart, or in each new sub-agent.
            pub recurrence: recurrence::RecurrenceSettings,
            /// Repeated steps of an agent that keeps its history inside one growing message.
            pub scratchpad: scratchpad::ScratchpadSettings,
        }

        impl Settings {
            /// Checks every detector's settings. An error begins with the key at fault.
            pub fn check(&self) -> Result<(), String> {
                $($name::$state::check(&self.$name)
                    .map_err(|problem| format!("detectors.{}.{problem}", stringify!($name)))?;)*
                self.scratchpad.check().map_err(|problem| format!("detectors.scratchpad.{problem}"))?;
                self.recurrence.check().map_err(|problem| format!("detectors.recurrence.{problem}"))
            }
        }

        #[derive(Clone, Debug, Default, Serialize, Deserialize)]
        #[serde(default)]
        pub struct States {
            $($name: $name::$state,)*
        }

        impl States {
            /// The findings at `step`, none above `max_rung`, and the counts behind them.
            pub fn observe(&mut self, step: &Step, settings: &Settings, max_rung: Rung) -> (Vec<Finding>, Vec<Count>) {
                let (mut findings, mut counts) = (Vec::new(), Counts { detector: "", max_rung, all: Vec::new() });
                $(if settings.$name.enabled {
                    (counts.detector, counts.max_rung) = (stringify!($name), max_rung.min(settings.$name.max_rung));
                    let finding = self.$name.observe(step, &settings.$name, &mut counts);
                    findings.extend(finding.map(|finding| finding.capped(counts.max_rung)));
                })*
                (findings, counts.all)
            }

            pub fn end_turn(&mut self) {
                $(self.$name.end_turn();)*
            }
        }
    };
}

detectors! {
    /// One call that keeps giving the same result.
    repeat: Repeat,
    /// A wait whose result never changes, such as a job that is "still running".
    poll: Poll,
    /// A sequence of steps that comes round again, such as an edit and its undoing.
    cycle: Cycle,
    /// Different calls that bring nothing new, such as guess after guess with the same error.
    no_progress: NoProgress,
    /// The same text or reasoning in reply after reply, as when two agents keep thanking each other.
    text: Text,
    /// One unchanged file, read again and again.
    reread: Reread,
    /// New edit after new edit, while the tests keep failing in the same way.
    treadmill: Treadmill,
    /// Try after try that turns up nothing, while the model says that it is stuck.
    fruitless: Fruitless,
    /// A stretch of mostly known failures, in which the model says that it is stuck.
    stall: Stall,
    /// Repeated calls and patterns of calls, whatever their results. Off by default.
    call_pattern: CallPattern,
    /// A cap on the calls in one turn. Off until a cap is set.
    call_cap: CallCap,
}
