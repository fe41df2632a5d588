//! What exchanges share: per process, and per worker thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use http_body_util::Full;
use tokio_util::task::TaskTracker;

use super::body::Body;
use super::memory::MemoryBudget;
use super::run_halts::RunHalts;
use crate::config::Live;
use crate::conversation::Fingerprint;
use crate::egress::{Client, Connector};
use crate::engine::Engine;
use crate::store::Store;
use crate::telemetry::{self, Metrics};
use crate::wire::Stamp;

/// The state of the whole process.
pub struct Shared {
    pub config: Live,
    pub store: Arc<Store>,
    pub metrics: Arc<Metrics>,
    pub engine: Arc<Engine>,
    /// Filled only under `loopfuse run`.
    pub run_halts: RunHalts,
    /// For requests' bodies.
    pub request_memory: Arc<MemoryBudget>,
    /// For what is kept to inspect replies.
    pub reply_memory: Arc<MemoryBudget>,
    /// Connections and tunnels, which a drain waits for.
    pub tasks: TaskTracker,
    stamps: AtomicU64,
}

/// The state of one worker thread. Upstream connections are pooled per thread, so an exchange never changes threads.
pub struct Worker {
    pub shared: Arc<Shared>,
    pub client: Client<Body>,
    pub reviewer: Client<Full<Bytes>>,
}

impl Shared {
    pub fn new(config: Live, engine: Arc<Engine>) -> Arc<Self> {
        let (snapshot, store, metrics) = (config.load_full(), Arc::clone(&engine.store), Arc::clone(&engine.metrics));
        let limits = &snapshot.settings.limits;
        let for_replies = limits.buffered_bytes / 8 * 3;
        Arc::new(Self {
            request_memory: MemoryBudget::new(limits.buffered_bytes - for_replies, &metrics.buffered_bytes),
            reply_memory: MemoryBudget::new(for_replies, &metrics.buffered_bytes),
            tasks: TaskTracker::new(),
            stamps: AtomicU64::new(0),
            engine,
            run_halts: RunHalts::default(),
            config,
            store,
            metrics,
        })
    }

    /// A fresh id and the date, for something that the proxy writes.
    pub fn stamp(&self) -> Stamp {
        let id = self.store.process.then(Fingerprint(self.stamps.fetch_add(1, Ordering::Relaxed))).0;
        Stamp { id, unix_seconds: telemetry::now().unix_seconds() }
    }
}

impl Worker {
    pub fn new(shared: Arc<Shared>, connector: Connector) -> Self {
        Self { shared, client: Client::new(connector.clone()), reviewer: Client::new(connector) }
    }
}
