//! The record: what an incident says, how it is found, and what outlasts a kill.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::admin::{diligent, healthy, incidents, order};
use crate::kit::{Agent, Ending, Launch, Proxy, Say, Upstream, eventually};

/// A reply of the scripted model has 10 input and 5 output tokens, and so costs 2 cents.
pub const PRICED: &str = "clients.owner_header = 'x-team'\nprices.m = { input = 1000, output = 2000 }\n";
const RECORD: &str = ".local/state/loopfuse/record.sqlite";

/// An agent that has made the same call `repeats` times.
pub fn looping(proxy: &Proxy, session: &str, repeats: usize) -> Agent {
    Agent::chat(proxy).header("x-loopfuse-session", session).after_repeats(repeats)
}

/// These fields of the latest incident.
pub async fn latest(proxy: &Proxy, fields: &[&str]) -> Value {
    let incident = incidents(proxy, "").await.remove(0);
    fields.iter().map(|field| incident[field].clone()).collect()
}

async fn sessions(proxy: &Proxy, query: &str) -> Value {
    incidents(proxy, query).await.iter().map(|incident| incident["session"].clone()).collect()
}

#[tokio::test]
async fn incident_tells_whose_it_was_and_what_it_cost() {
    let proxy = Proxy::with(&Upstream::stuck().await, PRICED);
    let mut agent = (Agent::chat(&proxy).header("x-team", "search").header("user-agent", "crawler/2"))
        .header("x-request-id", "req-7")
        .header("traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01");
    assert_eq!(agent.run().await, Ending::Halted);

    let whose = latest(&proxy, &["owner", "user_agent", "request_id", "trace_id", "excerpt"]).await;
    assert_eq!(whose, json!(["search", "crawler/2", "req-7", "4bf92f3577b34da6a3ce929d0e0e4736", null]));
    // Two repeats before the warning, two warned replies and three withheld ones.
    assert_eq!(latest(&proxy, &["tokens", "cost", "avoidable_cost", "shares"]).await, json!([105, 0.14, null, null]));
    assert_eq!(proxy.metric("loopfuse_owner_detections_total", &[("owner", "search"), ("action", "halt")]).await, 1);
}

#[tokio::test]
async fn excerpt_is_kept_on_request_and_a_cost_without_a_price_is_unknown() {
    let proxy = Proxy::with(&Upstream::stuck().await, "incidents.excerpts = true");
    Agent::chat(&proxy).run().await;
    let fields = latest(&proxy, &["excerpt", "tokens", "cost"]).await;
    assert!(fields[0].as_str().unwrap().contains("make"), "{fields}");
    assert_eq!((&fields[1], &fields[2]), (&json!(105), &Value::Null));
}

#[tokio::test]
async fn observe_mode_tells_what_enforcing_would_have_saved_each_owner() {
    let proxy = Proxy::with(&Upstream::stuck().await, &format!("mode = 'observe'\n{PRICED}"));
    for (team, requests) in [("ads", 4), ("search", 12)] {
        let mut agent = looping(&proxy, team, 0).header("x-team", team);
        for _ in 0..requests {
            agent.step().await;
        }
    }
    let summary = proxy.api("/api/summary?since=7d", None).await.json();
    let of_owner = |sums: &Value| json!([sums["owner"], sums["would_halt"], sums["cost"], sums["avoidable_cost"]]);
    let owners: Value = summary["by_owner"].as_array().unwrap().iter().map(of_owner).collect();
    assert_eq!(owners, json!([["search", 1, 0.22, 0.08], ["ads", 0, 0.06, null]]));
    let periods = summary["by_period"].as_array().unwrap();
    assert_eq!((periods.len(), periods.iter().map(|one| one["loops"].as_u64().unwrap()).sum::<u64>()), (57, 2));
    assert!(proxy.metrics().await.contains("loopfuse_avoidable_cost_dollars_total{owner=\"search\"} 0.08"));
}

