//! The names of the keys in Redis, how long they live, and how long the streams grow.

use crate::conversation::Fingerprint;
use crate::store::chain::ChainKey;
use crate::store::state::Change;

/// Part of every key, so that builds with different formats can share a server.
const VERSION: &str = "v1";

/// The seconds for which a chain state or a webhook claim is kept.
pub const SHORT_LIFE: i64 = 24 * 60 * 60;
/// The seconds for which everything else outlives the last replica.
pub const LONG_LIFE: i64 = 30 * SHORT_LIFE;

/// The log of one kind of change. Each has its own, so that a frequent kind cannot push out a rare one.
#[derive(Clone, Copy)]
pub enum Stream {
    Orders,
    Events,
    Incidents,
    Accounts,
}

impl Stream {
    pub const ALL: [Self; 4] = [Self::Orders, Self::Events, Self::Incidents, Self::Accounts];

    pub fn of(change: &Change) -> Self {
        match change {
            Change::Order(..) | Change::Journal(_) => Self::Orders,
            Change::Event(..) => Self::Events,
            Change::Incident(_) => Self::Incidents,
            Change::Account(..) => Self::Accounts,
        }
    }

    /// About how many entries Redis keeps.
    pub fn length(self) -> usize {
        match self {
            Self::Orders => 20_000,
            Self::Events | Self::Accounts => 50_000,
            Self::Incidents => 5_000,
        }
    }
}

pub struct Keys(String);

impl Keys {
    pub fn new(prefix: &str) -> Self {
        Self(format!("{prefix}:{VERSION}"))
    }

    pub fn scope_key(&self) -> String {
        format!("{}:scope-key", self.0)
    }

    /// A random value that changes when Redis loses its data.
    pub fn epoch(&self) -> String {
        format!("{}:epoch", self.0)
    }

    pub fn stops(&self) -> String {
        format!("{}:stops", self.0)
    }

    pub fn stream(&self, stream: Stream) -> String {
        let name = match stream {
            Stream::Orders => "holds",
            Stream::Events => "marks",
            Stream::Incidents => "incidents",
            Stream::Accounts => "totals",
        };
        format!("{}:{name}", self.0)
    }

    pub fn chain(&self, key: ChainKey) -> String {
        format!("{}:link:{}:{}", self.0, key.scope, key.id)
    }

    pub fn claim(&self, delivery: Fingerprint) -> String {
        format!("{}:webhook:{delivery}", self.0)
    }
}
