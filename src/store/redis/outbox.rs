//! The writes that wait for Redis, within bounds however long it is away.

use std::collections::VecDeque;
use std::sync::Mutex;

use tokio::sync::oneshot;

use crate::store::cache::Cache;
use crate::store::link::{Link, LinkKey};
use crate::store::lock;
use crate::store::state::Change;

/// The changes that may wait. Beyond it they are given up for one copy of the whole state.
const MAX_CHANGES: usize = 2048;
/// The memory for waiting links. Beyond it the oldest are never shared.
const LINK_BYTES: usize = 16 << 20;
/// The most changes and links in one round trip, so that a backlog does not delay the reads behind it.
pub const BATCH_CHANGES: usize = 128;
const BATCH_LINKS: usize = 32;

/// Dropped when the write is done or given up, which wakes whoever waits for it.
pub type Receipt = oneshot::Sender<()>;

#[derive(Default)]
pub struct Batch {
    /// The whole state is to be written.
    pub everything: bool,
    pub changes: Vec<Change>,
    pub links: Vec<(LinkKey, (Link, Receipt))>,
    /// Held by the batch that empties the outbox.
    flushes: Option<Receipt>,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        !self.everything && self.changes.is_empty() && self.links.is_empty() && self.flushes.is_none()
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
    links: Cache<LinkKey, (Link, Receipt)>,
    flush: Option<Receipt>,
    /// Redis lacks changes that are no longer queued.
    pub behind: bool,
}

impl Outbox {
    pub fn new() -> Self {
        Self { changes: VecDeque::new(), links: Cache::new(LINK_BYTES), flush: None, behind: false }
    }

    pub fn push_change(&mut self, change: Change) {
        if self.changes.len() >= MAX_CHANGES {
            self.changes.clear();
            self.behind = true;
        }
        self.changes.push_back(change);
    }

    pub fn push_link(&mut self, key: LinkKey, link: Link, receipt: Receipt) {
        let bytes = link.weight();
        self.links.put(key, (link, receipt), bytes);
    }

    pub fn push_flush(&mut self, receipt: Receipt) {
        self.flush = Some(receipt);
    }

    fn take(&mut self) -> Batch {
        let changes: Vec<_> = self.changes.drain(..self.changes.len().min(BATCH_CHANGES)).collect();
        let links: Vec<_> = std::iter::from_fn(|| self.links.take_oldest()).take(BATCH_LINKS).collect();
        let emptied = self.changes.is_empty() && links.len() < BATCH_LINKS;
        Batch { everything: std::mem::take(&mut self.behind), changes, links, flushes: self.flush.take_if(|_| emptied) }
    }

    fn restore(&mut self, batch: Batch) {
        self.behind |= batch.everything;
        for change in batch.changes.into_iter().rev() {
            self.changes.push_front(change);
        }
        for (key, (link, receipt)) in batch.links {
            if self.links.get(&key).is_none() {
                self.push_link(key, link, receipt);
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
    fn a_failed_write_does_not_replace_a_newer_link() {
        let mut outbox = Outbox::new();
        let key = LinkKey::new(Scope::default(), "conv_1");
        let link = |at| Link::new(Fold::default().into(), true, Timestamp(at));
        outbox.push_link(key, link(1), oneshot::channel().0);
        let failed = outbox.take();
        outbox.push_link(key, link(2), oneshot::channel().0);
        outbox.restore(failed);

        let times: Vec<_> = outbox.take().links.into_iter().map(|(_, (link, _))| link.at).collect();
        assert_eq!(times, [Timestamp(2)]);
    }
}
