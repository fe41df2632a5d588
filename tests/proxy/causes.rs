//! Halts whose cause no single history shows: what the caller is told, what the record says, and what a release does.

use serde_json::{Value, json};

use crate::admin::{incidents, order};
use crate::budgets::{PRICES, busy, worker};
use crate::kit::{Agent, Ending, Proxy, Say, Upstream, every_form};
use crate::record::latest;

pub const THREE_ROUNDS: &str = "detectors.recurrence = { warn_rounds = 2, halt_rounds = 3 }\n";

/// A model that tries one command and then finishes.
pub async fn gives_up() -> Upstream {
    Upstream::model(|seen| if seen.text().contains("tool_call_id") { Say::text("No luck.") } else { Say::run("make") })
        .await
}

fn last_words(agent: &Agent) -> &str {
    &agent.heard.last().unwrap().say.text
}

async fn statuses(proxy: &Proxy) -> Value {
    incidents(proxy, "").await.iter().map(|incident| incident["status"].clone()).collect()
}

async fn release_latest(proxy: &Proxy) -> u16 {
    let id = latest(proxy, &["id"]).await;
    proxy.api(&format!("/api/incidents/{}/release", id[0].as_str().unwrap()), Some(json!({}))).await.status
}

/// A sub-agent with a session of its own, within the session `job`.
fn within_job(proxy: &Proxy) -> Agent {
    let mut agent = Agent::chat(proxy).header("x-claude-code-session-id", "own");
    agent.base_url = proxy.url("/s/job");
    agent.tool(|call| format!("contents of {}", call.arguments))
}

#[tokio::test]
async fn budgets_halt_names_the_last_command_in_every_api_and_its_incident_does_not() {
    let proxy = Proxy::with(&Upstream::stuck().await, "budget.steps = 2\nincidents.excerpts = true");
    for (api, stream) in every_form() {
        let mut agent = Agent::new(&proxy, api, stream);
        assert_eq!(agent.run().await, Ending::Halted);
        assert!(last_words(&agent).ends_with(r#"Last tried: bash({"command":"make"})."#), "{api:?} {stream}");
        assert_eq!(latest(&proxy, &["detector", "excerpt"]).await, json!(["budget", null]));
    }
}

#[tokio::test]
async fn bursts_halt_names_the_blocked_command_and_a_humans_message_releases_its_incident() {
    let upstream = Upstream::model(|seen| Say::run(if seen.number == 3 { "ls" } else { "make" })).await;
    let proxy = Proxy::with(&upstream, "burst = { enabled = true, within = '1h' }\nincidents.excerpts = true");
    let mut agent = Agent::chat(&proxy).tool(|call| format!("news of {}", call.id));
    assert_eq!(agent.run().await, Ending::Halted);
    let command = r#"bash({"command":"make"})"#;
    assert!(last_words(&agent).contains(command), "{}", last_words(&agent));
    assert_eq!(latest(&proxy, &["detector", "excerpt"]).await, json!(["burst", command]));

    agent.tell("Try once more, I have fixed it.").step().await;
    assert_eq!(statuses(&proxy).await, json!(["released"]));
}

#[tokio::test]
async fn budgets_warning_and_halt_are_one_incident_apart_from_a_loop_and_without_a_cost() {
    let upstream = Upstream::model(|seen| Say::run(&format!("cat file{}", seen.number.max(3)))).await;
    let proxy = Proxy::with(&upstream, &format!("{PRICES}budget.steps = 10"));
    assert_eq!(worker(&proxy, "job").run().await, Ending::Halted);

    let facts = |one: &Value| json!([one["detector"], one["first_step"], one["status"], one["cost"]]);
    let listed: Value = incidents(&proxy, "").await.iter().map(facts).collect();
    assert_eq!(listed, json!([["budget", 1, "halted", null], ["repeat", 1, "recovered", 3.0]]));
    assert_eq!(latest(&proxy, &["events"]).await[0].as_array().unwrap().len(), 2);
    assert_eq!(proxy.api("/api/summary", None).await.json()["all"]["cost_unknown"], 0);
}

#[tokio::test]
async fn run_that_finishes_after_a_budgets_warning_ends_its_incident() {
    let proxy = Proxy::with(&gives_up().await, "budget.tokens = 17");
    let mut agent = worker(&proxy, "job");
    agent.run().await;
    assert_eq!((agent.actions(), statuses(&proxy).await), ("- warn".to_owned(), json!(["ended"])));
}

#[tokio::test]
async fn release_of_one_incident_lets_all_that_its_sessions_budget_halted_go_on() {
    let proxy = Proxy::with(&busy().await, "session_budget.steps = 3");
    let (mut first, mut second) = (within_job(&proxy), worker(&proxy, "job"));
    for _ in 0..3 {
        first.step().await;
    }
    assert_eq!([first.ask().await.action(), second.ask().await.action()], ["halt"; 2]);
    assert_eq!(latest(&proxy, &["session_at_fault"]).await, json!(["job"]));

    assert_eq!(release_latest(&proxy).await, 200);
    assert_eq!(statuses(&proxy).await, json!(["released", "released"]));
    assert_eq!([first.step().await.action(), second.step().await.action()], ["-"; 2]);
}

#[tokio::test]
async fn scripts_halt_names_the_command_and_a_release_starts_its_count_again() {
    let proxy = Proxy::with(&gives_up().await, THREE_ROUNDS);
    let run = async || {
        let mut agent = worker(&proxy, "job");
        agent.run().await;
        agent
    };
    for _release in 0..2 {
        let runs = [run().await, run().await, run().await, run().await];
        assert_eq!(runs.each_ref().map(Agent::actions), ["- -", "- warn", "- halt", "halt"]);
        assert!(last_words(&runs[2]).contains(r#"bash({"command":"make"})"#));
        assert_eq!(release_latest(&proxy).await, 200);
    }
    let count = async |status| incidents(&proxy, &format!("status={status}")).await.len();
    assert_eq!([count("open").await, count("ended").await, count("halted").await], [0, 2, 0]);
}

#[tokio::test]
async fn operators_halt_of_a_label_holds_the_sessions_within_it_and_says_how_to_go_on() {
    let proxy = Proxy::before(&busy().await);
    let mut agent = within_job(&proxy);
    agent.step().await;
    order(&proxy, "job", "halt").await;
    let text = agent.ask().await.say.text;
    assert!(text.contains("have an operator release its session. Last tried: bash("), "{text}");
    let names = latest(&proxy, &["session", "parent_session", "halted_session"]).await;
    assert_eq!(names, json!(["own", "job", "job"]));

    // Those that are turned away at their start share one incident.
    for _ in 0..3 {
        assert_eq!(within_job(&proxy).ask().await.action(), "halt");
    }
    assert_eq!(incidents(&proxy, "session=job").await.len(), 2);
    assert_eq!([release_latest(&proxy).await, order(&proxy, "job", "release").await], [409, 200]);
    assert_eq!(agent.ask().await.action(), "-");
}
