//! The database file: one row for each incident, stored event, order, journal entry and account.

use std::cmp::Reverse;
use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use redb::{ConcurrencyMode, ReadableDatabase, ReadableTable, TableDefinition};

use crate::config;
use crate::conversation::Fingerprint;
use crate::store::conversations::{EVENT_BYTES, MAX_ORDERS};
use crate::store::state::Change;
use crate::store::{AccountId, folder, journal};
use crate::telemetry::Timestamp;

const VERSION: u32 = 1;
const META: TableDefinition<&str, u32> = TableDefinition::new("meta");
/// From a kind and an id to a time in microseconds, a weight, and the change as JSON in a zstd frame.
const ROWS: TableDefinition<Key, (u64, u64, &[u8])> = TableDefinition::new("rows");
/// Queries are answered from memory, so the file needs little cache.
const CACHE_BYTES: usize = 1 << 20;

const INCIDENT: u8 = 0;
const EVENT: u8 = 1;
const ORDER: u8 = 2;
const JOURNAL: u8 = 3;
const SESSION_ACCOUNT: u8 = 4;
const CONVERSATION_ACCOUNT: u8 = 5;
/// The room for each kind of account, which holds some 60,000.
const ACCOUNT_BYTES: usize = 16 << 20;

/// A row's kind and id. A later change with the same key replaces the row.
pub type Key = (u8, u64);

/// Why the file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// It may pass, as a full disk does.
    #[error("{0}")]
    Unavailable(String),
    /// It makes no sense, and never will.
    #[error("{0}")]
    Unreadable(String),
}

impl<E: Into<redb::Error>> From<E> for Fault {
    fn from(error: E) -> Self {
        match error.into() {
            redb::Error::Io(error) if error.kind() == io::ErrorKind::InvalidData => Self::Unreadable(error.to_string()),
            error @ (redb::Error::Corrupted(_) | redb::Error::UpgradeRequired(_)) => {
                Self::Unreadable(error.to_string())
            }
            error => Self::Unavailable(error.to_string()),
        }
    }
}

/// A change, and when it was made, in microseconds.
pub struct Row {
    pub change: Change,
    pub micros: u64,
}

impl Row {
    pub fn key(&self) -> Key {
        let of_content = || Fingerprint::of(serde_json::to_vec(&self.change).unwrap_or_default()).0;
        match &self.change {
            Change::Incident(incident) => (INCIDENT, incident.id.0),
            Change::Event(..) => (EVENT, of_content()),
            Change::Order(id, _) => (ORDER, id.0),
            Change::Journal(_) => (JOURNAL, of_content()),
            Change::Account(AccountId::Session(id), _) => (SESSION_ACCOUNT, id.0),
            Change::Account(AccountId::Conversation(id), _) => (CONVERSATION_ACCOUNT, id.0),
        }
    }

    /// What the row counts for against its kind's budget.
    fn weight(&self, json: &[u8]) -> usize {
        match &self.change {
            Change::Incident(incident) => incident.weight(),
            Change::Event(..) | Change::Account(..) => json.len(),
            Change::Order(..) | Change::Journal(_) => 1,
        }
    }
}

pub struct File(redb::Database);

impl File {
    /// Opens the file, which other processes may have open too, as during a rolling restart.
    pub fn open(path: &Path) -> Result<Self, Fault> {
        let _turn = folder::open_locked(&path.with_extension("lock"))?;
        if !path.try_exists()? {
            create(path)?;
        }
        let database = builder().set_check_integrity_on_open(true).open(path)?;
        let version = database.begin_read()?.open_table(META)?.get("version")?.map_or(0, |version| version.value());
        if version != VERSION {
            return Err(Fault::Unreadable(format!("format version {version} is not supported")));
        }
        Ok(Self(database))
    }

    /// Hands over every change, oldest first.
    pub fn read(&self, mut take: impl FnMut(Change)) -> Result<(), Fault> {
        let transaction = self.0.begin_read()?;
        let table = transaction.open_table(ROWS)?;
        for (_, key, _) in newest_first(&table)?.into_iter().rev() {
            let Some(row) = table.get(key)? else { continue };
            take(decode(row.value().2)?);
        }
        Ok(())
    }

