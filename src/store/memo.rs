//! The memo: folded states by the raw bytes of the history that led to them, so that only new messages are parsed.
//!
//! A history is hashed once, in blocks. A boundary is filed under the hash of the whole blocks before it, so looking
//! for the longest known prefix takes one probe per block and no parsing. The memo is only a cache.

use std::sync::{Arc, Mutex};

use lru::LruCache;

use super::lock;
use crate::conversation::Fingerprint;
use crate::policy::{Boundary, Fold};

/// Bytes per hashed block.
const BLOCK: usize = 4096;
/// Boundaries filed under one block. More than one is usual: short steps, or runs that share a long system prompt.
const PER_BLOCK: usize = 32;
/// How many known prefixes a request is offered.
const CANDIDATES: usize = 3;

/// Folded states, bounded in bytes; the least recently used go first.
pub struct Memo {
    inner: Mutex<Inner>,
    capacity: usize,
}

struct Inner {
    blocks: LruCache<Fingerprint, Vec<Entry>, ahash::RandomState>,
    weight: usize,
}

struct Entry {
    key: Key,
    variant: Fingerprint,
    fold: Arc<Fold>,
    weight: usize,
    /// The other boundaries of the same request, which are obsolete once this one is resumed from.
    siblings: Arc<[Key]>,
}

/// Names one prefix of one caller's history.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Key {
    blocks: Fingerprint,
    offset: usize,
    rest: Fingerprint,
}

/// A request's bytes from the start of its history, hashed.
pub struct Hashed<'a> {
    bytes: &'a [u8],
    /// Element `n` covers the scope and the first `n` blocks.
    blocks: Vec<Fingerprint>,
}

/// A prefix that was seen before.
pub struct Known {
    key: Key,
    variant: Fingerprint,
    /// The state at its end.
    pub boundary: Boundary,
    siblings: Arc<[Key]>,
}

impl<'a> Hashed<'a> {
    /// Hashes `bytes` for the caller and API that `scope` stands for.
    pub fn new(scope: Fingerprint, bytes: &'a [u8]) -> Self {
        let mut blocks = Vec::with_capacity(bytes.len() / BLOCK + 1);
        let last = bytes.chunks_exact(BLOCK).fold(scope, |hash, block| {
            blocks.push(hash);
            hash.and(block)
        });
        blocks.push(last);
        Self { bytes, blocks }
    }

    fn key(&self, offset: usize) -> Option<Key> {
        let rest = Fingerprint::of(self.bytes.get(offset - offset % BLOCK..offset)?);
        Some(Key { blocks: *self.blocks.get(offset / BLOCK)?, offset, rest })
    }
}

impl Known {
    /// Whether the state was folded under the policy, config and marks that `variant` stands for.
    pub fn is_for(&self, variant: Fingerprint) -> bool {
        self.variant == variant
    }
}

impl Memo {
    /// A memo of at most `capacity` bytes.
    pub fn new(capacity: usize) -> Self {
        let blocks = LruCache::unbounded_with_hasher(ahash::RandomState::new());
        Self { inner: Mutex::new(Inner { blocks, weight: 0 }), capacity }
    }

    /// The longest known prefixes of `history`, longest first; with `variant`, only those folded under it.
    pub fn find(&self, history: &Hashed<'_>, variant: Option<Fingerprint>) -> Vec<Known> {
        let mut found = Vec::new();
        let inner = lock(&self.inner);
        for entries in history.blocks.iter().rev().filter_map(|block| inner.blocks.peek(block)) {
            let wanted = entries.iter().filter(|entry| variant.is_none_or(|variant| entry.variant == variant));
            found.extend(wanted.filter(|entry| history.key(entry.key.offset) == Some(entry.key)).map(|entry| Known {
                key: entry.key,
                variant: entry.variant,
                boundary: Boundary { offset: entry.key.offset, fold: Arc::clone(&entry.fold) },
                siblings: Arc::clone(&entry.siblings),
            }));
            if found.len() >= CANDIDATES {
                break;
            }
        }
        found.sort_by_key(|known| std::cmp::Reverse(known.key.offset));
        found
    }

