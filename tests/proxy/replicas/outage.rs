//! What happens when Redis or a replica is slow, gone or back.

use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;
use serde_json::json;

use super::server::Redis;
use super::{Chain, STORE_UP, pair, status, status_becomes};
use crate::admin::{diligent, healthy, incidents, order};
use crate::budgets::busy;
use crate::emergency_stop::stop;
use crate::kit::{Agent, Api, Ending, Launch, Proxy, Upstream, eventually, get};
use crate::totals::{CAP, calls_served};

#[tokio::test]
async fn replica_starts_and_detects_loops_with_redis_away() {
    let redis = Redis::stopped();
    let proxy = Proxy::with(&Upstream::stuck().await, &redis.settings());

    assert_eq!(Agent::chat(&proxy).run().await, Ending::Halted);
    assert_eq!(Chain::by_conversation(&proxy).steps(std::slice::from_ref(&proxy), 4).await, "- - - warn");
    assert_eq!(proxy.api("/api/status", None).await.json()["store"], json!({"kind": "redis", "up": false}));
    assert_eq!(get(&proxy.admin_url("/readyz")).await.status, 200);
    proxy.logs("the shared store is slow or gone", 1).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn traffic_flows_while_redis_and_the_other_replica_are_killed_and_restarted() {
    let (mut redis, upstream) = (Redis::plain().await, Upstream::stuck().await);
    let [steady, other] = pair(&upstream, &redis, "");
    let done = AtomicBool::new(false);
    let traffic = async {
        while !done.load(Ordering::Relaxed) {
            assert_eq!(Agent::chat(&steady).run().await, Ending::Halted);
            assert_eq!(
                Chain::by_previous_response(&steady).steps(std::slice::from_ref(&steady), 4).await,
                "- - - warn"
            );
        }
    };
    let upheaval = async {
        redis.kill();
        steady.metric_becomes(STORE_UP, &[], 0).await;
        let launch = other.launch.clone();
        drop(other);
        let restarted = launch.start();
        redis.start().await;
        steady.metric_becomes(STORE_UP, &[], 1).await;
        restarted.metric_becomes(STORE_UP, &[], 1).await;
        done.store(true, Ordering::Relaxed);
        restarted
    };
    let ((), restarted) = tokio::join!(traffic, upheaval);

    eventually("they agree", async || incidents(&restarted, "").await == incidents(&steady, "").await).await;
    let proxies = [steady, restarted];
    assert_eq!(Chain::by_previous_response(&proxies[0]).steps(&proxies, 4).await, "- - - warn");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn stop_and_halts_survive_a_redis_that_comes_back_empty() {
    let (mut redis, upstream) = (Redis::plain().await, diligent().await);
    let [one, other] = pair(&upstream, &redis, "");
    order(&one, "run", "halt").await;
    stop(&one, json!({"active": true})).await;
    status_becomes(&other, 503).await;

    redis.kill();
    other.metric_becomes(STORE_UP, &[], 0).await;
    assert_eq!(status(&other).await, 503);
    assert_eq!(status(&other.launch.start()).await, 503, "it is in that replica's state folder too");
    redis.start().await;
    other.metric_becomes(STORE_UP, &[], 1).await;
    assert_eq!(status(&other).await, 503);

    let latecomer = Proxy::with(&upstream, &redis.settings());
    status_becomes(&latecomer, 503).await;
    stop(&latecomer, json!({"active": false})).await;
    eventually("the halt is back", async || healthy(&latecomer, "run").ask().await.action() == "halt").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn state_is_written_back_when_redis_is_flushed_under_a_live_connection() {
    let (redis, upstream) = (Redis::plain().await, Upstream::stuck().await);
    let proxy = Proxy::with(&upstream, &redis.settings());
    Agent::chat(&proxy).run().await;
    redis.query::<()>(&redis::cmd("FLUSHALL"));
    // A busy replica writes again before it has looked.
    order(&proxy, "another", "halt").await;

    let latecomer = Proxy::with(&upstream, &redis.settings());
    eventually("the incident is back", async || incidents(&latecomer, "status=halted").await.len() == 1).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn changes_are_written_back_when_redis_restarts_from_an_older_snapshot() {
    let (mut redis, upstream) = (Redis::plain().await, diligent().await);
    let [one, other] = pair(&upstream, &redis, "");
    redis.query::<()>(&redis::cmd("SAVE"));
    order(&one, "run", "halt").await;
    eventually("the halt arrives", async || healthy(&other, "run").ask().await.action() == "halt").await;

    redis.kill();
    redis.start().await;
    let latecomer = Proxy::with(&upstream, &redis.settings());
    eventually("the halt is back", async || healthy(&latecomer, "run").ask().await.action() == "halt").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn stop_given_during_an_outage_spreads_afterwards() {
    let mut redis = Redis::stopped();
    let [one, other] = pair(&Upstream::stuck().await, &redis, "");
    stop(&one, json!({"active": true})).await;
    assert_eq!((status(&one).await, status(&other).await), (503, 200));

    redis.start().await;
    status_becomes(&other, 503).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn request_with_its_own_history_never_waits_for_a_frozen_redis() {
    let (redis, upstream) = (Redis::plain().await, Upstream::stuck().await);
    // A request that waited would outlast the kit's patience.
    let proxy = Launch::new(&upstream.url(), &redis.settings()).env("LOOPFUSE_STORE__TIMEOUT", "1h").start();
    redis.signal(Signal::STOP);
    for api in Api::ALL {
        assert_eq!(Agent::new(&proxy, api, true).field("store", json!(false)).run().await, Ending::Halted, "{api:?}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn frozen_redis_costs_a_chain_one_wait_and_gets_its_links_later() {
    let (redis, upstream) = (Redis::plain().await, Upstream::stuck().await);
    let proxies = pair(&upstream, &redis, "");
    let mut chain = Chain::by_conversation(&proxies[0]);
    redis.signal(Signal::STOP);
    assert_eq!(chain.steps(&proxies[..1], 3).await, "- - -");
    assert_eq!(proxies[0].metric(STORE_UP, &[]).await, 0);
    // Each wait is an error: six, if every read and write had waited. The probe's own failure may add one.
    assert!(proxies[0].metric("loopfuse_store_errors_total", &[]).await <= 2);

    redis.signal(Signal::CONT);
    let links = async || redis.query::<Vec<String>>(redis::cmd("KEYS").arg("*:chain:*")).len() == 1;
    eventually("the link is written", links).await;
    proxies[0].metric_becomes(STORE_UP, &[], 1).await;
    assert_eq!(chain.step(&proxies[0]).await, "warn");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn new_replica_takes_stops_and_halts_from_a_redis_that_refuses_writes() {
    for setting in ["maxmemory", "min-replicas-to-write"] {
        let (redis, upstream) = (Redis::plain().await, Upstream::stuck().await);
        let old = Proxy::with(&upstream, &redis.settings());
        halt_by_id(&old).await;
        stop(&old, json!({"active": true})).await;
        let written = async || {
            redis.query::<u8>(redis::cmd("EXISTS").arg(&["loopfuse:v2:index:stops", "loopfuse:v2:index:halt"])) == 2
        };
        eventually("both orders are in Redis", written).await;
        redis.query::<()>(redis::cmd("CONFIG").arg(&["SET", setting, "1"]));

        let new = Proxy::with(&upstream, &redis.settings());
        assert_eq!((status(&new).await, new.metric(STORE_UP, &[]).await), (503, 0), "{setting}");
        stop(&new, json!({"active": false})).await;
        assert_eq!(warned(&new).ask().await.action(), "halt", "{setting}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn halt_of_a_conversation_outlasts_an_empty_redis_that_a_new_replica_reaches_first() {
    let (mut redis, upstream) = (Redis::plain().await, Upstream::stuck().await);
    let old = Proxy::with(&upstream, &redis.settings());
    halt_by_id(&old).await;
    old.signal(Signal::STOP);
    redis.kill();
    redis.start().await;
    let new = Proxy::with(&upstream, &redis.settings());
    assert_eq!(warned(&new).ask().await.action(), "warn");

    old.signal(Signal::CONT);
    eventually("the new replica halts it", async || warned(&new).ask().await.action() == "halt").await;
    assert_eq!(warned(&old).ask().await.action(), "halt");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn halt_and_totals_of_a_replica_that_restarts_during_an_outage_spread_afterwards() {
    let (mut redis, upstream) = (Redis::plain().await, busy().await);
    let [one, other] = pair(&upstream, &redis, CAP);
    redis.query::<()>(&redis::cmd("SAVE"));
    redis.kill();
    assert_eq!(calls_served(&one, "spent").await, 3);
    order(&one, "held", "halt").await;
    let launch = one.launch.clone();
    drop(one);
    let _restarted = launch.start();
    redis.start().await;
    eventually("the total is shared", async || redis.query(redis::cmd("EXISTS").arg("loopfuse:v2:index:session")))
        .await;
    eventually("the halt arrives", async || healthy(&other, "held").ask().await.action() == "halt").await;
    assert_eq!(calls_served(&other, "spent").await, 0);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn what_a_replica_born_in_an_outage_has_counted_holds_everywhere_afterwards() {
    let (mut redis, upstream) = (Redis::plain().await, busy().await);
    let old = Proxy::with(&upstream, &(redis.settings() + CAP));
    redis.query::<()>(&redis::cmd("SAVE"));
    redis.kill();
    let new = Proxy::with(&upstream, &(redis.settings() + CAP));
    assert_eq!(calls_served(&new, "job").await, 3);
    redis.start().await;

    eventually("the total is shared", async || redis.query(redis::cmd("EXISTS").arg("loopfuse:v2:index:session")))
        .await;
    order(&new, "sign", "halt").await;
    eventually("the news arrives", async || healthy(&old, "sign").ask().await.action() == "halt").await;
    assert_eq!((calls_served(&new, "job").await, calls_served(&old, "job").await), (0, 0));
}

/// An agent with no session, so that only the id of its conversation names it.
fn warned(proxy: &Proxy) -> Agent {
    Agent::chat(proxy).after_repeats(3)
}

async fn halt_by_id(proxy: &Proxy) {
    assert_eq!(warned(proxy).ask().await.action(), "warn");
    order(proxy, incidents(proxy, "").await[0]["conversation"].as_str().unwrap(), "halt").await;
}
