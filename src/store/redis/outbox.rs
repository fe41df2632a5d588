//! The writes that wait for Redis, within bounds however long it is away.

use std::collections::VecDeque;
use std::sync::Mutex;

use tokio::sync::oneshot;

use crate::store::cache::Cache;
use crate::store::chain::{ChainKey, StoredChain};
use crate::store::ledger::Unwritten;
use crate::store::lock;
use crate::store::state::Change;

/// The changes that may wait. Beyond it they are given up for one copy of the whole state.
const MAX_CHANGES: usize = 2048;
/// The memory for waiting chain states. Beyond it the oldest are never shared.
const CHAIN_BYTES: usize = 16 << 20;
/// The most changes and chain states in one round trip, so that a backlog does not delay the reads behind it.
pub const BATCH_CHANGES: usize = 128;
const BATCH_CHAINS: usize = 32;

/// Dropped when the write is done or given up, which wakes whoever waits for it.
pub type Receipt = oneshot::Sender<()>;

#[derive(Default)]
pub struct Batch {
    /// The whole state is to be written.
    pub everything: bool,
    pub changes: Vec<Change>,
    pub chains: Vec<(ChainKey, (StoredChain, Receipt))>,
    /// Held by the batch that empties the outbox.
    flushes: Option<Receipt>,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        !self.everything && self.changes.is_empty() && self.chains.is_empty() && self.flushes.is_none()
    }
}

/// A batch on its way to Redis. Unless it is confirmed, it returns to the outbox, however the write ends.
pub struct Taken<'a> {
    outbox: &'a Mutex<Outbox>,
    pub batch: Batch,
}

impl<'a> Taken<'a> {
    pub fn from(outbox: &'a Mutex<Outbox>) -> Self {
        Self { outbox, batch: lock(outbox).take() }
    }

    pub fn confirm(mut self) {
        self.batch = Batch::default();
    }
}

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        lock(self.outbox).restore(std::mem::take(&mut self.batch));
    }
}

pub struct Outbox {
    changes: VecDeque<Change>,
    chains: Cache<ChainKey, (StoredChain, Receipt)>,
    pub accounts: Unwritten,
    flush: Option<Receipt>,
    /// Redis lacks changes that are no longer queued.
    pub behind: bool,
}

impl Outbox {
    pub fn new() -> Self {
        Self {
            changes: VecDeque::new(),
            chains: Cache::new(CHAIN_BYTES),
            accounts: Unwritten::new(),
            flush: None,
            behind: false,
        }
    }

    pub fn push_change(&mut self, change: Change) {
        if self.changes.len() >= MAX_CHANGES {
            self.changes.clear();
            self.behind = true;
        }
        self.changes.push_back(change);
    }

    pub fn push_chain(&mut self, key: ChainKey, chain: StoredChain, receipt: Receipt) {
        let bytes = chain.weight();
        self.chains.put(key, (chain, receipt), bytes);
    }

    pub fn push_flush(&mut self, receipt: Receipt) {
        self.flush = Some(receipt);
    }

    fn take(&mut self) -> Batch {
        let mut changes: Vec<_> = self.changes.drain(..self.changes.len().min(BATCH_CHANGES)).collect();
        changes.extend(self.accounts.drain().take(BATCH_CHANGES).map(|(id, account)| Change::Account(id, account)));
        let chains: Vec<_> = std::iter::from_fn(|| self.chains.take_oldest()).take(BATCH_CHAINS).collect();
        let emptied = changes.len() < BATCH_CHANGES && chains.len() < BATCH_CHAINS;
        Batch {
            everything: std::mem::take(&mut self.behind),
            changes,
            chains,
            flushes: self.flush.take_if(|_| emptied),
        }
    }

    fn restore(&mut self, batch: Batch) {
        self.behind |= batch.everything;
        for change in batch.changes.into_iter().rev() {
            self.changes.push_front(change);
        }
        for (key, (chain, receipt)) in batch.chains {
            if self.chains.get(&key).is_none() {
                self.push_chain(key, chain, receipt);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::{ConversationId, Position, Scope};
    use crate::policy::{Fold, StoredEvent};
    use crate::telemetry::Timestamp;

    #[test]
    fn too_many_changes_give_way_to_a_full_copy() {
        let mut outbox = Outbox::new();
        let change = Change::Event(ConversationId::default(), StoredEvent::release(Position::default(), &[]));
        (0..MAX_CHANGES).for_each(|_| outbox.push_change(change.clone()));
        assert!(!outbox.behind);
        outbox.push_change(change);
        assert_eq!((outbox.behind, outbox.changes.len()), (true, 1));
    }

    #[test]
    fn a_failed_write_does_not_replace_a_newer_chain() {
        let mut outbox = Outbox::new();
        let key = ChainKey::new(Scope::default(), "conv_1");
        let chain = |at| StoredChain::new(Fold::default().into(), true, Timestamp(at));
        outbox.push_chain(key, chain(1), oneshot::channel().0);
        let failed = outbox.take();
        outbox.push_chain(key, chain(2), oneshot::channel().0);
        outbox.restore(failed);

        let times: Vec<_> = outbox.take().chains.into_iter().map(|(_, (chain, _))| chain.at).collect();
        assert_eq!(times, [Timestamp(2)]);
    }
}
