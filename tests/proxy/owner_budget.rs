//! The budget over all of one owner's traffic. Every reply costs one dollar.

use rustix::process::Signal;

use crate::budgets::{PRICES, busy, worker};
use crate::kit::{Agent, Ending, Launch, Proxy, eventually};
use crate::replicas::Redis;

/// A budget of `cost` dollars a day, in a time zone where it is about noon, so that no test meets midnight.
pub fn daily(cost: u32) -> String {
    let hour = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 3600 % 24;
    let zone = format!("Etc/GMT{:+}", hour.cast_signed() - 12);
    format!("{PRICES}clients.owner_header = 'x-team'\nowner_budget = {{ cost = {cost}, time_zone = '{zone}' }}\n")
}

async fn is_halted(agent: Agent) -> bool {
    agent.ask().await.action() == "halt"
}

#[tokio::test]
async fn budget_covers_every_key_and_session_of_one_owner_and_outlasts_a_restart() {
    let launch = Launch::new(&busy().await.url(), &daily(2));
    let mut proxy = launch.start();
    let of_team = |proxy: &Proxy, key: &str| worker(proxy, key).header("authorization", key).header("x-team", "ads");
    for (key, expected) in [("a", false), ("b", false), ("c", true)] {
        assert_eq!(is_halted(of_team(&proxy, key)).await, expected);
    }
    assert!(!is_halted(worker(&proxy, "a")).await);
    let metrics = proxy.metrics().await;
    for series in [r#"used_ratio{owner="ads"} 1"#, r#"used_ratio{owner="none"} 0.5"#] {
        assert!(metrics.contains(&format!("loopfuse_owner_budget_{series}\n")), "{series}");
    }
    proxy.signal(Signal::TERM);
    proxy.exit().await;

    std::fs::remove_file(launch.home().join(".local/state/loopfuse/scope-key")).unwrap();
    let halt = of_team(&launch.start(), "d").ask().await;
    assert_eq!(halt.answer.header("x-loopfuse-detector"), Some("budget"));
    for part in ["The owner has used its budget of $2.00.", "for today, and resets at 2", "raise `owner_budget`"] {
        assert!(halt.say.text.contains(part), "{}", halt.say.text);
    }
}

#[tokio::test]
async fn model_and_human_are_warned_once_and_a_sessions_warning_still_follows() {
    let upstream = busy().await;
    let proxy = Proxy::with(&upstream, &format!("{}session_budget.steps = 11", daily(10)));
    let mut agent = worker(&proxy, "job");
    assert_eq!(agent.run().await, Ending::Halted);
    assert_eq!(agent.actions(), "- - - - - - - - warn warn halt");
    assert!(agent.heard[8].say.text.contains("Budget warning: The owner has used most of its budget of $10.00"));
    assert!(agent.heard[9].say.text.contains("Budget warning: The session has used most"));
    let sent = upstream.last().text();
    assert_eq!(["Carry on", "Start no new work"].map(|advice| sent.matches(advice).count()), [1, 1]);
}

#[tokio::test]
async fn release_is_refused_with_the_reason_and_the_run_stays_halted() {
    let launch = Launch::new(&busy().await.url(), &daily(2));
    let mut proxy = launch.start();
    assert_eq!(worker(&proxy, "job").run().await, Ending::Halted);
    proxy.signal(Signal::TERM);
    proxy.exit().await;

    let proxy = launch.start();
    let incident = async || proxy.api("/api/incidents?session=job", None).await.json()["incidents"][0].take();
    let halted = incident().await;
    let [id, resets_at] = ["id", "resets_at"].map(|key| halted[key].as_str().unwrap());
    for path in ["/api/conversations/job/release".to_owned(), format!("/api/incidents/{id}/release")] {
        let refusal = proxy.api(&path, Some(serde_json::json!({}))).await;
        let message = refusal.json()["error"]["message"].to_string();
        assert!(refusal.status == 409 && message.contains(resets_at) && message.contains("owner_budget"), "{message}");
    }
    assert_eq!(incident().await["status"], "halted");
}

#[tokio::test]
async fn traffic_under_a_policy_without_the_budget_counts_towards_it() {
    let policy = "policies = [{ name = 'ci', match = { header = { x-ci = '*' } }, owner_budget = { cost = 1, period = 'month' } }]";
    let proxy = Proxy::with(&busy().await, &format!("{PRICES}{policy}"));
    assert!(!is_halted(worker(&proxy, "a")).await);
    assert!(is_halted(worker(&proxy, "b").header("x-ci", "1")).await);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn replicas_share_the_budget() {
    let (upstream, redis) = (busy().await, Redis::plain().await);
    let [one, other] = [(); 2].map(|()| Proxy::with(&upstream, &(redis.settings() + &daily(1))));
    assert!(!is_halted(worker(&one, "a")).await);
    let is_shared = async || !redis.query::<Vec<String>>(&redis::Cmd::keys("*:v2:owner:*")).is_empty();
    eventually("Redis has the account", is_shared).await;
    assert!(is_halted(worker(&other, "b")).await);
}
