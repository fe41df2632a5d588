//! Keeps incidents, stored events, orders and accounts across a restart. A thread of its own writes them, so no request waits.

mod file;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use self::file::{Fault, File, Key, Row};
use super::state::{Change, State};
use super::{OpenError, lock};
use crate::config;
use crate::telemetry::{Metrics, Timestamp};

const FILE: &str = "record.redb";
/// The rows that may wait for the disk. Beyond it, only operators' orders are taken.
const MAX_WAITING: usize = 10_000;
/// The pause before a failed write is tried again.
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// How often old rows are removed. It is sooner once an eighth of `incidents.max_bytes` has been written.
const PRUNE_INTERVAL: Duration = Duration::from_mins(10);
/// How long an operator's order waits for the disk.
const SAVE_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Waiting {
    rows: HashMap<Key, Row>,
    /// Told whether the next write worked.
    receipts: Vec<oneshot::Sender<bool>>,
    /// The time of the latest row. Each gets a later one, so that they are read back in order.
    micros: u64,
}

impl Waiting {
    fn add(&mut self, key: Key, row: Row) {
        let is_order = matches!(row.change, Change::Order(..));
        if is_order || self.rows.len() < MAX_WAITING || self.rows.contains_key(&key) {
            self.rows.insert(key, row);
        }
    }

    /// Puts rows that could not be written under those that have come since.
    fn put_back(&mut self, earlier: HashMap<Key, Row>) {
        for (key, row) in std::mem::replace(&mut self.rows, earlier) {
            self.add(key, row);
        }
    }
}

/// The request path's end of the database.
pub struct Database {
    waiting: Arc<Mutex<Waiting>>,
    is_up: Arc<AtomicBool>,
    wake: SyncSender<()>,
}

impl Database {
    /// Reads the database in `folder` into `state`, and starts to write. A file that makes no sense is an error, since
    /// it may stand for a halt. A disk that is full or cannot be written is not: the writer keeps trying.
    pub fn start(
        folder: &Path,
        bounds: &config::Incidents,
        state: &Arc<State>,
        metrics: &Arc<Metrics>,
    ) -> Result<Self, OpenError> {
        let (wake, woken) = mpsc::sync_channel(1);
        let database = Self { waiting: Arc::default(), is_up: Arc::new(AtomicBool::new(true)), wake };
        let mut writer = Writer {
            path: folder.join(FILE),
            file: None,
            unread_into: Some(Arc::downgrade(state)),
            bounds: bounds.clone(),
            pruned_at: None,
            written: 0,
            waiting: Arc::clone(&database.waiting),
            is_up: Arc::clone(&database.is_up),
            metrics: Arc::clone(metrics),
        };
        match writer.write(&HashMap::new()) {
            Err(Fault::Unreadable(cause)) => return Err(OpenError::Record { path: writer.path, cause }),
            outcome => writer.note(&outcome),
        }
        std::thread::Builder::new().name("record".into()).spawn(move || writer.run(&woken))?;
        Ok(database)
    }

    /// Queues a change.
    pub fn keep(&self, change: Change) {
        let mut row = Row { change, micros: 0 };
        let key = row.key();
        let mut waiting = lock(&self.waiting);
        waiting.micros = (waiting.micros + 1).max(Timestamp::now().0 * 1000);
        row.micros = if let Change::Incident(one) = &row.change { one.updated_at.0 * 1000 } else { waiting.micros };
        waiting.add(key, row);
        drop(waiting);
        _ = self.wake.try_send(());
    }

    /// Waits a moment at most for what is queued, and says whether it is on disk.
    pub async fn save(&self) -> bool {
        let (receipt, saved) = oneshot::channel();
        lock(&self.waiting).receipts.push(receipt);
        _ = self.wake.try_send(());
        matches!(tokio::time::timeout(SAVE_DEADLINE, saved).await, Ok(Ok(true)))
    }

    /// Whether the latest write worked.
    pub fn is_up(&self) -> bool {
        self.is_up.load(Ordering::Relaxed)
    }
}

struct Writer {
    path: PathBuf,
    /// Closed after a failure, since redb takes no more writes until it is opened again.
    file: Option<File>,
    /// Where the rows go, until they have been read.
    unread_into: Option<Weak<State>>,
    bounds: config::Incidents,
    pruned_at: Option<Instant>,
    /// The weight of the rows written since then.
    written: usize,
    waiting: Arc<Mutex<Waiting>>,
    is_up: Arc<AtomicBool>,
    metrics: Arc<Metrics>,
}

impl Writer {
    /// Runs until the [`Database`] is dropped. The changes that come during one write make up the next.
    fn run(mut self, woken: &Receiver<()>) {
        let patience = |writer: &Self| if writer.file.is_some() { PRUNE_INTERVAL } else { RETRY_PAUSE };
        while woken.recv_timeout(patience(&self)) != Err(RecvTimeoutError::Disconnected) {
            let (rows, receipts) = {
                let mut waiting = lock(&self.waiting);
                (std::mem::take(&mut waiting.rows), std::mem::take(&mut waiting.receipts))
            };
            let outcome = self.write(&rows);
            self.note(&outcome);
            if outcome.is_err() {
                lock(&self.waiting).put_back(rows);
            }
            for receipt in receipts {
                _ = receipt.send(outcome.is_ok());
            }
            if outcome.is_err() {
                std::thread::sleep(RETRY_PAUSE);
            }
        }
    }

    fn write(&mut self, rows: &HashMap<Key, Row>) -> Result<(), Fault> {
        let file = self.file.take().map_or_else(|| File::open(&self.path), Ok)?;
        if let Some(state) = self.unread_into.as_ref().and_then(Weak::upgrade) {
            file.read(|change| _ = state.merge(change))?;
            self.unread_into = None;
        }
        if !rows.is_empty() {
            self.written += file.write(rows)?;
        }
        if self.written > self.bounds.max_bytes / 8 || self.pruned_at.is_none_or(|at| at.elapsed() >= PRUNE_INTERVAL) {
            file.prune(&self.bounds, Timestamp::now())?;
            (self.pruned_at, self.written) = (Some(Instant::now()), 0);
        }
        self.file = Some(file);
        Ok(())
    }

    /// Tells the metrics how the latest write went, and the log if that is news.
    fn note(&self, outcome: &Result<(), Fault>) {
        self.metrics.record_up(outcome.is_ok());
        let was_up = self.is_up.swap(outcome.is_ok(), Ordering::Relaxed);
        match outcome {
            Err(cause) if was_up => tracing::error!(
                path = %self.path.display(),
                %cause,
                "cannot use the record; incidents, halts, releases and budgets will not outlast a restart until this is mended"
            ),
            Ok(()) if !was_up => tracing::info!("the record is being written again"),
            _ => {}
        }
    }
}
