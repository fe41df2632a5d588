//! This process's copies of one kind of record, and which of them a place still lacks.

use std::sync::{Arc, Mutex};

use indexmap::IndexSet;
use tokio::sync::Notify;

use super::cache::Cache;
use super::lock;
use super::record::{Change, Key, Kind, Place, Record};
use crate::conversation::{Fingerprint, Moment};
use crate::telemetry;

/// For each [`Place`] that is in use, what wakes its writer.
pub type Writers = [Option<Arc<Notify>>; 2];

type Observer<V> = Box<dyn Fn(&V) + Send + Sync>;

pub struct Records<V> {
    kind: Kind,
    writers: Writers,
    observer: Option<Observer<V>>,
    inner: Mutex<Copies<V>>,
}

struct Copies<V> {
    entries: Cache<Fingerprint, Cached<V>>,
    /// For each place, the entries that it lacks. They keep their order, so that sessions which begin together share
    /// pages on disk.
    unwritten: [IndexSet<Fingerprint, ahash::RandomState>; 2],
    /// Every record is here, so one that is not does not exist.
    is_complete: bool,
}

struct Cached<V> {
    value: Option<V>,
    /// Every place has been asked for it, and its changes have been followed since.
    is_loaded: bool,
    changed_at: Moment,
}

/// Which places must be told of a change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tell {
    All,
    AllBut(Place),
    Nobody,
}

impl<V: Record> Records<V> {
    pub(super) fn new(kind: Kind, writers: &Writers) -> Self {
        let mut writers = writers.clone();
        writers[Place::Disk as usize].take_if(|_| kind.disk_bytes == 0);
        let inner = Copies {
            entries: Cache::new(kind.memory_bytes),
            unwritten: Default::default(),
            is_complete: kind.is_preloaded,
        };
        Self { kind, writers, observer: None, inner: Mutex::new(inner) }
    }

    /// Shows `observer` each value as it changes, wherever the change comes from.
    pub(super) fn observed_by(self, observer: impl Fn(&V) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Box::new(observer)), ..self }
    }

    pub fn key(&self, id: Fingerprint) -> Key {
        Key { kind: self.kind.name, id }
    }

    /// The key to load, if a place may know more about `id` than memory does.
    pub fn missing(&self, id: Fingerprint) -> Option<Key> {
        let mut inner = lock(&self.inner);
        let is_known = inner.is_complete || inner.entries.get(&id).is_some_and(|entry| entry.is_loaded);
        (!is_known && self.writers.iter().any(Option::is_some)).then(|| self.key(id))
    }

    /// Looks at the copy in memory.
    pub fn read<R>(&self, id: Fingerprint, look: impl FnOnce(&V) -> R) -> Option<R> {
        lock(&self.inner).entries.get(&id)?.value.as_ref().map(look)
    }

    pub fn get(&self, id: Fingerprint) -> Option<V> {
        self.read(id, V::clone)
    }

    /// What `select` makes of each record in memory.
    pub fn select<R>(&self, mut select: impl FnMut(Fingerprint, &V) -> Option<R>) -> Vec<R> {
        lock(&self.inner).entries.iter().filter_map(|(id, entry)| select(*id, entry.value.as_ref()?)).collect()
    }

    /// Works on a record, and has it written if `change` says that it has changed.
    pub fn edit(&self, id: Fingerprint, change: impl FnOnce(&mut Option<V>) -> bool) -> bool {
        self.update(id, Tell::All, |entry| change(&mut entry.value))
    }

    /// Merges `value` into the record, and says whether that changed it.
    pub fn merge(&self, id: Fingerprint, value: V) -> bool {
        self.edit(id, |record| merge_into(record, value))
    }

    /// The same for a value that outranks any that is stored, so that none needs to be loaded.
    pub fn replace(&self, id: Fingerprint, value: V) {
        self.update(id, Tell::All, |entry| {
            entry.is_loaded = true;
            merge_into(&mut entry.value, value)
        });
    }

    fn update(&self, id: Fingerprint, tell: Tell, change: impl FnOnce(&mut Cached<V>) -> bool) -> bool {
        let mut inner = lock(&self.inner);
        let absent = Cached { value: None, is_loaded: false, changed_at: Moment::default() };
        let mut entry = inner.entries.take(&id).unwrap_or(absent);
        let has_changed = change(&mut entry);
        if let (true, Some(observer), Some(value)) = (has_changed, &self.observer, &entry.value) {
            observer(value);
        }
        if has_changed && tell != Tell::Nobody {
            entry.changed_at = telemetry::now();
            for place in Place::ALL.into_iter().filter(|place| tell != Tell::AllBut(*place)) {
                self.queue(&mut inner, place, id);
            }
        }
        if entry.value.is_some() || !inner.is_complete {
            let weight = entry.value.as_ref().map_or(size_of::<V>(), V::weight);
            for forgotten in inner.entries.put(id, entry, weight) {
                inner.is_complete = false;
                inner.unwritten.iter_mut().for_each(|ids| _ = ids.swap_remove(&forgotten));
            }
        }
        has_changed
    }

    fn queue(&self, inner: &mut Copies<V>, place: Place, id: Fingerprint) {
        let Some(writer) = &self.writers[place as usize] else { return };
        inner.unwritten[place as usize].insert(id);
        if !self.kind.is_display_only && (place == Place::Redis || !self.kind.is_busy) {
            writer.notify_one();
        }
    }
}

