//! The memo: folded states by the raw bytes of the history that led to them, so that only new messages are parsed.
//!
//! A history is hashed once, in blocks. A boundary is filed under the hash of the whole blocks before it, so looking
//! for the longest known prefix takes one probe per block and no parsing. The memo is only a cache.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use indexmap::IndexMap;

use crate::conversation::Fingerprint;
use crate::policy::{Boundary, Fold};
use crate::store::lock;

/// Bytes per hashed block.
const BLOCK: usize = 4096;
/// Boundaries filed under one block. More than one is usual: short steps, or runs that share a long system prompt.
const PER_BLOCK: usize = 32;
/// How many known prefixes a request is offered.
const CANDIDATES: usize = 3;
/// How many states stay after a later one has replaced them, for a client that forks its history or goes back in it.
const SPARES: usize = 256;

/// Folded states, one for each conversation, bounded in bytes.
pub struct Memo {
    inner: Mutex<Inner>,
    capacity: usize,
}

#[derive(Default)]
struct Inner {
    /// The entries of each block, oldest first.
    blocks: IndexMap<Fingerprint, Vec<Entry>, ahash::RandomState>,
    /// The entries that were replaced, oldest first, by their block and their time.
    spares: VecDeque<(Fingerprint, u64)>,
    weight: usize,
    /// Counts the entries filed and evicted.
    clock: u64,
}

struct Entry {
    key: Key,
    variant: Fingerprint,
    fold: Arc<Fold>,
    weight: usize,
    /// The later boundaries of the request that last used it. The next one shows which of them the client rewrites.
    later: Arc<[Key]>,
    filed_at: u64,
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
    later: Arc<[Key]>,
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

    fn begins_with(&self, prefix: Key) -> bool {
        self.key(prefix.offset) == Some(prefix)
    }
}

impl Known {
    /// Whether the state was folded under the policy, config and stored events that `variant` stands for.
    pub fn is_for(&self, variant: Fingerprint) -> bool {
        self.variant == variant
    }
}

impl Memo {
    /// A memo of at most `capacity` bytes.
    pub fn new(capacity: usize) -> Self {
        Self { inner: Mutex::default(), capacity }
    }

    /// The longest known prefixes of `history`, longest first; with `variant`, only those folded under it.
    pub fn find(&self, history: &Hashed<'_>, variant: Option<Fingerprint>) -> Vec<Known> {
        let mut found = Vec::new();
        let inner = lock(&self.inner);
        for entries in history.blocks.iter().rev().filter_map(|block| inner.blocks.get(block)) {
            let wanted = entries.iter().filter(|entry| variant.is_none_or(|variant| entry.variant == variant));
            found.extend(wanted.filter(|entry| history.begins_with(entry.key)).map(|entry| Known {
                key: entry.key,
                variant: entry.variant,
                boundary: Boundary { offset: entry.key.offset, fold: Arc::clone(&entry.fold) },
                later: Arc::clone(&entry.later),
            }));
            if found.len() >= CANDIDATES {
                break;
            }
        }
        found.sort_by_key(|known| std::cmp::Reverse(known.key.offset));
        found
    }

    /// Files one of the `boundaries` that were reached from `resumed`: the latest that the client will leave as it is.
    pub fn keep(&self, history: &Hashed<'_>, variant: Fingerprint, resumed: Option<&Known>, boundaries: Vec<Boundary>) {
        if boundaries.is_empty() {
            return;
        }
        let new = boundaries.into_iter().filter_map(|boundary| Some((history.key(boundary.offset)?, boundary.fold)));
        let start = resumed.map(|known| (known.key, Arc::clone(&known.boundary.fold)));
        let passed: Vec<_> = start.into_iter().chain(new).collect();
        let steps_rewritten = match resumed {
            Some(known) => known.later.iter().filter(|key| !history.begins_with(**key)).count(),
            None => passed.len(),
        };
        let kept = passed.len().saturating_sub(steps_rewritten + 1);
        let mut inner = lock(&self.inner);
        let mut file = |index: usize| {
            let (key, fold) = passed.get(index)?.clone();
            let later = passed[index + 1..].iter().map(|(key, _)| *key).collect();
            Some((key.blocks, inner.insert(key, variant, fold, later)))
        };
        let replaced = if resumed.is_some() && kept > 0 { file(0) } else { None };
        file(kept);
        inner.spares.extend(replaced);
        while inner.spares.len() > SPARES || inner.weight > self.capacity {
            let Some((block, filed_at)) = inner.spares.pop_front().or_else(|| inner.old_entry()) else { break };
            inner.remove(block, |entry| entry.filed_at == filed_at);
        }
    }
}

