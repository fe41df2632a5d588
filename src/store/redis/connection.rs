//! The records in Redis or Valkey. Under `PREFIX:v2:` there are:
//!
//! - `KIND:ID`, a record's current value as JSON;
//! - `index:KIND`, the ids of that kind by the time of their last change;
//! - `changes`, a stream that announces the keys of each write;
//! - `synced:FOLDER`, the time up to which Redis has the changes of one state folder;
//! - `webhook:ID`, a replica's claim on a delivery.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::streams::{StreamRangeReply, StreamReadReply};
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue, cmd};

use crate::conversation::{Fingerprint, Moment};
use crate::egress::BoxError;
use crate::store::link::{BATCH, Backend};
use crate::store::lock;
use crate::store::record::{Change, Key, Kind, Place, Row};
use crate::telemetry;

const CLAIM_LIFE: Duration = Duration::from_hours(24);
/// How long what never lapses outlives the last replica.
pub const LONG_LIFE: Duration = Duration::from_hours(30 * 24);
const STREAM_LENGTH: usize = 50_000;
/// How long one read of the stream waits for news.
const NEWS_MILLIS: u64 = 500;
/// How long past the requests' deadline a connection is still used, so that stops spread through a slow Redis too.
const PATIENCE: Duration = Duration::from_secs(2);
/// A change that was made this long before a write has been shared by then, even if another process made it.
const SYNC_MARGIN: Duration = Duration::from_secs(10);

/// What it takes to connect.
pub struct Address {
    pub client: Client,
    pub prefix: String,
    pub deadline: Duration,
    pub process: Fingerprint,
    /// Stands for the state folder.
    pub folder: Fingerprint,
}

pub struct Redis {
    commands: MultiplexedConnection,
    /// A blocking read holds up its whole connection, so it has its own.
    listener: MultiplexedConnection,
    /// The id of the last announcement that was read.
    cursor: Mutex<String>,
    pub prefix: String,
    process: String,
    synced_key: String,
    /// The time up to which Redis had this folder's changes at the start.
    pub synced_until: Moment,
    /// It has been given those since.
    pub is_synced: AtomicBool,
    has_written: AtomicBool,
}

impl Redis {
    pub async fn connect(address: &Address) -> Result<Self, BoxError> {
        let patience = Some(address.deadline + PATIENCE);
        let config = AsyncConnectionConfig::new().set_connection_timeout(patience).set_response_timeout(patience);
        let connect = || address.client.get_multiplexed_async_connection_with_config(&config);
        let (mut commands, listener) = tokio::try_join!(connect(), connect())?;
        let prefix = format!("{}:v2:", address.prefix);
        let synced_key = format!("{prefix}synced:{}", address.folder);
        let mut pipe = redis::pipe();
        pipe.xrevrange_count(format!("{prefix}changes"), "+", "-", 1).get(&synced_key);
        let (latest, synced): (StreamRangeReply, Option<u64>) = pipe.query_async(&mut commands).await?;
        Ok(Self {
            commands,
            listener,
            cursor: Mutex::new(latest.ids.first().map_or("0", |entry| &entry.id).to_owned()),
            prefix,
            process: address.process.to_string(),
            synced_key,
            synced_until: Moment(synced.unwrap_or_default()),
            is_synced: AtomicBool::new(false),
            has_written: AtomicBool::new(false),
        })
    }

    pub async fn ask<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, BoxError> {
        Ok(command.query_async(&mut self.commands.clone()).await?)
    }

    /// Whether this replica is the first to claim a webhook's `delivery`.
    pub async fn claim(&self, delivery: Fingerprint) -> Result<bool, BoxError> {
        let mut command = Cmd::set(format!("{}webhook:{delivery}", self.prefix), 1);
        self.ask(command.arg("NX").arg("EX").arg(CLAIM_LIFE.as_secs())).await
    }

    async fn values(&self, keys: impl Iterator<Item = Key>) -> Result<Vec<Option<String>>, BoxError> {
        let names: Vec<_> = keys.map(|key| format!("{}{key}", self.prefix)).collect();
        if names.is_empty() {
            return self.ask::<()>(&cmd("PING")).await.map(|()| Vec::new());
        }
        self.ask(cmd("MGET").arg(names)).await
    }
}

impl Backend for Redis {
    const PLACE: Place = Place::Redis;

    async fn list(&self, kind: Kind, since: Moment) -> Result<Vec<Fingerprint>, BoxError> {
        let index = format!("{}index:{}", self.prefix, kind.name);
        let ids: Vec<String> = self.ask(&Cmd::zrangebyscore(index, since.0, "+inf")).await?;
        Ok(ids.iter().filter_map(|id| id.parse().ok()).collect())
    }

    async fn read(&self, keys: &[Key]) -> Result<Vec<Row>, BoxError> {
        let values = self.values(keys.iter().copied()).await?;
        Ok(keys.iter().zip(values).filter_map(|(key, json)| Some(Row { key: *key, json: json? })).collect())
    }

    async fn write(&self, changes: Vec<Change>, _is_awaited: bool) -> Result<Vec<Row>, BoxError> {
        let (stored, now) = (self.values(changes.iter().map(|change| change.key)).await?, telemetry::now());
        let synced_until =
            if self.is_synced.load(Ordering::Relaxed) { now.before(SYNC_MARGIN) } else { self.synced_until };
        let mut script = cmd("EVAL");
        script.arg(include_str!("write.lua")).arg(2).arg(format!("{}changes", self.prefix)).arg(&self.synced_key);
        script.arg((&self.prefix, &self.process, now.0, synced_until.0, LONG_LIFE.as_secs(), STREAM_LENGTH));
        script.arg(self.has_written.load(Ordering::Relaxed));
        let mut rows = Vec::new();
        for (Change { key, kind, combine }, before) in changes.into_iter().zip(stored) {
            let (json, life) = (combine(before.as_deref())?, kind.life.unwrap_or(LONG_LIFE).as_secs().max(1));
            let most = kind.redis_keys.map(|most| most.to_string()).unwrap_or_default();
            script.arg((key.kind, key.id.to_string(), before.unwrap_or_default(), &json, life, most));
            rows.push(Row { key, json });
        }
        let written: Vec<bool> = self.ask(&script).await?;
        self.has_written.store(true, Ordering::Relaxed);
        Ok(rows.into_iter().zip(written).filter_map(|(row, is_written)| is_written.then_some(row)).collect())
    }

    async fn news(&self) -> Result<Vec<String>, BoxError> {
        if self.has_written.load(Ordering::Relaxed) && !self.ask::<bool>(&Cmd::exists(&self.synced_key)).await? {
            return Err("it lost its data".into());
        }
        let mut read = cmd("XREAD");
        let cursor = lock(&self.cursor).clone();
        read.arg(("BLOCK", NEWS_MILLIS, "COUNT", BATCH, "STREAMS", format!("{}changes", self.prefix), cursor));
        let reply: Option<StreamReadReply> = read.query_async(&mut self.listener.clone()).await?;
        let mut keys = Vec::new();
        for entry in reply.into_iter().flat_map(|reply| reply.keys).flat_map(|stream| stream.ids) {
            if entry.get::<String>("writer").as_ref() != Some(&self.process) {
                keys.extend(entry.get::<String>("keys").unwrap_or_default().split(' ').map(str::to_owned));
            }
            *lock(&self.cursor) = entry.id;
        }
        Ok(keys)
    }
}
