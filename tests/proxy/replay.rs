//! `loopfuse replay`, and its agreement with the live proxy.

use std::io::Write;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};

use crate::kit::{Agent, Api, Ending, Proxy, Say, Upstream};

const EMPTY: &str = "{\"id\": \"a\", \"messages\": []}\n";

fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_loopfuse"));
    command.env_clear().arg("replay").args(arguments);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Runs `command` on `input`, which must be small enough for a pipe.
fn run(command: &mut Command, input: &str) -> Output {
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

fn lines(output: &Output) -> Vec<Value> {
    str::from_utf8(&output.stdout).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

#[tokio::test]
async fn replay_warns_and_halts_where_the_live_proxy_did() {
    // One call repeated, and a cycle of three. Nothing is withheld, so that the agent's history holds every step.
    for (api, period) in Api::ALL.into_iter().flat_map(|api| [(api, 1), (api, 3)]) {
        let upstream = Upstream::model(move |seen| Say::run(&format!("make part{}", seen.number % period))).await;
        let proxy = Proxy::with(&upstream, "ladder.blocked_attempts = 0");
        let mut agent = Agent::new(&proxy, api, false);
        assert_eq!(agent.run().await, Ending::Halted, "{api:?}");
        let first = |action| agent.heard.iter().position(|heard| heard.action() == action).unwrap();
        let live = json!([first("warn"), first("halt")]);

        let config = proxy.launch.config_file();
        let output = run(command(&["--format", "json", "--config"]).arg(config), &agent.body().to_string());
        let replayed = &lines(&output)[0];
        assert_eq!(json!([replayed["first_warning"], replayed["halt"]]), live, "{api:?}, period {period}");
        assert_eq!(output.status.code(), Some(0));
    }
}

#[test]
fn bad_input_is_named_and_the_rest_is_read() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("runs.jsonl"), format!("{{\"messages\": [\n{EMPTY}")).unwrap();
    let output = run(command(&["--format", "json", "runs.jsonl", "absent.json", "-"]).current_dir(&folder), "[]");
    let ids: Vec<_> = lines(&output).iter().map(|line| line["id"].clone()).collect();
    assert_eq!(ids, ["a", "stdin:1"]);
    assert_eq!(
        str::from_utf8(&output.stderr).unwrap(),
        "runs.jsonl:1: the JSON that starts here is cut short\nabsent.json: No such file or directory (os error 2)\n"
    );
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn a_reader_that_leaves_is_no_failure() {
    let mut child = command(&["--format", "json"]).spawn().unwrap();
    drop(child.stdout.take());
    child.stdin.take().unwrap().write_all(EMPTY.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
}
