//! Turns what earlier versions stored into today's records. It runs at start-up, and leaves the originals whole.
//!
//! Version 1 was a log of changes: in `record.redb`, and in four streams under `PREFIX:v1:` in Redis. Stops had a file and
//! a hash of their own, and chain states, of version 1 or 2, a key each.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;

use redb::{ReadableDatabase as _, ReadableTable as _, StorageBackend as _, TableDefinition};
use redis::streams::StreamRangeReply;
use redis::{Cmd, cmd};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::account::{Account, Balance, Tally};
use super::chain::StoredChain;
use super::disk::{self, Disk};
use super::events::EventLog;
use super::link::{BATCH, Link};
use super::open::unreadable;
use super::orders::{Halt, HaltedCaller, JournalEntry, Stops};
use super::record::{Key, Kind, Row};
use super::redis::{LONG_LIFE, Redis};
use super::scope::ScopeKeys;
use super::tables::{CHAINS, CONVERSATIONS, EVENTS, HALTS, INCIDENTS, JOURNAL, ONLY, SCOPE_KEYS, SESSIONS, STOPS};
use crate::conversation::{Fingerprint, Moment};
use crate::detect::Cause;
use crate::egress::BoxError;
use crate::policy::{EventKind, StoredEvent};
use crate::telemetry::Incident;

