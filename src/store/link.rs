//! Keeps memory and one place alike: writes what has changed here, and fetches what others have changed there.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep, timeout};

use super::lock;
use super::record::{Change, Key, Kind, Place, Row};
use super::records::{AnyRecords, Tell};
use super::tables::Tables;
use crate::conversation::{Fingerprint, Moment};
use crate::egress::BoxError;
use crate::telemetry::{self, Metrics};

/// The most records in one read or write, so that a backlog does not delay the requests behind it.
pub const BATCH: usize = 256;
/// How long the changes of busy records are gathered, and how often the disk is asked for others' changes.
pub const TICK: Duration = Duration::from_millis(200);
/// The pause before what has failed is tried again.
pub const RETRY: Duration = Duration::from_millis(500);
/// How long the changes of records that are only displayed are gathered for the disk. Other processes still see them
/// within a second.
const SLOW_TICK: Duration = Duration::from_millis(600);
/// Announcements are not kept for long, so after a longer wait for them everything is read again.
const NEWS_LAST: Duration = Duration::from_secs(10);
/// How often in a row a write may lose to other replicas' before whoever waits for it is told.
const MAX_CONFLICTS: usize = 100;

/// Who waits for a read. Only a request has a deadline.
#[derive(Clone, Copy)]
pub enum Waiter {
    Request,
    Operator,
}

/// A connection to a place.
pub trait Backend: Send + Sync + 'static {
    const PLACE: Place;

    /// The records of one kind that have changed since a moment, from the oldest change.
    fn list(&self, kind: Kind, since: Moment) -> impl Future<Output = Result<Vec<Fingerprint>, BoxError>> + Send;
    /// Those of `keys` that exist. With none, it is a probe.
    fn read(&self, keys: &[Key]) -> impl Future<Output = Result<Vec<Row>, BoxError>> + Send;
    /// Makes and announces each change in one step, and gives the results. One that met another writer's is left out.
    /// With `is_awaited`, they are to outlast a loss of power.
    fn write(&self, changes: Vec<Change>, is_awaited: bool) -> impl Future<Output = Result<Vec<Row>, BoxError>> + Send;
    /// Waits a moment at most, and gives the keys that others have announced since the last time.
    fn news(&self) -> impl Future<Output = Result<Vec<String>, BoxError>> + Send;
}

pub struct Link<B> {
    tables: Arc<Tables>,
    metrics: Arc<Metrics>,
    /// The longest that a request waits.
    deadline: Duration,
    has_last_word: bool,
    /// Set while requests may ask it.
    backend: Mutex<Option<Arc<B>>>,
    refuses_writes: AtomicBool,
    is_outage_logged: AtomicBool,
    wake: Arc<Notify>,
    /// Told whether the next write worked.
    receipts: Mutex<Vec<oneshot::Sender<bool>>>,
}

impl<B: Backend> Link<B> {
    pub fn new(
        tables: &Arc<Tables>,
        metrics: &Arc<Metrics>,
        deadline: Duration,
        has_last_word: bool,
        wake: Arc<Notify>,
    ) -> Arc<Self> {
        let (tables, metrics) = (Arc::clone(tables), Arc::clone(metrics));
        let (backend, refuses_writes, is_outage_logged, receipts) = Default::default();
        Arc::new(Self {
            tables,
            metrics,
            deadline,
            has_last_word,
            backend,
            refuses_writes,
            is_outage_logged,
            wake,
            receipts,
        })
    }

    /// Whether it answers in time, and takes writes.
    pub fn is_up(&self) -> bool {
        self.backend().is_some() && !self.refuses_writes.load(Ordering::Relaxed)
    }

    pub fn backend(&self) -> Option<Arc<B>> {
        lock(&self.backend).clone()
    }

    pub fn tables(&self) -> impl Iterator<Item = &dyn AnyRecords> {
        self.tables.all().into_iter().filter(|table| table.is_kept_in(B::PLACE))
    }

    /// Reads `keys` into memory, and says whether that worked in time.
    pub async fn load(&self, keys: &[Key], waiter: Waiter) -> bool {
        let is_here = |key: &Key| self.tables.named(key.kind).is_some_and(|table| table.is_kept_in(B::PLACE));
        let keys: Vec<_> = keys.iter().copied().filter(is_here).collect();
        let Some(backend) = self.backend() else { return keys.is_empty() };
        let fetch = self.fetch(&backend, &keys, false);
        match waiter {
            Waiter::Request => keys.is_empty() || self.in_time(fetch).await.is_some(),
            Waiter::Operator => fetch.await.is_ok(),
        }
    }

