//! What each session has used lately, for operators to see. No verdict depends on it.
//!
//! It is kept apart from the budgets' accounts, which count only some requests, start again at a release, and must not
//! be pushed out by sessions that have no budget.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::record::{Key, Place, Record};
use super::tables::USAGE;
use super::{Account, Balance, Store, lock};
use crate::conversation::{Fingerprint, Moment};
use crate::policy::SessionBudget;
use crate::wire::Dollars;

/// A rate is taken over so many minutes, of which the last is still running.
const RATE_MINUTES: u64 = 5;
const MINUTE: Duration = Duration::from_mins(1);
/// The most minutes kept, over all processes.
const MAX_MINUTES: usize = 256;
/// How far the clocks of replicas may differ.
const CLOCK_MARGIN: Duration = Duration::from_mins(1);

/// The traffic of one caller and owner under one session's name, or on one day under none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionUsage {
    pub about: Arc<Spender>,
    account: Account,
    /// From the latest.
    #[serde(default)]
    minutes: Vec<Minute>,
    #[serde(default)]
    has_unpriced: bool,
}

/// Who it is, and what applied to its latest call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spender {
    pub session: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_session: Option<String>,
    pub owner: Option<String>,
    pub model: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_budget: Option<BudgetInForce>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner_budget: Option<BudgetInForce>,
}

/// Limits, and the account that they are held against.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BudgetInForce {
    /// Stands for the name of the policy that sets them.
    pub policy: Fingerprint,
    pub limits: SessionBudget,
    pub account: Fingerprint,
    /// The end of its period, if it has one.
    pub ends: Option<Moment>,
}

/// What one process has counted in one minute: the minute's number, the process, tokens and cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Minute(u64, Fingerprint, u64, Dollars);

/// A session as it stands at one moment.
pub struct SessionTotals {
    pub id: Fingerprint,
    pub about: Arc<Spender>,
    pub balance: Balance,
    pub tokens_per_hour: f64,
    pub cost_per_hour: f64,
    pub has_unpriced: bool,
}

fn minute_of(moment: Moment) -> u64 {
    moment.unix_seconds() / MINUTE.as_secs()
}

fn first_minute_of_rate(now: Moment) -> u64 {
    minute_of(now).saturating_sub(RATE_MINUTES - 1)
}

impl SessionUsage {
    pub fn new(about: Spender) -> Self {
        Self { about: Arc::new(about), account: Account::default(), minutes: Vec::new(), has_unpriced: false }
    }

    /// Adds a reply that `process` has counted.
    pub fn add(&mut self, process: Fingerprint, more: Balance, is_unpriced: bool) {
        self.account.add(process, more);
        self.has_unpriced |= is_unpriced;
        let (number, tokens, cost) = (minute_of(more.latest), more.tally.tokens, more.tally.cost);
        if let Some(minute) = self.minutes.iter_mut().find(|minute| (minute.0, minute.1) == (number, process)) {
            *minute = Minute(number, process, minute.2.saturating_add(tokens), minute.3 + cost);
        } else {
            self.minutes.reserve_exact(1);
            self.minutes.push(Minute(number, process, tokens, cost));
            self.tidy_minutes();
        }
    }

    /// Keeps the greater of two copies of a minute, and none that is too old for a rate.
    fn tidy_minutes(&mut self) {
        self.minutes.sort_unstable_by(|one, other| other.cmp(one));
        self.minutes.dedup_by_key(|minute| (minute.0, minute.1));
        let first = first_minute_of_rate(self.account.balance().latest);
        self.minutes.retain(|minute| minute.0 >= first);
        self.minutes.truncate(MAX_MINUTES);
    }

