//! The records in the state folder: a SQLite database, which the processes of one machine share.
//!
//! `records` has each record's current value as JSON, and `changes` announces the keys of each write.

use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::OpenOptionsExt as _;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, OpenFlags, OptionalExtension as _, TransactionBehavior, params};
use tokio::sync::Mutex;

use super::folder;
use super::link::{Backend, TICK};
use super::record::{Change, Key, Kind, Place, Row};
use crate::conversation::{Fingerprint, Moment};
use crate::egress::BoxError;
use crate::telemetry;

pub const FILE: &str = "record.sqlite";
const VERSION: u32 = 1;
/// A write costs a whole page for each record, and most records are far smaller than SQLite's usual page.
const PAGE_BYTES: usize = 1024;
/// The log is copied into the file at 16 MB. Each copy rewrites much of the file, so at SQLite's usual size the copies
/// would cost as much as the log.
const LOG_PAGES: u32 = 16_000;
const SCHEMA: &str = "
    CREATE TABLE records (kind TEXT, id TEXT, changed INTEGER NOT NULL, value TEXT NOT NULL, PRIMARY KEY (kind, id));
    CREATE TABLE changes (number INTEGER PRIMARY KEY, at INTEGER NOT NULL, writer TEXT NOT NULL, keys TEXT NOT NULL);";
const READ: &str = "SELECT value FROM records WHERE kind = ?1 AND id = ?2";
const WRITE: &str = "INSERT INTO records VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET changed = ?3, value = ?4";
const ANNOUNCE: &str = "INSERT INTO changes (at, writer, keys) VALUES (?1, ?2, ?3)";
/// The latest change among the records of a kind that do not fit its bytes.
const LAST_SURPLUS: &str = "
    SELECT max(changed) FROM (
        SELECT changed, sum(octet_length(value)) OVER (ORDER BY changed DESC) AS bytes FROM records WHERE kind = ?1
    ) WHERE bytes > ?2";
/// How often records past their bounds are removed, by whichever process comes to it.
const PRUNE_INTERVAL: Duration = Duration::from_mins(10);
/// How long announcements are kept at least.
const NEWS_LIFE: Duration = Duration::from_mins(1);

/// A connection, which is opened when it is needed and closed after a failure.
type Slot = Arc<Mutex<Option<Connection>>>;

pub struct Disk {
    path: PathBuf,
    process: Fingerprint,
    kinds: Vec<Kind>,
    /// Requests read through their own connection, so that they wait for no write and no long list.
    reader: Slot,
    lister: Slot,
    writer: Slot,
    /// The last announcement that was read.
    cursor: AtomicI64,
}

impl Disk {
    pub fn new(folder: &Path, process: Fingerprint, kinds: Vec<Kind>) -> Self {
        let (reader, lister, writer, cursor) = Default::default();
        Self { path: folder.join(FILE), process, kinds, reader, lister, writer, cursor }
    }

    /// Makes the file if there is none. A disk that takes no writes is reported at the first that is due.
    pub async fn prepare(&self) {
        _ = self.writing(|_| Ok(())).await;
    }

    /// Reads the file whole, since damage may hide a halt or a spent budget.
    pub async fn check(&self) -> Result<(), BoxError> {
        self.reading(&self.reader, |database| {
            match database.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? {
                verdict if verdict == "ok" => Ok(()),
                verdict => Err(verdict.replace('\n', " ").into()),
            }
        })
        .await
    }

    /// Passes over the announcements so far.
    pub async fn skip_news(&self) -> Result<(), BoxError> {
        let query = "SELECT ifnull(max(number), 0) FROM changes";
        let latest =
            self.reading(&self.reader, move |database| Ok(database.query_row(query, [], |row| row.get(0))?)).await?;
        self.cursor.store(latest, Ordering::Relaxed);
        Ok(())
    }