/// Version 1 told a budget's note, and the halt of a session's budget, by their first words.
const BUDGET_NOTE: &str = "[loopfuse] Budget notice: ";
const SESSION_HALT: &str = "The session has used its budget";

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum OldChange {
    Mark(Fingerprint, Value),
    Hold(Fingerprint, Halt),
    Incident(Box<Incident>),
    Journal(JournalEntry),
    Account(AccountId, OldAccount),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
enum AccountId {
    Session(Fingerprint),
    Conversation(Fingerprint),
}

#[derive(Deserialize)]
struct OldAccount {
    restarted: Moment,
    began: Option<Moment>,
    latest: Moment,
    shares: Vec<(Fingerprint, Tally)>,
}

/// Imports the files in `dir`. Each is renamed once its records are saved, so that this happens once.
pub async fn from_folder(dir: &Path, link: &Link<Disk>) -> Result<(), BoxError> {
    type Read = fn(&[u8]) -> Result<Vec<Row>, BoxError>;
    for (name, read) in [("emergency-stop.json", read_stops as Read), ("record.redb", read_record)] {
        let path = dir.join(name);
        let import = async {
            if disk::exists(&path)? && link.import(&read(&fs::read(&path)?)?).await? {
                _ = fs::rename(&path, dir.join(format!("{name}.imported")));
            }
            Ok(())
        };
        import.await.map_err(|cause| unreadable(&path, &cause))?;
    }
    Ok(())
}

fn read_stops(file: &[u8]) -> Result<Vec<Row>, BoxError> {
    let mut saved: Value = serde_json::from_slice(file)?;
    if saved["version"] != 1 {
        return Err(format!("format version {} is not supported", saved["version"]).into());
    }
    Ok(vec![row(STOPS, ONLY, &Stops::deserialize(saved["stops"].take())?)?])
}

/// It is read in memory, since one that was not closed needs a repair, and the folder may take no writes.
fn read_record(file: &[u8]) -> Result<Vec<Row>, BoxError> {
    const META: TableDefinition<&str, u32> = TableDefinition::new("meta");
    /// From a kind and an id to a time, a weight, and the change as JSON in a zstd frame.
    const ROWS: TableDefinition<(u8, u64), (u64, u64, &[u8])> = TableDefinition::new("rows");
    let copy = redb::backends::InMemoryBackend::new();
    copy.set_len(file.len() as u64)?;
    copy.write(0, file)?;
    let database = redb::Builder::new().set_check_integrity_on_open(true).create_with_backend(copy)?;
    let transaction = database.begin_read()?;
    let version = transaction.open_table(META)?.get("version")?.map_or(0, |version| version.value());
    if version != 1 {
        return Err(format!("format version {version} is not supported").into());
    }
    let mut changes = Vec::new();
    for entry in transaction.open_table(ROWS)?.iter()? {
        let (_, value) = entry?;
        let (micros, _, frame) = value.value();
        changes.push((Moment(micros), serde_json::from_slice(&zstd::decode_all(frame)?)?));
    }
    changes.sort_by_key(|(at, _)| *at);
    rows_of(changes)
}

/// What is under `PREFIX:v1:`, unless it has been imported as it is now; and the command that says that it has.
pub async fn from_redis(redis: &Redis, prefix: &str) -> Result<Option<(Vec<Row>, Cmd)>, BoxError> {
    let name = |name: &str| format!("{prefix}:v1:{name}");
    let Some(scope_key) = redis.ask(&Cmd::get(name("scope-key"))).await? else { return Ok(None) };
    let stops: BTreeMap<String, String> = redis.ask(&Cmd::hgetall(name("stops"))).await?;
    let streams = ["holds", "marks", "totals", "incidents"].map(name);
    let mut state = Fingerprint::of(json!(stops).to_string());
    for stream in &streams {
        let latest: StreamRangeReply = redis.ask(&Cmd::xrevrange_count(stream, "+", "-", 1)).await?;
        state = latest.ids.iter().fold(state, |state, entry| state.and(&entry.id));
    }
    let imported = format!("{}imported", redis.prefix);
    if redis.ask::<Option<u64>>(&Cmd::get(&imported)).await? == Some(state.0) {
        return Ok(None);
    }

    let stops = stops.into_iter().filter_map(|(scope, stop)| Some((scope, serde_json::from_str(&stop).ok()?)));
    let scope_keys = ScopeKeys::one(scope_key, Moment::default(), Some(Moment::default()));
    let mut rows = vec![row(SCOPE_KEYS, ONLY, &scope_keys)?, row(STOPS, ONLY, &Stops(stops.collect()))?];
    let mut changes = Vec::new();
    for stream in &streams {
        changes.extend(read_stream(redis, stream).await?);
    }
    rows.extend(rows_of(changes)?);
    rows.extend(read_chains(redis, &name("link:")).await?);
    Ok(Some((rows, Cmd::set_ex(imported, state.0, LONG_LIFE.as_secs()))))
}

async fn read_stream(redis: &Redis, stream: &str) -> Result<Vec<(Moment, OldChange)>, BoxError> {
    let (mut changes, mut from) = (Vec::new(), "-".to_owned());
    loop {
        let batch: StreamRangeReply = redis.ask(&Cmd::xrange_count(stream, &from, "+", BATCH)).await?;
        let Some(last) = batch.ids.last() else { return Ok(changes) };
        from = format!("({}", last.id);
        changes.extend(batch.ids.iter().filter_map(|entry| {
            let millis: u64 = entry.id.split('-').next()?.parse().ok()?;
            Some((Moment(millis.saturating_mul(1000)), serde_json::from_str(&entry.get::<String>("change")?).ok()?))
        }));
    }
}

/// The keys are `SCOPE:ID` after `prefix`.
async fn read_chains(redis: &Redis, prefix: &str) -> Result<Vec<Row>, BoxError> {
    let (mut rows, mut cursor) = (Vec::new(), 0_u64);
    loop {
        let mut names: Vec<String>;
        (cursor, names) = redis.ask(cmd("SCAN").arg((cursor, "MATCH", "*:v1:link:*", "COUNT", BATCH))).await?;
        names.retain(|name| name.starts_with(prefix));
        let values: Vec<Option<String>> =
            if names.is_empty() { Vec::new() } else { redis.ask(cmd("MGET").arg(&names)).await? };
        rows.extend(names.iter().zip(values).filter_map(|(name, json)| {
            let (scope, id) = name[prefix.len()..].split_once(':')?;
            row(CHAINS, scope.parse::<Fingerprint>().ok()?.then(id.parse().ok()?), &read_chain(&json?)?).ok()
        }));
        if cursor == 0 {
            return Ok(rows);
        }
    }
}

fn row(kind: Kind, id: Fingerprint, value: &impl Serialize) -> Result<Row, BoxError> {
    Ok(Row { key: Key { kind: kind.name, id }, json: serde_json::to_string(value)? })
}

/// The records that `changes` come to, halts first. Several rows may have one key, since they are merged.
fn rows_of(changes: Vec<(Moment, OldChange)>) -> Result<Vec<Row>, BoxError> {
    let (mut rows, mut halts, mut callers) = (Vec::new(), Vec::new(), HashMap::new());
    let mut accounts = HashMap::<_, (Balance, HashMap<Fingerprint, Tally>)>::new();
    for (at, change) in changes {
        match change {
            OldChange::Hold(id, halt) => halts.push((id, halt)),
            OldChange::Journal(entry) => {
                let entry = entry.with_id();
                rows.push(row(JOURNAL, entry.id, &entry)?);
            }
            // A note now names the tools that its history shows.
            OldChange::Mark(_, event) if event["kind"].get("named_tools").is_some() => {}
            OldChange::Mark(id, event) => {
                let mut event = StoredEvent::deserialize(event)?;
                if let EventKind::Note { text } = &event.kind
                    && text.starts_with(BUDGET_NOTE)
                {
                    event.kind = EventKind::BudgetNote { text: text.clone() };
                }
                rows.push(row(EVENTS, id, &EventLog::one(event, at))?);
            }
            OldChange::Incident(mut incident) => {
                callers.insert(
                    incident.conversation.0,
                    HaltedCaller::new(incident.credential, incident.session.as_deref()),
                );
                let is_of_session = incident.cause == Cause::Recurrence || incident.reason.starts_with(SESSION_HALT);
                let session = incident.sessions().next().filter(|_| is_of_session).map(str::to_owned);
                incident.session_at_fault = session;
                rows.push(row(INCIDENTS, incident.id, &incident)?);
            }
            // Each process added to a share of its own, so of two copies of a share the larger is the later.
            OldChange::Account(id, OldAccount { restarted, began, latest, shares }) => {
                let (times, known) = accounts.entry((id, restarted)).or_default();
                *times = times.plus(Balance { began, latest, ..Balance::default() });
                for (process, tally) in shares {
                    known.entry(process).and_modify(|known| *known = known.most(tally)).or_insert(tally);
                }
            }
        }
    }
    for ((id, restarted), (times, shares)) in accounts {
        let account = Account::new(
            restarted,
            Balance { tally: shares.into_values().fold(Tally::default(), Tally::plus), ..times },
        );
        rows.push(match id {
            AccountId::Session(id) => row(SESSIONS, id, &account)?,
            AccountId::Conversation(id) => row(CONVERSATIONS, id, &account)?,
        });
    }
    let halts = halts.into_iter().map(|(id, halt)| row(HALTS, id, &Halt { caller: callers.get(&id).cloned(), ..halt }));
    halts.chain(rows.into_iter().map(Ok)).collect()
}

fn read_chain(json: &str) -> Option<StoredChain> {
    let mut stored: Value = serde_json::from_str(json).ok()?;
    if stored["version"] == 1 {
        upgrade_chain_v1(stored.get_mut("state")?)?;
    }
    serde_json::from_value(stored).ok()
}

/// Version 1 had the fields of the outline and the splices side by side, and a flag for each effect of a call.
fn upgrade_chain_v1(state: &mut Value) -> Option<()> {
    let fields = state.as_object_mut()?;
    let mut take = |key: &str| fields.remove(key).unwrap_or_default();
    let (mut ladder, released_at, mut pending) = (take("ladder"), take("released_at"), take("pending"));
    if !released_at.is_null() {
        ladder.as_object_mut()?.insert("operator_release".to_owned(), json!({"step": released_at, "count": 1}));
    }
    if let Some(reply) = pending.get_mut("reply") {
        reply.get_mut("calls")?.as_array_mut()?.iter_mut().for_each(upgrade_call_v1);
        reply.pointer_mut("/written/0").into_iter().for_each(upgrade_call_v1);
    }
    *state = json!({
        "outline": {
            "steps": take("steps"), "position_v1": take("history"), "opening": take("opening"), "style": take("style"),
            "turn_began": take("turn_began"),
        },
        "splices": {"notice_at": take("notice_at"), "hint_refused": take("hint_refused")},
        "ladder": ladder, "timeline": take("trail"), "detectors": take("detectors"), "pending": pending,
    });
    Some(())
}

fn upgrade_call_v1(call: &mut Value) {
    if call["writes"] == true {
        call["effect"] = "writes".into();
    } else if call["only_prints"] == true {
        call["effect"] = "only_prints".into();
    } else if call["is_bare"] == true && call["kind"] == "other" {
        call["effect"] = "hands_over".into();
    }
}
