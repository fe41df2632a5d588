//! Real proxy processes that share a real Redis.

mod outage;
mod server;
mod sharing;

use serde_json::{Value, json};

pub use self::server::Redis;
use crate::admin::{incidents, order};
use crate::budgets::worker;
use crate::causes::{THREE_ROUNDS, gives_up};
use crate::kit::{Agent, Api, Ending, Item, Proxy, Upstream, eventually};

const STORE_UP: &str = "loopfuse_store_up";

/// Two replicas, each with a state folder of its own.
fn pair(upstream: &Upstream, redis: &Redis, config: &str) -> [Proxy; 2] {
    [(); 2].map(|()| Proxy::with(upstream, &(redis.settings() + config)))
}

async fn status(proxy: &Proxy) -> u16 {
    Agent::chat(proxy).ask().await.answer.status
}

async fn status_becomes(proxy: &Proxy, expected: u16) {
    eventually(&format!("the status {expected}"), async || status(proxy).await == expected).await;
}

/// A stuck Responses agent that sends only its newest item, and leaves its history with the provider.
struct Chain {
    agent: Agent,
    /// The field that names that history, and its value.
    link: (&'static str, Value),
}

impl Chain {
    fn by_previous_response(proxy: &Proxy) -> Self {
        Self { agent: Agent::new(proxy, Api::Responses, false), link: ("previous_response_id", Value::Null) }
    }

    fn by_conversation(proxy: &Proxy) -> Self {
        Self { link: ("conversation", json!("conv_1")), ..Self::by_previous_response(proxy) }
    }

    /// One step through `proxy`, and what the proxy did.
    async fn step(&mut self, proxy: &Proxy) -> String {
        self.agent.base_url = proxy.url("");
        self.agent.fields = vec![self.link.clone(), ("store", json!(true))];
        let heard = self.agent.step().await;
        if heard.answer.status == 200 {
            self.agent.history.retain(|item| matches!(item, Item::Results(_)));
            self.agent.history.drain(..self.agent.history.len() - 1);
            if self.link.0 == "previous_response_id" {
                self.link.1 = heard.answer.json()["id"].clone();
            }
        }
        heard.action().to_owned()
    }

    /// What the proxies did, when each step goes through the next of them.
    async fn steps(&mut self, proxies: &[Proxy], count: usize) -> String {
        let mut actions = Vec::new();
        for proxy in proxies.iter().cycle().take(count) {
            actions.push(self.step(proxy).await);
        }
        actions.join(" ")
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn release_at_one_replica_lets_a_script_that_another_halted_go_on() {
    let (upstream, redis) = (gives_up().await, Redis::plain().await);
    let [one, other] = pair(&upstream, &redis, THREE_ROUNDS);
    let run = async || worker(&one, "job").run().await;
    while run().await != Ending::Halted {
        assert!(upstream.calls() < 9);
    }
    let halted = async || incidents(&other, "status=halted").await.len() == 1;
    eventually("the incident spreads", halted).await;
    assert_eq!(order(&other, "job", "release").await, 200);
    eventually("the release spreads", async || run().await != Ending::Halted).await;
}