    /// Runs `job` on another thread. A file that is not there yet holds nothing.
    async fn reading<T: Default + Send + 'static>(
        &self,
        slot: &Slot,
        job: impl FnOnce(&mut Connection) -> Result<T, BoxError> + Send + 'static,
    ) -> Result<T, BoxError> {
        let (mut slot, path) = (Arc::clone(slot).lock_owned().await, self.path.clone());
        tokio::task::spawn_blocking(move || {
            if slot.is_none() && !exists(&path)? {
                return Ok(T::default());
            }
            match slot.take().map_or_else(|| open(&path), Ok) {
                Ok(database) => run(&mut slot, database, job),
                Err(fault) => job(&mut open_unwritable(&path).map_err(|_| fault)?),
            }
        })
        .await?
    }

    async fn writing<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Connection) -> Result<T, BoxError> + Send + 'static,
    ) -> Result<T, BoxError> {
        let (mut slot, path) = (Arc::clone(&self.writer).lock_owned().await, self.path.clone());
        tokio::task::spawn_blocking(move || {
            let database = slot.take().map_or_else(|| create(&path).and_then(|()| open(&path)), Ok);
            let outcome = database.and_then(|database| run(&mut slot, database, job));
            outcome.map_err(|fault| format!("{}: {fault}", path.display()).into())
        })
        .await?
    }

    /// Prunes, unless some process has done so lately. A disk that takes no writes is reported by the writer.
    pub async fn prune_if_due(&self) -> Result<(), BoxError> {
        let oldest: Option<i64> = self
            .reading(&self.reader, |database| {
                let mut oldest = database.prepare_cached("SELECT at FROM changes ORDER BY number LIMIT 1")?;
                Ok(oldest.query_row([], |row| row.get(0)).optional()?)
            })
            .await?;
        if oldest.is_some_and(|at| at < micros(telemetry::now().before(PRUNE_INTERVAL))) {
            _ = self.prune().await;
        }
        Ok(())
    }

    /// Removes what is past its bounds, and old announcements.
    async fn prune(&self) -> Result<(), BoxError> {
        let (kinds, now) = (self.kinds.clone(), telemetry::now());
        self.writing(move |database| {
            database.execute(ANNOUNCE, params![micros(now), "", ""])?;
            database.execute("DELETE FROM changes WHERE at < ?1", [micros(now.before(NEWS_LIFE))])?;
            for Kind { name, disk_bytes, life, .. } in kinds {
                let bound = params![name, i64::try_from(disk_bytes).unwrap_or(i64::MAX)];
                let surplus: Option<i64> = database.query_row(LAST_SURPLUS, bound, |row| row.get(0))?;
                let last_to_go = surplus.max(life.map(|life| micros(now.before(life))));
                database.execute("DELETE FROM records WHERE kind = ?1 AND changed <= ?2", params![name, last_to_go])?;
            }
            Ok(())
        })
        .await
    }
}

impl Backend for Disk {
    const PLACE: Place = Place::Disk;

    async fn list(&self, kind: Kind, since: Moment) -> Result<Vec<Fingerprint>, BoxError> {
        self.reading(&self.lister, move |database| {
            let mut query =
                database.prepare("SELECT id FROM records WHERE kind = ?1 AND changed >= ?2 ORDER BY changed")?;
            let ids = query.query_map(params![kind.name, micros(since)], |row| row.get::<_, String>(0))?;
            ids.map(|id| Ok(id?.parse()?)).collect()
        })
        .await
    }

    async fn read(&self, keys: &[Key]) -> Result<Vec<Row>, BoxError> {
        let keys = keys.to_vec();
        self.reading(&self.reader, move |database| {
            let row = |key| Ok(stored(database, key)?.map(|json| Row { key, json }));
            keys.into_iter().map(row).filter_map(Result::transpose).collect()
        })
        .await
    }

    async fn write(&self, changes: Vec<Change>, is_awaited: bool) -> Result<Vec<Row>, BoxError> {
        let (process, now) = (self.process.to_string(), micros(telemetry::now()));
        self.writing(move |database| {
            let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let (mut rows, mut announced) = (Vec::new(), Vec::new());
            for Change { key, combine, .. } in changes {
                let before = stored(&transaction, key)?;
                let json = combine(before.as_deref())?;
                if before.as_ref() != Some(&json) {
                    transaction.prepare_cached(WRITE)?.execute(params![key.kind, key.id.to_string(), now, json])?;
                    announced.push(key.to_string());
                }
                rows.push(Row { key, json });
            }
            if !announced.is_empty() {
                transaction.prepare_cached(ANNOUNCE)?.execute(params![now, process, announced.join(" ")])?;
            }
            transaction.commit()?;
            // This syncs the log. The write has been made either way, and must not be made again.
            if is_awaited {
                _ = database.execute_batch("PRAGMA wal_checkpoint");
            }
            Ok(rows)
        })
        .await
    }

