//! This replica's copy of the shared state, and the changes by which replicas keep theirs alike.

use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::conversations::{Conversations, OperatorOrder};
use super::incidents::{IncidentFilter, Incidents};
use super::lock;
use super::scope::ScopeKey;
use super::stop::StopSwitch;
use crate::conversation::{ConversationId, Fingerprint};
use crate::policy::StoredEvent;
use crate::telemetry::Incident;

/// One change. Applying it twice, or out of order, does no harm, so replicas need no leader and no transaction.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    #[serde(rename = "mark")]
    Event(ConversationId, StoredEvent),
    #[serde(rename = "hold")]
    Order(Fingerprint, OperatorOrder),
    Incident(Box<Incident>),
}

pub struct State {
    pub key: ScopeKey,
    pub stop: StopSwitch,
    pub conversations: Mutex<Conversations>,
    pub incidents: Mutex<Incidents>,
}

impl State {
    pub fn new(key: ScopeKey, stop: StopSwitch) -> Self {
        Self { key, stop, conversations: Mutex::new(Conversations::new()), incidents: Mutex::new(Incidents::new()) }
    }

    pub fn apply(&self, change: Change) {
        match change {
            Change::Event(id, event) => _ = lock(&self.conversations).add_event(id, &event),
            Change::Order(id, order) => lock(&self.conversations).merge_order(id, order),
            Change::Incident(incident) => _ = lock(&self.incidents).merge(*incident),
        }
    }

    /// The changes that rebuild this state from nothing, oldest first within each kind.
    pub fn changes(&self) -> Vec<Change> {
        let mut changes = Vec::new();
        changes.extend(lock(&self.conversations).orders().map(|(id, order)| Change::Order(id, order)));
        changes.extend(lock(&self.conversations).events().map(|(id, event)| Change::Event(id, event.clone())));
        let incidents = lock(&self.incidents);
        let oldest_first = incidents.list(&IncidentFilter::default()).into_iter().rev();
        changes.extend(oldest_first.map(|incident| Change::Incident(Box::new(incident.clone()))));
        changes
    }
}
