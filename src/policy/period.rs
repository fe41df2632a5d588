//! The days, weeks and months over which an owner's budget runs.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan as _, ZonedDateTime};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::conversation::Moment;

/// How long an owner's budget lasts. A week begins on Monday.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    #[default]
    Day,
    Week,
    Month,
}

impl Period {
    /// The present one, in words.
    pub fn present(self) -> &'static str {
        match self {
            Self::Day => "today",
            Self::Week => "this week",
            Self::Month => "this month",
        }
    }
}

/// Periods of one length, in one time zone.
#[derive(Clone, Debug)]
pub struct Calendar {
    pub period: Period,
    zone: TimeZone,
}

/// One particular day, week or month.
#[derive(Clone, Debug)]
pub struct Term {
    pub period: Period,
    first_day: Date,
    end: ZonedDateTime,
}

impl Calendar {
    /// Without a `zone`, that of this machine holds.
    pub fn new(period: Period, zone: Option<&str>) -> Result<Self, String> {
        let zone = zone.map_or_else(|| Ok(TimeZone::system()), TimeZone::get).map_err(|error| {
            format!("owner_budget.time_zone: expected a name such as Europe/Berlin or UTC, but {error}")
        })?;
        Ok(Self { period, zone })
    }

    /// The term that `now` lies in.
    pub fn term(&self, now: Moment) -> Term {
        let now =
            Timestamp::from_microsecond(now.0.cast_signed()).unwrap_or_default().to_zoned_datetime(self.zone.clone());
        let today = now.date();
        let (first_day, length) = match self.period {
            Period::Day => (today, 1.day()),
            Period::Week => (today.saturating_sub(today.weekday().to_monday_zero_offset().days()), 1.week()),
            Period::Month => (today.first_of_month(), 1.month()),
        };
        let end = first_day.saturating_add(length).to_zoned_datetime(self.zone.clone()).unwrap_or(now);
        Term { period: self.period, first_day, end }
    }
}

impl Term {
    /// Its name in the store. The time zone is no part of it, so that changing that gives nobody a second budget.
    pub fn stored_name(&self) -> String {
        let period = match self.period {
            Period::Day => "day",
            Period::Week => "week",
            Period::Month => "month",
        };
        format!("{period} {}", self.first_day)
    }

    pub fn ends(&self) -> Moment {
        Moment(self.end.timestamp().as_microsecond().cast_unsigned())
    }

    /// Its end, as people in its time zone read it.
    pub fn end_in_words(&self) -> String {
        self.end.strftime("%Y-%m-%d %H:%M %Z").to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn term(period: Period, zone: &str, at: &str) -> String {
        let now = Moment(at.parse::<Timestamp>().unwrap().as_microsecond().cast_unsigned());
        let term = Calendar::new(period, Some(zone)).unwrap().term(now);
        format!("{} until {}", term.stored_name(), term.end_in_words())
    }

    #[test]
    fn term_follows_the_calendar_of_its_time_zone() {
        let cases = [
            (Period::Day, "UTC", "2026-12-31T23:59:59Z", "day 2026-12-31 until 2027-01-01 00:00 UTC"),
            (Period::Day, "UTC", "2027-01-01T00:00:00Z", "day 2027-01-01 until 2027-01-02 00:00 UTC"),
            (Period::Day, "Asia/Tokyo", "2026-12-31T15:00:00Z", "day 2027-01-01 until 2027-01-02 00:00 JST"),
            (Period::Week, "Europe/Berlin", "2027-03-28T12:00:00Z", "week 2027-03-22 until 2027-03-29 00:00 CEST"),
            (Period::Month, "America/New_York", "2027-03-01T04:00:00Z", "month 2027-02-01 until 2027-03-01 00:00 EST"),
            // That night has no midnight.
            (Period::Day, "America/Santiago", "2024-09-07T12:00:00Z", "day 2024-09-07 until 2024-09-08 01:00 -03"),
        ];
        for (period, zone, at, expected) in cases {
            assert_eq!(term(period, zone, at), expected);
        }
    }

    #[test]
    fn unknown_time_zone_is_named() {
        let error = Calendar::new(Period::Day, Some("Mars/Olympus")).unwrap_err();
        assert!(error.starts_with("owner_budget.time_zone:") && error.contains("Mars/Olympus"), "{error}");
    }
}
