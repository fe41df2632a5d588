//! The totals of one session or conversation.
//!
//! A process adds to a share of its own. The place that has the last word, which is Redis or else the disk, counts what
//! is new in each share into the total. So a write can be repeated, and any number of processes can come and go.

use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};

use super::record::{Place, Record, keep_greater};
use super::records::Records;
use crate::conversation::{Fingerprint, Moment};
use crate::policy::{Charge, Used};
use crate::wire::Dollars;

/// A share that was counted is kept for a while, so that an older copy of it is not counted again: while it is among so
/// many latest ones, or was in use this long ago.
const SHARES_KEPT: usize = 16;
const SHARE_LIFE: Duration = Duration::from_mins(1);
/// Past this, the oldest share is counted into the total and dropped, wherever that is.
const MAX_SHARES: usize = 256;

/// Counts that only grow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub tokens: u64,
    pub cost: Dollars,
    /// What models with no price count for.
    pub penalty: Dollars,
    pub steps: u32,
    pub conversations: u32,
}

impl Tally {
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.saturating_add(other.tokens),
            cost: self.cost + other.cost,
            penalty: self.penalty + other.penalty,
            steps: self.steps.saturating_add(other.steps),
            conversations: self.conversations.saturating_add(other.conversations),
        }
    }

    /// By how much each count is above the other's.
    #[must_use]
    pub fn beyond(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.saturating_sub(other.tokens),
            cost: self.cost.saturating_sub(other.cost),
            penalty: self.penalty.saturating_sub(other.penalty),
            steps: self.steps.saturating_sub(other.steps),
            conversations: self.conversations.saturating_sub(other.conversations),
        }
    }

    /// The greater of each count.
    #[must_use]
    pub fn most(self, other: Self) -> Self {
        self.plus(other.beyond(self))
    }
}

impl From<&Charge> for Tally {
    fn from(charge: &Charge) -> Self {
        Self { tokens: charge.usage.tokens(), cost: charge.cost, penalty: charge.penalty, ..Self::default() }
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
        let Tally { tokens, cost, penalty, steps, conversations } = self.tally;
        Used { steps, tokens, cost, penalty, conversations, time: now.since(self.began.unwrap_or(now)) }
    }

    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        let began = self.began.into_iter().chain(other.began).min();
        Self { tally: self.tally.plus(other.tally), began, latest: self.latest.max(other.latest) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    /// When it last started afresh. A later start replaces all that came before.
    pub restarted: Moment,
    began: Option<Moment>,
    latest: Moment,
    total: Tally,
    /// From the one that was used last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    shares: Vec<Share>,
}

/// What one process has added since a moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
struct Share {
    process: Fingerprint,
    opened: Moment,
    used: Moment,
    spent: Tally,
    /// The part of `spent` that is in the total.
    counted: Tally,
}

// Every call writes these, so they go without their fields' names. A new field must come last, and have a default.
impl Serialize for Tally {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.tokens, self.cost, self.penalty, self.steps, self.conversations).serialize(serializer)
    }
}

impl Serialize for Share {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.process, self.opened, self.used, self.spent, self.counted).serialize(serializer)
    }
}

impl Account {
    /// An account that has held `balance` since it `restarted`.
    pub fn new(restarted: Moment, Balance { tally, began, latest }: Balance) -> Self {
        Self { restarted, began, latest, total: tally, shares: Vec::new() }
    }

    pub fn balance(&self) -> Balance {
        let tally = self.shares.iter().fold(self.total, |sum, share| sum.plus(share.uncounted()));
        Balance { tally, began: self.began, latest: self.latest }
    }

    /// Adds `more` to the share of `process`.
    pub(super) fn add(&mut self, process: Fingerprint, more: Balance) {
        self.widen(more.began, more.latest);
        let (used, nothing) = (self.latest, Tally::default());
        let own = self.shares.iter().position(|share| share.process == process).map(|index| self.shares.remove(index));
        let own = own.unwrap_or(Share { process, opened: used, used, spent: nothing, counted: nothing });
        self.shares.reserve_exact(1);
        self.shares.insert(0, Share { used, spent: own.spent.plus(more.tally), ..own });
    }

    fn widen(&mut self, began: Option<Moment>, latest: Moment) {
        self.began = self.began.into_iter().chain(began).min();
        self.latest = self.latest.max(latest);
    }

    fn drop_old_shares(&mut self) {
        self.shares.sort_by_key(|share| std::cmp::Reverse((share.used, share.process, share.opened)));
        let (latest, mut rank) = (self.latest, 0);
        self.shares.retain(|share| {
            rank += 1;
            rank <= SHARES_KEPT || latest.since(share.used) < SHARE_LIFE || share.counted != share.spent
        });
        for share in self.shares.drain(self.shares.len().min(MAX_SHARES)..) {
            self.total = self.total.plus(share.uncounted());
        }
    }
}

