//! The one kind of thing that is stored: a key and its current value.

use std::fmt;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::conversation::Fingerprint;

/// A value that has copies in memory, on disk and in Redis, each of which may be the first to change.
pub trait Record: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Takes in another copy, and says whether that changed anything. Copies may come in any order, and twice.
    fn merge(&mut self, other: Self) -> bool;

    /// Roughly the bytes that it occupies in memory.
    fn weight(&self) -> usize {
        size_of::<Self>()
    }

    /// What is done to it in one step with its write to the `place` that has the last word.
    fn confirm(&mut self, _place: Place) {}
}

/// The merge of a record whose later copy is the one with the greater `key`.
pub fn keep_greater<T, K: Ord>(ours: &mut T, theirs: T, key: impl Fn(&T) -> K) -> bool {
    let is_greater = key(&theirs) > key(ours);
    if is_greater {
        *ours = theirs;
    }
    is_greater
}

/// Where records go from memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Disk,
    Redis,
}

impl Place {
    pub const ALL: [Self; 2] = [Self::Disk, Self::Redis];
}

/// How the records of one table are kept. Past a bound, those that have been unchanged longest go.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    /// The start of each key.
    pub name: &'static str,
    pub memory_bytes: usize,
    /// With 0 they are not written to disk.
    pub disk_bytes: usize,
    /// With `None` they cannot be listed in Redis, and only their life bounds them.
    pub redis_keys: Option<usize>,
    /// How long one outlasts its last change. With `None`, for as long as any replica runs.
    pub life: Option<Duration>,
    /// They are read at start-up and then followed, so that no request waits for one.
    pub is_preloaded: bool,
    /// They change with every call, so their changes are gathered for a moment before the disk gets them.
    pub is_busy: bool,
    /// No verdict depends on them, so their changes are gathered for Redis too, and for longer for the disk.
    pub is_display_only: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub kind: &'static str,
    pub id: Fingerprint,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind, self.id)
    }
}

/// Records that are not in memory. The front end loads them, and asks again.
#[derive(Debug)]
pub struct Missing(pub Vec<Key>);

impl Missing {
    /// Fails if any of `keys` is not among those that have been `loaded` for this call.
    pub fn check(keys: impl IntoIterator<Item = Key>, loaded: &[Key]) -> Result<(), Self> {
        let keys: Vec<_> = keys.into_iter().filter(|key| !loaded.contains(key)).collect();
        if keys.is_empty() { Ok(()) } else { Err(Self(keys)) }
    }
}

/// A record in its stored form.
#[derive(Clone, Debug)]
pub struct Row {
    pub key: Key,
    pub json: String,
}

/// Gives the JSON to store in place of the one that is there.
pub type Combine = Box<dyn Fn(Option<&str>) -> serde_json::Result<String> + Send + Sync>;

/// A record on its way to a place.
pub struct Change {
    pub key: Key,
    pub kind: Kind,
    pub combine: Combine,
}
