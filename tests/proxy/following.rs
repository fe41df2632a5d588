//! Agents whose requests do not show their earlier steps as they were: windows, pages sent once, and rebuilt messages.

use serde_json::{Value, json};

use crate::kit::{Proxy, Say, Upstream, request};

const ACTION: &str = "Thought: I should look it up.\nAction: search\nAction Input: capital of Atlantis";
const IN_VAIN: &str = "\nObservation: Nothing was found.\n";

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

/// What the proxy does about `messages`, and the reply.
async fn ask(proxy: &Proxy, messages: &[Value]) -> (String, Value) {
    let body = json!({"model": "m", "messages": messages}).to_string();
    let answer =
        request("POST", &proxy.url("/v1/chat/completions"), &[("content-type", "application/json")], body).await;
    (answer.header("x-loopfuse-action").unwrap_or("-").to_owned(), answer.json()["choices"][0]["message"].clone())
}

/// What the proxy does about one user message with `steps`, between a task and a closing line.
async fn action(proxy: &Proxy, steps: &str) -> String {
    ask(proxy, &[user(&format!("Answer it.\n{steps}Go on."))]).await.0
}

/// The actions of a run of up to `length` requests, in which `step` writes each step into the message, and that message.
async fn run(proxy: &Proxy, length: usize, step: impl Fn(usize) -> String) -> (String, String) {
    let (mut steps, mut actions) = (String::new(), Vec::new());
    for number in 1..=length {
        if actions.push_mut(action(proxy, &steps).await) == "halt" {
            break;
        }
        steps += &step(number);
    }
    (actions.join(" "), steps)
}

/// The request at which an agent is halted, that calls a tool and sends what `shape` makes of its steps.
async fn halted_at(
    proxy: &Proxy,
    result: fn(usize) -> String,
    shape: fn(usize, &[Value]) -> Vec<Value>,
) -> Option<usize> {
    let mut steps = Vec::new();
    for number in 1..=24 {
        let (action, reply) = ask(proxy, &shape(number, &steps)).await;
        if action == "halt" {
            return Some(number);
        }
        let id = reply["tool_calls"][0]["id"].clone();
        steps.extend([reply, json!({"role": "tool", "tool_call_id": id, "content": result(number)})]);
    }
    None
}

fn last_two_steps(_: usize, steps: &[Value]) -> Vec<Value> {
    [&[user("Port it.")], &steps[steps.len().saturating_sub(4)..]].concat()
}

fn fresh(number: usize) -> String {
    format!("contents {}", "ab ".repeat(number))
}

#[tokio::test]
async fn loop_inside_one_message_is_halted_and_the_next_run_starts_afresh() {
    let retold: fn(usize) -> String = |_| format!("{ACTION}{IN_VAIN}");
    let untold: fn(usize) -> String = |n| format!("<step_{n}>\nGoal: search\nResult: no hits in {n}ms\n</step_{n}>\n");
    let timed: fn(usize) -> String = |n| format!("Action: search\nDate and time: 2026-03-05 10:{n:02}{IN_VAIN}");
    for step in [retold, untold, timed] {
        let upstream = Upstream::model(|_| Say::text(ACTION)).await;
        let proxy = Proxy::before(&upstream);
        let (actions, _) = run(&proxy, 12, step).await;
        assert!(actions.starts_with("- - - -") && actions.ends_with("redirect halt"), "{actions}");
        assert_eq!(upstream.last().notes(), 1);
        assert_eq!(run(&proxy, 3, step).await.0, "- - -");
    }
}