    /// Writes all the rows or none, and gives their weight.
    pub fn write<'a>(&self, rows: impl IntoIterator<Item = (&'a Key, &'a Row)>) -> Result<usize, Fault> {
        let (transaction, mut written) = (self.0.begin_write()?, 0);
        let mut table = transaction.open_table(ROWS)?;
        let mut compressor = zstd::bulk::Compressor::new(1)?;
        for (key, row) in rows {
            let mut change = row.change.clone();
            // Another process that shares the file may have added to the account.
            if let Change::Account(_, account) = &mut change
                && let Some(stored) = table.get(key)?
                && let Change::Account(_, theirs) = decode(stored.value().2)?
            {
                account.merge(theirs);
            }
            let json = serde_json::to_vec(&change).map_err(io::Error::from)?;
            let weight = row.weight(&json);
            table.insert(key, (row.micros, weight as u64, &*compressor.compress(&json)?))?;
            written += weight;
        }
        drop(table);
        transaction.commit()?;
        Ok(written)
    }

    /// Removes what is too old, and the oldest of each kind that is over its budget. Orders and accounts never lapse by age.
    pub fn prune(&self, bounds: &config::Incidents, now: Timestamp) -> Result<(), Fault> {
        let too_old = now.minus(bounds.max_age).0.saturating_mul(1000);
        // In the order of the kinds' numbers.
        let mut room = [bounds.max_bytes, EVENT_BYTES, MAX_ORDERS, journal::MAX_ENTRIES, ACCOUNT_BYTES, ACCOUNT_BYTES]
            .map(|room| Some(room as u64));
        let transaction = self.0.begin_write()?;
        let mut table = transaction.open_table(ROWS)?;
        let mut is_changed = false;
        for (Reverse(micros), key @ (kind, _), weight) in newest_first(&table)? {
            let Some(room) = room.get_mut(usize::from(kind)) else { continue };
            *room = room.and_then(|room| room.checked_sub(weight));
            let has_lapsed = matches!(kind, INCIDENT | EVENT) && micros < too_old;
            if room.is_none() || has_lapsed {
                table.remove(key)?;
                is_changed = true;
            }
        }
        drop(table);
        if is_changed {
            transaction.commit()?;
        }
        Ok(())
    }
}

fn decode(frame: &[u8]) -> Result<Change, Fault> {
    let unreadable = |error: io::Error| Fault::Unreadable(error.to_string());
    let json = zstd::decode_all(frame).map_err(unreadable)?;
    serde_json::from_slice(&json).map_err(|error| unreadable(error.into()))
}

/// Each row's time, key and weight.
fn newest_first(
    table: &impl ReadableTable<Key, (u64, u64, &'static [u8])>,
) -> Result<Vec<(Reverse<u64>, Key, u64)>, Fault> {
    let mut rows = Vec::new();
    for row in table.iter()? {
        let (key, value) = row?;
        let (micros, weight, _) = value.value();
        rows.push((Reverse(micros), key.value(), weight));
    }
    rows.sort_unstable();
    Ok(rows)
}

fn builder() -> redb::Builder {
    let mut builder = redb::Builder::new();
    builder.set_cache_size(CACHE_BYTES).set_concurrency_mode(ConcurrencyMode::MultiWriter);
    builder
}

/// The file gets its name only when it is whole, so that a kill or a full disk leaves none that makes no sense.
fn create(path: &Path) -> Result<(), Fault> {
    let draft = path.with_extension("draft");
    OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    let database = builder().create(&draft)?;
    let transaction = database.begin_write()?;
    transaction.open_table(META)?.insert("version", VERSION)?;
    transaction.open_table(ROWS)?;
    transaction.commit()?;
    database.close()?;
    Ok(fs::rename(draft, path)?)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use super::*;
    use crate::detect::Rung;
    use crate::store::conversations::OperatorOrder;
    use crate::telemetry::{Incident, Report};

    fn incident(step: u32) -> Row {
        let incident = Incident::new(Report::sample(step.into(), Rung::Warn, step), Timestamp(step.into()));
        Row { change: Change::Incident(Arc::new(incident)), micros: u64::from(step) * 1000 }
    }

    fn write(file: &File, row: &Row) -> usize {
        file.write([(&row.key(), row)]).unwrap()
    }

    /// Each incident's last step, and 0 for anything else.
    fn contents(file: &File) -> Vec<u32> {
        let mut steps = Vec::new();
        file.read(|change| steps.push(if let Change::Incident(one) = change { one.last_step } else { 0 })).unwrap();
        steps
    }

    #[test]
    fn incidents_go_by_size_and_by_age_and_an_order_stays() {
        let folder = tempfile::tempdir().unwrap();
        let file = File::open(&folder.path().join("record.redb")).unwrap();
        let order = Change::Order(Fingerprint(1), OperatorOrder { at: Timestamp(0), halted: true });
        write(&file, &Row { change: order, micros: 0 });
        let weights = [1, 2, 3, 4, 5].map(|step| write(&file, &incident(step)));
        let bounds = config::Incidents { max_bytes: 3 * weights[0], max_age: Duration::from_secs(1), excerpts: false };

        file.prune(&bounds, Timestamp(5)).unwrap();
        assert_eq!(contents(&file), [0, 3, 4, 5]);
        file.prune(&bounds, Timestamp(1005)).unwrap();
        assert_eq!(contents(&file), [0, 5]);
    }

    #[test]
    fn a_later_version_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("record.redb");
        let file = File::open(&path).unwrap();
        let transaction = file.0.begin_write().unwrap();
        transaction.open_table(META).unwrap().insert("version", 2).unwrap();
        transaction.commit().unwrap();
        drop(file);
        assert!(matches!(File::open(&path), Err(Fault::Unreadable(why)) if why.contains("version 2")));
    }
}
