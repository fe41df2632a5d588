//! What exchanges share: per process, and per worker thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use tokio_util::task::TaskTracker;

use super::body::Body;
use super::memory::MemoryBudget;
use crate::config::Live;
use crate::conversation::Fingerprint;
use crate::detect::{Recurrence, Scratchpad, Succession};
use crate::egress::{Client, Connector, ReviewerClient};
use crate::policy::{Fold, contain};
use crate::store::{Activities, Memo, Reviews, Store, Table};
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
    pub activities: Activities,
    /// For each agent of a session, its histories so far.
    pub recurrences: Table<Recurrence>,
    /// The callers whose reply to a single message has been an action, and whether they went on to show it as a step.
    pub acting_callers: Table<bool>,
    /// The replies to those callers' messages.
    pub scratchpads: Table<Scratchpad>,
    pub reviews: Reviews,
    /// For each session, its conversations so far.
    pub successions: Table<Succession>,
    /// For requests' bodies.
    pub request_memory: Arc<MemoryBudget>,
    /// For what is kept to inspect replies.
    pub reply_memory: Arc<MemoryBudget>,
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
    pub reviewer: ReviewerClient,
}

impl Shared {
    pub fn new(Context { config, store, metrics }: Context, instance: Fingerprint) -> Self {
        let snapshot = config.load_full();
        let limits = &snapshot.settings.limits;
        let for_replies = limits.buffered_bytes / 8 * 3;
        Self {
            memo: Memo::new(limits.memo_bytes),
            no_steps: Arc::default(),
            activities: Activities::new(limits.conversations),
            recurrences: Table::new(limits.conversations),
            acting_callers: Table::new(limits.conversations),
            scratchpads: Table::new(limits.conversations),
            reviews: Reviews::new(limits.conversations),
            successions: Table::new(limits.conversations),
            request_memory: MemoryBudget::new(limits.buffered_bytes - for_replies, &metrics),
            reply_memory: MemoryBudget::new(for_replies, &metrics),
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

    /// The result of `inspect`, or `None` if it panics, which is counted and costs no more than that inspection.
    pub fn unless_panic<T>(&self, inspect: impl FnOnce() -> T) -> Option<T> {
        let result = contain(inspect);
        if result.is_none() {
            self.metrics.uninspected("panic");
        }
        result
    }

    /// A fresh id and the date, for something that the proxy writes.
    pub fn stamp(&self) -> Stamp {
        let id = self.instance.then(Fingerprint(self.stamps.fetch_add(1, Ordering::Relaxed))).0;
        Stamp { id, unix_seconds: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() }
    }
}

impl Worker {
    pub fn new(shared: Arc<Shared>, connector: Connector) -> Self {
        Self { shared, client: Client::new(connector.clone()), reviewer: ReviewerClient::new(connector) }
    }
}
