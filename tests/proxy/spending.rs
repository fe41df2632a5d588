//! Who is spending now: every session is listed, with or without a loop or a budget.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::admin::{diligent, healthy, order};
use crate::kit::{Agent, Launch, Proxy, eventually};
use crate::record::PRICED;
use crate::replicas::Redis;

async fn work(proxy: &Proxy, owner: &str, session: &str, steps: usize) {
    let mut agent = healthy(proxy, session).header("x-team", owner);
    for _ in 0..steps {
        agent.step().await;
    }
}

/// These fields of each entry in one list of the answer.
pub async fn listed(proxy: &Proxy, query: &str, list: &str, fields: &[&str]) -> Value {
    let answer = proxy.api(&format!("/api/sessions?{query}"), None).await.json();
    let row = |one: &Value| -> Value {
        fields.iter().map(|field| one.pointer(&format!("/{field}")).cloned().unwrap_or_default()).collect()
    };
    answer[list].as_array().unwrap().iter().map(row).collect()
}

#[tokio::test]
async fn sessions_are_listed_the_costliest_first_and_summed_by_owner() {
    let proxy = Proxy::with(&diligent().await, PRICED);
    for (owner, session, steps) in [("ads", "nightly", 1), ("search", "nightly", 3), ("ads", "review", 2)] {
        work(&proxy, owner, session, steps).await;
    }
    Agent::chat(&proxy).header("x-team", "ads").ask().await;

    let sessions = listed(&proxy, "", "sessions", &["session", "owner", "cost", "tokens"]).await;
    assert_eq!(
        sessions,
        json!([["nightly", "search", 0.06, 45], ["review", "ads", 0.04, 30], ["nightly", "ads", 0.02, 15]])
    );
    let owners = listed(&proxy, "", "owners", &["owner", "sessions", "cost", "unnamed_tokens"]).await;
    assert_eq!(owners, json!([["ads", 2, 0.08, 15], ["search", 1, 0.06, 0]]));
    for query in ["owner=ads&session=review", "search=VIEW", "sort=rate&offset=1&limit=1"] {
        assert_eq!(listed(&proxy, query, "sessions", &["session"]).await, json!([["review"]]), "{query}");
    }

    proxy.api("/api/conversations/nightly/halt", Some(json!({"owner": "ads"}))).await;
    assert_eq!(listed(&proxy, "", "sessions", &["order/order"]).await, json!([[null], [null], ["halt"]]));
}

#[tokio::test]
async fn cost_without_a_price_is_unknown() {
    let proxy = Proxy::before(&diligent().await);
    work(&proxy, "ads", "nightly", 1).await;
    assert_eq!(listed(&proxy, "", "sessions", &["cost", "unpriced", "tokens"]).await, json!([[null, true, 15]]));
}

#[tokio::test]
async fn share_of_a_budget_counts_a_model_with_no_price_as_the_budget_does() {
    let proxy = Proxy::with(&diligent().await, "session_budget.cost = 0.0021");
    work(&proxy, "ads", "nightly", 1).await;
    assert_eq!(listed(&proxy, "", "sessions", &["cost", "budgets/0/share"]).await, json!([[null, 0.25]]));
}

#[tokio::test]
async fn release_starts_a_budgets_share_again_and_leaves_what_was_spent() {
    let config = format!("{PRICED}session_budget.cost = 0.04\nowner_budget = {{ cost = 0.16, period = 'month' }}");
    let proxy = Proxy::with(&diligent().await, &config);
    let shares = async |list| listed(&proxy, "", list, &["cost", "budgets/0/share"]).await;
    work(&proxy, "ads", "nightly", 3).await;
    assert_eq!((shares("sessions").await, shares("owners").await), (json!([[0.04, 1.0]]), json!([[0.04, 0.25]])));
    assert_eq!(order(&proxy, "nightly", "release").await, 200);
    assert_eq!(shares("sessions").await, json!([[0.04, 0.0]]));
}

#[tokio::test]
async fn spend_outlasts_a_restart_and_counts_towards_no_later_budget() {
    let launch = Launch::new(&diligent().await.url(), PRICED);
    let mut proxy = launch.start();
    work(&proxy, "ads", "nightly", 3).await;
    proxy.signal(Signal::TERM);
    proxy.exit().await;

    let proxy = launch.env("LOOPFUSE_SESSION_BUDGET__COST", "0.04").start();
    work(&proxy, "ads", "nightly", 1).await;
    assert_eq!(listed(&proxy, "", "sessions", &["cost", "budgets/0/share"]).await, json!([[0.08, 0.5]]));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn each_replica_shows_what_all_have_spent() {
    let (upstream, redis) = (diligent().await, Redis::plain().await);
    let replicas = [(); 3].map(|()| Proxy::with(&upstream, &(redis.settings() + PRICED)));
    for cost in [0.08, 0.16] {
        for proxy in &replicas[..2] {
            work(proxy, "ads", "nightly", 2).await;
        }
        for proxy in &replicas {
            let agrees = async || listed(proxy, "", "sessions", &["cost"]).await == json!([[cost]]);
            eventually("the spend spreads", agrees).await;
        }
    }
}
