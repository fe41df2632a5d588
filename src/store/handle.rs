//! The store as the proxy uses it. Reads are local, and writes reach Redis off the request's path.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use rustix::process::Signal;
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::cache::Cache;
use super::chain::{CHAIN_BYTES, ChainKey, StoredChain};
use super::conversations::session_id;
use super::database::Database;
use super::ledger::Ledger;
use super::redis::Redis;
use super::scope::ScopeKey;
use super::state::{Change, State};
use super::stop::StopSwitch;
use super::{Aftermath, Checkpoints, RunHalts, Stops, Stored, lock, random_secret};
use crate::config::Config;
use crate::conversation::{ConversationId, Fingerprint, Position, Scope, StepNumber};
use crate::detect::Rung;
use crate::egress::TlsError;
use crate::policy::{ChainState, EventKind, Order, StoredEvent};
use crate::telemetry::{IncidentStatus, Metrics, Report, Spend, Timestamp, Webhooks};

/// How long shutdown waits for queued writes and webhooks.
const FLUSH_DEADLINE: Duration = Duration::from_secs(3);

/// The pause before a stop that could not be saved is tried again.
const SAVE_PAUSE: Duration = Duration::from_secs(2);

/// Why the store cannot start. A Redis that does not answer is no such reason.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot read the emergency stop from {}: {cause}. Make it readable, or delete it or set another store.dir to start without a stop", path.display())]
    Stops { path: PathBuf, cause: io::Error },
    #[error("cannot read incidents and halts from {}: {cause}. Move the file away to start without them", path.display())]
    Record { path: PathBuf, cause: String },
    #[error("checkpoints need a state folder: set store.dir")]
    NoFolder,
    #[error("{key}: {problem}")]
    Setting { key: &'static str, problem: String },
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("cannot start the store: {0}")]
    System(#[from] io::Error),
}

/// Which store is in use, and whether it answers in time.
#[derive(Debug, Serialize)]
pub struct Health {
    kind: &'static str,
    up: bool,
}

/// What a restart would find again.
#[derive(Debug, Serialize)]
pub struct Saved {
    stops: bool,
    /// Incidents, halts and releases.
    record: bool,
}

/// Everything that outlives a request. Its methods may be called from any thread and runtime.
pub struct Store {
    pub(super) state: Arc<State>,
    chains: Mutex<Cache<ChainKey, StoredChain>>,
    pub(super) redis: Option<Arc<Redis>>,
    /// Filled only under `loopfuse run`.
    pub run_halts: RunHalts,
    pub webhooks: Webhooks,
    /// Random, to tell this process's share of a loop's cost from other replicas'.
    process: Fingerprint,
    checkpoints: Option<Checkpoints>,
}

impl Store {
    /// Opens the store and starts its tasks on the current runtime.
    pub async fn open(config: &Config, metrics: Arc<Metrics>) -> Result<Arc<Self>, OpenError> {
        let state_dir = config.store.state_dir();
        if state_dir.is_some() {
            // Once this signal has a handler, a limit on file size fails the write in place of killing the process.
            drop(signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?);
        }
        let stop = StopSwitch::open(state_dir.as_deref(), Arc::clone(&metrics))?;
        let process = Fingerprint::of(random_secret()?);
        let ledger = Ledger::new(process, config.limits.conversations);
        let state = Arc::new(State::new(ScopeKey::open(state_dir.as_deref())?, stop, ledger, &config.incidents));
        if let Some(dir) = &state_dir {
            let database = Database::start(dir, &config.incidents, &state, &metrics)?;
            state.database.get_or_init(|| database);
            tokio::spawn(keep_stops_saved(Arc::downgrade(&state)));
        }
        let checkpoints = match (config.checkpoints.enabled, state_dir) {
            (true, Some(dir)) => Some(Checkpoints::start(&dir, &config.checkpoints, Arc::clone(&metrics))?),
            (true, None) if !config.store.ephemeral => return Err(OpenError::NoFolder),
            _ => None,
        };
        let redis = Redis::start(&config.store, &state, &metrics).await?;
        if redis.is_none() {
            metrics.store_up(true);
        }
        let arbiter = redis.clone();
        let webhooks = Webhooks::start(config, &metrics, move |delivery| claim(arbiter.clone(), delivery))?;
        let chains = Mutex::new(Cache::new(CHAIN_BYTES));
        Ok(Arc::new(Self { state, chains, redis, run_halts: RunHalts::default(), webhooks, process, checkpoints }))
    }

