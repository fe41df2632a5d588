//! Shares the store between replicas through Redis or Valkey, without ever making traffic depend on it.
//!
//! Each replica works from its own copy in memory, and follows the others' changes. After one missed timeout, requests
//! stop waiting for Redis until a background probe is answered in time. If Redis returns empty or from an older
//! snapshot, each replica writes back what it has.

mod keys;
mod outbox;
mod session;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{Client, Cmd, FromRedisValue, TlsCertificates};
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

use self::keys::{Keys, SHORT_LIFE};
use self::outbox::Outbox;
use super::chain::{ChainKey, StoredChain};
use super::ledger::{Account, AccountId};
use super::state::{Change, State};
use super::{OpenError, lock};
use crate::config;
use crate::conversation::Fingerprint;
use crate::telemetry::Metrics;

/// How long start-up waits to learn of stops and halts before it takes traffic without them.
const START_DEADLINE: Duration = Duration::from_secs(3);

/// The request path's end of the connection. A task in [`session`] keeps it alive.
pub struct Redis {
    client: Client,
    keys: Keys,
    /// The longest that a request waits.
    deadline: Duration,
    /// Set while Redis answers within the deadline. One miss clears it, so an outage costs one wait, not one each.
    responsive: Mutex<Option<MultiplexedConnection>>,
    /// The log's last word was that Redis is away.
    lamented: AtomicBool,
    outbox: Mutex<Outbox>,
    /// Wakes the task that empties the outbox.
    queued: Notify,
    /// Signals that the first attempt to catch up with the other replicas is over, whichever way it went.
    settled: Notify,
    metrics: Arc<Metrics>,
}

impl Redis {
    /// Starts to keep `state` in step with the other replicas, if `settings` name a server.
    pub async fn start(
        settings: &config::Store,
        state: &Arc<State>,
        metrics: &Arc<Metrics>,
    ) -> Result<Option<Arc<Self>>, OpenError> {
        let Some(url) = &settings.url else { return Ok(None) };
        let redis = Arc::new(Self {
            client: client(url.expose(), settings)?,
            keys: Keys::new(&settings.prefix),
            deadline: settings.timeout,
            responsive: Mutex::new(None),
            lamented: AtomicBool::new(false),
            outbox: Mutex::new(Outbox::new()),
            queued: Notify::new(),
            settled: Notify::new(),
            metrics: Arc::clone(metrics),
        });
        metrics.store_up(false);
        tokio::spawn(session::run(Arc::clone(&redis), Arc::clone(state)));
        _ = timeout(START_DEADLINE, redis.settled.notified()).await;
        Ok(Some(redis))
    }

    pub fn is_up(&self) -> bool {
        lock(&self.responsive).is_some()
    }

    pub fn share(&self, change: Change) {
        lock(&self.outbox).push_change(change);
        self.queued.notify_one();
    }

    pub fn share_account(&self, id: AccountId, account: &Account) {
        lock(&self.outbox).accounts.push(id, account);
        self.queued.notify_one();
    }

    pub async fn chain(&self, key: ChainKey) -> Option<StoredChain> {
        StoredChain::decode(&self.ask::<Option<Vec<u8>>>(&Cmd::get(self.keys.chain(key))).await??)
    }

    /// Queues the chain state. The future waits for the write while Redis is responsive.
    pub fn put_chain(self: &Arc<Self>, key: ChainKey, chain: StoredChain) -> impl Future<Output = ()> + use<> {
        let (receipt, written) = oneshot::channel();
        lock(&self.outbox).push_chain(key, chain, receipt);
        self.queued.notify_one();
        let redis = Arc::clone(self);
        async move {
            if redis.is_up() && timeout(redis.deadline, written).await.is_err() {
                redis.fail("a write missed store.timeout");
            }
        }
    }

    /// Whether this replica is the one to make a webhook delivery. In doubt it is: twice is better than never.
    pub async fn claim(&self, delivery: Fingerprint) -> bool {
        let mut command = Cmd::set(self.keys.claim(delivery), 1);
        self.ask(command.arg("NX").arg("EX").arg(SHORT_LIFE)).await.unwrap_or(true)
    }

    /// Waits until the outbox is empty, unless Redis is away.
    pub async fn flush(&self) {
        if self.is_up() {
            let (receipt, emptied) = oneshot::channel();
            lock(&self.outbox).push_flush(receipt);
            self.queued.notify_one();
            _ = emptied.await;
        }
    }

    async fn ask<T: FromRedisValue>(&self, command: &Cmd) -> Option<T> {
        let mut connection = lock(&self.responsive).clone()?;
        match timeout(self.deadline, command.query_async(&mut connection)).await {
            Ok(Ok(answer)) => return Some(answer),
            Ok(Err(error)) => self.fail(&error.to_string()),
            Err(_) => self.fail("a read missed store.timeout"),
        }
        None
    }

    fn succeed(&self, connection: &MultiplexedConnection) {
        let mut responsive = lock(&self.responsive);
        *responsive = Some(connection.clone());
        self.metrics.store_up(true);
        drop(responsive);
        if self.lamented.swap(false, Ordering::Relaxed) {
            tracing::info!("the shared store answers again");
        }
    }

    fn fail(&self, cause: &str) {
        let mut responsive = lock(&self.responsive);
        *responsive = None;
        self.metrics.store_up(false);
        drop(responsive);
        self.metrics.store_error();
        if !self.lamented.swap(true, Ordering::Relaxed) {
            tracing::warn!(cause, "the shared store is slow or gone; going on with this replica's own state");
        }
    }
}

/// The errors do not quote the URL, which may hold a password.
fn client(url: &str, settings: &config::Store) -> Result<Client, OpenError> {
    let plain = Client::open(url).map_err(|_| OpenError::Setting {
        key: "store.url",
        problem: "expected redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], or rediss:// for TLS".into(),
    })?;
    let Some(path) = &settings.ca_file else { return Ok(plain) };
    let bad_file = |problem: String| OpenError::Setting {
        key: "store.ca_file",
        problem: format!("cannot use {}: {problem}", path.display()),
    };
    let roots = std::fs::read(path).map_err(|error| bad_file(error.to_string()))?;
    Client::build_with_tls(url, TlsCertificates { client_tls: None, root_cert: Some(roots) })
        .map_err(|error| bad_file(error.to_string()))
}
