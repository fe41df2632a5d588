//! What sessions and conversations have used. Reads are local, and each change goes to Redis and to the state folder.

mod account;

use serde::{Deserialize, Serialize};

pub use self::account::{Account, Balance, Moment, Tally};
use super::cache::Cache;
use super::conversations::session_id;
use super::state::Change;
use super::{Store, lock};
use crate::conversation::{Fingerprint, Scope};

/// The memory allowed per account: that of one with two processes' shares.
const ACCOUNT_BYTES: usize = 224;

/// The name of an account.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AccountId {
    Session(Fingerprint),
    Conversation(Fingerprint),
}

/// What stands for the session `name` of one caller. Another caller who uses the name does not spend its budget.
pub fn session_of(caller: Scope, name: &str) -> Fingerprint {
    caller.0.then(session_id(name))
}

/// The accounts. Sessions have their own memory, so that no number of conversations can push one out.
pub struct Ledger {
    /// Random, and new with each start.
    process: Fingerprint,
    sessions: Cache<AccountId, Account>,
    conversations: Cache<AccountId, Account>,
}

impl Ledger {
    /// With room for about `capacity` sessions, and as many conversations.
    pub fn new(process: Fingerprint, capacity: usize) -> Self {
        let table = || Cache::new(capacity.saturating_mul(ACCOUNT_BYTES));
        Self { process, sessions: table(), conversations: table() }
    }

    pub fn merge(&mut self, id: AccountId, copy: Account) {
        self.change(id, |account| account.merge(copy));
    }

    /// Every account, from the least recently used of each kind.
    pub fn accounts(&self) -> Vec<(AccountId, Account)> {
        self.conversations.iter().chain(self.sessions.iter()).map(|(id, account)| (*id, account.clone())).collect()
    }

    fn change(&mut self, id: AccountId, change: impl FnOnce(&mut Account)) {
        let table = self.table(id);
        let mut account = table.take(&id).unwrap_or_default();
        change(&mut account);
        let bytes = account.weight();
        table.put(id, account, bytes);
    }

    fn table(&mut self, id: AccountId) -> &mut Cache<AccountId, Account> {
        match id {
            AccountId::Session(_) => &mut self.sessions,
            AccountId::Conversation(_) => &mut self.conversations,
        }
    }
}

/// Accounts that wait to be written. Only the latest copy of each is kept, so a backlog costs one write per account.
pub struct Unwritten(Cache<AccountId, Account>);

impl Unwritten {
    /// The memory for them. Past it, an account is written with its next change.
    const BYTES: usize = 4 << 20;

    pub fn new() -> Self {
        Self(Cache::new(Self::BYTES))
    }

    pub fn push(&mut self, id: AccountId, account: &Account) {
        self.0.put(id, account.clone(), account.weight());
    }

    pub fn drain(&mut self) -> impl Iterator<Item = (AccountId, Account)> {
        std::iter::from_fn(|| self.0.take_oldest())
    }
}

impl Store {
    /// What the account `id` holds, if there is one.
    pub fn balance(&self, id: AccountId) -> Option<Balance> {
        lock(&self.state.ledger).table(id).get(&id).map(Account::balance)
    }

    /// Adds to an account.
    pub fn spend(&self, id: AccountId, more: Balance) {
        self.change_account(id, |account, process| account.add(process, more));
    }

    /// Replaces what an account holds.
    pub fn set_balance(&self, id: AccountId, balance: Balance) {
        self.change_account(id, |account, process| {
            account.restart(Moment::now());
            account.add(process, balance);
        });
    }

    /// The copies are queued under the lock, so that an earlier one cannot replace a later.
    fn change_account(&self, id: AccountId, change: impl FnOnce(&mut Account, Fingerprint)) {
        let mut ledger = lock(&self.state.ledger);
        let process = ledger.process;
        ledger.change(id, |account| {
            change(account, process);
            if let Some(redis) = &self.redis {
                redis.share_account(id, account);
            }
            self.state.keep(Change::Account(id, account.clone()));
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_stays_within_the_bound_and_conversations_push_out_no_session() {
        let mut ledger = Ledger::new(Fingerprint(1), 1000);
        let mut flood = |kind: fn(Fingerprint) -> AccountId| {
            for id in 0..100_000 {
                ledger.change(kind(Fingerprint(id)), |account| account.add(Fingerprint(1), Balance::default()));
            }
        };
        flood(AccountId::Session);
        flood(AccountId::Conversation);
        assert!((2000..3000).contains(&ledger.accounts().len()));
        assert!(ledger.sessions.get(&AccountId::Session(Fingerprint(99_000))).is_some());
    }
}
