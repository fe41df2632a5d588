//! One loop is one incident, whatever stops it, and that incident tells all of it.

use serde_json::{Value, json};

use crate::admin::{diligent, healthy, incidents, order};
use crate::kit::{Agent, Ending, Proxy, Say, Upstream};
use crate::record::{PRICED, latest, looping};

async fn steps(agent: &mut Agent, count: usize) {
    for _ in 0..count {
        agent.step().await;
    }
}

async fn totals(proxy: &Proxy, fields: &[&str]) -> Value {
    let all = proxy.api("/api/summary", None).await.json()["all"].take();
    fields.iter().map(|field| all[field].clone()).collect()
}

/// One field of each entry in a list of the latest incident.
async fn each(proxy: &Proxy, list: &str, field: &str) -> Value {
    latest(proxy, &[list]).await[0].as_array().unwrap().iter().map(|entry| entry[field].clone()).collect()
}

async fn release(proxy: &Proxy, body: Value) -> u16 {
    let path = format!("/api/incidents/{}/release", latest(proxy, &["id"]).await[0].as_str().unwrap());
    proxy.api(&path, Some(body)).await.status
}

#[tokio::test]
async fn loop_that_a_budget_halts_is_one_halted_incident_whose_release_renews_the_budget() {
    for budget in ["budget.steps = 4", "session_budget.steps = 4"] {
        let proxy = Proxy::with(&Upstream::stuck().await, budget);
        let mut agent = looping(&proxy, "nightly", 0);
        steps(&mut agent, 4).await;
        assert_eq!(agent.ask().await.action(), "halt");
        assert_eq!(totals(&proxy, &["loops", "halted"]).await, json!([1, 1]), "{budget}");
        assert_eq!(latest(&proxy, &["detector", "tool", "status"]).await, json!(["repeat", "bash", "halted"]));
        assert_eq!(each(&proxy, "events", "detector").await, json!(["repeat", "budget"]));
        for query in ["detector=budget", "search=REPEAT"] {
            assert_eq!(incidents(&proxy, query).await.len(), 1, "{query}");
        }

        assert_eq!(release(&proxy, json!({})).await, 200);
        assert_eq!(agent.ask().await.action(), "-", "{budget}");
        assert_eq!(totals(&proxy, &["halted", "released"]).await, json!([0, 1]));
    }
}

#[tokio::test]
async fn observed_loop_that_passes_a_budget_is_one_incident_with_all_its_cost() {
    for (limit, avoidable) in [(4, 0.2), (10, 0.12)] {
        let proxy =
            Proxy::with(&Upstream::stuck().await, &format!("mode = 'observe'\nbudget.steps = {limit}\n{PRICED}"));
        steps(&mut looping(&proxy, "nightly", 0), 14).await;
        let fields = ["loops", "would_halt", "cost", "avoidable_cost"];
        assert_eq!(totals(&proxy, &fields).await, json!([1, 1, 0.26, avoidable]), "{limit}");
        assert_eq!(latest(&proxy, &["detector", "status"]).await, json!(["repeat", "halted"]));
    }
}

#[tokio::test]
async fn healthy_work_past_an_observed_budget_is_no_cost_of_loops() {
    let proxy = Proxy::with(&diligent().await, &format!("mode = 'observe'\nbudget.steps = 2\n{PRICED}"));
    steps(&mut healthy(&proxy, "nightly"), 5).await;
    let fields = ["cost", "cost_unknown", "avoidable_cost", "past_budget_cost"];
    assert_eq!(totals(&proxy, &fields).await, json!([null, 0, 0.06, 0.06]));
}

#[tokio::test]
async fn budgets_warning_is_not_left_open_once_an_operator_halts_the_run() {
    let proxy = Proxy::with(&diligent().await, "budget.steps = 5");
    let mut agent = healthy(&proxy, "nightly");
    steps(&mut agent, 5).await;
    assert_eq!(incidents(&proxy, "status=open").await.len(), 1);
    order(&proxy, "nightly", "halt").await;
    assert_eq!(agent.ask().await.action(), "halt");
    assert_eq!((incidents(&proxy, "status=open").await.len(), totals(&proxy, &["halted"]).await), (0, json!([1])));
}

#[tokio::test]
async fn second_halt_is_listed_and_is_not_lifted_by_a_release_meant_for_the_first() {
    let proxy = Proxy::before(&Upstream::stuck().await);
    let mut agent = looping(&proxy, "nightly", 8);
    agent.ask().await;
    let meant = json!({"order": latest(&proxy, &["halt_id"]).await[0]});
    assert_eq!(release(&proxy, meant.clone()).await, 200);
    assert_eq!(agent.run().await, Ending::Halted);

    assert_eq!(each(&proxy, "events", "step").await, json!([8, 9]));
    assert_eq!((release(&proxy, meant).await, latest(&proxy, &["status"]).await), (409, json!(["halted"])));
}

#[tokio::test]
async fn long_loop_keeps_its_first_steps_and_its_latest() {
    let proxy = Proxy::with(&Upstream::stuck().await, "mode = 'observe'");
    steps(&mut looping(&proxy, "nightly", 0), 81).await;
    assert_eq!(each(&proxy, "steps", "step").await, json!((1..=14).chain(31..=80).collect::<Vec<_>>()));
}

#[tokio::test]
async fn cycle_keeps_each_of_its_calls() {
    let upstream = Upstream::model(|seen| Say::run(["make", "make clean"][seen.number % 2])).await;
    let proxy = Proxy::with(&upstream, "mode = 'observe'\nincidents.excerpts = true");
    steps(&mut Agent::chat(&proxy), 10).await;
    let calls = [r#"bash({"command":"make clean"})"#, r#"bash({"command":"make"})"#];
    assert_eq!(latest(&proxy, &["excerpts"]).await[0], json!(calls));
}

#[tokio::test]
async fn recovery_adds_the_steps_that_made_progress() {
    let proxy = Proxy::before(&diligent().await);
    let mut agent = looping(&proxy, "nightly", 3).tool(|call| format!("contents of {}", call.arguments));
    steps(&mut agent, 6).await;
    assert_eq!(latest(&proxy, &["status", "last_step"]).await, json!(["recovered", 3]));
    assert_eq!(each(&proxy, "steps", "progress").await.as_array().unwrap()[2..], [false, true, true, true]);
}

#[tokio::test]
async fn second_mark_leaves_the_first_on_record() {
    let proxy = Proxy::before(&Upstream::stuck().await);
    looping(&proxy, "nightly", 8).ask().await;
    let path = format!("/api/incidents/{}/mark", latest(&proxy, &["id"]).await[0].as_str().unwrap());
    for (halt, name) in [("right", "first"), ("wrong", "second")] {
        proxy.api(&path, Some(json!({"halt": halt, "name": name}))).await;
    }
    assert_eq!(latest(&proxy, &["mark"]).await[0]["name"], "second");
    assert_eq!(each(&proxy, "earlier_marks", "name").await, json!(["first"]));
}
