//! Caps the reviews of one process.

use std::time::Duration;

use super::ReviewerSettings;

const HOUR: Duration = Duration::from_hours(1);

/// The reviews in the present hour.
#[derive(Debug, Default)]
pub struct Quota {
    hour_began: Duration,
    used: u32,
}

impl Quota {
    /// Counts one more review, here and in its session's count, unless either is at its cap.
    pub fn take(&mut self, of_session: &mut u32, now: Duration, settings: &ReviewerSettings) -> bool {
        if now.saturating_sub(self.hour_began) >= HOUR {
            *self = Self { hour_began: now, used: 0 };
        }
        let has_room = self.used < settings.max_per_hour && *of_session < settings.max_per_session;
        self.used += u32::from(has_room);
        *of_session += u32::from(has_room);
        has_room
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hourly_cap_is_renewed_and_a_sessions_is_not() {
        let settings = ReviewerSettings { max_per_session: 2, max_per_hour: 3, ..ReviewerSettings::default() };
        let (mut quota, mut sessions) = (Quota::default(), [0; 2]);
        let asks = [(0, 0), (0, 0), (0, 0), (1, 0), (1, 0), (1, 1), (0, 1)];
        let taken = asks.map(|(session, hour)| quota.take(&mut sessions[session], HOUR * hour, &settings));
        assert_eq!(taken, [true, true, false, true, false, true, false]);
    }
}
