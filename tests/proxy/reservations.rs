//! Calls side by side under one cap. Every reply costs one dollar.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;

use crate::budgets::worker;
use crate::kit::{Api, Feed, Proxy, Say, Upstream, eventually};
use crate::replicas::Redis;

/// Only the reply says what it costs, as at a gateway.
fn reply(number: usize, dollars: f64) -> String {
    let mut body = Say::text(&format!("Done with {number}.")).body(Api::Chat, number);
    body["usage"]["cost"] = dollars.into();
    body.to_string()
}

/// A model that takes a moment over each reply, so that calls overlap.
async fn slow(dollars: f64) -> Upstream {
    Upstream::new(move |seen| {
        let ((feed, response), body) = (Feed::open(), reply(seen.number, dollars));
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_millis(50)).await;
            feed.send(body);
        });
        response
    })
    .await
}

/// Makes `count` calls at once, spread over `proxies`, and gives how many were halted.
async fn burst(proxies: &[Proxy], count: usize) -> usize {
    let calls =
        proxies.iter().cycle().take(count).enumerate().map(async |(item, proxy)| {
            worker(proxy, "job").tell(&format!("Item {item}")).ask().await.action() == "halt"
        });
    join_all(calls).await.into_iter().filter(|is_halted| *is_halted).count()
}

#[tokio::test]
async fn two_hundred_calls_at_once_spend_no_more_than_the_cap() {
    for cap in ["session_budget.cost = 5", "owner_budget = { cost = 5, period = 'month' }"] {
        let upstream = slow(1.0).await;
        assert_eq!((burst(&[Proxy::with(&upstream, cap)], 200).await, upstream.calls()), (195, 5), "{cap}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn two_replicas_spend_no_more_than_twice_the_cap() {
    let (upstream, redis) = (slow(1.0).await, Redis::plain().await);
    let pair = [(); 2].map(|()| Proxy::with(&upstream, &(redis.settings() + "session_budget.cost = 5")));
    burst(&pair, 200).await;
    assert!((5..=10).contains(&upstream.calls()), "{}", upstream.calls());
}

#[tokio::test]
async fn cheap_calls_that_have_waited_are_not_halted() {
    let upstream = slow(0.01).await;
    assert_eq!((burst(&[Proxy::with(&upstream, "session_budget.cost = 2")], 50).await, upstream.calls()), (0, 50));
}

#[tokio::test]
async fn calls_far_from_the_cap_or_only_observed_do_not_wait() {
    for config in ["session_budget.cost = 100", "mode = 'observe'\nsession_budget.cost = 1"] {
        let (upstream, mut feeds) = Upstream::streaming().await;
        let proxies = [Proxy::with(&upstream, config)];
        let answer_all_at_once = async {
            eventually("every call is in flight", async || upstream.calls() == 20).await;
            for number in 0..20 {
                feeds.recv().await.unwrap().send(reply(number, 1.0));
            }
        };
        assert_eq!(tokio::join!(burst(&proxies, 20), answer_all_at_once).0, 0);
    }
}

#[tokio::test]
async fn emergency_stop_ends_a_wait() {
    let (upstream, mut feeds) = Upstream::streaming().await;
    let proxy = Proxy::with(&upstream, "session_budget.cost = 1");
    let agent = worker(&proxy, "job");
    let stop = async {
        let feed = feeds.recv().await;
        proxy.api("/api/emergency-stop", Some(json!({"active": true}))).await;
        feed
    };
    let (first, second, _feed) = tokio::join!(agent.ask(), agent.ask(), stop);
    assert_eq!((first.answer.status, second.answer.status, upstream.calls()), (503, 503, 1));
}
