//! What needs more than one request to see: identity, resets, budgets and schedules.

use serde_json::json;

use crate::kit::{Agent, Api, Ending, Item, Proxy, Say, Upstream};

/// A model that reads the same three files in every history, then a fourth.
async fn forgetful() -> Upstream {
    Upstream::model(|seen| Say::run(&format!("cat file{}", seen.text().matches("tool_call_id").count()))).await
}

fn reader(proxy: &Proxy) -> Agent {
    Agent::chat(proxy).tool(|call| format!("contents of {}", call.arguments))
}

/// The proxy's action on the last request of each of five histories, each reset after three steps.
async fn compacted(mut agent: Agent, summary: impl Fn(usize) -> Vec<Item>) -> String {
    let mut actions = Vec::new();
    for round in 0..5 {
        for _ in 0..2 {
            agent.step().await;
        }
        actions.push(agent.step().await.action().to_owned());
        agent.history = summary(round);
    }
    actions.join(" ")
}

#[tokio::test]
async fn same_steps_after_each_compaction_are_halted() {
    let upstream = forgetful().await;
    let proxy = Proxy::before(&upstream);
    let summary = |round| vec![Item::User(format!("Summary of the conversation, number {round}."))];
    let task_and_summary = |round| [vec![Item::User("Fix the build.".to_owned())], summary(round)].concat();
    let mut labelled = reader(&proxy);
    labelled.base_url = proxy.url("/s/nightly");
    assert_eq!(compacted(reader(&proxy).header("x-loopfuse-session", "one"), summary).await, "- - warn warn halt");
    assert_eq!(compacted(labelled, summary).await, "- - warn warn halt");
    assert_eq!(compacted(reader(&proxy), task_and_summary).await, "- - warn warn halt");
    assert!(upstream.seen().iter().all(|seen| seen.target == "/v1/chat/completions"));
    let incidents = proxy.api("/api/incidents?session=one&action=halt", None).await.json();
    assert_eq!(incidents["incidents"][0]["detector"], "recurrence");
}

#[tokio::test]
async fn operators_release_lifts_a_halt_by_recurrence() {
    let upstream = forgetful().await;
    let proxy = Proxy::with(&upstream, "detectors.recurrence = { warn = 2, halt = 2 }\nladder.halt_form = 'error'");
    let mut agent = reader(&proxy).header("x-loopfuse-session", "job");
    for round in 0..2 {
        agent.history = vec![Item::User(format!("Summary of the conversation, number {round}."))];
        for _ in 0..3 {
            agent.step().await;
        }
    }
    proxy.api("/api/conversations/job/release", Some(json!({}))).await;
    agent.step().await;
    agent.step().await;
    assert_eq!(agent.actions(), "- - - - - halt - -");
}

#[tokio::test]
async fn runs_of_one_task_stay_apart() {
    let upstream = forgetful().await;
    let proxy = Proxy::before(&upstream);
    assert_eq!(compacted(reader(&proxy), |_| vec![Item::User("Fix the build.".to_owned())]).await, "- - - - -");

    let mut side_by_side: Vec<_> = (0..8).map(|_| reader(&proxy).header("x-loopfuse-session", "eval")).collect();
    for _ in 0..4 {
        for agent in &mut side_by_side {
            assert_eq!(agent.step().await.action(), "-");
        }
    }
}

#[tokio::test]
async fn tasks_that_begin_alike_and_answer_through_a_tool_stay_apart() {
    let upstream = Upstream::model(|seen| match seen.text().matches("tool_call_id").count() {
        2 => Say::default().and_call("final_result", json!({"answer": seen.number})),
        step => Say::run(&format!("cat file{step}")),
    })
    .await;
    let proxy = Proxy::before(&upstream);
    let task = |round| vec![Item::User(format!("Task number {round}."))];
    assert_eq!(compacted(reader(&proxy).header("x-loopfuse-session", "eval"), task).await, "- - - - -");
}

#[tokio::test]
async fn reruns_without_call_ids_each_have_their_own_budget() {
    let upstream =
        Upstream::model(|seen| Say::run(&format!("cat file{}", seen.text().matches("functionResponse").count()))).await;
    let proxy = Proxy::with(&upstream, "budget.tokens = 60");
    for _run in 0..3 {
        let mut agent = Agent::new(&proxy, Api::Gemini, false).tool(|call| format!("contents of {}", call.arguments));
        for _ in 0..3 {
            assert_eq!(agent.step().await.action(), "-");
        }
    }
}

