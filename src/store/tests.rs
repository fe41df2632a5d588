use std::sync::Arc;

use bytes::Bytes;

use super::*;
use crate::config::{Config, Secret};
use crate::conversation::Fingerprint;
use crate::detect::Rung;
use crate::policy::{Mark, MarkKind};
use crate::telemetry::{IncidentStatus, Metrics, Report};

const ONE: Fingerprint = Fingerprint(1);
const TWO: Fingerprint = Fingerprint(2);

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

#[tokio::test]
async fn a_link_is_there_at_once_and_only_for_its_credential() {
    let store = open().await;
    let (mine, theirs) = (store.scope(Some(b"mine")), store.scope(Some(b"theirs")));
    drop(store.put_link(mine, "resp_1", b"state", false));

    assert_eq!(store.link(mine, "resp_1").await.unwrap(), "state");
    assert_eq!(store.link(theirs, "resp_1").await, None);
}

#[tokio::test]
async fn a_link_occupies_no_more_than_the_budget_counts() {
    let store = open().await;
    let mut value = Vec::with_capacity(4096);
    value.extend_from_slice(b"state");
    store.put_link(ONE, "resp_1", &value, false).await;
    let kept = store.link(ONE, "resp_1").await.unwrap();
    // Once its other owner is gone, the buffer itself can be looked at.
    store.put_link(ONE, "resp_1", b"", false).await;
    assert_eq!(kept.try_into_mut().unwrap().capacity(), 5);
}

#[tokio::test]
async fn links_beyond_the_budget_push_out_the_oldest() {
    let store = open().await;
    let value = Bytes::from(vec![0; 1 << 20]);
    for id in 0..100 {
        store.put_link(ONE, &id.to_string(), &value, false).await;
    }
    assert_eq!((store.link(ONE, "36").await, store.link(ONE, "37").await), (None, Some(value)));
}

#[tokio::test]
async fn a_release_is_pinned_to_the_latest_history_of_that_conversation_alone() {
    let store = open().await;
    store.report(Report::sample(1, Rung::Warn, 3));
    store.report(Report::sample(1, Rung::Halt, 8));
    store.report(Report::sample(2, Rung::Halt, 8));
    store.halt(&ONE.to_string());

    assert_eq!(store.release(&ONE.to_string()).unwrap().len(), 1);
    let release = Mark { at: Fingerprint(8), kind: MarkKind::Release };
    assert_eq!(*store.conversation(ONE).unwrap(), Stored { marks: vec![release], held: false });
    assert_eq!(store.conversation(TWO), None);
    assert_eq!(store.release(&ONE.to_string()), None);
}

#[tokio::test]
async fn a_session_name_stands_for_all_its_conversations() {
    let store = open().await;
    store.report(Report::sample(1, Rung::Warn, 3));
    store.report(Report::sample(2, Rung::Warn, 3));

    store.halt("nightly");
    assert_eq!((store.is_session_held("nightly"), store.is_session_held("other")), (true, false));
    assert_eq!(statuses(&store), [IncidentStatus::Halted; 2]);

    store.release("nightly").unwrap();
    assert!(!store.is_session_held("nightly"));
    assert_eq!(statuses(&store), [IncidentStatus::Released; 2]);
}

#[tokio::test]
async fn a_bad_url_is_refused_without_showing_its_password() {
    let mut config = config();
    config.store.url = Some(Secret::new("redis://:sesame@127.0.0.1:port"));
    let error = Store::open(&config, Metrics::new()).await.err().unwrap().to_string();
    assert_eq!(error, "store.url: expected redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], or rediss:// for TLS");
}
