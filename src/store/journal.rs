//! What operators have ordered. It is for people to read: what is in force is kept with the stops and conversations.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::telemetry::{Signature, Timestamp};

/// The entries kept; beyond it the oldest goes.
pub const MAX_ENTRIES: usize = 5000;

/// What an operator can order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OrderKind {
    Stop,
    Resume,
    Halt,
    Release,
}

/// One order. Entries compare by time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JournalEntry {
    #[serde(flatten)]
    pub signature: Signature,
    pub order: OrderKind,
    /// A stop's policy, or none for all traffic. A halt's conversation or session.
    pub target: Option<String>,
}

impl JournalEntry {
    pub(super) fn log(&self) {
        let Signature { from, forwarded_for, name, reason, .. } = &self.signature;
        let (message, policy, conversation) = match self.order {
            OrderKind::Stop => ("an operator stopped traffic", self.target.as_deref(), None),
            OrderKind::Resume => ("an operator resumed traffic", self.target.as_deref(), None),
            OrderKind::Halt => ("an operator halted a conversation", None, self.target.as_deref()),
            OrderKind::Release => ("an operator released a conversation", None, self.target.as_deref()),
        };
        tracing::warn!(policy, conversation, from, forwarded_for, name, reason, "{message}");
    }
}

#[derive(Default)]
pub struct Journal(BTreeSet<JournalEntry>);

impl Journal {
    /// Says whether the entry is new.
    pub fn add(&mut self, entry: JournalEntry) -> bool {
        let is_new = self.0.insert(entry);
        if self.0.len() > MAX_ENTRIES {
            self.0.pop_first();
        }
        is_new
    }

    pub fn newest_first(&self) -> impl DoubleEndedIterator<Item = &JournalEntry> {
        self.0.iter().rev()
    }

    pub fn latest_time(&self) -> Timestamp {
        self.0.last().map(|entry| entry.signature.at).unwrap_or_default()
    }
}
