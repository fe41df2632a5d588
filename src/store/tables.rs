//! The kinds of record, with the bounds of each.

use std::sync::Arc;
use std::time::Duration;

use super::account::Account;
use super::chain::StoredChain;
use super::events::EventLog;
use super::orders::{Halt, JournalEntry, Stops};
use super::record::{Key, Kind};
use super::records::{AnyRecords, Records, Writers};
use super::run::{Proxied, StoredRun};
use super::scope::ScopeKeys;
use super::usage::SessionUsage;
use super::views::Views;
use crate::config::Config;
use crate::conversation::Fingerprint;
use crate::telemetry::Incident;

const MIB: usize = 1 << 20;
const DAY: Duration = Duration::from_hours(24);
/// The id in a table that has one record.
pub const ONLY: Fingerprint = Fingerprint(0);

/// Orders never lapse, and have room of their own, so that no amount of traffic can push one out.
pub const HALTS: Kind = Kind {
    name: "halt",
    memory_bytes: 8 * MIB,
    disk_bytes: 4 * MIB,
    redis_keys: Some(20_000),
    life: None,
    is_preloaded: true,
    is_busy: false,
    is_display_only: false,
};
pub const SCOPE_KEYS: Kind = Kind { name: "scope-keys", ..HALTS };
pub const STOPS: Kind = Kind { name: "stops", ..HALTS };
pub const JOURNAL: Kind = Kind { name: "order", redis_keys: Some(5000), ..HALTS };
/// The settings under `incidents` give these two their life, and incidents their room.
pub const EVENTS: Kind =
    Kind { name: "events", memory_bytes: 16 * MIB, disk_bytes: 64 * MIB, redis_keys: Some(50_000), ..HALTS };
pub const INCIDENTS: Kind = Kind { name: "incident", redis_keys: Some(5000), ..HALTS };
/// Sessions have room of their own, so that no number of conversations can push one out.
pub const SESSIONS: Kind = Kind {
    name: "session",
    memory_bytes: 8 * MIB,
    disk_bytes: 256 * MIB,
    redis_keys: Some(1_000_000),
    life: Some(DAY.saturating_mul(400)),
    is_preloaded: false,
    is_busy: true,
    is_display_only: false,
};
pub const CONVERSATIONS: Kind = Kind {
    name: "conversation",
    disk_bytes: 64 * MIB,
    redis_keys: Some(250_000),
    life: Some(DAY.saturating_mul(90)),
    ..SESSIONS
};
/// One for each owner and period, under an id that no scope key is part of.
pub const OWNERS: Kind = Kind { name: "owner", disk_bytes: 64 * MIB, life: Some(DAY.saturating_mul(62)), ..SESSIONS };
pub const USAGE: Kind = Kind {
    name: "usage",
    memory_bytes: 16 * MIB,
    disk_bytes: 12 * MIB,
    redis_keys: Some(20_000),
    life: Some(DAY),
    is_display_only: true,
    ..SESSIONS
};
pub const CHAINS: Kind =
    Kind { name: "chain", memory_bytes: 64 * MIB, disk_bytes: 0, redis_keys: None, life: Some(DAY), ..SESSIONS };

pub const RUNS: Kind = Kind { name: "run", disk_bytes: 64 * MIB, life: Some(DAY.saturating_mul(30)), ..CHAINS };
/// A hook may ask right after the request, so these go to disk at once.
pub const PROXIED: Kind = Kind { name: "proxied", memory_bytes: MIB, disk_bytes: MIB, is_busy: false, ..CHAINS };

/// Every record that this process has in memory.
pub struct Tables {
    pub(super) scope_keys: Records<ScopeKeys>,
    pub(super) stops: Records<Stops>,
    pub(super) halts: Records<Halt>,
    pub(super) journal: Records<JournalEntry>,
    pub events: Records<EventLog>,
    pub owners: Records<Account>,
    pub sessions: Records<Account>,
    pub conversations: Records<Account>,
    pub incidents: Records<Arc<Incident>>,
    pub chains: Records<StoredChain>,
    pub runs: Records<StoredRun>,
    pub(super) proxied: Records<Proxied>,
    pub usage: Records<SessionUsage>,
}

impl Tables {
    /// A process that `is_brief` reads only the orders at its start.
    pub(super) fn new(config: &Config, writers: &Writers, views: &Arc<Views>, is_brief: bool) -> Self {
        let is_preloaded = !is_brief;
        let (owners, unwritten) = (Records::new(OWNERS, writers), Writers::default());
        let writers = if config.store.is_private { &unwritten } else { writers };
        let (life, bytes) = (Some(config.incidents.max_age), config.incidents.max_bytes);
        let incidents = Kind { life, memory_bytes: bytes, disk_bytes: bytes, is_preloaded, ..INCIDENTS };
        let [of_keys, of_stops, of_incidents] = [(); 3].map(|()| Arc::clone(views));
        Self {
            scope_keys: Records::new(SCOPE_KEYS, writers).observed_by(move |keys| of_keys.set_keys(keys)),
            stops: Records::new(STOPS, writers).observed_by(move |stops| of_stops.set_stops(stops)),
            halts: Records::new(HALTS, writers),
            journal: Records::new(Kind { is_preloaded, ..JOURNAL }, writers),
            events: Records::new(Kind { life, is_preloaded, ..EVENTS }, writers),
            owners,
            sessions: Records::new(SESSIONS, writers),
            conversations: Records::new(CONVERSATIONS, writers),
            incidents: Records::new(incidents, writers)
                .observed_by(move |incident: &Arc<Incident>| of_incidents.add_incident(incident)),
            chains: Records::new(CHAINS, writers),
            runs: Records::new(RUNS, writers),
            proxied: Records::new(PROXIED, writers),
            usage: Records::new(USAGE, writers),
        }
    }

    /// In the order in which they are read and written: what stops traffic comes first.
    pub(super) fn all(&self) -> [&dyn AnyRecords; 13] {
        [
            &self.scope_keys,
            &self.stops,
            &self.halts,
            &self.journal,
            &self.events,
            &self.chains,
            &self.owners,
            &self.sessions,
            &self.conversations,
            &self.incidents,
            &self.runs,
            &self.proxied,
            &self.usage,
        ]
    }

    pub(super) fn named(&self, kind: &str) -> Option<&dyn AnyRecords> {
        self.all().into_iter().find(|table| table.kind().name == kind)
    }

    /// The key that is written as `text`, unless it is of a kind that this version does not know.
    pub(super) fn key(&self, text: &str) -> Option<Key> {
        let (kind, id) = text.split_once(':')?;
        Some(Key { kind: self.named(kind)?.kind().name, id: id.parse().ok()? })
    }
}