fn merge_into<V: Record>(record: &mut Option<V>, value: V) -> bool {
    if let Some(record) = record {
        return record.merge(value);
    }
    *record = Some(value);
    true
}

/// A table of any kind, as the links to the places see it.
pub trait AnyRecords: Send + Sync {
    fn kind(&self) -> Kind;
    fn is_kept_in(&self, place: Place) -> bool;
    /// Whether a change to the record must be fetched.
    fn is_followed(&self, id: Fingerprint) -> bool;
    /// Follows the record from now on, and notes whether it `is_loaded`.
    fn follow(&self, id: Fingerprint, is_loaded: bool);
    /// Has each record loaded again before its next use, since changes to it may have been missed.
    fn distrust(&self);
    /// Merges a stored copy into memory.
    fn take_in(&self, id: Fingerprint, json: &str, tell: Tell) -> serde_json::Result<()>;
    fn mark_unwritten(&self, place: Place, id: Fingerprint);
    fn changed_since(&self, since: Moment) -> Vec<Fingerprint>;
    fn take_unwritten(&self, place: Place) -> Vec<Fingerprint>;
    /// The write of a record to `place`, which may have the last word.
    fn change(&self, id: Fingerprint, place: Place, has_last_word: bool) -> Option<Change>;
}

impl<V: Record> AnyRecords for Records<V> {
    fn kind(&self) -> Kind {
        self.kind
    }

    fn is_kept_in(&self, place: Place) -> bool {
        self.writers[place as usize].is_some()
    }

    fn is_followed(&self, id: Fingerprint) -> bool {
        self.kind.is_preloaded || lock(&self.inner).entries.peek(&id).is_some()
    }

    fn follow(&self, id: Fingerprint, is_loaded: bool) {
        self.update(id, Tell::Nobody, |entry| {
            entry.is_loaded |= is_loaded;
            false
        });
    }

    fn distrust(&self) {
        lock(&self.inner).entries.values_mut().for_each(|entry| entry.is_loaded = false);
    }

    fn take_in(&self, id: Fingerprint, json: &str, tell: Tell) -> serde_json::Result<()> {
        let value = serde_json::from_str(json)?;
        self.update(id, tell, |entry| merge_into(&mut entry.value, value));
        Ok(())
    }

    fn mark_unwritten(&self, place: Place, id: Fingerprint) {
        let mut inner = lock(&self.inner);
        if inner.entries.peek(&id).is_some() {
            self.queue(&mut inner, place, id);
        }
    }

    fn changed_since(&self, since: Moment) -> Vec<Fingerprint> {
        lock(&self.inner).entries.iter().filter(|(_, entry)| entry.changed_at >= since).map(|(id, _)| *id).collect()
    }

    fn take_unwritten(&self, place: Place) -> Vec<Fingerprint> {
        std::mem::take(&mut lock(&self.inner).unwritten[place as usize]).into_iter().collect()
    }

    fn change(&self, id: Fingerprint, place: Place, has_last_word: bool) -> Option<Change> {
        let ours = lock(&self.inner).entries.peek(&id)?.value.clone()?;
        let combine = move |stored: Option<&str>| {
            let mut value = ours.clone();
            // A copy that makes no sense is replaced.
            if let Some(mut theirs) = stored.and_then(|json| serde_json::from_str::<V>(json).ok()) {
                theirs.merge(value);
                value = theirs;
            }
            if has_last_word {
                value.confirm(place);
            }
            serde_json::to_string(&value)
        };
        Some(Change { key: self.key(id), kind: self.kind, combine: Box::new(combine) })
    }
}
