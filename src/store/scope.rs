//! The secret keys that turn a caller's credential into the scope of its stored state.
//!
//! Replicas use the key that Redis was given first. One that has served traffic before it learnt of that key has stored
//! things under its own, so former keys are kept, and what is stored under them still counts. Its conversation
//! ids change at that moment.

use serde::{Deserialize, Serialize};

use super::record::{Place, Record};
use crate::conversation::Moment;
use crate::telemetry;

/// The key in use and the latest former ones. Each costs every request a hash.
const MAX_KEYS: usize = 8;

/// From the key in use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ScopeKeys(Vec<ScopeKey>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct ScopeKey {
    text: String,
    made: Moment,
    /// When Redis made it the key of all replicas.
    shared: Option<Moment>,
}

impl ScopeKeys {
    pub fn one(text: String, made: Moment, shared: Option<Moment>) -> Self {
        Self(vec![ScopeKey { text, made, shared }])
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|key| key.text.as_str())
    }
}

impl Record for ScopeKeys {
    fn merge(&mut self, Self(others): Self) -> bool {
        let (before, mut seen) = (self.clone(), ahash::AHashSet::new());
        self.0.extend(others);
        self.0.sort_by_key(|key| (key.shared.is_none(), key.shared, key.made, key.text.clone()));
        self.0.retain(|key| seen.insert(key.text.clone()));
        while self.0.len() > MAX_KEYS {
            self.0.remove(1);
        }
        *self != before
    }

    fn confirm(&mut self, place: Place) {
        if let (Place::Redis, Some(first)) = (place, self.0.first_mut()) {
            first.shared.get_or_insert_with(telemetry::now);
        }
    }
}
