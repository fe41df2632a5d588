//! The task that keeps this replica and Redis alike: it writes the outbox, follows the streams and reconnects.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::streams::StreamReadReply;
use redis::{AsyncCommands, AsyncConnectionConfig, Pipeline, RedisError, Value};
use tokio::time::{Instant, sleep, timeout};

use super::Redis;
use super::keys::{LONG_LIFE, SHORT_LIFE, Stream};
use super::outbox::{BATCH_CHANGES, Batch, Taken};
use crate::store::state::{Change, State};
use crate::store::{Stops, lock, random_secret};

/// How often stops are compared and Redis is probed.
const TICK: Duration = Duration::from_millis(500);
/// How often the keys' lives are renewed.
const RENEWAL: Duration = Duration::from_hours(1);
/// The pause before another attempt to connect.
const RETRY: Duration = Duration::from_millis(250);
/// How long past the requests' deadline a connection is still used, so that stops spread through a slow Redis too.
const PATIENCE: Duration = Duration::from_secs(2);
/// How long one read of the streams waits for news, and how many entries it takes from each. It must be
/// well within `PATIENCE`.
const READ_MILLIS: u64 = 1500;
const READ_COUNT: usize = 512;
/// The cursor before a stream's first entry.
const START: &str = "0";
/// The field of a stream entry that holds the change, as JSON.
const FIELD: &str = "change";

