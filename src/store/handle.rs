//! The store as the engine and the front ends use it. Reads are from memory, and writes leave it off the request's path.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ring::hmac;
use serde::Serialize;
use tokio::sync::watch;
use tokio::time::timeout;

use super::disk::Disk;
use super::events::EventLog;
use super::link::{Link, Waiter};
use super::orders::{HaltedCaller, session_halt_id};
use super::record::{Key, Missing, Place};
use super::records::AnyRecords as _;
use super::redis::Redis;
use super::tables::Tables;
use super::views::Views;
use super::{Checkpoints, Stops};
use crate::conversation::{ConversationId, Fingerprint, Moment, Position, Scope};
use crate::policy::StoredEvent;
use crate::telemetry::Webhooks;

/// How long an operator's order waits for the disk.
const SAVE_DEADLINE: Duration = Duration::from_secs(2);
/// How long shutdown waits for queued writes and webhooks.
const FLUSH_DEADLINE: Duration = Duration::from_secs(3);

/// Which store is in use, and whether it answers in time.
#[derive(Debug, Serialize)]
pub struct Health {
    kind: &'static str,
    up: bool,
}

/// Everything that outlives a request. Its methods may be called from any thread and runtime.
pub struct Store {
    pub tables: Arc<Tables>,
    pub webhooks: Webhooks,
    /// Random, to tell this process's writes, shares and requests from others'.
    pub process: Fingerprint,
    pub(super) views: Arc<Views>,
    pub(super) disk: Option<Arc<Link<Disk>>>,
    pub(super) redis: Option<Arc<Link<Redis>>>,
    pub(super) checkpoints: Option<Checkpoints>,
    pub(super) incident_life: Duration,
    /// When every place was last asked for its sessions.
    pub(super) sessions_listed: Mutex<Moment>,
}

impl Store {
    /// The keyed hashes of a credential, which keep callers' state apart and cannot be turned back into a key: the one in
    /// use, and those under which state was stored before.
    pub fn scopes(&self, credential: &[u8]) -> (Scope, Vec<Scope>) {
        let keys = self.views.keys.load();
        let mut scopes = keys.iter().map(|key| Scope(Fingerprint::of(hmac::sign(key, credential))));
        (scopes.next().unwrap_or_default(), scopes.collect())
    }

    /// The emergency stops, now and as they change.
    pub fn stops(&self) -> watch::Receiver<Stops> {
        self.views.stops.subscribe()
    }

    /// Reads `keys` into memory from the disk and from Redis, for `store.timeout` at most.
    pub async fn load(&self, keys: &[Key]) {
        self.load_for(Waiter::Request, keys).await;
    }

    /// Calls `ask` until it misses no record. It is given the keys that have been loaded for it.
    pub async fn with_records<T>(&self, mut ask: impl FnMut(&[Key]) -> Result<T, Missing>) -> T {
        let mut loaded = Vec::new();
        loop {
            let Missing(keys) = match ask(&loaded) {
                Ok(answer) => return answer,
                Err(missing) => missing,
            };
            self.load(&keys).await;
            loaded.extend(keys);
        }
    }

    /// Loads `keys` for an operator, who may ask for thousands and can wait. Says whether it worked.
    pub async fn load_without_deadline(&self, keys: &[Key]) -> bool {
        self.load_for(Waiter::Operator, keys).await
    }

    async fn load_for(&self, waiter: Waiter, keys: &[Key]) -> bool {
        let follow = |is_loaded| {
            for (table, key) in keys.iter().filter_map(|key| Some((self.tables.named(key.kind)?, key))) {
                table.follow(key.id, is_loaded);
            }
        };
        // A change that is announced during the reads must not be passed over.
        follow(false);
        let from_disk = async { if let Some(disk) = &self.disk { disk.load(keys, waiter).await } else { true } };
        let from_redis = async { if let Some(redis) = &self.redis { redis.load(keys, waiter).await } else { true } };
        let is_loaded = tokio::join!(from_disk, from_redis) == (true, true);
        follow(is_loaded);
        is_loaded
    }

    /// The events of the conversation `id`, from the oldest.
    pub fn events(&self, id: ConversationId) -> Vec<StoredEvent> {
        self.tables.events.read(id.0, EventLog::to_vec).unwrap_or_default()
    }

    /// Adds an event, unless the conversation has it already.
    pub fn add_event(&self, id: ConversationId, event: StoredEvent, now: Moment) {
        self.tables.events.merge(id.0, EventLog::one(event, now));
    }

    /// The event that would release the conversation `id` at a position. Its round counts the earlier ones.
    pub fn next_release(&self, id: ConversationId, at: Position) -> StoredEvent {
        StoredEvent::release(at, &self.events(id))
    }

    /// Whether an operator's halt stands over the conversation or the session with this id.
    pub fn is_halted(&self, id: Fingerprint) -> bool {
        self.tables.halts.read(id, |halt| halt.held) == Some(true)
    }

    /// Whether an operator has halted the session `name`, for everyone or for this `owner`.
    pub fn is_session_halted(&self, name: &str, owner: &str) -> bool {
        [None, Some(owner)].into_iter().any(|owner| self.is_halted(session_halt_id(name, owner)))
    }

    /// Whether an operator has halted a conversation that was seen with this credential and this session, or with none.
    pub fn has_halted_conversation(&self, credential: Scope, session: Option<&str>) -> bool {
        let caller = Some(HaltedCaller::new(credential, session));
        !self.tables.halts.select(|_, halt| (halt.held && halt.caller == caller).then_some(())).is_empty()
    }

    /// Waits a moment at most for the changes so far, and says whether they are on disk.
    pub async fn save(&self) -> bool {
        let Some(disk) = &self.disk else { return false };
        timeout(SAVE_DEADLINE, disk.written()).await.unwrap_or(false)
    }

    /// Waits, for `store.timeout` at most, until other replicas can read the changes so far.
    pub async fn shared(&self) {
        if let Some(redis) = self.redis.as_ref().filter(|redis| redis.is_up()) {
            redis.in_time(async { Ok(redis.written().await) }).await;
        }
    }

    /// Whether a restart would find everything again.
    pub fn is_saved(&self) -> bool {
        self.disk.as_ref().is_some_and(|disk| disk.is_up())
    }

    /// The checkpoints, if they are turned on.
    pub fn checkpoints(&self) -> Option<&Checkpoints> {
        self.checkpoints.as_ref()
    }

    /// Whether other replicas write to it too, so that a read may lag.
    pub fn is_shared(&self) -> bool {
        self.tables.conversations.is_kept_in(Place::Redis)
    }

    /// Which store this is, and whether it answers in time.
    pub fn health(&self) -> Health {
        match &self.redis {
            Some(redis) => Health { kind: "redis", up: redis.is_up() },
            None => Health { kind: "embedded", up: true },
        }
    }

    /// Waits a few seconds at most for queued records, checkpoints and webhooks.
    pub async fn flush(&self) {
        let to_redis = async {
            if let Some(redis) = self.redis.as_ref().filter(|redis| redis.is_up()) {
                redis.written().await;
                // The disk learns what Redis has counted.
                self.save().await;
            }
        };
        let to_disk = async {
            if self.is_saved() {
                self.save().await;
            }
            if let Some(checkpoints) = &self.checkpoints {
                checkpoints.flush().await;
            }
        };
        if timeout(FLUSH_DEADLINE, async { tokio::join!(to_redis, to_disk, self.webhooks.flush()) }).await.is_err() {
            tracing::warn!("stopping with checkpoints, shared state or webhooks still queued");
        }
    }
}
