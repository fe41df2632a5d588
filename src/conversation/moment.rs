//! The time, as the layers that have no clock are given it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Microseconds since the Unix epoch. The default stands for a time that is not known, as in a recording without any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Moment(pub u64);

impl Moment {
    pub fn is_known(self) -> bool {
        self != Self::default()
    }

    /// The time that has passed, or none if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }

    /// Whether this is no sooner than `earlier`, and less than `span` later.
    pub fn follows_within(self, earlier: Self, span: Duration) -> bool {
        self >= earlier && self.since(earlier) < span
    }

    #[must_use]
    pub fn before(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(Self::from(span).0))
    }

    /// This time, or the first one after `earlier`, so that a change outranks what it replaces even if clocks differ.
    #[must_use]
    pub fn after(self, earlier: Self) -> Self {
        self.max(Self(earlier.0.saturating_add(1)))
    }

    pub fn unix_seconds(self) -> u64 {
        self.0 / 1_000_000
    }
}

/// From the time since the Unix epoch.
impl From<Duration> for Moment {
    fn from(time: Duration) -> Self {
        Self(time.as_micros().try_into().unwrap_or(u64::MAX))
    }
}