impl Records<Account> {
    /// Adds what `process` has counted to the account `id`.
    pub fn spend(&self, id: Fingerprint, process: Fingerprint, more: Balance) {
        self.edit(id, |account| {
            account.get_or_insert_default().add(process, more);
            true
        });
    }
}

impl Share {
    fn uncounted(&self) -> Tally {
        self.spent.beyond(self.counted)
    }
}

impl Record for Account {
    fn merge(&mut self, other: Self) -> bool {
        if other.restarted != self.restarted {
            return keep_greater(self, other, |account| account.restarted);
        }
        let before = self.clone();
        self.widen(other.began, other.latest);
        self.total = self.total.most(other.total);
        for theirs in other.shares {
            match self.shares.iter_mut().find(|ours| (ours.process, ours.opened) == (theirs.process, theirs.opened)) {
                Some(ours) => {
                    let (spent, counted) = (ours.spent.most(theirs.spent), ours.counted.most(theirs.counted));
                    *ours = Share { used: ours.used.max(theirs.used), spent, counted, ..theirs };
                }
                None => self.shares.push(theirs),
            }
        }
        self.drop_old_shares();
        *self != before
    }

    fn weight(&self) -> usize {
        size_of::<Self>() + self.shares.capacity() * size_of::<Share>()
    }

    fn confirm(&mut self, _place: Place) {
        for share in self.shares.iter_mut().filter(|share| share.counted != share.spent) {
            self.total = self.total.plus(share.uncounted());
            // It counts as just used, so that it stays until every copy has heard of this.
            (share.counted, share.used) = (share.spent, self.latest);
        }
        self.drop_old_shares();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn tokens(tokens: u64, seconds: u64) -> Balance {
        Balance { tally: Tally { tokens, ..Tally::default() }, began: None, latest: Moment(seconds * 1_000_000) }
    }

    fn write(copy: &Account, stored: &mut Account) {
        stored.merge(copy.clone());
        stored.confirm(Place::Redis);
    }

    #[test]
    fn any_number_of_processes_is_counted_in_bounded_room() {
        let mut stored = Account::default();
        for process in 0..5000 {
            let mut copy = stored.clone();
            copy.add(Fingerprint(process), tokens(2, process * 10));
            write(&copy, &mut stored);
        }
        assert_eq!((stored.balance().tally.tokens, stored.shares.len()), (10_000, SHARES_KEPT));
    }

    #[test]
    fn share_that_comes_after_a_long_outage_is_counted_once() {
        let (mut stored, mut cut_off) = (Account::default(), Account::default());
        cut_off.add(Fingerprint(999), tokens(5, 0));
        write(&cut_off, &mut stored);
        cut_off.merge(stored.clone());
        cut_off.add(Fingerprint(999), tokens(7, 1));
        for process in 0..100 {
            let mut copy = stored.clone();
            copy.add(Fingerprint(process), tokens(1, 100 + process * 10));
            write(&copy, &mut stored);
        }
        write(&cut_off, &mut stored);
        write(&cut_off, &mut stored);
        assert_eq!(stored.balance().tally.tokens, 112);
    }

    #[test]
    fn restart_outranks_every_earlier_copy() {
        let mut spent = Account::default();
        spent.add(Fingerprint(1), tokens(5, 1));
        let mut released = Account::new(Moment(2), Balance::default());
        assert!(!released.merge(spent.clone()) && spent.merge(released));
        assert_eq!(spent.balance(), Balance::default());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(23), failure_persistence: None, ..ProptestConfig::default() })]

        /// Each move is a process's call, its write, whose answer may be lost, its read, or a copy to a neighbour.
        #[test]
        fn copies_add_up_in_any_order(moves in prop::collection::vec((0..4_usize, 0..4_u8), 0..200)) {
            let (mut copies, mut stored, mut spent) = (vec![Account::default(); 4], Account::default(), 0);
            for (second, (process, action)) in (0..).zip(moves) {
                let own = copies[process].clone();
                match action {
                    0 => {
                        copies[process].add(Fingerprint(process as u64), tokens(3, second));
                        spent += 3;
                    }
                    1 => write(&own, &mut stored),
                    2 => _ = copies[process].merge(stored.clone()),
                    _ => _ = copies[(process + 1) % 4].merge(own),
                }
                prop_assert!(copies.iter().all(|copy| copy.balance().tally.tokens <= spent));
            }
            for copy in &copies {
                write(copy, &mut stored);
            }
            prop_assert_eq!(stored.balance().tally.tokens, spent);
        }
    }
}
