use std::sync::Arc;

use super::*;
use crate::config::{Config, Secret};
use crate::conversation::{ConversationId, Fingerprint, Position, Scope, StepNumber};
use crate::detect::Rung;
use crate::policy::{ChainState, EventKind, Fold, Order, StoredEvent};
use crate::telemetry::{IncidentStatus, Metrics, Report, Signature};

const ONE: ConversationId = ConversationId(Fingerprint(1));
const TWO: ConversationId = ConversationId(Fingerprint(2));
const CALLER: Scope = Scope(Fingerprint(1));

fn config() -> Config {
    let mut config = Config::default();
    config.store.ephemeral = true;
    config
}

async fn open() -> Arc<Store> {
    Store::open(&config(), Metrics::new()).await.unwrap()
}

fn statuses(store: &Store) -> Vec<IncidentStatus> {
    store.incidents(&IncidentFilter::default(), 10).iter().map(|incident| incident.status).collect()
}

fn after(steps: StepNumber) -> ChainState {
    let mut fold = Fold::default();
    fold.outline.steps = steps;
    fold.into()
}

async fn steps_at(store: &Store, scope: Scope, id: &str) -> Option<StepNumber> {
    store.chain(scope, id).await.map(|state| state.resume().outline.steps)
}

#[tokio::test]
async fn a_chain_is_there_at_once_and_only_for_its_credential() {
    let store = open().await;
    let (mine, theirs) = (store.scope(Some(b"mine")), store.scope(Some(b"theirs")));
    drop(store.put_chain(mine, "resp_1", after(7), false));

    assert_eq!(steps_at(&store, mine, "resp_1").await, Some(7));
    assert_eq!(steps_at(&store, theirs, "resp_1").await, None);
}

#[tokio::test]
async fn chains_beyond_the_budget_push_out_the_oldest() {
    let store = open().await;
    let too_many = chain::CHAIN_BYTES / after(1).weight();
    for id in 0..=too_many {
        store.put_chain(CALLER, &id.to_string(), after(1), false).await;
    }
    assert_eq!(steps_at(&store, CALLER, "0").await, None);
    assert_eq!(steps_at(&store, CALLER, &(too_many / 2).to_string()).await, Some(1));
}

#[tokio::test]
async fn a_release_is_pinned_to_the_latest_history_of_that_conversation_alone() {
    let store = open().await;
    store.report(Report::sample(1, Rung::Warn, 3));
    store.report(Report::sample(1, Rung::Halt, 8));
    store.report(Report::sample(2, Rung::Halt, 8));
    store.halt(&ONE.to_string(), Signature::default());

    assert_eq!(store.release(&ONE.to_string(), Signature::default()).unwrap().len(), 1);
    let release = StoredEvent { at: Position(Fingerprint(8)), kind: EventKind::Release, round: 0 };
    let singled_out = StoredEvent { kind: EventKind::SingledOut, ..release.clone() };
    assert_eq!(store.stored(ONE, ONE, None), Stored { events: vec![singled_out, release], order: Order::None });
    assert_eq!(store.stored(TWO, TWO, None).events, []);
    assert_eq!(store.release(&ONE.to_string(), Signature::default()), Err(NotReleased::Nothing));
}

#[tokio::test]
async fn a_session_name_stands_for_all_its_conversations() {
    let store = open().await;
    store.report(Report::sample(1, Rung::Warn, 3));
    store.report(Report::sample(2, Rung::Warn, 3));

    store.halt("nightly", Signature::default());
    assert_eq!((store.is_session_halted("nightly"), store.is_session_halted("other")), (true, false));
    assert_eq!(statuses(&store), [IncidentStatus::Halted; 2]);

    store.release("nightly", Signature::default()).unwrap();
    assert!(!store.is_session_halted("nightly"));
    assert_eq!(statuses(&store), [IncidentStatus::Released; 2]);
}

#[tokio::test]
async fn a_bad_url_is_refused_without_showing_its_password() {
    let mut config = config();
    config.store.url = Some(Secret::new("redis://:sesame@127.0.0.1:port"));
    let error = Store::open(&config, Metrics::new()).await.err().unwrap().to_string();
    assert_eq!(error, "store.url: expected redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], or rediss:// for TLS");
}
