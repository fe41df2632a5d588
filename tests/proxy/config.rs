//! Settings as a running proxy applies them: start-up, routes, policies and reloads.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use rustix::process::Signal;

use crate::kit::{Agent, Answer, Ending, Launch, Proxy, Upstream, eventually, get};

const OBSERVE: &str = "mode = 'observe'";
const FAILED_RELOADS: &str = "loopfuse_config_reload_failures_total";

/// The exit status and standard error of a command that must not get as far as serving.
fn refusal(mut command: Command) -> (Option<i32>, String) {
    let output = command.output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

async fn status(proxy: &Proxy, field: &str) -> String {
    proxy.api("/api/status", None).await.json()[field].as_str().unwrap().to_owned()
}

async fn mode_becomes(proxy: &Proxy, mode: &str) {
    eventually(&format!("the mode is {mode}"), async || status(proxy, "mode").await == mode).await;
}

#[test]
fn typo_stops_start_up_and_names_the_nearest_key() {
    let launch = Launch::new("http://127.0.0.1:0", "[detectors.repeat]\nhlat = 6");
    let file = launch.config_file().display().to_string();
    let message = format!("loopfuse: {file}: detectors.repeat.hlat: unknown key; did you mean `halt`?\n");
    assert_eq!(refusal(launch.command()), (Some(2), message));
}

#[test]
fn taken_port_stops_start_up_and_names_the_flag() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let mut command = Command::new(env!("CARGO_BIN_EXE_loopfuse"));
    command.env_clear().args([
        "serve",
        "--upstream",
        "http://127.0.0.1:0",
        "--listen",
        "0",
        "--admin-listen",
        &address,
    ]);

    let (code, message) = refusal(command);
    assert_eq!(code, Some(1));
    assert!(message.starts_with(&format!("loopfuse: cannot listen on {address}: ")), "{message}");
    assert!(message.ends_with("Choose another address with --admin-listen\n"), "{message}");
}

#[test]
fn show_gives_a_described_requests_route_policy_and_settings() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_loopfuse"));
    command.env_clear().env("LOOPFUSE_ADMIN__SECRET", "hunter2").current_dir(env!("CARGO_MANIFEST_DIR"));
    command.args(["config", "show", "config/fleet.yaml", "--model", "qwen3", "--header", "x-team: research"]);
    let shown = String::from_utf8(command.output().unwrap().stdout).unwrap();

    let heading = [
        "# route: self-hosted",
        "# sent to: http://models.example.com:8000/v1/chat/completions",
        "# policy: self-hosted",
    ];
    assert_eq!(shown.lines().take(3).collect::<Vec<_>>(), heading);
    assert!(shown.contains("\nmode: observe\n") && !shown.contains("hunter2"), "{shown}");
}

#[tokio::test]
async fn routes_choose_the_upstream_by_prefix_and_by_model() {
    let (rest, lab) = (Upstream::stuck().await, Upstream::stuck().await);
    let routes = "[{ prefix = '/lab', strip_prefix = true, upstream = 'lab' }, { model = 'tiny*', upstream = 'lab' }]";
    let proxy = Proxy::with(&rest, &format!("upstreams.lab = '{}/team/v1'\nroutes = {routes}", lab.url()));

    let mut prefixed = Agent::chat(&proxy);
    prefixed.base_url = proxy.url("/lab");
    prefixed.ask().await;
    Agent::chat(&proxy).field("model", "tiny-1".into()).ask().await;
    Agent::chat(&proxy).ask().await;

    let targets = |upstream: &Upstream| upstream.seen().into_iter().map(|seen| seen.target).collect::<Vec<_>>();
    assert_eq!(targets(&lab), ["/team/v1/chat/completions"; 2]);
    assert_eq!(targets(&rest), ["/v1/chat/completions"]);
    assert_eq!(get(&proxy.url("/lab/../other")).await.status, 404);
    assert_eq!(lab.calls(), 2);
}

#[tokio::test]
async fn forged_header_does_not_loosen_a_final_policy() {
    let upstream = Upstream::stuck().await;
    let proxy = Proxy::with(
        &upstream,
        "[[policies]]
         name = 'locked'
         match.credential = 'ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad'
         final = true
         ladder.halt_form = 'error'
         [[policies]]
         name = 'trial'
         match.header.x-team = 'research'
         mode = 'observe'",
    );
    let agent = || Agent::chat(&proxy).header("x-team", "research").after_repeats(8);

    assert_eq!(agent().ask().await.action(), "-");
    assert_eq!(agent().header("authorization", "Bearer abc").run().await, Ending::Error(403));
    proxy.metric_becomes("loopfuse_requests_total", &[("policy", "locked"), ("outcome", "halted")], 1).await;
}

