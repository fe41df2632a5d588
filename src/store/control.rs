//! What an operator orders of the store: halts, releases, marks and the emergency stop.

use std::collections::HashSet;

use super::conversations::session_id;
use super::state::Change;
use super::{AccountId, Balance, JournalEntry, Listed, OrderKind, Store, lock, session_of};
use crate::conversation::{ConversationId, Fingerprint, Scope};
use crate::policy::{BUDGET, EventKind, StoredEvent};
use crate::telemetry::{Incident, IncidentStatus, Mark, Signature, Timestamp, clip_name};

/// The digits in a conversation's id.
const ID_DIGITS: usize = 16;

/// `name` as a conversation's id, if it is written like one.
pub fn parse_id(name: &str) -> Option<ConversationId> {
    name.parse().ok().filter(|_| name.len() == ID_DIGITS)
}

/// Why a release would not let the conversation go on.
#[derive(Debug, PartialEq, Eq)]
pub enum NotReleased {
    /// It is neither halted nor in a loop.
    Nothing,
    /// An operator halted the whole session with this name.
    SessionHalted(String),
}

/// What halts all the conversations of the session with this id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum SessionCause {
    Budget(Fingerprint),
    Recurrence(Fingerprint),
}

impl SessionCause {
    fn of(incident: &Incident) -> Option<Self> {
        let session = session_of(incident.credential, incident.session_at_fault()?);
        Some(if incident.detector == BUDGET { Self::Budget(session) } else { Self::Recurrence(session) })
    }
}

impl Store {
    /// Sets or lifts the emergency stop of one policy or of all traffic. Says whether it was saved for a restart.
    pub async fn set_stop(&self, policy: Option<&str>, active: bool, signature: Signature) -> bool {
        self.enter(if active { OrderKind::Stop } else { OrderKind::Resume }, policy, signature);
        self.state.stop.set(policy, active).await
    }

    /// Halts the conversation with the id `name`, or all those of the session `name`, seen yet or not. Gives the ids of
    /// the incidents that this halted.
    pub fn halt(&self, name: &str, signature: Signature) -> Vec<Fingerprint> {
        let latest = self.latest_incidents(name);
        for Listed { incident, .. } in latest.iter().filter(|one| Some(one.incident.conversation) == parse_id(name)) {
            let singled_out = StoredEvent { at: incident.history, kind: EventKind::SingledOut, round: 0 };
            self.add_event(incident.conversation, singled_out);
        }
        for id in order_ids(name) {
            self.set_order(id, true);
        }
        self.enter(OrderKind::Halt, Some(name), signature);
        latest.iter().map(|listed| listed.incident.id).collect()
    }

    /// Undoes an operator's halt and the ladder's alike. Gives the ids of the incidents that this released.
    pub fn release(&self, name: &str, signature: Signature) -> Result<Vec<Fingerprint>, NotReleased> {
        let latest = self.latest_incidents(name);
        let mut halted_sessions = latest.iter().filter_map(|listed| listed.halted_session.as_ref());
        if let Some(other) = halted_sessions.find(|session| *session != clip_name(name)) {
            return Err(NotReleased::SessionHalted(other.clone()));
        }
        let mut halted: Vec<_> = order_ids(name).chain(latest.iter().map(|one| one.incident.conversation.0)).collect();
        halted.retain(|id| lock(&self.state.conversations).is_halted(*id));
        let released: Vec<_> = latest.iter().filter(|listed| is_unresolved(listed.status())).collect();
        if halted.is_empty() && released.is_empty() {
            return Err(NotReleased::Nothing);
        }
        for id in halted {
            self.set_order(id, false);
        }
        let mut causes = HashSet::new();
        for listed in released.iter().filter(|listed| is_unresolved(listed.incident.status)) {
            self.release_loop(&listed.incident);
            causes.extend(SessionCause::of(&listed.incident));
        }
        let mut ids: Vec<_> = released.iter().map(|listed| listed.incident.id).collect();
        ids.extend(self.release_sessions(&causes));
        self.enter(OrderKind::Release, Some(name), signature);
        Ok(ids)
    }

    /// Says whether an incident's halt was right.
    pub fn mark(&self, id: Fingerprint, mut mark: Mark) {
        let changed = lock(&self.state.incidents).edit(id, |incident| {
            if let Some(earlier) = &incident.mark {
                mark.signature.at = mark.signature.at.after(earlier.signature.at);
            }
            incident.mark = Some(mark);
        });
        if let Some(incident) = changed {
            self.share(Change::Incident(incident));
        }
    }