#[tokio::test]
async fn new_results_waits_new_replies_and_samples_are_no_loop() {
    let quiet = ["-"; 12].join(" ");
    let upstream = Upstream::model(|_| Say::text(ACTION)).await;
    let proxy = Proxy::before(&upstream);
    assert_eq!(run(&proxy, 12, |n| format!("{ACTION}\nObservation: {n} rows\n")).await.0, quiet);
    assert_eq!(run(&proxy, 12, |_| format!("{ACTION}\nObservation: still running\n")).await.0, quiet);
    let proxy = Proxy::before(&upstream);
    for _ in 0..12 {
        assert_eq!(action(&proxy, &format!("{ACTION}{IN_VAIN}").repeat(9)).await, "-");
    }
    let upstream = Upstream::model(|seen| Say::text(&format!("Action: save\nAction Input: file{}", seen.number))).await;
    assert_eq!(run(&Proxy::before(&upstream), 12, |_| "Result: saved\n".to_owned()).await.0, quiet);
}

#[tokio::test]
async fn runs_side_by_side_with_one_key_and_one_task_add_nothing_to_each_other() {
    let upstream = Upstream::model(|_| Say::text(ACTION)).await;
    let proxy = Proxy::before(&upstream);
    let step = [json!({"role": "assistant", "content": ACTION}), user(IN_VAIN)];
    for steps in [0, 1, 2].into_iter().flat_map(|steps| [steps; 12]) {
        assert_eq!(action(&proxy, &format!("{ACTION}{IN_VAIN}").repeat(steps)).await, "-");
        let history: Vec<_> =
            [user("Port it.")].into_iter().chain(step.iter().cycle().take(2 * steps).cloned()).collect();
        assert_eq!(ask(&proxy, &history).await.0, "-");
    }
}

#[tokio::test]
async fn halt_outlasts_the_error_in_the_next_message_until_an_operator_releases_it() {
    let upstream = Upstream::model(|_| Say::text(ACTION)).await;
    let proxy = Proxy::before(&upstream);
    let (_, steps) = run(&proxy, 12, |_| format!("{ACTION}{IN_VAIN}")).await;
    let steps = steps + "The model's API refused the request.\n";
    assert_eq!(action(&proxy, &steps).await, "halt");
    let incidents = proxy.api("/api/incidents", None).await.json();
    let conversation = incidents["incidents"][0]["conversation"].as_str().unwrap();
    assert_eq!(proxy.api(&format!("/api/conversations/{conversation}/release"), Some(json!({}))).await.status, 200);
    assert_eq!(action(&proxy, &steps).await, "-");
}

#[tokio::test]
async fn run_inside_one_message_is_one_conversation_of_its_session() {
    let upstream = Upstream::model(|_| Say::text(ACTION)).await;
    let proxy = Proxy::with(&upstream, "session_budget.conversations = 3");
    for steps in 0..6 {
        let task: String = (0..steps).flat_map(|n| [ACTION.to_owned(), format!("\nObservation: {n} rows\n")]).collect();
        let body = json!({"model": "m", "messages": [user(&format!("Answer it.\n{task}"))]});
        let answer = request("POST", &proxy.url("/s/job/v1/chat/completions"), &[], body.to_string()).await;
        assert_eq!(answer.header("x-loopfuse-action"), None, "{steps}");
    }
}

#[tokio::test]
async fn scheduled_job_and_what_the_operator_spares_go_on() {
    let upstream = Upstream::model(|_| Say::text(ACTION)).await;
    let step = |_| format!("{ACTION}{IN_VAIN}");
    // With the first, every request comes after a gap of that length.
    for config in ["ladder.idle_gap = '1ns'", "tools.search.advances = true", "detectors.scratchpad.enabled = false"] {
        assert_eq!(run(&Proxy::with(&upstream, config), 12, step).await.0, ["-"; 12].join(" "), "{config}");
    }
    for config in ["tools.search.halt = 0", "detectors.scratchpad.halt = 0"] {
        assert!(run(&Proxy::with(&upstream, config), 12, step).await.0.ends_with("warn warn warn warn"), "{config}");
    }
}