    async fn news(&self) -> Result<Vec<String>, BoxError> {
        tokio::time::sleep(TICK).await;
        let (process, cursor) = (self.process.to_string(), self.cursor.load(Ordering::Relaxed));
        let news: Vec<(i64, String)> = self
            .reading(&self.reader, move |database| {
                let query = "SELECT number, iif(writer = ?2, '', keys) FROM changes WHERE number > ?1";
                let mut query = database.prepare_cached(query)?;
                Ok(query.query_map(params![cursor, process], |row| row.try_into())?.collect::<Result<_, _>>()?)
            })
            .await?;
        self.cursor.store(news.last().map_or(cursor, |(number, _)| *number), Ordering::Relaxed);
        self.prune_if_due().await?;
        Ok(news.iter().flat_map(|(_, keys)| keys.split_whitespace()).map(str::to_owned).collect())
    }
}

fn stored(database: &Connection, key: Key) -> Result<Option<String>, BoxError> {
    Ok(database.prepare_cached(READ)?.query_row(params![key.kind, key.id.to_string()], |row| row.get(0)).optional()?)
}

fn micros(moment: Moment) -> i64 {
    moment.0.cast_signed()
}

/// Runs `job`, and keeps the connection if it worked.
fn run<T>(
    slot: &mut Option<Connection>,
    mut database: Connection,
    job: impl FnOnce(&mut Connection) -> Result<T, BoxError>,
) -> Result<T, BoxError> {
    let result = job(&mut database)?;
    *slot = Some(database);
    Ok(result)
}

pub fn exists(path: &Path) -> io::Result<bool> {
    path.try_exists().or_else(|error| if error.kind() == io::ErrorKind::NotADirectory { Ok(false) } else { Err(error) })
}

fn open(path: &Path) -> Result<Connection, BoxError> {
    let database = of_this_version(Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?)?;
    database.pragma_update(None, "synchronous", "NORMAL")?;
    database.pragma_update(None, "wal_autocheckpoint", LOG_PAGES)?;
    Ok(database)
}

/// For a disk that is full or read-only, where SQLite cannot make the files by which processes take turns. It is not
/// kept open, since it would not notice a change.
fn open_unwritable(path: &Path) -> Result<Connection, BoxError> {
    let uri = format!("file:{}?immutable=1", percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC));
    of_this_version(Connection::open_with_flags(uri, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?)
}

fn of_this_version(database: Connection) -> Result<Connection, BoxError> {
    match database.pragma_query_value(None, "user_version", |row| row.get(0))? {
        VERSION => Ok(database),
        0 => Err("it has been emptied".into()),
        version => Err(format!("format version {version} is not supported").into()),
    }
}

/// The file gets its name only when it is whole, so that a kill or a full disk leaves none that makes no sense.
fn create(path: &Path) -> Result<(), BoxError> {
    if exists(path)? {
        return Ok(());
    }
    let _turn = folder::open_locked(&path.with_extension("lock"))?;
    if exists(path)? {
        return Ok(());
    }
    let draft = path.with_extension("draft");
    OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    let database = Connection::open(&draft)?;
    database.execute_batch(&format!(
        "PRAGMA page_size = {PAGE_BYTES}; BEGIN; {SCHEMA} PRAGMA user_version = {VERSION}; COMMIT; PRAGMA journal_mode = WAL"
    ))?;
    database.close().map_err(|(_, error)| error)?;
    // The log of a file that was moved away would be taken for this one's.
    for companion in ["sqlite-wal", "sqlite-shm"] {
        _ = fs::remove_file(path.with_extension(companion));
    }
    Ok(fs::rename(draft, path)?)
}
