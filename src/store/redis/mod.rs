//! Shares the records between replicas, without ever making traffic depend on Redis.
//!
//! On each connection a replica first reads, since a Redis that is full or read-only still has its stops and halts. Then
//! it gives Redis whatever that lacks: after an outage, a restart, a flush or a return to an older snapshot alike.

mod connection;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use redis::{Client, TlsCertificates};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

pub use self::connection::{Address, LONG_LIFE, Redis};
use super::disk::Disk;
use super::link::{BATCH, Backend as _, Link, RETRY};
use super::migrations;
use super::record::{Key, Place};
use super::records::AnyRecords;
use super::tables::HALTS;
use crate::config;
use crate::conversation::Moment;
use crate::egress::{BoxError, bad_file};

/// How long start-up waits to learn of stops and halts before it takes traffic without them.
pub const START_DEADLINE: Duration = Duration::from_secs(3);
/// How often the keys of what never lapses are given a new life.
const RENEWAL: Duration = Duration::from_hours(1);

/// Keeps `link` connected until the runtime ends, and waits a moment at most for its first attempt.
pub async fn start(link: Arc<Link<Redis>>, disk: Option<Arc<Link<Disk>>>, address: Address) {
    let tried = Arc::new(Notify::new());
    let task = Task { link, disk, address, tried: Arc::clone(&tried) };
    tokio::spawn(async move {
        loop {
            let Err(fault) = task.connected().await;
            task.link.lose(&fault);
            task.tried.notify_one();
            sleep(RETRY / 2).await;
        }
    });
    _ = timeout(START_DEADLINE, tried.notified()).await;
}

struct Task {
    link: Arc<Link<Redis>>,
    disk: Option<Arc<Link<Disk>>>,
    address: Address,
    tried: Arc<Notify>,
}

impl Task {
    async fn connected(&self) -> Result<Infallible, BoxError> {
        let redis = Arc::new(Redis::connect(&self.address).await?);
        self.link.catch_up(&redis).await?;
        // A store that shares no orders would lose those that it imported.
        let shares_orders = self.link.tables().any(|table| table.kind().name == HALTS.name);
        let earlier_version =
            if shares_orders { migrations::from_redis(&redis, &self.address.prefix).await? } else { None };
        let sharing = async {
            if let Some((rows, done)) = earlier_version
                && self.link.import(&rows).await?
            {
                redis.ask::<()>(&done).await?;
            }
            // Each record that has changed here has a time, and one that was only read has none.
            self.link.tables().for_each(|table| send_again(table, redis.synced_until.max(Moment(1))));
            self.renew();
            self.link.written().await;
            self.tried.notify_one();
            while !self.share_disk(redis.synced_until).await {
                sleep(RETRY).await;
            }
            redis.is_synced.store(true, Ordering::Relaxed);
            loop {
                sleep(RENEWAL).await;
                self.renew();
            }
        };
        tokio::select! {
            never = self.link.keep_writing(&redis) => match never {},
            fault = self.link.keep_reading(&redis) => fault,
            fault = sharing => fault,
        }
    }

    fn renew(&self) {
        let lasting = self.link.tables().filter(|table| table.kind().life.is_none());
        lasting.for_each(|table| send_again(table, Moment::default()));
    }

    /// Gives Redis what has changed on disk since a moment, and says whether that worked.
    async fn share_disk(&self, since: Moment) -> bool {
        let Some(link) = &self.disk else { return true };
        let Some(disk) = link.backend() else { return false };
        for kind in link.tables().map(AnyRecords::kind).collect::<Vec<_>>() {
            let Ok(ids) = disk.list(kind, since).await else { return false };
            for batch in ids.chunks(BATCH) {
                let keys: Vec<_> = batch.iter().map(|id| Key { kind: kind.name, id: *id }).collect();
                let Ok(rows) = disk.read(&keys).await else { return false };
                if matches!(self.link.import(&rows).await, Ok(false)) {
                    return false;
                }
            }
        }
        true
    }
}

fn send_again(table: &dyn AnyRecords, since: Moment) {
    for id in table.changed_since(since) {
        table.mark_unwritten(Place::Redis, id);
    }
}

/// The errors do not quote the URL, which may hold a password.
pub fn client(url: &str, settings: &config::Store) -> Result<Client, BoxError> {
    let expected = "store.url: expected redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], or rediss:// for TLS";
    let plain = Client::open(url).map_err(|_| expected)?;
    let Some(path) = &settings.ca_file else { return Ok(plain) };
    let roots = std::fs::read(path).map_err(|error| bad_file("store.ca_file", path, error))?;
    Client::build_with_tls(url, TlsCertificates { client_tls: None, root_cert: Some(roots) })
        .map_err(|error| bad_file("store.ca_file", path, error))
}
