//! Agents that keep their history inside one growing message.

use serde_json::json;

use crate::kit::{Proxy, Say, Upstream, request};

const ACTION: &str = "Thought: I should look it up.\nAction: search\nAction Input: capital of Atlantis";

/// What the proxy does about one user message with `steps`, between a task and a closing line.
async fn action(proxy: &Proxy, steps: &str) -> String {
    let body = json!({"model": "m", "messages": [{"role": "user", "content": format!("Answer it.\n{steps}Go on.")}]});
    let headers = [("content-type", "application/json")];
    let answer = request("POST", &proxy.url("/v1/chat/completions"), &headers, body.to_string()).await;
    answer.header("x-loopfuse-action").unwrap_or("-").to_owned()
}

/// The actions of a run of `length` requests, in which `step` writes each step into the message.
async fn run(proxy: &Proxy, length: usize, step: impl Fn(usize) -> String) -> String {
    let (mut steps, mut actions) = (String::new(), Vec::new());
    for number in 1..=length {
        actions.push(action(proxy, &steps).await);
        steps += &step(number);
    }
    actions.join(" ")
}

#[tokio::test]
async fn loop_inside_one_message_is_warned_about_and_halted_and_the_next_run_starts_afresh() {
    let react: fn(usize) -> String = |_| format!("{ACTION}\nObservation: Nothing was found.\n");
    let browser: fn(usize) -> String = |n| format!("<step_{n}>\nGoal: search\nResult: no hits in {n}ms\n</step_{n}>\n");
    let reworded: fn(usize) -> String = |n| {
        format!(
            "Thought: {}\nAction: search\nDate and time: 2026-03-05 10:{n:02}\nObservation: No.\n",
            "Hm. ".repeat(n)
        )
    };
    for step in [react, browser, reworded] {
        let upstream = Upstream::model(|_| Say::text(ACTION)).await;
        let proxy = Proxy::before(&upstream);
        assert_eq!(run(&proxy, 9, step).await, "- - - warn warn warn warn warn halt");
        assert_eq!((upstream.calls(), upstream.last().notes()), (8, 1));
        assert_eq!(run(&proxy, 3, step).await, "- - -");
    }
}

#[tokio::test]
async fn new_results_waits_new_replies_and_samples_are_no_loop() {
    let quiet = ["-"; 12].join(" ");
    let upstream = Upstream::model(|_| Say::text(ACTION)).await;
    let proxy = Proxy::before(&upstream);
    assert_eq!(run(&proxy, 12, |n| format!("{ACTION}\nObservation: {n} rows\n")).await, quiet);
    assert_eq!(run(&proxy, 12, |_| format!("{ACTION}\nObservation: still running\n")).await, quiet);
    for _ in 0..12 {
        assert_eq!(action(&proxy, &format!("{ACTION}\nObservation: No.\n").repeat(9)).await, "-");
    }
    let upstream = Upstream::model(|seen| Say::text(&format!("{ACTION} {}", seen.number))).await;
    assert_eq!(run(&Proxy::before(&upstream), 12, |_| "Result: saved\n".to_owned()).await, quiet);
}

#[tokio::test]
async fn operators_release_lets_the_run_go_on() {
    let upstream = Upstream::model(|_| Say::text(ACTION)).await;
    let proxy = Proxy::before(&upstream);
    let step = format!("{ACTION}\nObservation: Nothing was found.\n");
    assert!(run(&proxy, 9, |_| step.clone()).await.ends_with("halt"));
    let incidents = proxy.api("/api/incidents", None).await.json();
    let conversation = incidents["incidents"][0]["conversation"].as_str().unwrap();
    assert_eq!(proxy.api(&format!("/api/conversations/{conversation}/release"), Some(json!({}))).await.status, 200);
    assert_eq!(action(&proxy, &step.repeat(8)).await, "-");
}

#[tokio::test]
async fn run_inside_one_message_is_one_conversation_of_its_session() {
    let upstream = Upstream::model(|_| Say::text(ACTION)).await;
    let proxy = Proxy::with(&upstream, "session_budget.conversations = 3");
    for steps in 0..6 {
        let task: String = (0..steps).flat_map(|n| [ACTION.to_owned(), format!("\nObservation: {n} rows\n")]).collect();
        let body = json!({"model": "m", "messages": [{"role": "user", "content": format!("Answer it.\n{task}")}]});
        let answer = request("POST", &proxy.url("/s/job/v1/chat/completions"), &[], body.to_string()).await;
        assert_eq!(answer.header("x-loopfuse-action"), None, "{steps}");
    }
}

#[tokio::test]
async fn scheduled_job_and_tool_that_is_never_halted_go_on() {
    let upstream = Upstream::model(|_| Say::text(ACTION)).await;
    let step = |_| format!("{ACTION}\nObservation: Nothing was found.\n");
    // Every request comes after a gap of this length.
    let scheduled = Proxy::with(&upstream, "ladder.idle_gap = '1ns'");
    assert_eq!(run(&scheduled, 12, step).await, ["-"; 12].join(" "));
    for config in ["tools.search.halt = 0", "tools.search.advances = true"] {
        assert!(run(&Proxy::with(&upstream, config), 12, step).await.ends_with("warn warn warn warn"), "{config}");
    }
}