    /// Files the `boundaries` that were reached from `resumed`, and forgets those that it made obsolete.
    pub fn keep(&self, history: &Hashed<'_>, variant: Fingerprint, resumed: Option<&Known>, boundaries: Vec<Boundary>) {
        if boundaries.is_empty() {
            return;
        }
        let new: Vec<_> = boundaries.into_iter().filter_map(|b| Some((history.key(b.offset)?, b.fold))).collect();
        let siblings: Arc<[Key]> = new.iter().map(|(key, _)| *key).chain(resumed.map(|known| known.key)).collect();
        let mut inner = lock(&self.inner);
        if let Some(resumed) = resumed {
            resumed.siblings.iter().filter(|key| **key != resumed.key).for_each(|key| inner.remove(*key, variant));
        }
        for (key, fold) in new {
            inner.remove(key, variant);
            let weight = fold.weight() + size_of::<Entry>();
            inner.insert(Entry { key, variant, fold, weight, siblings: Arc::clone(&siblings) });
        }
        while inner.weight > self.capacity
            && let Some((_, entries)) = inner.blocks.pop_lru()
        {
            inner.weight -= entries.iter().map(|entry| entry.weight).sum::<usize>();
        }
    }
}

impl Inner {
    fn insert(&mut self, entry: Entry) {
        self.weight += entry.weight;
        let entries = self.blocks.get_or_insert_mut(entry.key.blocks, || Vec::with_capacity(1));
        if entries.len() == PER_BLOCK {
            self.weight -= entries.remove(0).weight;
        }
        entries.push(entry);
    }

    fn remove(&mut self, key: Key, variant: Fingerprint) {
        let Some(entries) = self.blocks.peek_mut(&key.blocks) else { return };
        if let Some(index) = entries.iter().position(|entry| entry.key == key && entry.variant == variant) {
            self.weight -= entries.remove(index).weight;
        }
        if entries.is_empty() {
            self.blocks.pop(&key.blocks);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCOPE: Fingerprint = Fingerprint(1);
    const VARIANT: Fingerprint = Fingerprint(2);

    fn history(length: usize) -> Vec<u8> {
        (0..length).map(|index| b'a' + u8::try_from(index % 23).unwrap()).collect()
    }

    fn keep(memo: &Memo, bytes: &[u8], offsets: &[usize]) {
        let hashed = Hashed::new(SCOPE, bytes);
        let boundaries = offsets.iter().map(|offset| Boundary { offset: *offset, fold: Arc::default() }).collect();
        memo.keep(&hashed, VARIANT, memo.find(&hashed, Some(VARIANT)).first(), boundaries);
    }

    fn offsets(memo: &Memo, scope: Fingerprint, bytes: &[u8], variant: Fingerprint) -> Vec<usize> {
        memo.find(&Hashed::new(scope, bytes), Some(variant)).iter().map(|known| known.boundary.offset).collect()
    }

    #[test]
    fn longest_unchanged_prefix_is_found_for_its_caller_and_variant_alone() {
        let (memo, mut bytes) = (Memo::new(1 << 20), history(20_000));
        keep(&memo, &bytes[..15_000], &[100, BLOCK, 14_000]);
        assert_eq!(offsets(&memo, SCOPE, &bytes, VARIANT), [14_000, BLOCK, 100]);
        assert_eq!(offsets(&memo, SCOPE, &bytes[..13_999], VARIANT), [BLOCK, 100]);
        assert_eq!(offsets(&memo, Fingerprint(9), &bytes, VARIANT), [0; 0]);
        assert_eq!(offsets(&memo, SCOPE, &bytes, Fingerprint(9)), [0; 0]);
        bytes[13_999] = b'!';
        assert_eq!(offsets(&memo, SCOPE, &bytes, VARIANT), [BLOCK, 100]);
        bytes[0] = b'!';
        assert_eq!(offsets(&memo, SCOPE, &bytes, VARIANT), [0; 0]);
    }

    #[test]
    fn growing_conversation_keeps_two_states() {
        let (memo, bytes) = (Memo::new(1 << 20), history(50_000));
        (1..=50).for_each(|step| keep(&memo, &bytes[..step * 1000], &[step * 1000]));
        assert_eq!(offsets(&memo, SCOPE, &bytes, VARIANT), [50_000, 49_000]);
    }

    #[test]
    fn least_recently_used_states_go_when_it_is_full() {
        let memo = Memo::new(3 * (Fold::default().weight() + size_of::<Entry>()));
        let histories: Vec<_> = (0..5).map(|byte| vec![byte; BLOCK]).collect();
        for bytes in &histories {
            keep(&memo, bytes, &[BLOCK]);
        }
        let kept: Vec<_> = histories.iter().map(|bytes| offsets(&memo, SCOPE, bytes, VARIANT).len()).collect();
        assert_eq!(kept, [0, 0, 1, 1, 1]);
    }
}
