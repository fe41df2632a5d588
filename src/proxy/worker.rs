//! What exchanges share: per process, and per worker thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use tokio_util::task::TaskTracker;

use super::allowance::Allowance;
use super::body::Body;
use super::pace::Lineage;
use crate::config::Live;
use crate::conversation::Fingerprint;
use crate::egress::{Client, Connector};
use crate::policy::{Activity, Fold};
use crate::store::{Memo, Store, Table};
use crate::telemetry::Metrics;
use crate::wire::Stamp;

/// What the proxy is given to work with.
pub struct Context {
    /// The config in force.
    pub config: Live,
    /// State that outlives a request.
    pub store: Arc<Store>,
    /// Where everything is counted.
    pub metrics: Arc<Metrics>,
}

/// The state of the whole process.
pub struct Shared {
    pub config: Live,
    pub store: Arc<Store>,
    pub metrics: Arc<Metrics>,
    pub memo: Memo,
    /// The state of every history that has no step yet.
    pub no_steps: Arc<Fold>,
    pub activity: Table<Activity>,
    pub lineages: Table<Lineage>,
    /// For requests' bodies.
    pub request_memory: Arc<Allowance>,
    /// For what is kept to inspect replies.
    pub reply_memory: Arc<Allowance>,
    /// Connections and tunnels, which a drain waits for.
    pub tasks: TaskTracker,
    /// Random, to know a request that came from this very process.
    pub instance: Fingerprint,
    stamps: AtomicU64,
    started: Instant,
}

/// The state of one worker thread. Upstream connections are pooled per thread, so an exchange never changes threads.
pub struct Worker {
    pub shared: Arc<Shared>,
    pub client: Client<Body>,
    pub connector: Connector,
}

impl Shared {
    pub fn new(Context { config, store, metrics }: Context, instance: Fingerprint) -> Self {
        let snapshot = config.load_full();
        let limits = &snapshot.settings.limits;
        let for_replies = limits.buffered_bytes / 8 * 3;
        Self {
            memo: Memo::new(limits.memo_bytes),
            no_steps: Arc::default(),
            activity: Table::new(limits.conversations),
            lineages: Table::new(limits.conversations),
            request_memory: Allowance::new(limits.buffered_bytes - for_replies, &metrics),
            reply_memory: Allowance::new(for_replies, &metrics),
            tasks: TaskTracker::new(),
            stamps: AtomicU64::new(0),
            started: Instant::now(),
            instance,
            config,
            store,
            metrics,
        }
    }

    /// The time, in the form that the pure layers take.
    pub fn now(&self) -> Duration {
        self.started.elapsed()
    }

    /// A fresh id and the date, for something that the proxy writes.
    pub fn stamp(&self) -> Stamp {
        let id = self.instance.then(Fingerprint(self.stamps.fetch_add(1, Ordering::Relaxed))).0;
        Stamp { id, unix_seconds: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() }
    }
}

impl Worker {
    pub fn new(shared: Arc<Shared>, connector: Connector) -> Self {
        Self { shared, client: connector.client(), connector }
    }
}