    /// The records of one kind that have changed since a moment, if the place answers.
    pub async fn list(&self, kind: Kind, since: Moment) -> Option<Vec<Fingerprint>> {
        self.backend()?.list(kind, since).await.ok()
    }

    /// Waits for `work` until the deadline. After one miss no request waits for Redis, until a probe is answered in
    /// time. The disk is always asked, since it may be the only place that knows of a spent budget.
    pub async fn in_time<T>(&self, work: impl Future<Output = Result<T, BoxError>>) -> Option<T> {
        let outcome = timeout(self.deadline, work).await.unwrap_or_else(|_| Err("it missed store.timeout".into()));
        match &outcome {
            Err(fault) if B::PLACE == Place::Redis => self.lose(fault),
            Err(_) => self.metrics.store_errors.inc(),
            Ok(_) => {}
        }
        outcome.ok()
    }

    /// Waits until the changes so far have been tried, and says whether they were written.
    pub async fn written(&self) -> bool {
        let (receipt, outcome) = oneshot::channel();
        {
            let mut receipts = lock(&self.receipts);
            receipts.retain(|receipt| !receipt.is_closed());
            receipts.push(receipt);
        }
        self.wake.notify_one();
        outcome.await.unwrap_or(false)
    }

    /// Takes in `rows` from elsewhere, and says whether they have all been written here.
    pub async fn import(&self, rows: &[Row]) -> Result<bool, BoxError> {
        let mut is_written = true;
        for batch in rows.chunks(BATCH) {
            self.take_in(batch, Tell::All)?;
            for row in batch {
                self.mark_unwritten(row.key);
            }
            is_written = is_written && self.written().await;
        }
        Ok(is_written)
    }

    /// Reads all that no request is to wait for, and has the rest read again when it is next used.
    pub async fn catch_up(&self, backend: &Arc<B>) -> Result<(), BoxError> {
        for table in self.tables() {
            let kind = table.kind();
            let ids = if kind.is_preloaded { backend.list(kind, Moment::default()).await? } else { Vec::new() };
            let keys: Vec<_> = ids.into_iter().map(|id| Key { kind: kind.name, id }).collect();
            self.fetch(backend, &keys, false).await?;
            table.distrust();
        }
        self.set_backend(Some(Arc::clone(backend)), None);
        Ok(())
    }

    /// Follows others' changes, until that fails.
    pub async fn keep_reading(&self, backend: &Arc<B>) -> Result<Infallible, BoxError> {
        let mut heard_at = telemetry::now();
        loop {
            let news = backend.news().await?;
            let is_followed = |key: &Key| {
                self.tables.named(key.kind).is_some_and(|table| table.is_kept_in(B::PLACE) && table.is_followed(key.id))
            };
            let keys: ahash::AHashSet<_> =
                news.iter().filter_map(|text| self.tables.key(text)).filter(is_followed).collect();
            self.fetch(backend, &Vec::from_iter(keys), true).await?;
            if telemetry::now().since(heard_at) > NEWS_LAST {
                self.catch_up(backend).await?;
            }
            heard_at = telemetry::now();
            if B::PLACE == Place::Redis && (news.is_empty() || self.backend().is_none()) {
                self.probe(backend).await?;
            }
        }
    }

    async fn probe(&self, backend: &Arc<B>) -> Result<(), BoxError> {
        let began = Instant::now();
        backend.read(&[]).await?;
        if began.elapsed() <= self.deadline {
            self.set_backend(Some(Arc::clone(backend)), None);
        } else {
            self.lose(&"a probe missed store.timeout".into());
        }
        Ok(())
    }

