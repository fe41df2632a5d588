//! The list of history detectors, from which their settings and their joint state are made.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::step::Step;
use super::{Finding, thresholds};

/// A detector's state. Its settings have the fields `enabled` and `max_rung`.
pub trait Detector: Default {
    type Settings;

    /// Checks `settings`. An error begins with the key at fault.
    fn check(settings: &Self::Settings) -> Result<(), String>;

    /// Folds in `step`, and reports a loop that holds at it.
    fn observe(&mut self, step: &Step, settings: &Self::Settings) -> Option<Finding>;

    /// The model has finished its turn, and user text has begun another.
    fn end_turn(&mut self) {
        *self = Self::default();
    }
}

macro_rules! detectors {
    ($(#[doc = $doc:literal] $name:ident: $state:ident,)*) => {
        /// The names of the history detectors.
        pub const NAMES: &[&str] = &[$(stringify!($name),)* super::recurrence::NAME];

        /// The settings of the detectors that read a conversation's history.
        #[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        #[schemars(rename = "DetectorSettings")]
        pub struct Settings {
            $(#[doc = $doc] pub $name: super::$name::Settings,)*
            /// The same steps again after the history was compacted or restarted.
            pub recurrence: super::recurrence::RecurrenceSettings,
        }

        impl Settings {
            /// Checks every detector's settings. An error begins with the key at fault.
            pub fn check(&self) -> Result<(), String> {
                $(super::$name::$state::check(&self.$name)
                    .map_err(|problem| format!("detectors.{}.{problem}", stringify!($name)))?;)*
                Ok(())
            }
        }

        #[derive(Clone, Debug, Default, Serialize, Deserialize)]
        #[serde(default)]
        pub struct States {
            $($name: super::$name::$state,)*
        }

        impl States {
            pub fn observe(&mut self, step: &Step, settings: &Settings) -> Vec<Finding> {
                let mut findings = Vec::new();
                $(if settings.$name.enabled && let Some(mut finding) = self.$name.observe(step, &settings.$name) {
                    stringify!($name).clone_into(&mut finding.detector);
                    thresholds::cap(&mut finding, settings.$name.max_rung);
                    findings.push(finding);
                })*
                findings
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
    /// Waiting for something that does not change.
    poll: Poll,
    /// A sequence of steps that comes round again.
    cycle: Cycle,
    /// Varied steps that bring nothing new.
    no_progress: NoProgress,
    /// The same text or reasoning, reply after reply.
    text: Text,
    /// One unchanged file, read again and again.
    reread: Reread,
    /// Repeated calls and patterns of calls, whatever their results. Off by default.
    call_pattern: CallPattern,
    /// A cap on the calls in one turn. Off until a cap is set.
    call_cap: CallCap,
}
