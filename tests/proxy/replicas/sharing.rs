//! What replicas share while Redis is well.

use std::collections::BTreeSet;

use rustix::process::Signal;
use serde_json::json;

use super::server::{PASSWORD, Redis};
use super::{Chain, STORE_UP, pair, status, status_becomes};
use crate::admin::{diligent, healthy, incidents, order};
use crate::emergency_stop::stop;
use crate::kit::{Agent, Ending, Proxy, Upstream, eventually, reply};
use crate::totals::{CAP, calls_served};
use crate::webhooks::{actions, webhook};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn stop_and_its_lifting_reach_every_replica_with_or_without_tls() {
    for redis in [Redis::plain().await, Redis::with_tls().await] {
        let upstream = Upstream::stuck().await;
        let [one, other] = pair(&upstream, &redis, "");
        stop(&one, json!({"active": true})).await;
        status_becomes(&other, 503).await;

        let latecomer = Proxy::with(&upstream, &redis.settings());
        assert_eq!(status(&latecomer).await, 503, "it is stopped from its first request");
        stop(&latecomer, json!({"active": false})).await;
        status_becomes(&one, 200).await;
        status_becomes(&other, 200).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn wrong_password_or_untrusted_certificate_is_logged_and_traffic_flows() {
    let (redis, upstream) = (Redis::with_tls().await, Upstream::stuck().await);
    let wrong_password = redis.settings().replace(PASSWORD, "another-password");
    for (config, cause) in [(wrong_password, "WRONGPASS"), (format!("store.url = '{}'", redis.url()), "certificate")] {
        let proxy = Proxy::with(&upstream, &config);
        assert_eq!((status(&proxy).await, proxy.metric(STORE_UP, &[]).await), (200, 0));
        proxy.logs("the shared store is slow or gone", 1).await;
        let log = proxy.log();
        assert!(log.contains(cause) && !log.contains("another-password") && !log.contains(PASSWORD), "{log}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn chains_are_followed_from_replica_to_replica() {
    let (redis, upstream) = (Redis::plain().await, Upstream::stuck().await);
    let proxies = pair(&upstream, &redis, "ladder.blocked_attempts = 0");
    for mut chain in [Chain::by_previous_response(&proxies[0]), Chain::by_conversation(&proxies[0])] {
        assert_eq!(
            chain.steps(&proxies, 9).await,
            "- - - warn warn redirect redirect redirect halt",
            "{}",
            chain.link.0
        );
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn loop_across_replicas_is_one_incident_with_one_webhook_per_rung() {
    let (redis, receiver) = (Redis::plain().await, Upstream::new(|_| reply(200, &[], "")).await);
    let mut proxies =
        pair(&Upstream::stuck().await, &redis, &format!("ladder.blocked_attempts = 0\n{}", webhook(&receiver)));
    let mut agent = Agent::chat(&proxies[0]);
    for proxy in proxies.iter().cycle().take(9) {
        agent.base_url = proxy.url("");
        agent.step().await;
    }

    let agree = async || incidents(&proxies[0], "").await == incidents(&proxies[1], "").await;
    eventually("the replicas agree", agree).await;
    let [incident] = &incidents(&proxies[1], "status=halted").await[..] else { panic!("not one incident") };
    assert_eq!(incident["events"].as_array().unwrap().len(), 3);
    for proxy in &mut proxies {
        proxy.signal(Signal::TERM);
        proxy.exit().await;
    }
    let mut announced = actions(&receiver);
    announced.sort();
    assert_eq!(announced, ["halt", "redirect", "warn"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn operators_halt_and_release_reach_other_replicas_and_outlast_a_kill() {
    let (redis, upstream) = (Redis::plain().await, diligent().await);
    let [one, other] = pair(&upstream, &redis, "");
    order(&one, "run", "halt").await;
    eventually("the halt arrives", async || healthy(&other, "run").ask().await.action() == "halt").await;

    let launch = one.launch.clone();
    drop(one);
    let restarted = launch.start();
    assert_eq!(healthy(&restarted, "run").ask().await.action(), "halt");
    assert_eq!(order(&restarted, "run", "release").await, 200);
    eventually("the release arrives", async || healthy(&other, "run").ask().await.action() == "-").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn halt_on_one_replica_is_latched_and_released_on_another() {
    let (redis, upstream) = (Redis::plain().await, Upstream::stuck().await);
    let [one, other] = pair(&upstream, &redis, "");
    let mut agent = Agent::chat(&one).header("x-loopfuse-session", "run");
    for _ in 0..5 {
        agent.step().await;
    }
    // This halt comes from withheld replies, of which the history shows nothing.
    assert_eq!((agent.ask().await.action(), upstream.calls()), ("halt", 8));

    eventually("the halt is shared", async || incidents(&other, "status=halted").await.len() == 1).await;
    eventually("the latch is shared", async || redis.query(redis::cmd("EXISTS").arg("loopfuse:v2:index:events"))).await;
    let latecomer = Proxy::with(&upstream, &redis.settings());
    agent.base_url = latecomer.url("");
    assert_eq!((agent.ask().await.action(), upstream.calls()), ("halt", 8));

    assert_eq!(order(&other, "run", "release").await, 200);
    eventually("the release arrives", async || !agent.ask().await.say.calls.is_empty()).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn keys_are_versioned_expire_and_hold_no_secret() {
    let (redis, receiver) = (Redis::plain().await, Upstream::new(|_| reply(200, &[], "")).await);
    let mut proxy = Proxy::with(&Upstream::stuck().await, &(redis.settings() + &webhook(&receiver)));
    assert_eq!(Agent::chat(&proxy).run().await, Ending::Halted);
    Chain::by_previous_response(&proxy).steps(std::slice::from_ref(&proxy), 6).await;
    order(&proxy, "run", "halt").await;
    stop(&proxy, json!({"active": true})).await;
    proxy.signal(Signal::TERM);
    proxy.exit().await;

    let keys: Vec<String> = redis.query(redis::cmd("KEYS").arg("*"));
    assert!(keys.iter().all(|key| redis.query::<i64>(redis::cmd("TTL").arg(key)) > 0));
    let kinds = keys.iter().map(|key| key.strip_prefix("loopfuse:v2:").unwrap().split(':').next().unwrap());
    let kinds = Vec::from_iter(kinds.collect::<BTreeSet<_>>());
    assert_eq!(
        kinds,
        [
            "chain",
            "changes",
            "events",
            "halt",
            "incident",
            "index",
            "order",
            "scope-keys",
            "stops",
            "synced",
            "usage",
            "webhook"
        ]
    );
    let contents = redis.contents();
    for secret in ["test-key", "Fix the build", "No rule to make", "command\"", "command\\"] {
        assert!(!contents.contains(secret), "{secret}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn idle_replica_only_reads() {
    let redis = Redis::plain().await;
    let _proxy = Proxy::with(&Upstream::stuck().await, &redis.settings());
    let commands = || redis.query::<String>(redis::cmd("INFO").arg("commandstats"));
    let calls = |name: &str| {
        commands()
            .split(&format!("cmdstat_{name}:calls="))
            .nth(1)
            .map_or(0, |rest| rest.split(',').next().unwrap().parse::<u32>().unwrap())
    };
    let (writes, reads) = (calls("eval"), calls("xread"));
    eventually("several reads pass", async || calls("xread") >= reads + 4).await;
    assert_eq!((writes, calls("eval")), (1, 1));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn replicas_share_one_budget_and_a_new_one_learns_of_it() {
    let (upstream, redis) = (crate::budgets::busy().await, Redis::plain().await);
    let config = "session_budget.tokens = 60";
    let replicas = pair(&upstream, &redis, config);
    for (count, proxy) in (1..=4).zip(replicas.iter().cycle()) {
        assert_eq!(crate::budgets::worker(proxy, "job").step().await.action(), "-", "{count}");
    }
    // A halt costs nothing, but a call that gets through before the news would pass the cap by itself.
    for proxy in &replicas {
        eventually("the cap", async || crate::budgets::worker(proxy, "job").ask().await.action() == "halt").await;
    }
    assert!(upstream.calls() < 8, "each replica allowed the whole budget");
    let late = Proxy::with(&upstream, &(redis.settings() + config));
    assert_eq!(crate::budgets::worker(&late, "job").ask().await.action(), "halt");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn new_replica_reads_a_total_whose_announcement_is_long_gone() {
    let (upstream, redis) = (crate::budgets::busy().await, Redis::plain().await);
    let mut old = Proxy::with(&upstream, &(redis.settings() + CAP));
    assert_eq!(calls_served(&old, "job").await, 3);
    old.signal(Signal::TERM);
    old.exit().await;
    assert_eq!(redis.query::<u8>(redis::cmd("DEL").arg("loopfuse:v2:changes")), 1);
    assert_eq!(calls_served(&Proxy::with(&upstream, &(redis.settings() + CAP)), "job").await, 0);
}
