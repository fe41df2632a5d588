//! What is known about conversations beyond their requests: events, and halts ordered by an operator.

use serde::{Deserialize, Serialize};

use super::cache::Cache;
use crate::conversation::{ConversationId, Fingerprint};
use crate::policy::{EventKind, Order, StoredEvent};
use crate::telemetry::{Timestamp, clip_name};

/// The memory for all events.
pub const EVENT_BYTES: usize = 16 << 20;
/// The events kept per conversation; beyond it the oldest goes.
const MAX_EVENTS: usize = 256;
/// The memory for operators' orders: about 20,000 of them. They have their own, so that no amount of traffic can push one out.
const ORDER_BYTES: usize = 2 << 20;
/// The orders kept on disk.
pub const MAX_ORDERS: usize = 20_000;

/// What is stored about one conversation.
#[derive(Debug, PartialEq, Eq)]
pub struct Stored {
    /// In the order in which this replica learnt of them.
    pub events: Vec<StoredEvent>,
    pub order: Order,
}

/// An operator's last order on a conversation or a session. Orders compare by time, and at a tie the halt wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OperatorOrder {
    pub at: Timestamp,
    #[serde(rename = "held")]
    pub halted: bool,
}

/// The id under which a whole session is halted.
pub fn session_id(name: &str) -> Fingerprint {
    Fingerprint::of("session").and(clip_name(name))
}

pub struct Conversations {
    events: Cache<ConversationId, Vec<StoredEvent>>,
    orders: Cache<Fingerprint, OperatorOrder>,
}

impl Conversations {
    pub fn new() -> Self {
        Self { events: Cache::new(EVENT_BYTES), orders: Cache::new(ORDER_BYTES) }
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

    pub fn is_halted(&mut self, id: Fingerprint) -> bool {
        self.orders.get(&id).is_some_and(|order| order.halted)
    }

    /// Records an order given to this replica.
    pub fn set_order(&mut self, id: Fingerprint, halted: bool, now: Timestamp) -> OperatorOrder {
        let order = OperatorOrder { at: self.orders.get(&id).map_or(now, |last| now.after(last.at)), halted };
        self.orders.put(id, order, 0);
        order
    }

    /// Takes in an order given to any replica, and says whether it is the latest.
    pub fn merge_order(&mut self, id: Fingerprint, order: OperatorOrder) -> bool {
        let is_latest = self.orders.get(&id) < Some(&order);
        if is_latest {
            self.orders.put(id, order, 0);
        }
        is_latest
    }

    /// The conversations and sessions that an operator's halt stands over.
    pub fn halted(&self) -> impl Iterator<Item = Fingerprint> {
        self.orders().filter(|(_, order)| order.halted).map(|(id, _)| id)
    }

    pub fn events(&self) -> impl Iterator<Item = (ConversationId, &StoredEvent)> {
        self.events.iter().flat_map(|(id, events)| events.iter().map(|event| (*id, event)))
    }

    pub fn orders(&self) -> impl Iterator<Item = (Fingerprint, OperatorOrder)> {
        self.orders.iter().map(|(id, order)| (*id, *order))
    }
}

fn weight(event: &StoredEvent) -> usize {
    let text = match &event.kind {
        EventKind::Note { text } | EventKind::NamedTools { names: text } => text.len(),
        EventKind::Halt { detector, reason } => detector.len() + reason.len(),
        EventKind::AnswerReceived(answer) | EventKind::AnswerApplied(answer) => answer.advice.len(),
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
    fn an_order_outlasts_a_flood_of_conversations() {
        let mut conversations = Conversations::new();
        conversations.add_event(ID, &note(0));
        conversations.set_order(ID.0, true, Timestamp(1));
        for id in 0..100_000 {
            conversations.add_event(ConversationId(Fingerprint(id)), &note(0));
        }
        assert!(conversations.events().map(|(_, event)| weight(event)).sum::<usize>() <= EVENT_BYTES);
        assert!(conversations.events_of(ID).is_empty() && conversations.is_halted(ID.0));
    }

    #[test]
    fn an_old_order_that_arrives_late_does_not_undo_its_release() {
        let mut conversations = Conversations::new();
        let order = conversations.set_order(ID.0, true, Timestamp(9));
        conversations.set_order(ID.0, false, Timestamp(2));
        conversations.merge_order(ID.0, order);
        assert!(!conversations.is_halted(ID.0));
    }
}
