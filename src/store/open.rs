//! Opens the store: the state folder, Redis, and the tasks that keep memory in step with both.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::disk::{self, Disk};
use super::link::{Link, RETRY};
use super::records::{AnyRecords, Writers};
use super::redis::{self, Address, START_DEADLINE};
use super::scope::ScopeKeys;
use super::tables::{ONLY, Tables};
use super::views::Views;
use super::{Checkpoints, Store, folder, migrations};
use crate::config::Config;
use crate::conversation::{Fingerprint, Moment};
use crate::egress::BoxError;
use crate::telemetry::{self, Metrics, Webhooks};

/// The file with the folder's own scope key.
const SCOPE_KEY: &str = "scope-key";

/// How long a brief process waits for the disk. It has nothing in memory to go on with.
const BRIEF_DEADLINE: Duration = Duration::from_secs(3);

/// Why the store does not start without the file at `path`.
pub(super) fn unreadable(path: &Path, cause: &BoxError) -> BoxError {
    let advice = "Move the file away, or set another store.dir, to start without them";
    format!("cannot read {}, which may hold stops, halts and spent budgets: {cause}. {advice}", path.display()).into()
}

impl Store {
    /// A store that keeps nothing beyond this process, and tells nobody of anything.
    pub fn in_memory(config: &Config, metrics: &Arc<Metrics>) -> Self {
        let store = Self::new(config, metrics, &Writers::default(), Fingerprint::default(), false);
        store.tables.scope_keys.merge(ONLY, ScopeKeys::one(String::new(), Moment::default(), None));
        store
    }

    fn new(config: &Config, metrics: &Arc<Metrics>, writers: &Writers, process: Fingerprint, is_brief: bool) -> Self {
        let views = Arc::new(Views::new(Arc::clone(metrics)));
        Self {
            tables: Arc::new(Tables::new(config, writers, &views, is_brief)),
            views,
            disk: None,
            redis: None,
            webhooks: Webhooks::none(metrics),
            checkpoints: None,
            incident_life: config.incidents.max_age,
            sessions_listed: Mutex::default(),
            process,
        }
    }

    /// Opens the store and starts its tasks on the current runtime. A Redis that does not answer and a disk that takes
    /// no writes are no errors.
    pub async fn open(config: &Config, metrics: &Arc<Metrics>) -> Result<Arc<Self>, BoxError> {
        Self::start(config, metrics, false).await
    }

    /// The same for a process that lives for milliseconds. It loads only what it is asked for, and follows no changes.
    pub async fn open_briefly(config: &Config, metrics: &Arc<Metrics>) -> Result<Arc<Self>, BoxError> {
        Self::start(config, metrics, true).await
    }

    /// Ends a brief use. There may be no other process to remove old records.
    pub async fn close_briefly(&self) {
        self.flush().await;
        if let Some(disk) = self.disk.as_ref().and_then(|link| link.backend()) {
            _ = disk.prune_if_due().await;
        }
    }

    async fn start(config: &Config, metrics: &Arc<Metrics>, is_brief: bool) -> Result<Arc<Self>, BoxError> {
        let (settings, state_dir) = (&config.store, config.store.state_dir());
        let client = settings.url.as_ref().map(|url| redis::client(url.expose(), settings)).transpose()?;
        let writers = [state_dir.is_some(), client.is_some()].map(|is_used| is_used.then(Arc::<Notify>::default));
        let mut store = Self::new(config, metrics, &writers, Fingerprint::of(folder::random_secret()?), is_brief);
        let [disk_writer, redis_writer] = writers;
        if let (Some(dir), Some(wake)) = (&state_dir, disk_writer) {
            // Once this signal has a handler, a limit on file size fails the write in place of killing the process.
            drop(signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?);
            let deadline = if is_brief { BRIEF_DEADLINE } else { settings.timeout };
            let link = Link::new(&store.tables, metrics, deadline, client.is_none(), wake);
            open_disk(&link, dir, store.process, is_brief).await?;
            if !settings.is_private {
                migrations::from_folder(dir, &link).await?;
            }
            store.disk = Some(link);
        }
        let key_file = state_dir.as_ref().filter(|_| !settings.is_private).map(|dir| dir.join(SCOPE_KEY));
        let own_key =
            key_file.and_then(|path| folder::lasting_secret(&path).ok()).map_or_else(folder::random_secret, Ok)?;
        metrics.store_up.set(client.is_none().into());
        if let (Some(client), Some(wake)) = (client, redis_writer) {
            let (prefix, deadline, process) = (settings.prefix.clone(), settings.timeout, store.process);
            let link = store.redis.insert(Link::new(&store.tables, metrics, deadline, true, wake));
            let address = Address { client, prefix, deadline, process, folder: Fingerprint::of(&own_key) };
            redis::start(Arc::clone(link), store.disk.clone(), address).await;
        }
        if store.tables.scope_keys.get(ONLY).is_none() {
            store.tables.scope_keys.merge(ONLY, ScopeKeys::one(own_key, telemetry::now(), None));
            _ = timeout(START_DEADLINE, store.shared()).await;
        }
        if config.checkpoints.enabled && !is_brief {
            let dir = state_dir.ok_or("checkpoints need a state folder: set store.dir")?;
            store.checkpoints = Some(Checkpoints::start(&dir, &config.checkpoints, Arc::clone(metrics))?);
        }
        let arbiter = store.redis.clone();
        store.webhooks = Webhooks::start(config, metrics, move |delivery| claim(arbiter.clone(), delivery))?;
        Ok(Arc::new(store))
    }
}

/// Reads the record in `dir`, and keeps `link` going until the runtime ends.
async fn open_disk(link: &Arc<Link<Disk>>, dir: &Path, process: Fingerprint, is_brief: bool) -> Result<(), BoxError> {
    let disk = Arc::new(Disk::new(dir, process, link.tables().map(AnyRecords::kind).collect()));
    let read = async {
        disk.prepare().await;
        if !is_brief {
            disk.check().await?;
            disk.skip_news().await?;
        }
        link.catch_up(&disk).await
    };
    read.await.map_err(|cause| unreadable(&dir.join(disk::FILE), &cause))?;
    let (writer, reader, shared_disk) = (Arc::clone(link), Arc::clone(link), Arc::clone(&disk));
    tokio::spawn(async move { writer.keep_writing(&shared_disk).await });
    if !is_brief {
        tokio::spawn(follow(reader, disk));
    }
    Ok(())
}

/// Takes in what other processes write, until the runtime ends.
async fn follow(link: Arc<Link<Disk>>, disk: Arc<Disk>) {
    loop {
        let Err(fault) = link.keep_reading(&disk).await;
        link.lose(&fault);
        sleep(RETRY).await;
        while link.catch_up(&disk).await.is_err() {
            sleep(RETRY).await;
        }
    }
}

/// Two replicas may reach the same rung before they hear of each other, so Redis picks the one that announces it. In
/// doubt this one does: twice is better than never.
async fn claim(link: Option<Arc<Link<redis::Redis>>>, delivery: Fingerprint) -> bool {
    let Some((redis, link)) = link.and_then(|link| Some((link.backend()?, link))) else { return true };
    link.in_time(redis.claim(delivery)).await.unwrap_or(true)
}
