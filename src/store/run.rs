//! What lasts of a run between the events of its agent's hook, each of which is served by another process.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Store;
use super::record::{Key, Record, keep_greater};
use crate::conversation::{Fingerprint, Moment};
use crate::policy::Activity;

/// How often at most the proxy writes that it still serves a session.
const PROXIED_EVERY: Duration = Duration::from_secs(5);

/// It holds no message text.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredRun {
    /// The time of its latest event.
    pub at: Moment,
    /// The time of its first event. A session that is followed afresh is a new conversation.
    pub began: Moment,
    pub turn_began: Moment,
    pub model: String,
    /// Kept as JSON, since a record is read several times on its way to disk, and a long run's fold is large.
    pub fold: Option<Arc<RawValue>>,
    pub activity: Activity,
    /// The calls that were denied since the last one that ran, and in how many replies they came.
    pub denied_calls: Vec<Fingerprint>,
    pub denied_replies: u32,
    /// Its latest incidents.
    pub incidents: Vec<Fingerprint>,
    /// The user has been told that a model has no price.
    pub knows_of_price: bool,
    /// Absent until the log has been looked at.
    pub charged: Option<Charged>,
}

/// How much of an agent's log has been charged.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Charged {
    /// The hash of its path.
    pub file: Fingerprint,
    pub bytes: u64,
    /// Earlier calls are copies from another session, or were made without the hook.
    pub since: Moment,
    /// The latest calls, each with the tokens of output that it has been charged for.
    pub replies: Vec<(Fingerprint, u64)>,
}

impl Record for StoredRun {
    fn merge(&mut self, other: Self) -> bool {
        keep_greater(self, other, |record| record.at)
    }

    fn weight(&self) -> usize {
        size_of::<Self>() + self.fold.as_ref().map_or(0, |fold| fold.get().len())
    }
}

/// When a proxy last served an agent that may also have the hook.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Proxied(Moment);

impl Record for Proxied {
    fn merge(&mut self, other: Self) -> bool {
        keep_greater(self, other, |Proxied(at)| *at)
    }
}

impl Store {
    /// Tells hooks that a proxy serves the agent that goes by `name`.
    pub fn mark_proxied(&self, name: &str, now: Moment) {
        let id = Fingerprint::of(name);
        if self.tables.proxied.get(id).is_none_or(|Proxied(at)| now.since(at) >= PROXIED_EVERY) {
            self.tables.proxied.merge(id, Proxied(now));
        }
    }

    /// The record behind [`Self::is_proxied`].
    pub fn proxied_key(&self, name: &str) -> Key {
        self.tables.proxied.key(Fingerprint::of(name))
    }

    /// Whether a proxy has served the agent that goes by `name`, `since` a moment.
    pub fn is_proxied(&self, name: &str, since: Moment) -> bool {
        self.tables.proxied.get(Fingerprint::of(name)).is_some_and(|Proxied(at)| at >= since.before(PROXIED_EVERY))
    }
}
