//! What is known about conversations beyond their requests: marks, and halts ordered by an operator.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::cache::Cache;
use crate::conversation::Fingerprint;
use crate::policy::{Mark, MarkKind};
use crate::telemetry::{Timestamp, clip_name};

/// The memory for all marks.
const MARK_BYTES: usize = 16 << 20;
/// The marks kept per conversation; beyond it the oldest goes.
const MAX_MARKS: usize = 256;
/// The memory for holds: about 20,000 of them. They have their own, so that no amount of traffic can push one out.
const HOLD_BYTES: usize = 2 << 20;

/// The stored facts about one conversation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stored {
    /// The marks, in the order in which this replica learnt of them.
    pub marks: Vec<Mark>,
    /// An operator halted the conversation.
    pub held: bool,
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
    marks: Cache<Fingerprint, Arc<Stored>>,
    holds: Cache<Fingerprint, Hold>,
}

impl Conversations {
    pub fn new() -> Self {
        Self { marks: Cache::new(MARK_BYTES), holds: Cache::new(HOLD_BYTES) }
    }

    pub fn get(&mut self, id: Fingerprint) -> Option<Arc<Stored>> {
        let stored = self.marks.get(&id).cloned();
        if !self.is_held(id) {
            return stored;
        }
        Some(Arc::new(Stored { held: true, ..Arc::unwrap_or_clone(stored.unwrap_or_default()) }))
    }

    /// Says whether the mark is new.
    pub fn add_mark(&mut self, id: Fingerprint, mark: &Mark) -> bool {
        if self.marks.get(&id).is_some_and(|stored| stored.marks.contains(mark)) {
            return false;
        }
        let mut stored = Arc::unwrap_or_clone(self.marks.take(&id).unwrap_or_default());
        if stored.marks.len() == MAX_MARKS {
            stored.marks.remove(0);
        }
        stored.marks.reserve_exact(1);
        stored.marks.push(mark.clone());
        let bytes = size_of::<Stored>() + stored.marks.iter().map(weight).sum::<usize>();
        self.marks.put(id, Arc::new(stored), bytes);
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

    pub fn marks(&self) -> impl Iterator<Item = (Fingerprint, &Mark)> {
        self.marks.iter().flat_map(|(id, stored)| stored.marks.iter().map(|mark| (*id, mark)))
    }

    pub fn holds(&self) -> impl Iterator<Item = (Fingerprint, Hold)> {
        self.holds.iter().map(|(id, hold)| (*id, *hold))
    }
}

fn weight(mark: &Mark) -> usize {
    let text = match &mark.kind {
        MarkKind::Note { text } => text.len(),
        MarkKind::Halt { detector, reason } => detector.len() + reason.len(),
        _ => 0,
    };
    size_of::<Mark>() + text
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: Fingerprint = Fingerprint(u64::MAX);

    fn note(at: u64) -> Mark {
        Mark { at: Fingerprint(at), kind: MarkKind::Note { text: "x".repeat(400) } }
    }

    #[test]
    fn marks_are_kept_once_and_the_oldest_go() {
        let mut conversations = Conversations::new();
        assert!((0..300).all(|at| conversations.add_mark(ID, &note(at))));
        assert!(!conversations.add_mark(ID, &note(299)));
        assert_eq!(conversations.get(ID).unwrap().marks, (44..300).map(note).collect::<Vec<_>>());
    }

    #[test]
    fn a_hold_outlasts_a_flood_of_conversations() {
        let mut conversations = Conversations::new();
        conversations.add_mark(ID, &note(0));
        conversations.set_hold(ID, true, Timestamp(1));
        for id in 0..100_000 {
            conversations.add_mark(Fingerprint(id), &note(0));
        }
        assert!(conversations.marks().map(|(_, mark)| weight(mark)).sum::<usize>() <= MARK_BYTES);
        assert_eq!(*conversations.get(ID).unwrap(), Stored { marks: Vec::new(), held: true });
    }

    #[test]
    fn an_old_hold_that_arrives_late_does_not_undo_its_release() {
        let mut conversations = Conversations::new();
        let hold = conversations.set_hold(ID, true, Timestamp(9));
        conversations.set_hold(ID, false, Timestamp(2));
        conversations.merge_hold(ID, hold);
        assert_eq!(conversations.get(ID), None);
    }
}