#[tokio::test]
async fn pages_cover_the_list_once_though_incidents_arrive_meanwhile() {
    let proxy = Proxy::before(&Upstream::stuck().await);
    for number in 0..5 {
        looping(&proxy, &number.to_string(), 8).ask().await;
    }
    let (mut after, mut seen) = (Some(String::new()), Vec::new());
    while let Some(cursor) = after {
        let page = proxy.api(&format!("/api/incidents?limit=2&after={cursor}"), None).await.json();
        assert_eq!(page["total"], 5 + seen.len() / 2);
        seen.extend(
            page["incidents"].as_array().unwrap().iter().map(|one| one["session"].as_str().unwrap().to_owned()),
        );
        after = page["next"].as_str().map(str::to_owned);
        looping(&proxy, &format!("later {}", seen.len()), 8).ask().await;
    }
    seen.sort();
    assert_eq!(seen, ["0", "1", "2", "3", "4"]);
}

#[tokio::test]
async fn incidents_are_found_by_time_owner_mode_and_part_of_a_name() {
    let config = format!("{PRICED}policies = [{{ name = 'trial', match.header.x-team = 'ads', mode = 'observe' }}]");
    let proxy = Proxy::with(&Upstream::stuck().await, &config);
    looping(&proxy, "Nightly-Build", 3).header("x-team", "ads").ask().await;
    looping(&proxy, "review", 3).ask().await;

    let cases = [
        ("owner=ads", json!(["Nightly-Build"])),
        ("owner=none", json!(["review"])),
        ("mode=enforce", json!(["review"])),
        ("search=tly-b", json!(["Nightly-Build"])),
        ("search=REV&since=1h", json!(["review"])),
        ("until=1h", json!([])),
        ("since=9999-01-01T00:00:00Z", json!([])),
    ];
    for (query, expected) in cases {
        assert_eq!(sessions(&proxy, query).await, expected, "{query}");
    }
    let refusal = proxy.api("/api/incidents?since=yesterday", None).await;
    assert!(refusal.status == 400 && refusal.text().contains("since: expected a time"));
}

#[tokio::test]
async fn loop_that_the_model_gives_up_is_ended_and_a_humans_message_releases_a_halt() {
    let proxy = Proxy::before(&Upstream::model(|_| Say::text("I cannot fix this.")).await);
    looping(&proxy, "gives up", 3).step().await;
    assert_eq!(latest(&proxy, &["status"]).await, json!(["ended"]));

    let mut agent = looping(&proxy, "halted", 8);
    assert_eq!(agent.step().await.action(), "halt");
    agent.tell("Try the other makefile.").step().await;
    assert_eq!(latest(&proxy, &["session", "status"]).await, json!(["halted", "released"]));
}