impl Inner {
    /// Files a state, in place of an equal one. Gives the time of that.
    fn insert(&mut self, key: Key, variant: Fingerprint, fold: Arc<Fold>, later: Arc<[Key]>) -> u64 {
        self.remove(key.blocks, |entry| entry.key == key && entry.variant == variant);
        let weight = fold.weight() + size_of::<Entry>();
        self.weight += weight;
        self.clock += 1;
        let entries = self.blocks.entry(key.blocks).or_insert_with(|| Vec::with_capacity(1));
        if entries.len() == PER_BLOCK {
            self.weight -= entries.remove(0).weight;
        }
        entries.push(Entry { key, variant, fold, weight, later, filed_at: self.clock });
        self.clock
    }

    fn remove(&mut self, block: Fingerprint, is_meant: impl Fn(&Entry) -> bool) {
        let Some(entries) = self.blocks.get_mut(&block) else { return };
        if let Some(index) = entries.iter().position(is_meant) {
            self.weight -= entries.remove(index).weight;
        }
        if entries.is_empty() {
            self.blocks.swap_remove(&block);
        }
    }

    /// The older of two entries drawn at random. Where too many conversations take turns, the very oldest is always the
    /// one needed next, so that evicting it would lose every hit.
    fn old_entry(&mut self) -> Option<(Fingerprint, u64)> {
        self.clock += 1;
        let draw = |number: u8| {
            let random = Fingerprint(self.clock).and([number]).0;
            let index = usize::try_from(random.checked_rem(self.blocks.len() as u64)?).ok()?;
            let (block, entries) = self.blocks.get_index(index)?;
            Some((*block, entries.first()?.filed_at))
        };
        [0, 1].into_iter().filter_map(draw).min_by_key(|(_, filed_at)| *filed_at)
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
        keep(&memo, &bytes[..5_000], &[BLOCK]);
        keep(&memo, &bytes[..15_000], &[14_000]);
        assert_eq!(offsets(&memo, SCOPE, &bytes, VARIANT), [14_000, BLOCK]);
        assert_eq!(offsets(&memo, SCOPE, &bytes[..13_999], VARIANT), [BLOCK]);
        assert_eq!(offsets(&memo, Fingerprint(9), &bytes, VARIANT), [0; 0]);
        assert_eq!(offsets(&memo, SCOPE, &bytes, Fingerprint(9)), [0; 0]);
        bytes[13_999] = b'!';
        assert_eq!(offsets(&memo, SCOPE, &bytes, VARIANT), [BLOCK]);
        bytes[0] = b'!';
        assert_eq!(offsets(&memo, SCOPE, &bytes, VARIANT), [0; 0]);
    }

    /// Sends the first `steps` of conversation `id`, with a marker in the last `marked`. Gives the steps that were known.
    fn send(memo: &Memo, id: u64, steps: usize, marked: usize) -> usize {
        const STEP: usize = 100;
        let mut bytes = history(steps * STEP);
        bytes[steps.saturating_sub(marked) * STEP..].fill(u8::try_from(steps).unwrap());
        let hashed = Hashed::new(Fingerprint(id), &bytes);
        let found = memo.find(&hashed, Some(VARIANT));
        let known = found.first().map_or(0, |known| known.boundary.offset / STEP);
        let latest = (known + 1).max(steps.saturating_sub(2))..=steps;
        let boundaries = latest.map(|step| Boundary { offset: step * STEP, fold: Arc::default() }).collect();
        memo.keep(&hashed, VARIANT, found.first(), boundaries);
        known
    }

    fn memo_for(states: usize) -> Memo {
        Memo::new(states * (Fold::default().weight() + size_of::<Entry>()))
    }

    #[test]
    fn one_state_follows_a_client_however_many_steps_it_rewrites() {
        for marked in 0..=2 {
            let memo = memo_for(1);
            let known: Vec<_> = (10..=14).map(|steps| send(&memo, 1, steps, marked)).collect();
            assert_eq!(known, [0, 8, 11 - marked, 12 - marked, 13 - marked]);
        }
    }

    #[test]
    fn client_that_begins_to_rewrite_is_followed_from_the_spare_state() {
        let memo = memo_for(10);
        let known = [(10, 0), (11, 0), (12, 1), (13, 1), (14, 1)].map(|(steps, marked)| send(&memo, 1, steps, marked));
        assert_eq!(known, [0, 8, 11, 11, 12]);
    }

    #[test]
    fn hits_are_lost_gradually_past_the_capacity() {
        let hit_percent = |conversations: u64| {
            let memo = memo_for(1000);
            let hits = |steps| (0..conversations).filter(|id| send(&memo, *id, steps, 0) > 0).count();
            (1..=8).map(hits).last().unwrap() as u64 * 100 / conversations
        };
        assert_eq!(hit_percent(1000), 100);
        assert!((65..90).contains(&hit_percent(1100)), "{}", hit_percent(1100));
        assert!((15..50).contains(&hit_percent(1500)), "{}", hit_percent(1500));
    }
}
