//! A bounded table of what this replica alone has seen.

use std::num::NonZeroUsize;
use std::sync::Mutex;

use lru::LruCache;

use super::lock;
use crate::conversation::Fingerprint;

/// At most a fixed number of values by fingerprint; the least recently used go first.
pub struct Table<T>(Mutex<LruCache<Fingerprint, T, ahash::RandomState>>);

impl<T: Default> Table<T> {
    /// A table of at most `capacity` values.
    pub fn new(capacity: usize) -> Self {
        let mut table = LruCache::unbounded_with_hasher(ahash::RandomState::new());
        table.resize(NonZeroUsize::new(capacity).unwrap_or(NonZeroUsize::MIN));
        Self(Mutex::new(table))
    }

    /// Works on the value at `key`, which is made if there is none.
    pub fn with<R>(&self, key: Fingerprint, work: impl FnOnce(&mut T) -> R) -> R {
        work(lock(&self.0).get_or_insert_mut(key, T::default))
    }

    /// A copy of the value at `key`.
    pub fn get(&self, key: Fingerprint) -> Option<T>
    where
        T: Clone,
    {
        lock(&self.0).get(&key).cloned()
    }

    /// Takes out the value at `key`.
    pub fn remove(&self, key: Fingerprint) -> Option<T> {
        lock(&self.0).pop(&key)
    }
}