#[tokio::test]
async fn incidents_halts_releases_and_marks_outlast_a_kill() {
    let upstream = Upstream::stuck().await;
    let launch = Launch::new(&upstream.url(), PRICED);
    let proxy = launch.start();
    // This halt comes from withheld replies, of which the history shows nothing.
    let mut latched = looping(&proxy, "latched", 5);
    latched.ask().await;
    let id = latest(&proxy, &["id"]).await[0].as_str().unwrap().to_owned();
    proxy.api(&format!("/api/incidents/{id}/mark"), Some(json!({"halt": "right"}))).await;
    let mut released = looping(&proxy, "released", 8);
    released.ask().await;
    order(&proxy, "released", "release").await;
    assert_eq!(proxy.api("/api/conversations/held/halt", Some(json!({"name": "Kim"}))).await.json()["saved"], true);
    let before = (incidents(&proxy, "").await, proxy.api("/api/orders", None).await.json());
    drop(proxy);

    let proxy = launch.start();
    assert_eq!((incidents(&proxy, "").await, proxy.api("/api/orders", None).await.json()), before);
    (latched.base_url, released.base_url) = (proxy.url(""), proxy.url(""));
    let calls = upstream.calls();
    assert_eq!((latched.ask().await.action(), healthy(&proxy, "held").ask().await.action()), ("halt", "halt"));
    assert_eq!(upstream.calls(), calls);
    assert_eq!(released.ask().await.action(), "-");
    assert_eq!(launch.home().join(RECORD).metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn processes_that_share_a_folder_both_keep_their_halts() {
    let launch = Launch::new(&diligent().await.url(), "");
    let (old, new) = (launch.start(), launch.start());
    order(&old, "one", "halt").await;
    order(&new, "other", "halt").await;
    drop((old, new));

    let proxy = launch.start();
    assert_eq!(
        (healthy(&proxy, "one").ask().await.action(), healthy(&proxy, "other").ask().await.action()),
        ("halt", "halt")
    );
}

#[tokio::test]
async fn disk_that_takes_no_writes_stops_no_traffic_and_gets_the_backlog_later() {
    let launch = Launch::new(&Upstream::stuck().await.url(), "");
    let obstacle = launch.home().join(RECORD).with_extension("draft");
    fs::create_dir_all(&obstacle).unwrap();
    let proxy = launch.start();
    assert_eq!(looping(&proxy, "nightly", 0).run().await, Ending::Halted);
    assert_eq!(proxy.api("/api/conversations/held/halt", Some(json!({}))).await.json()["saved"], false);
    assert_eq!(proxy.metric("loopfuse_record_up", &[]).await, 0);
    proxy.logs("cannot use the record", 1).await;

    fs::remove_dir(obstacle).unwrap();
    eventually("it is written", async || proxy.api("/api/status", None).await.json()["saved"]["record"] == true).await;
    drop(proxy);
    let proxy = launch.start();
    assert_eq!(
        (sessions(&proxy, "").await, healthy(&proxy, "held").ask().await.action()),
        (json!(["nightly"]), "halt")
    );
}

#[tokio::test]
async fn record_that_is_damaged_or_cut_short_does_not_fail_open() {
    let launch = Launch::new(&Upstream::stuck().await.url(), "log.format = 'json'");
    order(&launch.start(), "held", "halt").await;
    let (new, old) = (launch.home().join(RECORD), launch.home().join(RECORD).with_extension("redb"));
    let (whole, earlier) =
        (fs::read(&new).unwrap(), zstd::decode_all(&include_bytes!("formats/record-v1/record.redb.zst")[..]).unwrap());
    for (path, whole) in [(&new, &whole), (&old, &earlier)] {
        for content in [&b"not a database".repeat(1000)[..], &whole[..whole.len() / 2], b""] {
            _ = fs::remove_file(new.with_extension("sqlite-wal"));
            fs::write(path, content).unwrap();
            let output = launch.command().output().unwrap();
            let last_line = String::from_utf8(output.stderr).unwrap().lines().last().unwrap().to_owned();
            let message = serde_json::from_str::<Value>(&last_line).unwrap()["message"].to_string();
            let names_the_file = message.contains(path.to_str().unwrap()) && message.contains("Move");
            assert!(output.status.code() == Some(1) && names_the_file, "{message}");
            fs::remove_file(path).unwrap();
        }
    }
}

#[tokio::test]
async fn halt_of_a_conversation_outlasts_a_scope_key_that_could_not_be_written() {
    let launch = Launch::new(&Upstream::stuck().await.url(), "");
    fs::create_dir_all(launch.home().join(RECORD).with_file_name("scope-key")).unwrap();
    let proxy = launch.start();
    Agent::chat(&proxy).after_repeats(3).ask().await;
    order(&proxy, latest(&proxy, &["conversation"]).await[0].as_str().unwrap(), "halt").await;
    drop(proxy);
    assert_eq!(Agent::chat(&launch.start()).after_repeats(3).ask().await.action(), "halt");
}
