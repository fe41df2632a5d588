use std::sync::Arc;

use super::*;
use crate::config::{Config, Secret};
use crate::conversation::{ConversationId, Fingerprint, Moment, Position, StepNumber};
use crate::detect::{Cause, Rung};
use crate::policy::{EventKind, Mode, StoredEvent};
use crate::telemetry::{Incident, IncidentStatus, Metrics, Signature, Timestamp};

const ONE: ConversationId = ConversationId(Fingerprint(1));
const TWO: ConversationId = ConversationId(Fingerprint(2));

fn store() -> Store {
    Store::in_memory(&Config::default(), &Metrics::new())
}

fn incident(conversation: u64, rung: Rung, step: StepNumber) -> Incident {
    Incident::sample(conversation, rung, step, Timestamp::now())
}

fn statuses(store: &Store) -> Vec<IncidentStatus> {
    let mut incidents = store.listing().iter().map(Listed::shown).collect::<Vec<_>>();
    incidents.sort_by_key(|incident| incident.conversation.0);
    incidents.iter().map(|incident| incident.status).collect()
}

fn halt(store: &Store, name: &str) -> Fingerprint {
    store.halt(Target { name, owner: None }, Signature::default()).0
}

fn release(store: &Store, name: &str) -> Result<usize, NotLifted> {
    store.release(Target { name, owner: None }, None, Signature::default()).map(|ids| ids.len())
}

#[test]
fn each_rung_is_new_once_and_a_retry_changes_nothing() {
    let store = store();
    let reports = [(Rung::Warn, 3), (Rung::Warn, 3), (Rung::Warn, 4), (Rung::Halt, 8), (Rung::Warn, 4)];
    assert_eq!(reports.map(|(rung, step)| store.report(incident(1, rung, step))), [true, false, false, true, false]);
    assert_eq!((store.listing()[0].incident.last_step, statuses(&store)), (8, vec![IncidentStatus::Halted]));
}

#[test]
fn what_follows_a_loop_closes_its_incident() {
    let cases = [
        (Mode::Enforce, Rung::Warn, AfterLoop::Progress, IncidentStatus::Recovered),
        (Mode::Enforce, Rung::Warn, AfterLoop::GaveUp, IncidentStatus::Ended),
        (Mode::Enforce, Rung::Warn, AfterLoop::WentOn, IncidentStatus::Open),
        (Mode::Enforce, Rung::Halt, AfterLoop::WentOn, IncidentStatus::Released),
        (Mode::Observe, Rung::Halt, AfterLoop::WentOn, IncidentStatus::Halted),
        (Mode::Observe, Rung::Halt, AfterLoop::Progress, IncidentStatus::Recovered),
    ];
    for (mode, rung, after, closed) in cases {
        let (store, report) = (store(), Incident { mode, ..incident(1, rung, 3) });
        store.report(report.clone());
        let close = |step| (store.close(report.id, step, after, Moment(9)), statuses(&store)[0]);
        let has_recovered = closed == IncidentStatus::Recovered && rung == Rung::Warn;
        assert_eq!([2, 4, 5].map(close), [(false, report.status), (has_recovered, closed), (false, closed)]);
    }
}

#[test]
fn oldest_incidents_go_by_size_and_by_age() {
    let mut config = Config::default();
    config.incidents.max_bytes = 4 * incident(1, Rung::Warn, 1).weight();
    let store = Store::in_memory(&config, &Metrics::new());
    for number in 1..=5 {
        store.report(incident(number, Rung::Warn, 1));
    }
    store.report(Incident::sample(6, Rung::Warn, 1, Timestamp::now().minus(config.incidents.max_age * 2)));
    let mut left: Vec<_> = store.listing().iter().map(|one| one.incident.conversation.0.0).collect();
    left.sort_unstable();
    assert_eq!(left, [4, 5]);
}

#[test]
fn release_is_pinned_to_the_latest_history_of_that_conversation_alone() {
    let store = store();
    for (conversation, rung, step) in [(1, Rung::Warn, 3), (1, Rung::Halt, 8), (2, Rung::Halt, 8)] {
        store.report(incident(conversation, rung, step));
    }
    halt(&store, &ONE.to_string());
    assert_eq!(release(&store, &ONE.to_string()), Ok(1));

    let released = StoredEvent { at: Position(Fingerprint(8)), kind: EventKind::Release, round: 0 };
    let singled_out = StoredEvent { kind: EventKind::SingledOut, ..released.clone() };
    assert_eq!(
        (store.events(ONE), store.is_halted(ONE.0), store.events(TWO)),
        (vec![singled_out, released], false, vec![])
    );
    assert_eq!(release(&store, &ONE.to_string()), Err(NotLifted::Nothing));
}

