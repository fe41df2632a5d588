//! The guards, which watch one reply as it is written.

mod flood;
mod runaway;
mod vacuous;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::flood::{Flood, Repetition};
pub use self::runaway::{Channel, Passages, Runaway};
use super::{Cause, Finding, Rung};

/// The guards.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GuardSettings {
    /// Asks again, once, when a finished reply says nothing.
    pub vacuous: vacuous::VacuousSettings,
    /// Cuts a stream whose text, reasoning or call arguments repeat without end.
    pub runaway: runaway::RunawaySettings,
    /// Cuts a reply that makes the same calls over and over.
    pub flood: flood::FloodSettings,
}

impl GuardSettings {
    /// Checks the ranges. An error begins with the key at fault.
    pub fn check(&self) -> Result<(), String> {
        let ranges = [
            ("runaway.min_chars", self.runaway.min_chars, 200..=100_000),
            ("runaway.max_period", self.runaway.max_period, 1..=20_000),
            ("flood.call_copies", self.flood.call_copies, 2..=100_000),
            ("flood.batch_copies", self.flood.batch_copies, 2..=100_000),
        ];
        match ranges.into_iter().find(|(_, value, range)| !range.contains(value)) {
            Some((key, value, range)) => {
                Err(format!("guards.{key}: {value} is not between {} and {}", range.start(), range.end()))
            }
            None => Ok(()),
        }
    }
}

/// A guard's finding. Its rung is the redirect: part of a reply is withheld, and the conversation goes on. A guard sees
/// no history, so `since` is left at 0.
fn guard_finding(guard: Cause, tool: Option<&str>, reason: String) -> Finding {
    Finding { tool: tool.map(str::to_owned), ..Finding::new(guard, Rung::Redirect, 0, reason) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_out_of_range_is_refused_by_its_key() {
        let mut settings = GuardSettings::default();
        assert_eq!(settings.check(), Ok(()));
        settings.flood.batch_copies = 1;
        assert_eq!(settings.check().unwrap_err(), "guards.flood.batch_copies: 1 is not between 2 and 100000");
    }
}