#[tokio::test]
async fn changed_file_is_reloaded_and_an_open_stream_goes_on() {
    let (upstream, mut feeds) = Upstream::streaming().await;
    let proxy = Proxy::with(&upstream, OBSERVE);
    let old_hash = status(&proxy, "config_hash").await;
    let response = crate::kit::send("GET", &proxy.url("/v1/events"), &[], "").await;
    let feed = feeds.recv().await.unwrap();
    feed.send("before ");

    fs::write(proxy.launch.config_file(), "mode = 'enforce'").unwrap();
    mode_becomes(&proxy, "enforce").await;
    feed.send("after");
    drop(feed);

    assert_eq!(Answer::read(response).await.text(), "before after");
    assert_eq!(Agent::chat(&proxy).after_repeats(8).run().await, Ending::Halted);
    let new_hash = status(&proxy, "config_hash").await;
    assert_ne!(new_hash, old_hash);
    proxy.metric_becomes("loopfuse_config_info", &[("hash", &new_hash)], 1).await;
}

#[tokio::test]
async fn hangup_reloads_even_an_unchanged_file() {
    let proxy = Proxy::with(&Upstream::stuck().await, OBSERVE);
    proxy.signal(Signal::HUP);
    eventually("a reload", async || proxy.log().contains("config reloaded")).await;
}

#[tokio::test]
async fn config_map_symlink_swap_is_reloaded() {
    let launch = Launch::new(&Upstream::stuck().await.url(), "");
    let home = launch.home();
    for (version, text) in [("v1", "mode = 'enforce'"), ("v2", OBSERVE)] {
        fs::create_dir(home.join(version)).unwrap();
        fs::write(home.join(version).join("loopfuse.toml"), text).unwrap();
    }
    symlink("v1", home.join("..data")).unwrap();
    fs::remove_file(launch.config_file()).unwrap();
    symlink("..data/loopfuse.toml", launch.config_file()).unwrap();
    let proxy = launch.start();
    assert_eq!(status(&proxy, "mode").await, "enforce");

    symlink("v2", home.join("..next")).unwrap();
    fs::rename(home.join("..next"), home.join("..data")).unwrap();
    mode_becomes(&proxy, "observe").await;
}

#[tokio::test]
async fn bad_or_missing_file_keeps_the_last_good_one_loudly() {
    let proxy = Proxy::with(&Upstream::stuck().await, OBSERVE);
    let file = proxy.launch.config_file();

    fs::write(&file, "moed = 'enforce'").unwrap();
    proxy.metric_becomes(FAILED_RELOADS, &[], 1).await;
    fs::remove_file(&file).unwrap();
    proxy.metric_becomes(FAILED_RELOADS, &[], 2).await;
    assert_eq!(status(&proxy, "mode").await, "observe");
    eventually("the reason", async || proxy.log().contains("moed: unknown key; did you mean `mode`?")).await;

    fs::write(&file, "mode = 'enforce'").unwrap();
    mode_becomes(&proxy, "enforce").await;
}

#[tokio::test]
async fn reload_names_the_settings_that_need_a_restart() {
    let proxy = Proxy::with(&Upstream::stuck().await, "log.format = 'json'");
    fs::write(proxy.launch.config_file(), "log.format = 'json'\nserver.workers = 3").unwrap();
    eventually("a reload", async || proxy.log().contains("config reloaded")).await;

    let log = proxy.log();
    let line = log.lines().find(|line| line.contains("need a restart")).unwrap();
    let event: serde_json::Value = serde_json::from_str(line).unwrap();
    assert_eq!((event["level"].as_str(), event["keys"].as_str()), (Some("WARN"), Some("server.workers")));
}

#[tokio::test]
async fn second_signal_cuts_the_drain_short() {
    let (upstream, mut feeds) = Upstream::streaming().await;
    let mut proxy = Proxy::with(&upstream, "server.drain = '1h'");
    let _response = crate::kit::send("GET", &proxy.url("/v1/events"), &[], "").await;
    let _feed = feeds.recv().await.unwrap();

    proxy.signal(Signal::TERM);
    eventually("readiness fails", async || get(&proxy.admin_url("/readyz")).await.status == 503).await;
    proxy.signal(Signal::INT);
    assert_eq!(proxy.exit().await.code(), Some(1));
}
