//! What earlier releases stored still opens. The samples were written by the real binary, and are never regenerated.

use std::fs;

use serde_json::{Value, json};

use crate::hook::Hooked;
use crate::kit::{self, Agent, Launch, Proxy, Upstream};
use crate::replicas::Redis;

const CONFIG: &str = "policies = [{ name = 'batch', match = { model = 'batch' } }]\nincidents.max_age = '1000y'\n";

async fn assert_batch_is_stopped(proxy: &Proxy) {
    assert_eq!(proxy.api("/api/emergency-stop", None).await.json(), json!({"active": false, "policies": ["batch"]}));
}

fn put_in_state_folder(launch: &Launch, name: &str, content: &[u8]) {
    let path = launch.home().join(".local/state/loopfuse").join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn unpacked(sample: &[u8]) -> Vec<u8> {
    zstd::decode_all(sample).unwrap()
}

async fn redis_after(commands: &str) -> Redis {
    let redis = Redis::plain().await;
    for line in commands.lines() {
        let words: Vec<String> = serde_json::from_str(line).unwrap();
        redis.query::<()>(redis::cmd(&words[0]).arg(&words[1..]));
    }
    redis
}

#[tokio::test]
async fn state_folder_of_version_1_opens() {
    let launch = Launch::new(&Upstream::stuck().await.url(), &format!("{CONFIG}checkpoints.enabled = true"));
    put_in_state_folder(&launch, "emergency-stop.json", include_bytes!("v1/emergency-stop.json"));
    put_in_state_folder(&launch, "checkpoints/bba0c1aba6b86b88.checkpoints", include_bytes!("v1/run.checkpoints"));
    let proxy = launch.start();

    assert_batch_is_stopped(&proxy).await;
    for (at, step, status, messages) in [("latest", 5, "halted", 11), ("before_loop", 0, "running", 1)] {
        let saved = proxy.api(&format!("/api/checkpoints/nightly?at={at}"), None).await.json();
        assert_eq!((&saved["step"], &saved["status"]), (&json!(step), &json!(status)));
        assert_eq!(saved["request"]["messages"].as_array().unwrap().len(), messages);
    }
}

/// The sample is compressed as a whole. It holds a marked halt, a released loop and a halted session.
#[tokio::test]
async fn record_of_version_1_opens() {
    let upstream = Upstream::stuck().await;
    let launch = Launch::new(&upstream.url(), "incidents.max_age = '1000y'");
    put_in_state_folder(&launch, "record.redb", &unpacked(include_bytes!("record-v1/record.redb.zst")));
    let proxy = launch.start();

    let listed = proxy.api("/api/incidents", None).await.json();
    let facts = |one: &Value| json!([one["session"], one["owner"], one["status"], one["cost"], one["mark"]["halt"]]);
    let facts: Value = listed["incidents"].as_array().unwrap().iter().map(facts).collect();
    assert_eq!(
        facts,
        json!([["freed", "ads", "released", 0.48, null], ["nightly", "search", "halted", 0.48, "right"]])
    );
    assert_eq!(proxy.api("/api/status", None).await.json()["orders"][0]["name"], "on call");
    assert_eq!(Agent::chat(&proxy).header("x-loopfuse-session", "held").ask().await.action(), "halt");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn redis_keys_of_version_1_open() {
    assert_opens(include_str!("v1/redis-commands.jsonl")).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn redis_keys_of_version_2_open() {
    assert_opens(include_str!("v2/redis-commands.jsonl")).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn records_in_redis_open() {
    let commands = include_str!("records-v1/redis-commands.jsonl");
    assert_opens(commands).await;
    let redis = redis_after(commands).await;
    assert_has_totals(&Proxy::with(&Upstream::stuck().await, &(redis.settings() + "session_budget.cost = 2"))).await;
}

#[tokio::test]
async fn records_in_the_state_folder_open() {
    for budget in ["budget", "session_budget"] {
        let launch = Launch::new(&Upstream::stuck().await.url(), &format!("{CONFIG}{budget}.cost = 2"));
        put_in_state_folder(&launch, "record.sqlite", &unpacked(include_bytes!("records-v1/record.sqlite.zst")));
        // The sample's totals must not lapse as it ages.
        let copy = rusqlite::Connection::open(launch.home().join(".local/state/loopfuse/record.sqlite")).unwrap();
        copy.execute("UPDATE records SET changed = unixepoch() * 1000000", []).unwrap();
        drop(copy);
        let proxy = launch.start();
        assert_batch_is_stopped(&proxy).await;
        assert_eq!(proxy.api("/api/incidents?session=nightly", None).await.json()["incidents"][0]["status"], "halted");
        assert_eq!(proxy.api("/api/status", None).await.json()["orders"][1]["name"], "on call");
        assert_eq!(Agent::chat(&proxy).header("x-loopfuse-session", "held").ask().await.action(), "halt");
        assert_has_totals(&proxy).await;
    }
}

/// The sample holds a run of Codex that has failed five times, and a mark on a session that a proxy has served.
#[test]
fn run_that_the_hook_has_kept_goes_on() {
    let hooked = Hooked::new("codex", "");
    put_in_state_folder(&hooked.launch, "record.sqlite", &unpacked(include_bytes!("runs-v1/record.sqlite.zst")));
    // The sample's records must not lapse as it ages.
    let copy = rusqlite::Connection::open(hooked.launch.home().join(".local/state/loopfuse/record.sqlite")).unwrap();
    copy.execute("UPDATE records SET changed = unixepoch() * 1000000", []).unwrap();
    drop(copy);
    assert_eq!(hooked.repeat(2), "dH");
}

#[tokio::test]
async fn record_of_a_sessions_usage_opens() {
    for sample in [include_str!("usage-v1/record.json"), include_str!("usage-v1/without-names.json")] {
        let launch = Launch::new(&Upstream::stuck().await.url(), "");
        put_in_state_folder(&launch, "record.sqlite", &unpacked(include_bytes!("records-v1/record.sqlite.zst")));
        let copy = rusqlite::Connection::open(launch.home().join(".local/state/loopfuse/record.sqlite")).unwrap();
        // Only a session of the last day is listed.
        let insert = "INSERT INTO records VALUES ('usage', '7d99fb658ea53ece', unixepoch() * 1000000,
            json_set(?1, '$.account.latest', unixepoch() * 1000000))";
        copy.execute(insert, [sample]).unwrap();
        drop(copy);
        let fields = ["session", "owner", "cost", "tokens", "budgets/0/limit"];
        let sessions = crate::spending::listed(&launch.start(), "", "sessions", &fields).await;
        assert_eq!(sessions, json!([["nightly", "search", 0.72, 660, 2.0]]));
    }
}

/// The `commands` rebuild a Redis that holds a stop, a halted loop, a halted session and a chain of three replies.
async fn assert_opens(commands: &str) {
    let (redis, upstream) = (redis_after(commands).await, Upstream::stuck().await);
    let proxy = Proxy::with(&upstream, &(redis.settings() + CONFIG));
    let send = async |path: &str, body: Value| {
        let headers = [("authorization", "Bearer test-key"), ("x-loopfuse-session", "nightly")];
        kit::request("POST", &proxy.url(path), &headers, body.to_string()).await
    };

    assert_batch_is_stopped(&proxy).await;
    let incidents = proxy.api("/api/incidents?session=nightly", None).await.json();
    assert_eq!(incidents["incidents"][0]["status"], "halted");
    assert_eq!(Agent::chat(&proxy).header("x-loopfuse-session", "held").ask().await.action(), "halt");
    let latched = send("/v1/chat/completions", serde_json::from_str(include_str!("v1/halted-request.json")).unwrap());
    assert_eq!((latched.await.status, upstream.calls()), (403, 0));

    let third_result = json!([{"type": "function_call_output", "call_id": "call_10_0", "output": "error: no rule"}]);
    let chained =
        send("/v1/responses", json!({"model": "m", "previous_response_id": "resp_10", "input": third_result}));
    assert_eq!(chained.await.header("x-loopfuse-action"), Some("warn"));
    assert_eq!(proxy.metric("loopfuse_store_errors_total", &[]).await, 0);
}

#[tokio::test]
async fn totals_in_the_record_of_version_1_open() {
    for budget in ["budget", "session_budget"] {
        let launch = Launch::new(&Upstream::stuck().await.url(), &format!("{budget}.cost = 2"));
        put_in_state_folder(&launch, "scope-key", include_bytes!("totals-v1/scope-key"));
        put_in_state_folder(&launch, "record.redb", &unpacked(include_bytes!("totals-v1/record.redb.zst")));
        assert_has_totals(&launch.start()).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn totals_in_redis_of_version_1_open() {
    for budget in ["budget", "session_budget"] {
        let redis = redis_after(include_str!("totals-v1/redis-commands.jsonl")).await;
        let config = format!("{}{budget}.cost = 2", redis.settings());
        assert_has_totals(&Proxy::with(&Upstream::stuck().await, &config)).await;
    }
}

/// The samples hold a session with one conversation of two steps, each of which cost a dollar.
async fn assert_has_totals(proxy: &Proxy) {
    let headers = [("authorization", "Bearer test-key"), ("x-loopfuse-session", "nightly")];
    let body = include_str!("totals-v1/third-request.json");
    let halt = kit::request("POST", &proxy.url("/v1/chat/completions"), &headers, body).await.text();
    assert!(halt.contains("It has spent $2.00 and 30 tokens on 2 steps"), "{halt}");
}