#[tokio::test]
async fn loop_that_is_longer_than_the_window_is_halted() {
    let upstream = Upstream::model(|_| Say::run("make")).await;
    let proxy = Proxy::with(&upstream, "ladder.blocked_attempts = 0");
    let result = |number| if number < 4 { fresh(number) } else { "make: no rule to make the target".to_owned() };
    assert_eq!(halted_at(&proxy, result, last_two_steps).await, Some(12));
    assert_eq!(upstream.last().notes(), 1);
}

#[tokio::test]
async fn page_that_is_sent_once_is_the_result() {
    let upstream = Upstream::model(|_| Say::text("").and_call("click", json!({"mark": 4}))).await;
    let page = |_, steps: &[Value]| [&[user("Open it.")], steps, &[user("A paper\nView PDF\nCite")]].concat();
    let proxy = Proxy::with(&upstream, "ladder.blocked_attempts = 0");
    assert_eq!(halted_at(&proxy, |_| String::new(), page).await, Some(10));
}

#[tokio::test]
async fn budget_follows_a_window_and_a_prompt_with_the_time_in_it() {
    let timed = |number, steps: &[Value]| [&[user(&format!("Port it. It is 09:00:{number:02}."))], steps].concat();
    for shape in [last_two_steps, timed] {
        let upstream = Upstream::model(|seen| Say::run(&format!("cat file{}", seen.number))).await;
        assert_eq!(halted_at(&Proxy::with(&upstream, "budget.steps = 9"), fresh, shape).await, Some(10));
    }
}

#[tokio::test]
async fn caller_whose_steps_cannot_be_followed_is_not_called_healthy() {
    let upstream = Upstream::model(|_| Say::text("Tap the blue one.")).await;
    let proxy = Proxy::before(&upstream);
    for screen in 0..8 {
        assert_eq!(ask(&proxy, &[user(&format!("Screen {screen}. What now?"))]).await.0, "-");
    }
    proxy.metric_becomes("loopfuse_blind_calls_total", &[], 3).await;
    assert!(proxy.metric("loopfuse_tokens_total", &[("spent", "unseen")]).await > 0);
    proxy.logs("no step can be followed", 1).await;
    let totals = &proxy.api("/api/status", None).await.json()["totals"];
    assert_eq!((&totals["blind_calls"], &totals["loop_tokens"]), (&json!(3), &json!(0)));
}

#[tokio::test]
async fn rebuilt_message_is_followed_behind_examples_of_replies() {
    let upstream = Upstream::model(|_| Say::text(ACTION)).await;
    let example = json!({"role": "assistant", "content": "Action: search\nAction Input: capital of Peru"});
    let run = async |result: fn(usize) -> String| {
        let (proxy, mut steps, mut actions) = (Proxy::before(&upstream), String::new(), Vec::new());
        for number in 0..16 {
            let messages =
                [user("For example: find a capital."), example.clone(), user(&format!("Answer it.\n{steps}"))];
            if actions.push_mut(ask(&proxy, &messages).await.0) == "halt" {
                break;
            }
            steps.extend([ACTION, "\nObservation: ", &result(number), "\n"]);
        }
        actions.join(" ")
    };
    assert!(run(|_| "Nothing was found.".to_owned()).await.ends_with("redirect halt"));
    assert_eq!(upstream.last().notes(), 1);
    assert_eq!(run(fresh).await, ["-"; 16].join(" "));
}

#[tokio::test]
async fn message_that_lists_only_past_actions_above_a_changing_screen_is_followed() {
    let upstream = Upstream::model(|_| Say::text("tap(40, 700)")).await;
    let proxy = Proxy::before(&upstream);
    let mut actions = Vec::new();
    for steps in 0..16 {
        let screen = ["Inbox\nNo mail", "Folders\nDrafts"][steps % 2];
        actions.push(action(&proxy, &format!("{}{screen}\n", "- tap(40, 700)\n".repeat(steps))).await);
    }
    assert!(actions[..4] == ["-"; 4] && actions.contains(&"halt".to_owned()), "{actions:?}");
}