#[tokio::test]
async fn sub_agents_of_one_session_stay_apart() {
    let upstream = forgetful().await;
    let proxy = Proxy::before(&upstream);
    for name in ["a", "b", "c", "d", "e", "f"] {
        let mut agent = reader(&proxy).header("x-claude-code-session-id", "s").header("x-claude-code-agent-id", name);
        for _ in 0..3 {
            assert_eq!(agent.step().await.action(), "-");
        }
    }
}

#[tokio::test]
async fn budget_halts_a_run_that_no_detector_minds_and_a_human_cannot_lift_it() {
    for (budget, steps, reason) in
        [("steps = 4", 4, "4 steps"), ("tokens = 40", 3, "40 tokens"), ("time = '1ns'", 1, "1ns")]
    {
        let upstream = forgetful().await;
        let proxy = Proxy::with(&upstream, &format!("budget.{budget}"));
        let mut agent = reader(&proxy);
        assert_eq!((agent.run().await, agent.ran.len()), (Ending::Halted, steps), "{budget}");
        assert!(agent.heard[steps].say.text.contains(&format!("its budget of {reason}.")), "{budget}");
        agent.tell("Please go on.").run().await;
        assert_eq!(upstream.calls(), steps, "{budget}");
    }
}

#[tokio::test]
async fn echo_at_machine_speed_is_halted_and_a_heartbeat_is_not() {
    // With no gap required, every turn counts as scheduled.
    for (idle_gap, halted) in [("1h", true), ("0s", false)] {
        let upstream = Upstream::model(|_| Say::text("Nothing has changed since the last check.")).await;
        let proxy = Proxy::with(&upstream, &format!("ladder.idle_gap = '{idle_gap}'"));
        let mut agent = Agent::new(&proxy, Api::Chat, false).field("tools", json!(null));
        for _ in 0..15 {
            agent.tell("Check the inbox and report.").step().await;
        }
        assert_eq!(
            (agent.actions().contains("halt"), upstream.last().notes() > 0),
            (halted, halted),
            "{}",
            agent.actions()
        );
    }
}

#[tokio::test]
async fn parent_that_respawns_a_halted_sub_agent_is_halted_too() {
    let upstream = Upstream::model(|_| Say::default().and_call("Agent", json!({"prompt": "Fix it."}))).await;
    let proxy = Proxy::before(&upstream);
    let mut parent = Agent::chat(&proxy).tool(|_| "[loopfuse] Halted: The same call gave the same result.".to_owned());
    assert_eq!((parent.run().await, parent.ran.len()), (Ending::Halted, 5));
}

#[tokio::test]
async fn request_for_a_summary_in_a_loop_gets_no_note_after_it() {
    let upstream = Upstream::model(|_| Say::text("The build fails.")).await;
    let proxy = Proxy::before(&upstream);
    let mut agent = Agent::new(&proxy, Api::Anthropic, false).after_repeats(5);
    agent.tell("Your task is to create a detailed summary of the conversation so far.").step().await;
    let sent = upstream.last().json()["messages"].as_array().unwrap().last().unwrap().to_string();
    assert!(sent.contains("detailed summary") && !sent.contains("[loopfuse]"), "{sent}");
}

#[tokio::test]
async fn request_for_a_summary_that_leaves_out_the_last_step_keeps_its_note_in_place() {
    let upstream = Upstream::stuck().await;
    let proxy = Proxy::before(&upstream);
    let mut agent = Agent::new(&proxy, Api::Gemini, false);
    for _ in 0..4 {
        agent.step().await;
    }
    let first_steps = || upstream.last().json()["contents"].as_array().unwrap()[..7].to_vec();
    agent.ask().await;
    let before = first_steps();
    agent.tell("Your task is to create a detailed summary of the conversation so far.").ask().await;
    assert!(before[6].to_string().contains("[loopfuse]"));
    assert_eq!(first_steps(), before);
}

#[tokio::test]
async fn summary_that_is_reworded_after_each_overflow_is_halted() {
    let upstream =
        Upstream::model(|seen| Say::text(&format!("We {}began the port.", "only ".repeat(seen.number)))).await;
    let proxy = Proxy::before(&upstream);
    let mut agent = Agent::chat(&proxy).header("x-loopfuse-session", "full");
    let mut summary = String::new();
    for _ in 0..6 {
        let texts = [format!("Summary of the conversation: {summary}"), "Summarize our conversation.".to_owned()];
        agent.history = texts.map(Item::User).to_vec();
        summary = agent.step().await.say.text;
    }
    assert_eq!(agent.actions(), "- - - warn warn halt");
}
