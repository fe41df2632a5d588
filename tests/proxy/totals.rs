//! A spent session gets no second budget, whichever process it comes to and however its call is read.

use rustix::process::Signal;
use serde_json::json;

use crate::admin::{healthy, order};
use crate::budgets::{busy, worker};
use crate::kit::{Agent, Api, Launch, Proxy, Say, Upstream, eventually, post};

/// Three calls.
pub const CAP: &str = "session_budget.tokens = 45\n";

/// How many more calls of `session` are served, up to ten.
pub async fn calls_served(proxy: &Proxy, session: &str) -> usize {
    for served in 0..10 {
        if worker(proxy, session).ask().await.action() == "halt" {
            return served;
        }
    }
    10
}

fn patient(upstream: &Upstream, config: &str) -> Launch {
    Launch::new(&upstream.url(), &format!("store.timeout = '30s'\n{config}"))
}

#[tokio::test]
async fn processes_in_one_folder_see_each_others_totals_and_orders() {
    let upstream = busy().await;
    let launch = patient(&upstream, CAP);
    let (old, new) = (launch.start(), launch.start());
    assert_eq!(worker(&new, "job").ask().await.action(), "-");
    order(&new, "one", "halt").await;
    assert_eq!(calls_served(&old, "job").await, 2);
    order(&old, "other", "halt").await;
    // These calls use up a budget too, which must not pass for the order.
    let is_ordered =
        async || healthy(&new, "other").ask().await.answer.header("x-loopfuse-detector") == Some("operator");
    eventually("the order arrives", is_ordered).await;
    assert_eq!(calls_served(&new, "job").await, 0);
}

#[tokio::test]
async fn stream_that_is_cut_at_shutdown_is_charged() {
    let (upstream, mut feeds) = Upstream::streaming().await;
    let launch = patient(&upstream, "session_budget.tokens = 5\nserver.drain = '1ms'");
    let mut proxy = launch.start();
    let agent = Agent::new(&proxy, Api::Chat, true).header("x-loopfuse-session", "job");
    let begin = async {
        let feed = feeds.recv().await.unwrap();
        feed.send(Say::text(&"Some words. ".repeat(20)).events(Api::Chat, 1)[..4].concat());
        feed
    };
    let _open = tokio::join!(agent.send(), begin);
    proxy.signal(Signal::TERM);
    proxy.exit().await;
    assert_eq!(calls_served(&launch.start(), "job").await, 0);
}

#[tokio::test]
async fn budgets_halt_of_an_unread_call_bears_the_budgets_name() {
    let proxy = Proxy::with(&busy().await, CAP);
    assert_eq!(calls_served(&proxy, "job").await, 3);
    let headers = [("authorization", "Bearer test-key")];
    let refusal = crate::kit::request("POST", &proxy.url("/s/job/v1/completions"), &headers, "{}").await;
    assert_eq!((refusal.status, refusal.header("x-loopfuse-detector")), (403, Some("budget")));
    assert_ne!(post(&proxy.url("/s/other/v1/completions"), "{}").await.status, 403);
}

#[tokio::test]
async fn lifting_a_sessions_halt_leaves_its_budget_spent() {
    let proxy = Proxy::with(&busy().await, CAP);
    assert_eq!(calls_served(&proxy, "job").await, 3);
    order(&proxy, "job", "halt").await;
    assert_eq!((order(&proxy, "job", "release").await, calls_served(&proxy, "job").await), (200, 0));
    assert_eq!(proxy.api("/api/conversations/job/release", Some(json!({}))).await.status, 200);
    assert_eq!(calls_served(&proxy, "job").await, 3);
}
