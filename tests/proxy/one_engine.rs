//! A run with times gets the same verdicts from the live proxy and, by the log that its agent kept, from `replay`.
//!
//! No test waits, so the settings put each limit on time either below any step or above all.

use std::process::Command;
use std::time::SystemTime;

use serde_json::{Value, json};

use crate::kit::{Agent, Api, Proxy, Say, Upstream};

/// A line of Claude Code's log, written now.
fn line(kind: &str, message: &Value) -> String {
    let timestamp = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
    format!("{}\n", json!({"type": kind, "sessionId": "s", "timestamp": timestamp, "message": message}))
}

/// The steps at which the first warning and the halt came: live, and replayed.
async fn verdicts(config: &str, say: Say, answer: &'static str) -> [Value; 2] {
    let upstream = Upstream::model(move |_| say.clone()).await;
    let proxy = Proxy::with(&upstream, &format!("ladder.blocked_attempts = 0\nladder.notice = false\n{config}"));
    let mut agent = Agent::new(&proxy, Api::Anthropic, false).tool(move |_| answer.to_owned());
    let (mut log, mut first_warning, mut halt) = (line("user", &agent.body()["messages"][0]), None, None);
    for step in 0..=40 {
        let heard = agent.step().await;
        first_warning = first_warning.or((heard.action() != "-").then_some(step));
        halt = (heard.action() == "halt").then_some(step);
        if halt.is_some() || step == 40 {
            break;
        }
        if heard.say.calls.is_empty() {
            agent.tell(answer);
        }
        let mut messages = agent.body()["messages"].as_array().unwrap().split_at(2 * step + 1).1.to_vec();
        messages[0]["id"] = format!("msg_{step}").into();
        log += &(line("assistant", &messages[0]) + &line("user", &messages[1]));
    }
    let path = proxy.launch.home().join("log.jsonl");
    std::fs::write(&path, log).unwrap();
    let mut replay = Command::new(env!("CARGO_BIN_EXE_loopfuse"));
    replay.env_clear().args(["replay", "--format", "json", "--config"]).arg(proxy.launch.config_file()).arg(path);
    let replayed: Value = serde_json::from_slice(&replay.output().unwrap().stdout).unwrap();
    [json!([first_warning, halt]), json!([replayed["first_warning"], replayed["halt"]])]
}

#[tokio::test]
async fn waits_schedules_and_budgets_are_judged_alike_live_and_replayed() {
    let (status, wait, echo) =
        (Say::run("./inbox --block"), Say::run("sleep 5; ./status"), Say::text("Nothing new has come in."));
    let cases = [
        ("detectors.poll.blocking = '1h'", &status, "inbox is quiet", json!([3, 8])),
        ("detectors.poll = { blocking = '1ns', halt = 0 }", &status, "inbox is quiet", json!([20, null])),
        ("detectors.poll.patience = '1ns'", &wait, "still running", json!([20, 21])),
        ("ladder.idle_gap = '1h'", &echo, "Check again.", json!([3, 8])),
        ("ladder.idle_gap = '0s'", &echo, "Check again.", json!([null, null])),
        ("budget.steps = 4", &status, "inbox is quiet", json!([3, 4])),
    ];
    for (config, say, answer, expected) in cases {
        assert_eq!(verdicts(config, say.clone(), answer).await, [expected.clone(), expected], "{config}");
    }
}