#[test]
fn lifting_a_sessions_halt_lifts_no_other_order_no_loops_halt_and_no_budget() {
    let store = store();
    store.report(incident(1, Rung::Warn, 3));
    store.report(incident(2, Rung::Halt, 8));
    store.report(incident(3, Rung::Warn, 3));
    halt(&store, &ONE.to_string());
    halt(&store, "nightly");
    let mut by_order = Incident { cause: Cause::Operator, ..incident(3, Rung::Halt, 4) };
    by_order.events[0].cause = Cause::Operator;
    store.report(by_order);

    assert_eq!(release(&store, "nightly"), Ok(1));
    assert_eq!(statuses(&store), [IncidentStatus::Halted, IncidentStatus::Halted, IncidentStatus::Released]);
    assert_eq!((store.is_session_halted("nightly", "none"), store.events(TWO)), (false, vec![]));
    // With no order on the session, a release is about its loops.
    assert_eq!((release(&store, "nightly"), store.is_halted(ONE.0)), (Ok(1), true));
}

#[test]
fn release_that_names_an_order_lifts_no_newer_one() {
    let (store, target) = (store(), Target { name: "nightly", owner: None });
    let (old, new) = (halt(&store, "nightly"), halt(&store, "nightly"));
    let lift = |order| store.release(target, Some(order), Signature::default());
    assert_eq!(
        [old, new, new].map(lift),
        [Err(NotLifted::OtherOrder(Some(new))), Ok(vec![]), Err(NotLifted::OtherOrder(None))]
    );
}

fn with_folder(folder: &tempfile::TempDir) -> Config {
    let mut config = Config::default();
    (config.store.dir, config.store.timeout) = (Some(folder.path().to_owned()), std::time::Duration::from_mins(1));
    config
}

async fn open(config: &Config) -> Arc<Store> {
    Store::open(config, &Metrics::new()).await.unwrap()
}

fn spend(store: &Store, session: u64) {
    let more = Balance { tally: Tally { tokens: 7, ..Tally::default() }, began: None, latest: crate::telemetry::now() };
    store.tables.sessions.spend(Fingerprint(session), store.process, more);
}

async fn tokens(store: &Store, session: u64) -> Option<u64> {
    store.load(&Vec::from_iter(store.tables.sessions.missing(Fingerprint(session)))).await;
    store.tables.sessions.read(Fingerprint(session), |account| account.balance().tally.tokens)
}

#[tokio::test]
async fn total_that_has_left_memory_is_read_from_the_disk() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(&with_folder(&folder)).await;
    spend(&store, 0);
    assert!(store.save().await);
    let others = (1..).map(|session| store.tables.sessions.edit(Fingerprint(session), |_| false));
    others.take(tables::SESSIONS.memory_bytes / size_of::<Account>()).for_each(drop);

    assert_eq!(store.tables.sessions.get(Fingerprint(0)), None);
    assert_eq!((tokens(&store, 0).await, tokens(&store, u64::MAX).await), (Some(7), None));
    assert_eq!(store.tables.sessions.missing(Fingerprint(u64::MAX)), None, "what does not exist is asked for once");
}

#[tokio::test]
async fn totals_of_processes_that_never_read_each_others_are_added_up() {
    let folder = tempfile::tempdir().unwrap();
    let config = with_folder(&folder);
    for store in [open(&config).await, open(&config).await, open(&config).await] {
        for _ in 0..2 {
            spend(&store, 0);
            assert!(store.save().await);
        }
    }
    assert_eq!(tokens(&*open(&config).await, 0).await, Some(42));
}

#[tokio::test]
async fn bad_url_is_refused_without_showing_its_password() {
    let mut config = Config::default();
    config.store.url = Some(Secret::new("redis://:sesame@127.0.0.1:port"));
    let error = Store::open(&config, &Metrics::new()).await.err().unwrap().to_string();
    assert_eq!(error, "store.url: expected redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], or rediss:// for TLS");
}
