//! What an operator asks of the store: incidents, halts, releases and the emergency stop.

use std::collections::HashSet;

use super::conversations::session_id;
use super::state::Change;
use super::{IncidentFilter, Store, lock};
use crate::conversation::{ConversationId, Fingerprint, Scope};
use crate::policy::{EventKind, StoredEvent};
use crate::telemetry::{Incident, IncidentStatus, Timestamp, clip_name};

/// The digits in a conversation's id.
const ID_DIGITS: usize = 16;

/// `name` as a conversation's id, if it is written like one.
pub fn parse_id(name: &str) -> Option<ConversationId> {
    name.parse().ok().filter(|_| name.len() == ID_DIGITS)
}

impl Store {
    /// Up to `limit` matching incidents, newest first.
    pub fn incidents(&self, filter: &IncidentFilter, limit: usize) -> Vec<Incident> {
        lock(&self.state.incidents).list(filter).into_iter().take(limit).cloned().collect()
    }

    /// The incident with this id.
    pub fn incident(&self, id: Fingerprint) -> Option<Incident> {
        lock(&self.state.incidents).get(id).cloned()
    }

    /// Sets or lifts the emergency stop of one policy or of all traffic. Says whether it was saved for a restart.
    pub async fn set_stop(&self, policy: Option<&str>, active: bool) -> bool {
        self.state.stop.set(policy, active).await
    }

    /// Halts the conversation with the id `name`, or all those of the session `name`, seen yet or not. Gives the ids of
    /// the incidents that this halted.
    pub fn halt(&self, name: &str) -> Vec<Fingerprint> {
        let incidents = self.latest_incidents(name);
        for incident in incidents.iter().filter(|incident| Some(incident.conversation) == parse_id(name)) {
            self.add_event(
                incident.conversation,
                StoredEvent { at: incident.history, kind: EventKind::SingledOut, round: 0 },
            );
        }
        for id in order_ids(name) {
            self.set_order(id, true);
        }
        let unresolved = incidents.into_iter().filter(is_unresolved);
        unresolved.map(|incident| self.set_status(incident.id, IncidentStatus::Halted)).collect()
    }

    /// Undoes an operator's halt and the ladder's alike. Gives the ids of the incidents that this released, or `None`
    /// if there was neither such an incident nor an operator's halt.
    pub fn release(&self, name: &str) -> Option<Vec<Fingerprint>> {
        let incidents = self.latest_incidents(name);
        let mut halted: Vec<Fingerprint> =
            order_ids(name).chain(incidents.iter().map(|one| one.conversation.0)).collect();
        halted.retain(|id| lock(&self.state.conversations).is_halted(*id));
        for id in &halted {
            self.set_order(*id, false);
        }
        let mut released = Vec::new();
        for incident in incidents.into_iter().filter(is_unresolved) {
            let release = StoredEvent::release(
                incident.history,
                lock(&self.state.conversations).events_of(incident.conversation),
            );
            self.add_event(incident.conversation, release);
            released.push(self.set_status(incident.id, IncidentStatus::Released));
        }
        (!halted.is_empty() || !released.is_empty()).then_some(released)
    }

    /// Whether an operator has halted a conversation that was seen with this credential and this session, or with none.
    pub fn has_halted_conversation(&self, credential: Scope, session: Option<&str>) -> bool {
        let ids: Vec<Fingerprint> = (lock(&self.state.incidents).list(&IncidentFilter::default()).into_iter())
            .filter(|one| one.credential == credential && one.session.as_deref() == session.map(clip_name))
            .map(|one| one.conversation.0)
            .collect();
        let mut conversations = lock(&self.state.conversations);
        ids.into_iter().any(|id| conversations.is_halted(id))
    }

    /// The latest incident of each conversation that `name` stands for.
    fn latest_incidents(&self, name: &str) -> Vec<Incident> {
        let (id, session) = (parse_id(name), Some(clip_name(name)));
        let named = |incident: &&Incident| Some(incident.conversation) == id || incident.session.as_deref() == session;
        let mut seen = HashSet::new();
        let incidents = lock(&self.state.incidents);
        let newest_first = incidents.list(&IncidentFilter::default()).into_iter();
        newest_first.filter(named).filter(|incident| seen.insert(incident.conversation)).cloned().collect()
    }

    fn set_order(&self, id: Fingerprint, halted: bool) {
        let order = lock(&self.state.conversations).set_order(id, halted, Timestamp::now());
        self.share(Change::Order(id, order));
    }

    fn set_status(&self, id: Fingerprint, status: IncidentStatus) -> Fingerprint {
        let changed = lock(&self.state.incidents).set_status(id, status, Timestamp::now());
        if let Some(incident) = changed {
            self.share(Change::Incident(Box::new(incident)));
        }
        id
    }
}

/// A name that is written like an id may still be a session's, so it stands for both.
fn order_ids(name: &str) -> impl Iterator<Item = Fingerprint> {
    parse_id(name).map(|id| id.0).into_iter().chain([session_id(name)])
}

fn is_unresolved(incident: &Incident) -> bool {
    matches!(incident.status, IncidentStatus::Open | IncidentStatus::Halted)
}
