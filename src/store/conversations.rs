//! What is known about conversations beyond their requests: events, and halts ordered by an operator.

use serde::{Deserialize, Serialize};

use super::cache::Cache;
use crate::conversation::{ConversationId, Fingerprint};
use crate::policy::{EventKind, Order, StoredEvent};
use crate::telemetry::{Timestamp, clip_name};

/// The memory for all events.
const EVENT_BYTES: usize = 16 << 20;
/// The events kept per conversation; beyond it the oldest goes.
const MAX_EVENTS: usize = 256;
/// The memory for holds: about 20,000 of them. They have their own, so that no amount of traffic can push one out.
const HOLD_BYTES: usize = 2 << 20;

/// What is stored about one conversation.
#[derive(Debug, PartialEq, Eq)]
pub struct Stored {
    /// In the order in which this replica learnt of them.
    pub events: Vec<StoredEvent>,
    pub order: Order,
}

/// An operator's last order on a conversation or a session. Orders compare by time, and at a tie the halt wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Hold {
    pub at: Timestamp,
    pub held: bool,
}

/// The id under which a whole session is held.
pub fn session_id(name: &str) -> Fingerprint {
    Fingerprint::of("session").and(clip_name(name))
}

pub struct Conversations {
    events: Cache<ConversationId, Vec<StoredEvent>>,
    holds: Cache<Fingerprint, Hold>,
}

impl Conversations {
    pub fn new() -> Self {
        Self { events: Cache::new(EVENT_BYTES), holds: Cache::new(HOLD_BYTES) }
    }

    pub fn events_of(&mut self, id: ConversationId) -> &[StoredEvent] {
        self.events.get(&id).map_or(&[], Vec::as_slice)
    }

    /// Says whether the event is new.
    pub fn add_event(&mut self, id: ConversationId, event: &StoredEvent) -> bool {
        if self.events_of(id).contains(event) {
            return false;
        }
        let mut events = self.events.take(&id).unwrap_or_default();
        if events.len() == MAX_EVENTS {
            events.remove(0);
        }
        events.reserve_exact(1);
        events.push(event.clone());
        let bytes = events.iter().map(weight).sum();
        self.events.put(id, events, bytes);
        true
    }

    pub fn is_held(&mut self, id: Fingerprint) -> bool {
        self.holds.get(&id).is_some_and(|hold| hold.held)
    }

    /// Records an order given to this replica.
    pub fn set_hold(&mut self, id: Fingerprint, held: bool, now: Timestamp) -> Hold {
        let order = Hold { at: self.holds.get(&id).map_or(now, |last| now.after(last.at)), held };
        self.holds.put(id, order, 0);
        order
    }

    /// Takes in an order given to any replica.
    pub fn merge_hold(&mut self, id: Fingerprint, hold: Hold) {
        if self.holds.get(&id) < Some(&hold) {
            self.holds.put(id, hold, 0);
        }
    }

    pub fn events(&self) -> impl Iterator<Item = (ConversationId, &StoredEvent)> {
        self.events.iter().flat_map(|(id, events)| events.iter().map(|event| (*id, event)))
    }

    pub fn holds(&self) -> impl Iterator<Item = (Fingerprint, Hold)> {
        self.holds.iter().map(|(id, hold)| (*id, *hold))
    }
}

fn weight(event: &StoredEvent) -> usize {
    let text = match &event.kind {
        EventKind::Note { text } => text.len(),
        EventKind::Halt { detector, reason } => detector.len() + reason.len(),
        _ => 0,
    };
    size_of::<StoredEvent>() + text
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: ConversationId = ConversationId(Fingerprint(u64::MAX));

    fn note(at: u64) -> StoredEvent {
        StoredEvent {
            at: crate::conversation::Position(Fingerprint(at)),
            round: 0,
            kind: EventKind::Note { text: "x".repeat(400) },
        }
    }

    #[test]
    fn events_are_kept_once_and_the_oldest_go() {
        let mut conversations = Conversations::new();
        assert!((0..300).all(|at| conversations.add_event(ID, &note(at))));
        assert!(!conversations.add_event(ID, &note(299)));
        assert_eq!(conversations.events_of(ID), (44..300).map(note).collect::<Vec<_>>());
    }

    #[test]
    fn a_hold_outlasts_a_flood_of_conversations() {
        let mut conversations = Conversations::new();
        conversations.add_event(ID, &note(0));
        conversations.set_hold(ID.0, true, Timestamp(1));
        for id in 0..100_000 {
            conversations.add_event(ConversationId(Fingerprint(id)), &note(0));
        }
        assert!(conversations.events().map(|(_, event)| weight(event)).sum::<usize>() <= EVENT_BYTES);
        assert!(conversations.events_of(ID).is_empty() && conversations.is_held(ID.0));
    }

    #[test]
    fn an_old_hold_that_arrives_late_does_not_undo_its_release() {
        let mut conversations = Conversations::new();
        let hold = conversations.set_hold(ID.0, true, Timestamp(9));
        conversations.set_hold(ID.0, false, Timestamp(2));
        conversations.merge_hold(ID.0, hold);
        assert!(!conversations.is_held(ID.0));
    }
}