    /// The keyed hash of a credential, which keeps callers' state apart and cannot be turned back into a key.
    pub fn scope(&self, credential: Option<&[u8]>) -> Scope {
        self.state.key.scope(credential.unwrap_or_default())
    }

    /// The emergency stops, now and as they change.
    pub fn stops(&self) -> watch::Receiver<Stops> {
        self.state.stop.watch()
    }

    /// What is stored about the conversation `id` of `sessions`, also under its id in version 1 of the stored formats.
    pub fn stored<'a>(
        &self,
        id: ConversationId,
        id_v1: ConversationId,
        sessions: impl IntoIterator<Item = &'a str>,
    ) -> Stored {
        let mut conversations = lock(&self.state.conversations);
        let mut events = conversations.events_of(id).to_vec();
        if id_v1 != id {
            events.extend_from_slice(conversations.events_of(id_v1));
        }
        let order = if sessions.into_iter().any(|name| conversations.is_halted(session_id(name))) {
            Order::HaltSession
        } else if id_v1 != id && conversations.is_halted(id_v1.0) {
            Order::Halt
        } else if !conversations.is_halted(id.0) {
            Order::None
        } else if events.iter().any(|event| event.kind == EventKind::SingledOut) {
            Order::HaltOneRun
        } else {
            Order::Halt
        };
        Stored { events, order }
    }

    /// The event that releases the loops across the conversations of `session`. Its round counts the earlier ones.
    pub fn next_release_of(&self, session: Fingerprint) -> StoredEvent {
        StoredEvent::release(Position::default(), lock(&self.state.conversations).events_of(ConversationId(session)))
    }

    /// Whether an operator halted every conversation of the session `name`.
    pub fn is_session_halted(&self, name: &str) -> bool {
        lock(&self.state.conversations).is_halted(session_id(name))
    }

    /// Adds an event, unless the conversation has it already.
    pub fn add_event(&self, id: ConversationId, event: StoredEvent) {
        let new = lock(&self.state.conversations).add_event(id, &event);
        if new {
            self.share(Change::Event(id, event));
        }
    }

    /// The state stored under a provider's id. Redis is asked only if it may know better, and within its deadline.
    pub async fn chain(&self, scope: Scope, id: &str) -> Option<ChainState> {
        let key = ChainKey::new(scope, id);
        let local = lock(&self.chains).get(&key).cloned();
        if let Some(redis) = &self.redis
            && local.as_ref().is_none_or(|chain| chain.mutable)
            && let Some(shared) = redis.chain(key).await
            && local.as_ref().is_none_or(|chain| chain.at < shared.at)
        {
            lock(&self.chains).put(key, shared.clone(), shared.weight());
            return Some(shared.state);
        }
        local.map(|chain| chain.state)
    }

    /// Stores `state` under a provider's id, here at once. The future waits, up to the deadline, until other replicas
    /// can read it too; they come to it even if the future is dropped. `mutable` says that the id will be reused.
    pub fn put_chain(
        &self,
        scope: Scope,
        id: &str,
        state: ChainState,
        mutable: bool,
    ) -> impl Future<Output = ()> + Send + use<> {
        let key = ChainKey::new(scope, id);
        let mut chains = lock(&self.chains);
        let at = Timestamp::now().after(chains.get(&key).map(|last| last.at).unwrap_or_default());
        let chain = StoredChain::new(state, mutable, at);
        let written = self.redis.as_ref().map(|redis| redis.put_chain(key, chain.clone()));
        let bytes = chain.weight();
        chains.put(key, chain, bytes);
        async move {
            if let Some(written) = written {
                written.await;
            }
        }
    }

    /// Opens or updates the incident of this loop. Says whether the rung is new to it, and then queues the webhooks.
    pub fn report(&self, report: Report) -> bool {
        let rung = report.rung;
        let changed = lock(&self.state.incidents).report(report, Timestamp::now());
        let Some((incident, new_rung)) = changed else { return false };
        if new_rung {
            self.webhooks.announce(&incident, rung);
        }
        self.share(Change::Incident(incident));
        new_rung
    }

    /// Adds a reply to what the loop of incident `id` has used.
    pub fn charge(&self, id: Fingerprint, spend: Spend) {
        let charged = lock(&self.state.incidents).edit(id, |incident| incident.charge(self.process, spend));
        if let Some(incident) = charged {
            self.share(Change::Incident(incident));
        }
    }

    /// The id of the conversation's latest incident, if that is halted.
    pub fn halted_incident(&self, conversation: ConversationId) -> Option<Fingerprint> {
        let incidents = lock(&self.state.incidents);
        let latest = incidents.get(incidents.latest_of(conversation)?)?;
        (latest.status == IncidentStatus::Halted).then_some(latest.id)
    }

    /// Tells the incident `id` what `step` shows. True once, and only for a loop that recovered without reaching a halt.
    pub fn close(&self, id: Fingerprint, step: StepNumber, after: Aftermath) -> bool {
        let closed = lock(&self.state.incidents).close(id, step, after, Timestamp::now());
        let Some(incident) = closed else { return false };
        let recovered = incident.status == IncidentStatus::Recovered && incident.action != Rung::Halt;
        self.share(Change::Incident(incident));
        recovered
    }

    /// Waits a moment at most for the changes so far, and says whether they are on disk.
    pub async fn save(&self) -> bool {
        match self.state.database.get() {
            Some(database) => database.save().await,
            None => false,
        }
    }

    /// What a restart would find again.
    pub fn saved(&self) -> Saved {
        Saved { stops: self.state.stop.is_saved(), record: self.state.database.get().is_some_and(Database::is_up) }
    }

    /// The checkpoints, if they are turned on.
    pub fn checkpoints(&self) -> Option<&Checkpoints> {
        self.checkpoints.as_ref()
    }

    /// Whether other replicas write to it too, so that a read may lag.
    pub fn is_shared(&self) -> bool {
        self.redis.is_some()
    }

    /// Which store this is, and whether it answers in time.
    pub fn health(&self) -> Health {
        match &self.redis {
            Some(redis) => Health { kind: "redis", up: redis.is_up() },
            None => Health { kind: "embedded", up: true },
        }
    }

    /// Waits a few seconds at most for queued checkpoints, Redis writes and webhooks.
    pub async fn flush(&self) {
        let all = async {
            if self.saved().record {
                self.save().await;
            }
            if let Some(checkpoints) = &self.checkpoints {
                checkpoints.flush().await;
            }
            if let Some(redis) = &self.redis {
                redis.flush().await;
            }
            self.webhooks.flush().await;
        };
        if tokio::time::timeout(FLUSH_DEADLINE, all).await.is_err() {
            tracing::warn!("stopping with checkpoints, shared state or webhooks still queued");
        }
    }

    pub(super) fn share(&self, change: Change) {
        if let Some(redis) = &self.redis {
            redis.share(change.clone());
        }
        self.state.keep(change);
    }
}

async fn keep_stops_saved(state: Weak<State>) {
    loop {
        tokio::time::sleep(SAVE_PAUSE).await;
        let Some(state) = state.upgrade() else { return };
        state.stop.catch_up().await;
    }
}

/// Two replicas may reach the same rung before they hear of each other, so Redis picks the one that announces it.
async fn claim(redis: Option<Arc<Redis>>, delivery: Fingerprint) -> bool {
    match redis {
        Some(redis) => redis.claim(delivery).await,
        None => true,
    }
}
