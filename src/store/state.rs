//! This replica's copy of the shared state, and the changes by which replicas keep theirs alike.

use std::sync::{Arc, Mutex, OnceLock};

use serde::{Deserialize, Serialize};

use super::conversations::{Conversations, OperatorOrder};
use super::database::Database;
use super::incidents::Incidents;
use super::journal::{Journal, JournalEntry};
use super::ledger::{Account, AccountId, Ledger};
use super::lock;
use super::scope::ScopeKey;
use super::stop::StopSwitch;
use crate::config;
use crate::conversation::{ConversationId, Fingerprint};
use crate::policy::StoredEvent;
use crate::telemetry::{Incident, Timestamp};

/// The incidents that a replica writes back to a Redis that has lost them.
const INCIDENTS_WRITTEN_BACK: usize = 2000;

/// One change. Applying it twice, or out of order, does no harm, so replicas need no leader and no transaction.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    #[serde(rename = "mark")]
    Event(ConversationId, StoredEvent),
    #[serde(rename = "hold")]
    Order(Fingerprint, OperatorOrder),
    Incident(Arc<Incident>),
    Journal(Box<JournalEntry>),
    Account(AccountId, Account),
}

pub struct State {
    pub key: ScopeKey,
    pub stop: StopSwitch,
    pub conversations: Mutex<Conversations>,
    pub ledger: Mutex<Ledger>,
    pub incidents: Mutex<Incidents>,
    pub journal: Mutex<Journal>,
    /// Set at start-up, if there is a state folder.
    pub database: OnceLock<Database>,
}

impl State {
    pub fn new(key: ScopeKey, stop: StopSwitch, ledger: Ledger, incidents: &config::Incidents) -> Self {
        Self {
            key,
            stop,
            conversations: Mutex::new(Conversations::new()),
            incidents: Mutex::new(Incidents::new(incidents.clone())),
            journal: Mutex::default(),
            ledger: Mutex::new(ledger),
            database: OnceLock::new(),
        }
    }

    /// Takes in another replica's change.
    pub fn apply(&self, change: Change) {
        if let Some(news) = self.merge(change) {
            self.keep(news);
        }
    }

    /// Takes in a change, in memory alone. Gives its result, unless that was known.
    pub fn merge(&self, change: Change) -> Option<Change> {
        let is_news = match &change {
            Change::Event(id, event) => lock(&self.conversations).add_event(*id, event),
            Change::Order(id, order) => lock(&self.conversations).merge_order(*id, *order),
            Change::Journal(entry) => lock(&self.journal).add(JournalEntry::clone(entry)),
            Change::Account(id, account) => {
                lock(&self.ledger).merge(*id, account.clone());
                // Each replica keeps the accounts that it changes.
                false
            }
            Change::Incident(one) => return lock(&self.incidents).merge(Incident::clone(one)).map(Change::Incident),
        };
        is_news.then_some(change)
    }

    /// Queues a change for the database.
    pub fn keep(&self, change: Change) {
        let Some(database) = self.database.get() else { return };
        let Change::Incident(incident) = change else { return database.keep(change) };
        // The present version, and under the lock, so that two threads cannot leave the older one on disk.
        if let Some(present) = lock(&self.incidents).get(incident.id) {
            database.keep(Change::Incident(Arc::clone(present)));
        }
    }

    /// The changes that rebuild this state from nothing, oldest first within each kind.
    pub fn changes(&self) -> Vec<Change> {
        let mut changes = Vec::new();
        changes.extend(lock(&self.journal).newest_first().rev().map(|entry| Change::Journal(Box::new(entry.clone()))));
        changes.extend(lock(&self.conversations).orders().map(|(id, order)| Change::Order(id, order)));
        changes.extend(lock(&self.conversations).events().map(|(id, event)| Change::Event(id, event.clone())));
        changes.extend(lock(&self.ledger).accounts().into_iter().map(|(id, account)| Change::Account(id, account)));
        let latest: Vec<_> =
            lock(&self.incidents).newest_first(Timestamp::now()).take(INCIDENTS_WRITTEN_BACK).cloned().collect();
        changes.extend(latest.into_iter().rev().map(Change::Incident));
        changes
    }
}
