//! Checkpoints: resuming after a halt or a kill, and what becomes of the files.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::admin::{diligent, healthy};
use crate::kit::{Agent, Ending, Launch, Proxy, Say, Upstream, eventually, every_form, post, request};

const ENABLED: &str = "checkpoints.enabled = true\n";

fn folder(proxy: &Proxy) -> PathBuf {
    proxy.launch.home().join(".local/state/loopfuse/checkpoints")
}

fn files(proxy: &Proxy) -> Vec<PathBuf> {
    fs::read_dir(folder(proxy)).unwrap().map(|entry| entry.unwrap().path()).collect()
}

async fn listed(proxy: &Proxy) -> Vec<Value> {
    proxy.api("/api/checkpoints", None).await.json()["checkpoints"].as_array().unwrap().clone()
}

#[tokio::test]
async fn nothing_is_saved_by_default() {
    let proxy = Proxy::before(&diligent().await);
    healthy(&proxy, "run").step().await;
    assert_eq!(proxy.api("/api/checkpoints", None).await.json(), json!({"enabled": false, "checkpoints": []}));
    assert!(!folder(&proxy).exists());
}

#[tokio::test]
async fn halted_run_resumes_from_before_its_loop() {
    for (api, stream) in every_form() {
        let script = |number| match number {
            1 | 2 => Say::run(&format!("cat file{number}")),
            3..=10 => Say::run("make"),
            _ => Say::text("Done."),
        };
        let upstream = Upstream::model(move |seen| script(seen.number)).await;
        let proxy = Proxy::with(&upstream, ENABLED);
        let mut agent = Agent::new(&proxy, api, stream).tool(|call| format!("output of {}", call.arguments));
        assert_eq!(agent.run().await, Ending::Halted, "{api:?} {stream}");

        let [listed] = &listed(&proxy).await[..] else { panic!("not one conversation: {api:?} {stream}") };
        let shown = json!([listed["step"], listed["status"], listed["before_loop"]]);
        assert_eq!(shown, json!([7, "halted", 2]), "{api:?} {stream}");
        let path = format!("/api/checkpoints/{}", listed["id"].as_str().unwrap());
        let latest = proxy.api(&path, None).await.text();
        assert!(!latest.contains("loop-detecting proxy"), "the proxy's notes are not the client's: {latest}");

        let before = proxy.api(&format!("{path}?at=before_loop"), None).await.json();
        let body = proxy.api(&format!("{path}/request?at=before_loop"), None).await.body;
        assert_eq!((&body, &before["request"]), (&upstream.seen()[2].body, &upstream.seen()[2].json()));
        assert_eq!(before["path"], api.target(stream).split('?').next().unwrap());
        assert_eq!(api.hear(&post(&proxy.url(api.target(stream)), body).await.text()), Say::text("Done."));
    }
}

#[tokio::test]
async fn kill_in_mid_write_loses_no_earlier_checkpoint() {
    let upstream = diligent().await;
    let launch = Launch::new(&upstream.url(), ENABLED);
    let proxy = launch.start();
    let mut agent = healthy(&proxy, "run");
    for _ in 0..4 {
        agent.step().await;
    }
    proxy.metric_becomes("loopfuse_checkpoints_total", &[("result", "saved")], 4).await;
    let file = files(&proxy).remove(0);
    drop(proxy);
    // A kill cannot be aimed at the middle of a write, so the last one is cut short by hand.
    fs::File::options().write(true).open(&file).unwrap().set_len(file.metadata().unwrap().len() - 10).unwrap();

    let proxy = launch.start();
    let latest = proxy.api("/api/checkpoints/run", None).await.json();
    assert_eq!((&latest["step"], &latest["request"]), (&json!(2), &upstream.seen()[2].json()));
    let pending = json!([{"id": "call_3_0", "name": "bash", "arguments": r#"{"command":"cat file3"}"#}]);
    assert_eq!(latest["pending_calls"], pending);

    agent.base_url = proxy.url("");
    agent.step().await;
    assert_eq!(proxy.api("/api/checkpoints/run/request", None).await.body, upstream.last().body);
    assert_eq!(files(&proxy), [file], "the conversation keeps its id across the restart");
}

#[tokio::test]
async fn files_are_private_and_hold_neither_a_key_nor_a_clients_name_for_them() {
    let proxy = Proxy::with(&diligent().await, ENABLED);
    let body = Agent::chat(&proxy).body().to_string();
    let headers = [("authorization", "Bearer marker-key"), ("x-loopfuse-session", "../../run")];
    request("POST", &proxy.url("/v1/chat/completions?key=marker-key"), &headers, body).await;

    let id = proxy.api("/api/checkpoints/..%2F..%2Frun", None).await.json()["id"].as_str().unwrap().to_owned();
    let file = folder(&proxy).join(format!("{id}.checkpoints"));
    assert_eq!(files(&proxy), std::slice::from_ref(&file));
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&folder(&proxy)), mode(&file)), (0o700, 0o600));
    let contents = String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
    assert!(contents.starts_with("loopfuse checkpoints 1\n") && !contents.contains("marker-key"));
}

#[tokio::test]
async fn full_disk_loses_no_earlier_checkpoint_and_stops_no_traffic() {
    let upstream = diligent().await;
    let launch = Launch::new(&upstream.url(), ENABLED);
    let (serve, mut limited) = (launch.command(), Command::new("/bin/sh"));
    limited.env_clear().envs(serve.get_envs().filter_map(|(name, value)| Some((name, value?))));
    limited.args(["-c", r#"ulimit -f 8 && exec "$@""#, "sh"]).arg(serve.get_program()).args(serve.get_args());
    let proxy = launch.start_with(limited);
    let mut agent = healthy(&proxy, "run");
    for _ in 0..30 {
        assert_eq!(agent.step().await.answer.status, 200);
    }

    let latest = proxy.api("/api/checkpoints/run", None).await.json();
    let step = usize::try_from(latest["step"].as_u64().unwrap()).unwrap();
    assert_eq!(latest["request"], upstream.seen()[step].json());
    let count = async |result| proxy.metric("loopfuse_checkpoints_total", &[("result", result)]).await;
    assert_eq!((count("saved").await + count("failed").await, step < 20), (30, true));
    proxy.logs("cannot save checkpoints", 1).await;
}

#[tokio::test]
async fn old_conversations_are_cleared_by_size_and_by_age() {
    let upstream = diligent().await;
    let proxy = Proxy::with(&upstream, &format!("{ENABLED}checkpoints.max_bytes = 4000"));
    for run in 0..20 {
        healthy(&proxy, &format!("run {run}")).step().await;
    }
    let kept: Vec<u64> = listed(&proxy).await.iter().map(|listed| listed["bytes"].as_u64().unwrap()).collect();
    assert!((2500..=4000).contains(&kept.iter().sum::<u64>()), "{kept:?}");

    let proxy = Proxy::with(&upstream, &format!("{ENABLED}checkpoints.max_age = '100ms'"));
    healthy(&proxy, "run").step().await;
    proxy.metric_becomes("loopfuse_checkpoints_total", &[("result", "saved")], 1).await;
    eventually("the file is removed", async || files(&proxy).is_empty()).await;
}