    /// What `is_news` on the disk may be another process's, which Redis lacks. The rest was there to be shared before.
    async fn fetch(&self, backend: &B, keys: &[Key], is_news: bool) -> Result<(), BoxError> {
        let tell = if is_news || B::PLACE == Place::Redis { Tell::AllBut(B::PLACE) } else { Tell::Nobody };
        for batch in keys.chunks(BATCH) {
            match self.take_in(&backend.read(batch).await?, tell) {
                // Redis cannot be mended by moving a file away, so its other records must still be of use.
                Err(_) if B::PLACE == Place::Redis => self.metrics.store_errors.inc(),
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// Takes in every row that makes sense, and names one that does not.
    fn take_in(&self, rows: &[Row], tell: Tell) -> Result<(), BoxError> {
        let outcomes = rows.iter().filter_map(|Row { key, json }| {
            let outcome = self.tables.named(key.kind)?.take_in(key.id, json, tell);
            outcome.err().map(|error| format!("{key} makes no sense: {error}"))
        });
        outcomes.max().map_or(Ok(()), |problem| Err(problem.into()))
    }

    /// Writes changes as they come. Those that come during one write make up the next.
    pub async fn keep_writing(&self, backend: &B) -> Infallible {
        let mut slow_tick = Instant::now();
        loop {
            let receipts = std::mem::take(&mut *lock(&self.receipts));
            let is_awaited = !receipts.is_empty();
            let is_all_due = is_awaited || B::PLACE == Place::Redis || slow_tick.elapsed() >= SLOW_TICK;
            if is_all_due {
                slow_tick = Instant::now();
            }
            let outcome = self.write_all(backend, is_awaited, is_all_due).await;
            if !matches!(outcome, Ok(0)) {
                self.refuses_writes.store(outcome.is_err(), Ordering::Relaxed);
                self.report(outcome.as_ref().err());
            }
            for receipt in receipts {
                _ = receipt.send(outcome.is_ok());
            }
            if outcome.is_ok() {
                _ = timeout(TICK, self.wake.notified()).await;
            } else {
                sleep(RETRY).await;
            }
        }
    }

    /// Gives the number of writes. Whatever is not written stays queued, however this ends.
    async fn write_all(&self, backend: &B, is_awaited: bool, is_all_due: bool) -> Result<usize, BoxError> {
        let of_table = |table: &dyn AnyRecords| {
            let kind = table.kind().name;
            table.take_unwritten(B::PLACE).into_iter().map(move |id| Key { kind, id })
        };
        let due = self.tables().filter(|table| is_all_due || !table.kind().is_display_only);
        let keys: VecDeque<_> = due.flat_map(of_table).collect();
        let mut left = scopeguard::guard(keys, |keys| keys.into_iter().for_each(|key| self.mark_unwritten(key)));
        let (mut writes, mut conflicts) = (0, 0);
        // An earlier write may not have been made to last.
        while !left.is_empty() || (is_awaited && writes == 0 && B::PLACE == Place::Disk) {
            let count = left.len().min(BATCH);
            let change = |key: &Key| self.tables.named(key.kind)?.change(key.id, B::PLACE, self.has_last_word);
            let changes: Vec<_> = left.iter().take(count).filter_map(change).collect();
            let mut tried: ahash::AHashSet<_> = changes.iter().map(|change| change.key).collect();
            let rows = backend.write(changes, is_awaited && count == left.len()).await?;
            self.take_in(&rows, Tell::AllBut(B::PLACE))?;
            for row in &rows {
                tried.remove(&row.key);
            }
            conflicts += usize::from(!tried.is_empty());
            left.drain(..count);
            left.extend(tried);
            writes += 1;
            if conflicts > MAX_CONFLICTS {
                return Err("other replicas keep changing the same records".into());
            }
        }
        Ok(writes)
    }

    pub fn mark_unwritten(&self, key: Key) {
        if let Some(table) = self.tables.named(key.kind) {
            table.mark_unwritten(B::PLACE, key.id);
        }
    }

    /// Stops requests from waiting for the place.
    pub fn lose(&self, fault: &BoxError) {
        self.set_backend(None, Some(fault));
    }

    fn set_backend(&self, backend: Option<Arc<B>>, fault: Option<&BoxError>) {
        *lock(&self.backend) = backend;
        self.report(fault);
    }

    /// Tells the metrics how things stand, and the log if that is news.
    fn report(&self, fault: Option<&BoxError>) {
        let is_up = self.is_up();
        match B::PLACE {
            Place::Disk => self.metrics.record_up.set(is_up.into()),
            Place::Redis => self.metrics.store_up.set(is_up.into()),
        }
        if is_up && self.is_outage_logged.swap(false, Ordering::Relaxed) {
            match B::PLACE {
                Place::Disk => tracing::info!("the record is being written again"),
                Place::Redis => tracing::info!("the shared store answers again"),
            }
        }
        let Some(cause) = fault else { return };
        self.metrics.store_errors.inc();
        match (B::PLACE, self.is_outage_logged.swap(true, Ordering::Relaxed)) {
            (Place::Disk, false) => tracing::error!(
                %cause,
                "cannot use the record; stops, halts, incidents and budgets will not outlast a restart until this is mended"
            ),
            (Place::Redis, false) => {
                tracing::warn!(%cause, "the shared store is slow or gone; going on with this replica's own state");
            }
            (_, true) => {}
        }
    }
}
