use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use tempfile::TempDir;

use super::log::Appender;
use super::*;
use crate::conversation::Fingerprint;
use crate::store::folder;

const ID: ConversationId = ConversationId(Fingerprint(0xabc));

fn checkpoint(step: StepNumber, request: impl Into<Bytes>) -> Checkpoint {
    let summary = CheckpointSummary {
        session: Some("../nightly".into()),
        api: Api::Anthropic,
        step,
        saved_at: Timestamp::now(),
        path: "/v1/messages".into(),
        pending_calls: Vec::new(),
        status: CheckpointStatus::Running,
        halt: None,
        loop_since: None,
    };
    Checkpoint { id: ID, summary, request: request.into() }
}

fn start(folder: &TempDir) -> Checkpoints {
    Checkpoints::start(folder.path(), &config::Checkpoints::default(), Metrics::new()).unwrap()
}

async fn restore(checkpoints: &Checkpoints, at: CheckpointAt) -> Option<(StepNumber, String)> {
    let restored = checkpoints.restore(ID.to_string(), at).await.unwrap()?;
    Some((restored.summary.step, String::from_utf8(restored.request.into()).unwrap()))
}

/// About `bytes` of text that shares nothing with that of another seed.
fn text(seed: u32, bytes: u32) -> String {
    (0..bytes / 16).map(|index| Fingerprint(seed.into()).and(index.to_le_bytes()).to_string()).collect()
}

/// A request whose client moves a cache marker, rewrites its latest message and a counter, and sends its tools last.
fn restless_request(steps: u32) -> String {
    let message = |step| match steps - step {
        0 => json!({"content": text(step, 1000), "reminder": steps, "cache_control": {}}),
        1 => json!({"content": text(step, 1000), "cache_control": {}}),
        _ => json!({"content": text(step, 1000)}),
    };
    let messages: Vec<_> = (1..=steps).map(message).collect();
    json!({"counter": steps, "messages": messages, "tools": text(0, 50_000)}).to_string()
}

#[tokio::test]
async fn the_file_grows_with_new_messages_only() {
    let folder = TempDir::new().unwrap();
    let checkpoints = start(&folder);
    let mut sizes = Vec::new();
    for step in 1..=120 {
        checkpoints.save(checkpoint(step, restless_request(step)));
        if step % 40 == 0 {
            sizes.push(checkpoints.list(None, 1).await.unwrap()[0].bytes);
        }
    }

    assert!(sizes[0] < 50_000 + 40 * 4000, "{sizes:?}");
    assert!(sizes[2] - sizes[1] < (sizes[0] - 50_000) * 5 / 4, "{sizes:?}");
    assert_eq!(restore(&checkpoints, CheckpointAt::Latest).await, Some((120, restless_request(120))));
}

#[tokio::test]
async fn before_the_loop_is_the_last_request_without_a_step_of_it() {
    let folder = TempDir::new().unwrap();
    let checkpoints = start(&folder);
    (0..=5).for_each(|step| checkpoints.save(checkpoint(step, format!("request {step}"))));
    assert_eq!(restore(&checkpoints, CheckpointAt::BeforeLoop).await, None);

    let mut looping = checkpoint(6, "request 6");
    looping.summary.loop_since = Some(4);
    checkpoints.save(looping);
    checkpoints.save(checkpoint(7, "request 7"));
    assert_eq!(restore(&checkpoints, CheckpointAt::BeforeLoop).await, Some((3, "request 3".into())));
}

#[tokio::test]
async fn a_session_name_finds_its_conversation_and_is_no_path() {
    let folder = TempDir::new().unwrap();
    let checkpoints = start(&folder);
    checkpoints.save(checkpoint(1, "{}"));

    assert_eq!(checkpoints.restore("../nightly".into(), CheckpointAt::Latest).await.unwrap().unwrap().id, ID);
    assert!(checkpoints.restore(format!("../checkpoints/{ID}"), CheckpointAt::Latest).await.unwrap().is_none());
}

#[tokio::test]
async fn two_processes_may_write_one_conversation() {
    let folder = TempDir::new().unwrap();
    let writers = [start(&folder), start(&folder)];
    for (step, writer) in (1..=6).zip(writers.iter().cycle()) {
        writer.save(checkpoint(step, restless_request(step)));
        assert_eq!(restore(writer, CheckpointAt::Latest).await, Some((step, restless_request(step))));
    }
}

fn append(path: &Path, request: &[u8]) {
    let file = folder::open_locked(path).unwrap();
    Appender::open(&file).unwrap().append(&file, checkpoint(0, "").summary, request).unwrap();
}

fn requests(path: &Path) -> Vec<Vec<u8>> {
    let file = File::open(path).unwrap();
    (0..log::summaries(&file).unwrap().len()).map(|index| log::request(&file, index).unwrap()).collect()
}

/// A kill and a full disk both leave some first part of a write.
#[test]
fn a_write_torn_at_any_byte_loses_nothing_earlier() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("file");
    append(&path, b"first");
    let first_end = fs::read(&path).unwrap().len();
    append(&path, b"second");
    let whole = fs::read(&path).unwrap();

    for length in 0..whole.len() {
        fs::write(&path, &whole[..length]).unwrap();
        let mut expected = if length < first_end { vec![] } else { vec![b"first".to_vec()] };
        assert_eq!(requests(&path), expected);
        append(&path, b"third");
        expected.push(b"third".to_vec());
        assert_eq!(requests(&path), expected);
    }
}

#[test]
fn a_file_of_another_version_is_left_alone() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("file");
    fs::write(&path, "loopfuse checkpoints 2\nnew").unwrap();

    let error = Appender::open(&folder::open_locked(&path).unwrap()).err().unwrap();
    assert_eq!(error.to_string(), "the file is not in checkpoint format 1");
    assert_eq!(fs::read_to_string(&path).unwrap(), "loopfuse checkpoints 2\nnew");
}

#[test]
fn a_sweep_removes_the_idle_then_the_oldest_and_only_our_files() {
    let folder = TempDir::new().unwrap();
    let files = Files::new(folder.path());
    let now = SystemTime::now();
    for hours in 1..=4 {
        let file = folder::open_locked(&files.path(ConversationId(Fingerprint(hours)))).unwrap();
        file.set_len(100).unwrap();
        file.set_modified(now - Duration::from_hours(hours)).unwrap();
    }
    let foreign = files.path(ID).with_file_name("notes.txt");
    fs::write(&foreign, "mine").unwrap();

    assert_eq!(files.sweep(now, Duration::from_hours(4), 1000).unwrap(), 300);
    assert_eq!(files.sweep(now, Duration::from_hours(4), 250).unwrap(), 200);
    assert_eq!([1, 2, 3, 4].map(|id| files.path(ConversationId(Fingerprint(id))).exists()), [true, true, false, false]);
    assert!(foreign.exists());
}

proptest! {
    #![proptest_config(Config { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_series_of_requests_is_read_back(series in vec(vec(0..6u32, 0..12), 1..6)) {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("file");
        let body = |seeds: &Vec<u32>| seeds.iter().flat_map(|seed| text(*seed, 700).into_bytes()).collect();
        let bodies: Vec<Vec<u8>> = series.iter().map(body).collect();
        for body in &bodies {
            append(&path, body);
        }
        prop_assert_eq!(requests(&path), bodies);
    }
}