    /// What operators have ordered, newest first.
    pub fn journal(&self) -> Vec<JournalEntry> {
        lock(&self.state.journal).newest_first().cloned().collect()
    }

    /// The orders behind the stops and halts that are in force, newest first.
    pub fn standing_orders(&self) -> Vec<JournalEntry> {
        let (stops, mut seen) = (self.stops().borrow().clone(), HashSet::new());
        let halted: HashSet<_> = lock(&self.state.conversations).halted().collect();
        let stands = |entry: &JournalEntry| match (entry.order, entry.target.as_deref()) {
            (OrderKind::Stop, None) => stops.covers(None),
            (OrderKind::Stop, Some(policy)) => stops.policies().any(|stopped| stopped == policy),
            (OrderKind::Halt, Some(name)) => order_ids(name).all(|id| halted.contains(&id)),
            _ => false,
        };
        let mut orders = self.journal();
        orders.retain(|entry| stands(entry) && seen.insert((entry.order == OrderKind::Stop, entry.target.clone())));
        orders
    }

    /// Whether an operator has halted a conversation that was seen with this credential and this session, or with none.
    pub fn has_halted_conversation(&self, credential: Scope, session: Option<&str>) -> bool {
        let halted: Vec<_> = lock(&self.state.conversations).halted().map(ConversationId).collect();
        let (incidents, now) = (lock(&self.state.incidents), Timestamp::now());
        let mut latest = halted.into_iter().filter_map(|conversation| incidents.listed_for(conversation, now));
        latest.any(|one| one.credential == credential && one.session.as_deref() == session.map(clip_name))
    }

    /// The latest incident of each conversation that `name` stands for.
    fn latest_incidents(&self, name: &str) -> Vec<Listed> {
        let (id, session) = (parse_id(name), clip_name(name));
        let is_named =
            |incident: &Incident| Some(incident.conversation) == id || incident.sessions().any(|name| name == session);
        self.listing().into_iter().filter(|one| one.superseded_by.is_none() && is_named(&one.incident)).collect()
    }

    /// Starts the counts behind `causes` again, and releases whatever else they have halted. Gives those incidents' ids.
    fn release_sessions(&self, causes: &HashSet<SessionCause>) -> Vec<Fingerprint> {
        for cause in causes {
            match *cause {
                SessionCause::Budget(session) => self.set_balance(AccountId::Session(session), Balance::default()),
                SessionCause::Recurrence(session) => {
                    self.add_event(ConversationId(session), self.next_release_of(session));
                }
            }
        }
        let mut others = self.listing();
        others.retain(|Listed { incident, superseded_by, .. }| {
            let is_halted = incident.status == IncidentStatus::Halted && superseded_by.is_none();
            is_halted && SessionCause::of(incident).is_some_and(|cause| causes.contains(&cause))
        });
        for listed in &others {
            self.release_loop(&listed.incident);
        }
        others.iter().map(|listed| listed.incident.id).collect()
    }

    fn release_loop(&self, incident: &Incident) {
        let release =
            StoredEvent::release(incident.history, lock(&self.state.conversations).events_of(incident.conversation));
        self.add_event(incident.conversation, release);
        let changed = lock(&self.state.incidents).set_status(incident.id, IncidentStatus::Released, Timestamp::now());
        if let Some(incident) = changed {
            self.share(Change::Incident(incident));
        }
    }

    fn set_order(&self, id: Fingerprint, halted: bool) {
        let order = lock(&self.state.conversations).set_order(id, halted, Timestamp::now());
        self.share(Change::Order(id, order));
    }

    /// Enters an order in the journal and the log.
    fn enter(&self, order: OrderKind, target: Option<&str>, mut signature: Signature) {
        let mut journal = lock(&self.state.journal);
        signature.at = signature.at.after(journal.latest_time());
        let entry = JournalEntry { signature, order, target: target.map(|name| clip_name(name).to_owned()) };
        journal.add(entry.clone());
        drop(journal);
        entry.log();
        self.share(Change::Journal(Box::new(entry)));
    }
}

/// A name that is written like an id may still be a session's, so it stands for both.
fn order_ids(name: &str) -> impl Iterator<Item = Fingerprint> {
    parse_id(name).map(|id| id.0).into_iter().chain([session_id(name)])
}

fn is_unresolved(status: IncidentStatus) -> bool {
    matches!(status, IncidentStatus::Open | IncidentStatus::Halted)
}