#[derive(Debug, thiserror::Error)]
enum Broken {
    #[error(transparent)]
    Redis(#[from] RedisError),
    #[error(transparent)]
    Format(#[from] serde_json::Error),
    #[error(transparent)]
    System(#[from] std::io::Error),
    #[error("it lost its data")]
    Emptied,
}

/// The ids of the last entries read, in the order of [`Stream::ALL`].
type Cursors = [String; Stream::ALL.len()];

/// What this replica knows of Redis from one connection to the next.
struct Known {
    /// The epoch in which it last wrote its state there.
    epoch: Option<String>,
    cursors: Cursors,
}

/// Runs until the runtime ends.
pub async fn run(redis: Arc<Redis>, state: Arc<State>) {
    let mut known = Known { epoch: None, cursors: from_the_start() };
    loop {
        let Err(broken) = connected(&redis, &state, &mut known).await;
        redis.fail(&broken.to_string());
        redis.settled.notify_one();
        sleep(RETRY).await;
    }
}

fn from_the_start() -> Cursors {
    Stream::ALL.map(|_| START.to_owned())
}

async fn connected(redis: &Redis, state: &State, known: &mut Known) -> Result<Infallible, Broken> {
    let patience = Some(redis.deadline + PATIENCE);
    let config = AsyncConnectionConfig::new().set_connection_timeout(patience).set_response_timeout(patience);
    let connect = || redis.client.get_multiplexed_async_connection_with_config(&config);
    // A blocking read holds up its whole connection, so it has its own.
    let (commands, mut reader) = tokio::try_join!(connect(), connect())?;
    let session = Session { redis, state, commands };

    // All is read before anything is written: a Redis that is full or read-only still has its stops and halts.
    let shared = session.look().await?;
    let was_emptied = known.epoch.is_some() && known.epoch != shared.epoch;
    // A Redis without an epoch is new or was emptied, and lacks what this replica has read from its disk.
    if was_emptied || shared.epoch.is_none() || session.has_forgotten(&known.cursors).await? {
        known.cursors = from_the_start();
        lock(&redis.outbox).behind = true;
    }
    if let Some(scope_key) = shared.scope_key.filter(|_| !was_emptied) {
        state.key.adopt(scope_key);
    }
    state.stop.merge(&shared.stops).await;
    while session.read(&mut reader, &mut known.cursors, None).await? == Rest::Unread {}

    let epoch = known.epoch.insert(session.join(was_emptied).await?);
    session.tick(epoch).await?;
    redis.settled.notify_one();
    tokio::select! {
        broken = session.keep_ticking(epoch) => broken,
        broken = session.keep_renewing() => broken,
        broken = session.keep_writing() => broken,
        broken = session.keep_reading(reader, &mut known.cursors) => broken,
    }
}

/// The few values that replicas compare all the time.
struct Shared {
    epoch: Option<String>,
    scope_key: Option<String>,
    stops: Stops,
}

/// Whether a read of the streams left entries for the next.
#[derive(PartialEq, Eq)]
enum Rest {
    Unread,
    None,
}

struct Session<'a> {
    redis: &'a Redis,
    state: &'a State,
    commands: MultiplexedConnection,
}

impl Session<'_> {
    async fn look(&self) -> Result<Shared, Broken> {
        let keys = &self.redis.keys;
        let mut pipe = redis::pipe();
        pipe.mget(&[keys.epoch(), keys.scope_key()]).hgetall(keys.stops());
        let ((epoch, scope_key), orders): (_, BTreeMap<String, String>) =
            pipe.query_async(&mut self.commands.clone()).await?;
        let readable = |(scope, order): (String, String)| Some((scope, serde_json::from_str(&order).ok()?));
        Ok(Shared { epoch, scope_key, stops: Stops(orders.into_iter().filter_map(readable).collect()) })
    }

    /// Offers a fresh epoch and this replica's scope key, and gives the epoch that holds. The first offer stands.
    ///
    /// But after Redis `was_emptied`, a new replica may have come first. The fleet's halts and chain states all go by the key
    /// from before, so that one is put back.
    async fn join(&self, was_emptied: bool) -> Result<String, Broken> {
        let keys = &self.redis.keys;
        let mut pipe = redis::pipe();
        pipe.set(keys.scope_key(), self.state.key.text()).arg((!was_emptied).then_some("NX")).arg("EX").arg(LONG_LIFE);
        pipe.ignore().set(keys.epoch(), random_secret()?).arg("NX").arg("EX").arg(LONG_LIFE).ignore().get(keys.epoch());
        let (epoch,) = pipe.query_async(&mut self.commands.clone()).await?;
        Ok(epoch)
    }

    /// Whether an entry that was read is gone, as when Redis restarts from a snapshot or fails over to a copy that lags.
    async fn has_forgotten(&self, cursors: &Cursors) -> Result<bool, Broken> {
        for (key, cursor) in self.streams().iter().zip(cursors).filter(|(_, cursor)| *cursor != START) {
            let found: Vec<Value> = self.commands.clone().xrange(key, cursor, cursor).await?;
            if found.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn keep_ticking(&self, epoch: &str) -> Result<Infallible, Broken> {
        let mut stops = self.state.stop.watch();
        loop {
            _ = timeout(TICK, stops.changed()).await;
            self.tick(epoch).await?;
        }
    }

    async fn keep_renewing(&self) -> Result<Infallible, Broken> {
        let keys = &self.redis.keys;
        let mut pipe = redis::pipe();
        for key in [keys.epoch(), keys.scope_key(), keys.stops()].into_iter().chain(self.streams()) {
            pipe.expire(key, LONG_LIFE);
        }
        loop {
            self.execute(&pipe).await?;
            sleep(RENEWAL).await;
        }
    }

    /// Probes Redis, follows its scope key and exchanges stops.
    async fn tick(&self, epoch: &str) -> Result<(), Broken> {
        let began = Instant::now();
        let shared = self.look().await?;
        if shared.epoch.as_deref() != Some(epoch) {
            return Err(Broken::Emptied);
        }
        self.state.key.adopt(shared.scope_key.ok_or(Broken::Emptied)?);
        if began.elapsed() <= self.redis.deadline {
            self.redis.succeed(&self.commands);
        } else {
            self.redis.fail("a probe missed store.timeout");
        }
        self.exchange_stops(&shared.stops).await
    }

    /// Whichever side has the newer order gives it to the other. If two writes race, the next tick mends it.
    async fn exchange_stops(&self, shared: &Stops) -> Result<(), Broken> {
        self.state.stop.merge(shared).await;
        let Stops(newer) = self.state.stop.watch().borrow().newer_than(shared);
        let key = self.redis.keys.stops();
        let mut pipe = redis::pipe();
        for (scope, order) in newer {
            pipe.hset(&key, scope, serde_json::to_string(&order)?).expire(&key, LONG_LIFE);
        }
        self.execute(&pipe).await
    }

    async fn keep_writing(&self) -> Result<Infallible, Broken> {
        loop {
            let taken = Taken::from(&self.redis.outbox);
            if taken.batch.is_empty() {
                self.redis.queued.notified().await;
            } else {
                self.write(&taken.batch).await?;
                taken.confirm();
            }
        }
    }

    async fn write(&self, batch: &Batch) -> Result<(), Broken> {
        if batch.everything {
            for changes in self.state.changes().chunks(BATCH_CHANGES) {
                self.execute(&self.appends(changes)?).await?;
            }
        }
        let mut pipe = self.appends(&batch.changes)?;
        for (key, (chain, _)) in &batch.chains {
            pipe.set(self.redis.keys.chain(*key), serde_json::to_vec(chain)?).arg("EX").arg(SHORT_LIFE);
        }
        self.execute(&pipe).await
    }

    fn appends(&self, changes: &[Change]) -> Result<Pipeline, Broken> {
        let mut pipe = redis::pipe();
        for change in changes {
            let stream = Stream::of(change);
            let key = self.redis.keys.stream(stream);
            pipe.cmd("XADD").arg(&key).arg("MAXLEN").arg("~").arg(stream.length()).arg("*");
            pipe.arg(FIELD).arg(serde_json::to_vec(change)?).expire(key, LONG_LIFE);
        }
        Ok(pipe)
    }

    async fn keep_reading(
        &self,
        mut reader: MultiplexedConnection,
        cursors: &mut Cursors,
    ) -> Result<Infallible, Broken> {
        loop {
            self.read(&mut reader, cursors, Some(READ_MILLIS)).await?;
        }
    }

    /// Applies the next entries of the streams, after waiting up to `wait_millis` for any.
    async fn read(
        &self,
        reader: &mut MultiplexedConnection,
        cursors: &mut Cursors,
        wait_millis: Option<u64>,
    ) -> Result<Rest, Broken> {
        let streams = self.streams();
        let mut read = redis::cmd("XREAD");
        if let Some(millis) = wait_millis {
            read.arg("BLOCK").arg(millis);
        }
        read.arg("COUNT").arg(READ_COUNT).arg("STREAMS").arg(&streams[..]).arg(&cursors[..]);
        let news = read.query_async::<Option<StreamReadReply>>(reader).await?.unwrap_or_default().keys;
        for (key, cursor) in streams.iter().zip(cursors.iter_mut()) {
            for entry in news.iter().filter(|stream| stream.key == *key).flat_map(|stream| &stream.ids) {
                match entry.get::<Vec<u8>>(FIELD).and_then(|json| serde_json::from_slice(&json).ok()) {
                    Some(change) => self.state.apply(change),
                    None => self.redis.metrics.store_error(),
                }
                cursor.clone_from(&entry.id);
            }
        }
        Ok(if news.iter().any(|stream| stream.ids.len() == READ_COUNT) { Rest::Unread } else { Rest::None })
    }

    fn streams(&self) -> [String; Stream::ALL.len()] {
        Stream::ALL.map(|stream| self.redis.keys.stream(stream))
    }

    async fn execute(&self, pipe: &Pipeline) -> Result<(), Broken> {
        if !pipe.is_empty() {
            pipe.exec_async(&mut self.commands.clone()).await?;
        }
        Ok(())
    }
}
