//! Sums over the incidents that a filter selects: in all, by owner and over time.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};
use serde_json::json;

use super::incidents::{self, FILTERS};
use super::input::Query;
use crate::admin::respond::{self, Refusal, Response};
use crate::conversation::Fingerprint;
use crate::detect::Rung;
use crate::store::{Listed, Store};
use crate::telemetry::{IncidentStatus, MarkedAs, Spend, Timestamp, round_dollars};

/// The most periods that the time is cut into, give or take one at either end.
const MAX_PERIODS: u64 = 60;
/// The lengths that a period may have. Beyond them it is a whole number of days.
const PERIOD_MINUTES: [u64; 8] = [1, 5, 15, 30, 60, 180, 360, 720];
const MINUTE: u64 = 60_000;
const DAY: u64 = 24 * 60 * MINUTE;
/// The most owners that are listed.
pub const MAX_OWNERS: usize = 500;

#[derive(Clone, Default, Serialize)]
struct Sums {
    loops: u64,
    /// Those whose requests are being refused.
    halted: u64,
    released: u64,
    /// The runs with a halt that observe mode only recorded.
    #[serde(serialize_with = "serialize_count")]
    would_halt: BTreeSet<Fingerprint>,
    recovered: u64,
    marked_right: u64,
    marked_wrong: u64,
    /// The loops that `cost` leaves out.
    cost_unknown: u64,
    /// Its tokens and cost are those of loops alone.
    #[serde(flatten)]
    spend: Spend,
    /// The part of `avoidable_cost` that was no loop, but work past a budget.
    past_budget_cost: f64,
}

fn serialize_count<S: Serializer>(runs: &BTreeSet<Fingerprint>, serializer: S) -> Result<S::Ok, S::Error> {
    runs.len().serialize(serializer)
}

impl Sums {
    fn add(&mut self, listed: &Listed) {
        let incident = &listed.incident;
        self.loops += 1;
        self.halted += u64::from(listed.is_halted());
        self.released += u64::from(listed.status() == IncidentStatus::Released);
        if incident.action == Rung::Halt && !incident.is_enforced(Rung::Halt) && !listed.is_halted() {
            self.would_halt.insert(incident.conversation.0);
        }
        self.recovered += u64::from(listed.status() == IncidentStatus::Recovered);
        self.marked_right += u64::from(incident.marked_as() == Some(MarkedAs::Right));
        self.marked_wrong += u64::from(incident.marked_as() == Some(MarkedAs::Wrong));
        let mut spend = incident.spend;
        if incident.is_loop() {
            self.cost_unknown += u64::from(spend.cost.is_none());
        } else {
            self.past_budget_cost = round_dollars(self.past_budget_cost + spend.avoidable_cost.unwrap_or_default());
            spend = Spend { avoidable_cost: spend.avoidable_cost, ..Spend::default() };
        }
        self.spend = self.spend.plus(spend).rounded();
    }
}

#[derive(Serialize)]
struct OfOwner<'a> {
    owner: &'a str,
    #[serde(flatten)]
    sums: Sums,
}

#[derive(Serialize)]
struct OfPeriod {
    at: Timestamp,
    #[serde(flatten)]
    sums: Sums,
}

pub fn show(store: &Store, query: Option<&str>) -> Result<Response, Refusal> {
    let filter = incidents::filter(&Query::parse(query, &FILTERS)?)?;
    let all = store.listing();
    let selected: Vec<_> = all.iter().filter(|listed| filter.matches(listed)).collect();
    let mut sums = Sums::default();
    for listed in &selected {
        sums.add(listed);
    }

    let now = Timestamp::now();
    let end = filter.until.map_or(now, |until| until.min(now));
    let earliest = selected.iter().map(|listed| listed.incident.started_at).min().unwrap_or(end);
    let start = filter.since.unwrap_or(earliest.min(Timestamp(end.0.saturating_sub(30 * MINUTE)))).min(end);
    let period = period_millis(end.0 - start.0);

    let detectors: BTreeSet<_> = all.iter().flat_map(|listed| listed.incident.detectors()).collect();
    let owners: BTreeSet<_> = all.iter().map(|listed| listed.incident.owner_label()).collect();
    respond::json(&json!({
        "all": sums,
        "by_owner": by_owner(&selected),
        "period_seconds": period / 1000,
        "by_period": by_period(&selected, start, end, period),
        "known": {"detectors": detectors, "owners": owners.into_iter().take(MAX_OWNERS).collect::<Vec<_>>()},
    }))
}

/// The costliest first.
fn by_owner<'a>(selected: &[&'a Listed]) -> Vec<OfOwner<'a>> {
    let mut owners: BTreeMap<&str, Sums> = BTreeMap::new();
    for listed in selected {
        owners.entry(listed.incident.owner_label()).or_default().add(listed);
    }
    let mut owners: Vec<_> = owners.into_iter().map(|(owner, sums)| OfOwner { owner, sums }).collect();
    let cost = |one: &OfOwner<'_>| one.sums.spend.cost.unwrap_or_default();
    owners.sort_by(|a, b| cost(b).total_cmp(&cost(a)).then(b.sums.loops.cmp(&a.sums.loops)));
    owners.truncate(MAX_OWNERS);
    owners
}

/// Each loop counts in the period in which it began, or in the first if that was earlier.
fn by_period(selected: &[&Listed], start: Timestamp, end: Timestamp, period: u64) -> Vec<OfPeriod> {
    let mut periods: BTreeMap<_, _> = (start.0 / period..=end.0 / period).map(|at| (at, Sums::default())).collect();
    for listed in selected {
        periods.entry(listed.incident.started_at.clamp(start, end).0 / period).or_default().add(listed);
    }
    periods.into_iter().map(|(number, sums)| OfPeriod { at: Timestamp(number * period), sums }).collect()
}

fn period_millis(span: u64) -> u64 {
    let shortest = span.div_ceil(MAX_PERIODS);
    let usual = PERIOD_MINUTES.into_iter().map(|minutes| minutes * MINUTE).find(|period| *period >= shortest);
    usual.unwrap_or(shortest.next_multiple_of(DAY))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_is_a_round_length_that_keeps_the_chart_narrow() {
        let minutes = [0, 60 * MINUTE, DAY, 7 * DAY, 30 * DAY, 365 * DAY].map(|span| period_millis(span) / MINUTE);
        assert_eq!(minutes, [1, 1, 30, 180, 720, 7 * 24 * 60]);
    }
}
