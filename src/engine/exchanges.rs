//! The latest exchanges of each run, which its next request may turn out to follow.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use crate::conversation::{AnsweredMessage, Fingerprint, Moment, RawReply};
use crate::policy::{Fold, Shown};
use crate::store::{Cache, lock};

/// The bytes of all exchanges together. Most of their states are the memo's too.
const BYTES: usize = 64 << 20;
/// The most exchanges under one key, which bounds the work of finding one.
const PER_KEY: usize = 256;

/// A request that has had its reply.
pub struct Exchange {
    /// The state of the run, as the request was judged.
    pub fold: Arc<Fold>,
    pub shown: Shown,
    /// Steps have dropped out of the run's history.
    pub has_slid: bool,
    /// The request and its reply, where the next request may not show that as a message.
    pub unshown: Option<(AnsweredMessage, RawReply<'static>)>,
    pub replied_at: Moment,
    /// Where it is filed.
    pub keys: Vec<Fingerprint>,
    pub before: Weak<Exchange>,
    /// A later request has followed it, and has had its reply. It stays for a retry of that.
    pub is_spent: AtomicBool,
    /// The state in which the request that followed it was halted.
    pub halted: OnceLock<Arc<Fold>>,
}

pub struct Exchanges(Mutex<Cache<Fingerprint, Vec<Arc<Exchange>>>>);

impl Exchange {
    pub fn is_spent(&self) -> bool {
        self.is_spent.load(Ordering::Relaxed)
    }

    fn weight(&self) -> usize {
        let of_reply = |reply: &RawReply<'_>| {
            reply.text.len()
                + reply.reasoning.len()
                + reply.calls.iter().map(|call| call.arguments.len()).sum::<usize>()
        };
        self.fold.weight() + self.unshown.as_ref().map_or(0, |(message, reply)| message.weight() + of_reply(reply))
    }
}

impl Exchanges {
    pub fn new() -> Self {
        Self(Mutex::new(Cache::new(BYTES)))
    }

    /// From the oldest.
    pub fn under(&self, key: Fingerprint) -> Vec<Arc<Exchange>> {
        lock(&self.0).get(&key).cloned().unwrap_or_default()
    }

    pub fn add(&self, exchange: Exchange) {
        let exchange = Arc::new(exchange);
        self.edit(&exchange.keys, |list| {
            list.push(Arc::clone(&exchange));
            list.drain(..list.len().saturating_sub(PER_KEY));
        });
    }

    /// Marks `exchange` as followed, and forgets the one before it.
    pub fn spend(&self, exchange: &Exchange) {
        exchange.is_spent.store(true, Ordering::Relaxed);
        if let Some(before) = exchange.before.upgrade() {
            self.remove(&before);
        }
    }

    pub fn remove(&self, exchange: &Arc<Exchange>) {
        self.edit(&exchange.keys, |list| list.retain(|other| !Arc::ptr_eq(other, exchange)));
    }

    fn edit(&self, keys: &[Fingerprint], change: impl Fn(&mut Vec<Arc<Exchange>>)) {
        let mut cache = lock(&self.0);
        for key in keys {
            let mut list = cache.take(key).unwrap_or_default();
            change(&mut list);
            if !list.is_empty() {
                let bytes = list.iter().map(|exchange| exchange.weight()).sum();
                cache.put(*key, list, bytes);
            }
        }
    }
}
