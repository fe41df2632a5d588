//! Reviews through the request's own upstream, and the check that a reviewer must pass first.

use serde_json::json;

use crate::budgets::PRICES;
use crate::kit::{Agent, Api, Proxy, Say, Seen, Upstream, reply};

const REVIEWS: &str = "loopfuse_reviews_total";
/// Reviews are due at steps 6, 10, 14 and so on, whatever the screen's weights.
const CONFIG: &str = "detectors.stall.enabled = false\n[reviewer]\nuse_caller = true\nscore = 0\n";

fn is_review(seen: &Seen) -> bool {
    seen.text().contains("You review the latest steps")
}

fn reviews(upstream: &Upstream) -> Vec<Seen> {
    upstream.seen().into_iter().filter(is_review).collect()
}

/// A model that searches for ever new names, and answers reviews with what `judge` gives.
async fn model(judge: fn(&Seen) -> Option<f64>) -> Upstream {
    Upstream::new(move |seen| match is_review(seen).then(|| judge(seen)) {
        None => seen.answer(&Say::run(&format!("grep -r name{} src", seen.number))),
        Some(Some(stuck)) => seen.answer(&Say::text(&json!({"stuck": stuck, "advice": "Ask."}).to_string())),
        Some(None) => reply(403, &[], "{}"),
    })
    .await
}

/// Takes a run for stuck if a result comes again.
#[expect(clippy::unnecessary_wraps, reason = "it is a judge for `model`")]
fn able(seen: &Seen) -> Option<f64> {
    Some(if seen.text().contains(r#"same_result_as\":"#) { 0.95 } else { 0.05 })
}

/// Makes requests until one is halted or `most` are made, and lets each review end before the next.
async fn run(proxy: &Proxy, agent: Agent, most: u64) -> Agent {
    let (mut agent, before) = (agent.tool(|_| "No matches found".to_owned()), proxy.metric(REVIEWS, &[]).await);
    for steps in 0..most {
        if agent.step().await.action() == "halt" {
            break;
        }
        if steps >= 6 && steps % 4 == 2 {
            proxy.metric_becomes(REVIEWS, &[], before + steps / 4).await;
        }
    }
    agent
}

#[tokio::test]
async fn own_model_is_checked_once_and_then_warns_and_halts_in_every_api() {
    for (api, stream) in Api::ALL.into_iter().flat_map(|api| [(api, false), (api, true)]) {
        let upstream = model(able).await;
        let proxy = Proxy::with(&upstream, CONFIG);
        let agent = run(&proxy, Agent::new(&proxy, api, stream).header("idempotency-key", "once"), 20).await;
        assert_eq!(agent.actions(), "- - - - - - - warn - - - halt", "{api:?}");
        let (own, reviews) = (&upstream.seen()[0], reviews(&upstream));
        assert_eq!(reviews.len(), 4 + 2, "{api:?}");
        for review in reviews {
            assert_eq!((review.api(), &review.json()["model"]), (api, &own.json()["model"]));
            assert_eq!(review.headers["authorization"], "Bearer test-key");
            assert!(!review.headers.contains_key("idempotency-key") && review.json()["tools"].is_null());
        }
        assert!(!proxy.log().contains("test-key"));
    }
}

#[tokio::test]
async fn another_model_is_asked_at_the_requests_own_upstream_whatever_the_routes_say() {
    let (upstream, elsewhere) = (model(able).await, model(able).await);
    let routes =
        format!("upstreams.other = '{}'\nroutes = [{{ model = 'big', upstream = 'other' }}]\n", elsewhere.url());
    let proxy = Proxy::with(&upstream, &format!("{routes}{CONFIG}model = 'big'"));
    run(&proxy, Agent::chat(&proxy), 7).await;
    assert_eq!((&reviews(&upstream)[4].json()["model"], elsewhere.calls()), (&json!("big"), 0));
}

#[tokio::test]
async fn reviews_count_against_the_caps() {
    for budget in ["budget", "session_budget", "owner_budget"] {
        let upstream = model(able).await;
        // Each call costs a dollar: 9 steps, 4 built-in digests and a review.
        let proxy = Proxy::with(&upstream, &format!("{budget}.cost = 14\n{PRICES}\n{CONFIG}"));
        let agent = run(&proxy, Agent::chat(&proxy).header("x-loopfuse-session", "one"), 20).await;
        assert_eq!(agent.heard.last().unwrap().answer.header("x-loopfuse-detector"), Some("budget"));
        assert_eq!(upstream.calls(), 14, "{budget}");
    }
}

#[tokio::test]
async fn provider_that_refuses_is_reported_once_and_asked_again_only_for_another_key() {
    let upstream = model(|_| None).await;
    let proxy = Proxy::with(&upstream, CONFIG);
    assert_eq!(run(&proxy, Agent::chat(&proxy), 15).await.actions(), ["-"; 15].join(" "));
    proxy.logs("the provider refused a review: it answered with status 403", 1).await;
    assert_eq!(reviews(&upstream).len(), 1);
    run(&proxy, Agent::chat(&proxy).header("authorization", "Bearer other"), 7).await;
    assert_eq!(reviews(&upstream).len(), 2);
}

#[tokio::test]
async fn model_that_gets_a_built_in_digest_wrong_is_not_heard() {
    let always: fn(&Seen) -> Option<f64> = |_| Some(0.8);
    for (judge, asked, fault) in
        [(always, 1, "a healthy run for a stuck"), (|_| Some(0.1), 2, "a stuck run for a healthy")]
    {
        let upstream = model(judge).await;
        let proxy = Proxy::with(&upstream, CONFIG);
        assert_eq!(run(&proxy, Agent::chat(&proxy), 15).await.actions(), ["-"; 15].join(" "));
        proxy.logs(fault, 1).await;
        assert_eq!((reviews(&upstream).len(), proxy.metric(REVIEWS, &[("result", "untrusted")]).await), (asked, 3));
    }
}

#[tokio::test]
async fn run_that_was_found_healthy_twice_is_reviewed_half_as_often() {
    let upstream = model(|_| Some(0.1)).await;
    let proxy = Proxy::with(&upstream, &format!("{CONFIG}check = false"));
    let mut agent = Agent::chat(&proxy).tool(|_| "No matches found".to_owned());
    for steps in 0..=26 {
        agent.step().await;
        let due = [6, 10, 18, 26].into_iter().filter(|at| *at <= steps).count();
        proxy.metric_becomes(REVIEWS, &[], due as u64).await;
    }
    assert_eq!(reviews(&upstream).len(), 4);
}
