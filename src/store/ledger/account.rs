//! The totals of one session or conversation, in a form that replicas can merge in any order.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::conversation::Fingerprint;
use crate::policy::Used;
use crate::wire::Dollars;

/// The processes whose shares are kept. Past it, the smallest share is lost.
const MAX_SHARES: usize = 256;

/// Microseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(pub u64);

impl Moment {
    pub fn now() -> Self {
        Self(micros(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()))
    }

    #[must_use]
    pub fn before(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(micros(span)))
    }

    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

fn micros(span: Duration) -> u64 {
    span.as_micros().try_into().unwrap_or(u64::MAX)
}

/// Counts that only grow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub tokens: u64,
    pub cost: Dollars,
    pub steps: u32,
    pub conversations: u32,
}

impl Tally {
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.saturating_add(other.tokens),
            cost: self.cost + other.cost,
            steps: self.steps.saturating_add(other.steps),
            conversations: self.conversations.saturating_add(other.conversations),
        }
    }
}

/// What an account holds in all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Balance {
    pub tally: Tally,
    /// When the first request came.
    pub began: Option<Moment>,
    /// When the account last changed.
    pub latest: Moment,
}

impl Balance {
    pub fn used(self, now: Moment) -> Used {
        let Tally { tokens, cost, steps, conversations } = self.tally;
        Used { steps, tokens, cost, conversations, time: now.since(self.began.unwrap_or(now)) }
    }
}

/// Each process adds only to its own share, so of two copies of a share the larger is the later.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    /// When it last started afresh. A later start replaces all that came before.
    restarted: Moment,
    began: Option<Moment>,
    latest: Moment,
    /// In the order of the processes' ids.
    shares: Vec<(Fingerprint, Tally)>,
}

impl Account {
    pub fn balance(&self) -> Balance {
        let tally = self.shares.iter().fold(Tally::default(), |sum, (_, share)| sum.plus(*share));
        Balance { tally, began: self.began, latest: self.latest }
    }

    /// Adds `more` to the share of `process`.
    pub fn add(&mut self, process: Fingerprint, more: Balance) {
        self.update(process, |share| share.plus(more.tally));
        self.widen(more.began, more.latest);
    }

    /// Empties the account, also in every copy that it is merged with.
    pub fn restart(&mut self, now: Moment) {
        *self = Self { restarted: now.max(Moment(self.restarted.0.saturating_add(1))), ..Self::default() };
    }

    pub fn merge(&mut self, other: Self) {
        if other.restarted > self.restarted {
            *self = other;
        } else if other.restarted == self.restarted {
            for (process, theirs) in other.shares {
                self.update(process, |ours| ours.max(theirs));
            }
            self.widen(other.began, other.latest);
        }
    }

    /// Roughly the bytes that it occupies.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.shares.capacity() * size_of::<(Fingerprint, Tally)>()
    }

    fn widen(&mut self, began: Option<Moment>, latest: Moment) {
        self.began = self.began.into_iter().chain(began).min();
        self.latest = self.latest.max(latest);
    }

    fn update(&mut self, process: Fingerprint, change: impl FnOnce(Tally) -> Tally) {
        match self.shares.binary_search_by_key(&process, |(id, _)| *id) {
            Ok(index) => self.shares[index].1 = change(self.shares[index].1),
            Err(index) => {
                self.shares.reserve_exact(1);
                self.shares.insert(index, (process, change(Tally::default())));
            }
        }
        if self.shares.len() > MAX_SHARES {
            let smallest = (0..self.shares.len()).min_by_key(|index| self.shares[*index].1);
            self.shares.remove(smallest.unwrap_or(0));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spend(account: &mut Account, process: u64, tokens: u64) -> Account {
        let tally = Tally { tokens, ..Tally::default() };
        account.add(Fingerprint(process), Balance { tally, began: Some(Moment(tokens)), latest: Moment(tokens) });
        account.clone()
    }

    #[test]
    fn copies_merge_to_one_sum_in_any_order_and_any_number_of_times() {
        let (mut one, mut other) = (Account::default(), Account::default());
        let copies = [spend(&mut one, 1, 10), spend(&mut other, 2, 5), spend(&mut one, 1, 20), spend(&mut other, 2, 7)];
        for order in [[0, 1, 2, 3, 0], [3, 2, 1, 0, 2], [2, 2, 3, 1, 0]] {
            let mut merged = Account::default();
            for index in order {
                merged.merge(copies[index].clone());
            }
            let Balance { tally, began, latest } = merged.balance();
            assert_eq!((tally.tokens, began, latest), (42, Some(Moment(5)), Moment(20)));
        }
    }

    #[test]
    fn an_old_copy_that_arrives_late_does_not_undo_a_restart() {
        let mut account = Account::default();
        let old = spend(&mut account, 1, 10);
        account.restart(Moment(0));
        spend(&mut account, 1, 3);
        account.merge(old);
        assert_eq!(account.balance().tally.tokens, 3);
    }
}
