//! A least-recently-used map that is bounded in bytes.

use std::hash::Hash;

use lru::LruCache;

/// What the map itself spends on an entry, roughly.
const ENTRY_OVERHEAD: usize = 96;

/// Forgets its least recently used entries once their weights add up to more than its budget.
pub struct Cache<K, V> {
    entries: LruCache<K, (V, usize), ahash::RandomState>,
    weight: usize,
    budget: usize,
}

impl<K: Hash + Eq, V> Cache<K, V> {
    pub fn new(budget: usize) -> Self {
        Self { entries: LruCache::unbounded_with_hasher(ahash::RandomState::new()), weight: 0, budget }
    }

    pub fn get(&mut self, key: &K) -> Option<&V> {
        self.entries.get(key).map(|(value, _)| value)
    }

    /// Stores `value`, which owns `bytes` of memory, and gives the keys that this pushed out. One that would fill the
    /// whole budget is among them.
    pub fn put(&mut self, key: K, value: V, bytes: usize) -> Vec<K> {
        self.take(&key);
        let (weight, mut forgotten) = (bytes + ENTRY_OVERHEAD, Vec::new());
        if weight > self.budget {
            return vec![key];
        }
        self.entries.put(key, (value, weight));
        self.weight += weight;
        while self.weight > self.budget
            && let Some((key, (_, weight))) = self.entries.pop_lru()
        {
            self.weight -= weight;
            forgotten.push(key);
        }
        forgotten
    }

    pub fn take(&mut self, key: &K) -> Option<V> {
        let (value, weight) = self.entries.pop(key)?;
        self.weight -= weight;
        Some(value)
    }

    /// Looks at a value without counting that as a use.
    pub fn peek(&self, key: &K) -> Option<&V> {
        self.entries.peek(key).map(|(value, _)| value)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.entries.iter_mut().map(|(_, (value, _))| value)
    }

    /// The entries, from the least recently used.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.entries.iter().rev().map(|(key, (value, _))| (key, value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(cache: &Cache<u32, ()>) -> Vec<u32> {
        cache.iter().map(|(key, ())| *key).collect()
    }

    #[test]
    fn the_least_recently_used_entries_make_room() {
        let mut cache = Cache::new(3 * (1000 + ENTRY_OVERHEAD));
        (1..=3).for_each(|key| drop(cache.put(key, (), 1000)));
        cache.get(&1);
        cache.put(4, (), 2000);
        assert_eq!(keys(&cache), [1, 4]);
    }

    #[test]
    fn an_oversized_value_evicts_only_the_one_it_replaces() {
        let mut cache = Cache::new(1000);
        cache.put(1, (), 10);
        cache.put(2, (), 10);
        cache.put(2, (), 1000);
        assert_eq!((keys(&cache), cache.weight), (vec![1], 10 + ENTRY_OVERHEAD));
    }
}