    fn totals(&self, id: Fingerprint, now: Moment) -> SessionTotals {
        let (balance, first) = (self.account.balance(), first_minute_of_rate(now));
        // The time is the same for every session, however young, so that their rates add up.
        let hours = now.since(Duration::from_mins(first).into()).div_duration_f64(Duration::from_hours(1));
        let recent = || self.minutes.iter().filter(|minute| minute.0 >= first);
        SessionTotals {
            id,
            about: Arc::clone(&self.about),
            balance,
            tokens_per_hour: recent().fold(0.0, |sum, minute| sum + minute.2 as f64) / hours,
            cost_per_hour: f64::from(recent().map(|minute| minute.3).sum::<Dollars>()) / hours,
            has_unpriced: self.has_unpriced,
        }
    }
}

impl Record for SessionUsage {
    fn merge(&mut self, other: Self) -> bool {
        let before = self.clone();
        if other.account.balance().latest > self.account.balance().latest {
            self.about = other.about;
        }
        self.account.merge(other.account);
        self.has_unpriced |= other.has_unpriced;
        self.minutes.extend(other.minutes);
        self.tidy_minutes();
        self.minutes.shrink_to_fit();
        *self != before
    }

    fn weight(&self) -> usize {
        let Spender { session, parent_session, owner, model, .. } = &*self.about;
        let names: usize = [session, parent_session, owner].into_iter().flatten().chain([model]).map(String::len).sum();
        size_of::<Spender>() + names + self.account.weight() + size_of_val(self.minutes.as_slice())
    }

    fn confirm(&mut self, place: Place) {
        self.account.confirm(place);
    }
}

impl Store {
    /// The sessions of all replicas, and whether every place could be asked for them.
    pub async fn recent_sessions(&self, now: Moment) -> (Vec<SessionTotals>, bool) {
        let oldest = now.before(USAGE.life.unwrap_or_default());
        // What was listed before is in memory, and has been followed since.
        let since = oldest.max(lock(&self.sessions_listed).before(CLOCK_MARGIN));
        let from_disk = if let Some(disk) = &self.disk { disk.list(USAGE, since).await } else { Some(Vec::new()) };
        let from_redis = if let Some(redis) = &self.redis { redis.list(USAGE, since).await } else { Some(Vec::new()) };
        let is_listed = from_disk.is_some() && from_redis.is_some();
        let ids: ahash::AHashSet<_> = [from_disk, from_redis].into_iter().flatten().flatten().collect();
        let keys: Vec<Key> = ids.into_iter().filter_map(|id| self.tables.usage.missing(id)).collect();
        let is_complete = self.load_without_deadline(&keys).await && is_listed;
        if is_complete {
            *lock(&self.sessions_listed) = now;
        }
        let mut sessions = self.tables.usage.select(|id, usage| Some(usage.totals(id, now)));
        sessions.retain(|session| session.balance.latest >= oldest);
        (sessions, is_complete)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Tally;

    fn at(minute: u64) -> Moment {
        Duration::from_mins(minute).into()
    }

    /// A session that has spent a dollar through `process` in each of these minutes.
    fn spending(process: u64, minutes: impl Iterator<Item = u64>) -> SessionUsage {
        let mut usage = SessionUsage::new(Spender::default());
        for latest in minutes.map(at) {
            let tally = Tally { cost: 1.0.into(), ..Tally::default() };
            usage.add(Fingerprint(process), Balance { tally, began: Some(latest), latest }, false);
        }
        usage
    }

    #[test]
    fn rate_is_that_of_the_last_minutes_over_all_processes_and_falls_to_nothing() {
        let (mut usage, other) = (spending(1, 100..160), spending(2, 150..160));
        assert_eq!([usage.merge(other.clone()), usage.merge(other)], [true, false]);
        let totals = [160, 162, 164].map(|minute| usage.totals(Fingerprint(0), at(minute)));
        assert_eq!(totals.each_ref().map(|one| one.cost_per_hour.round().to_string()), ["120", "60", "0"]);
        assert_eq!((totals[2].balance.tally.cost, usage.minutes.len()), (70.0.into(), 10));
    }
}
