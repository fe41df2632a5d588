//! Agents side by side meet disconnects, errors and restarts at a provider that keeps its own books.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use http_body_util::BodyExt as _;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{chat_stream, events, spent};
use crate::budgets::worker;
use crate::kit::{Agent, Answer, Api, Feed, Launch, Say, Seen, Upstream, eventually, reply};

const CONFIG: &str = "prices.m = { input = 3, output = 15, cache_read = 0.3 }\n\
                      owner_budget = { cost = 1000, period = 'month' }\n\
                      session_budget.cost = 1000";
const AGENTS: u64 = 4;
const RESTARTS: u64 = 2;
const CALLS_BETWEEN: u64 = 15;

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Whole,
    Refused,
    ErrorInStream,
    ProviderBreaksOff,
    ClientLeaves,
}

/// A number that depends on nothing but `key`, so that no order of threads changes a run.
fn draw(key: &str) -> u64 {
    twox_hash::XxHash3_64::oneshot(key.as_bytes())
}

fn fate(call: &str) -> Fate {
    match draw(call) % 20 {
        0 => Fate::Refused,
        1 | 2 => Fate::ErrorInStream,
        3 => Fate::ProviderBreaksOff,
        4 | 5 => Fate::ClientLeaves,
        _ => Fate::Whole,
    }
}

/// A token is three bytes, an agent's last prompt is cached, and reasoning is hidden. A call that breaks off is billed
/// for all its input and half its output, and an error is free.
#[derive(Default)]
struct Books {
    billed: f64,
    cached: HashMap<String, u64>,
    /// The streams that wait for their client to leave.
    open: Vec<Feed>,
}

impl Books {
    /// Bills one call, and gives its frames.
    fn bill(&mut self, seen: &Seen, call: &str) -> Vec<String> {
        let agent = seen.headers["x-agent"].to_str().unwrap().to_owned();
        let (input, output) = (seen.body.len() as u64 / 3, 100 + draw(call) / 20 % 400);
        let cached = self.cached.insert(agent, input).unwrap_or(0).min(input);
        let written = if fate(call) == Fate::Whole { output } else { output / 2 };
        self.billed += ((input - cached) as f64 * 3.0 + cached as f64 * 0.3 + written as f64 * 15.0) / 1e6;

        let say = Say { text: format!("Next is {call}."), ..Say::run(&format!("cat {}.txt", draw(call))) };
        let usage = json!({"prompt_tokens": input, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": cached}});
        chat_stream(&say, seen.number, &usage, seen.json()["stream_options"]["include_usage"] == true)
    }
}

async fn provider(books: Arc<Mutex<Books>>) -> Upstream {
    Upstream::new(move |seen| {
        let (call, mut books) = (seen.headers["x-call"].to_str().unwrap(), books.lock().unwrap());
        let (feed, stream) = Feed::open();
        match fate(call) {
            Fate::Refused => return reply(529, &[], "overloaded"),
            Fate::ErrorInStream => feed.send(events(&[json!({"error": {"message": "overloaded"}})])),
            Fate::Whole => feed.send(books.bill(seen, call).concat()),
            Fate::ProviderBreaksOff => feed.send(books.bill(seen, call)[..2].concat()),
            Fate::ClientLeaves => {
                feed.send(books.bill(seen, call)[..2].concat());
                books.open.push(feed);
            }
        }
        stream
    })
    .await
}

/// Makes one call. After anything but a whole reply, the agent's next call is a retry.
async fn call(mut agent: Agent, name: &str) -> Agent {
    agent = agent.header("x-call", name);
    match fate(name) {
        Fate::Whole => assert_eq!(agent.step().await.action(), "-"),
        Fate::ClientLeaves => _ = agent.send().await.into_body().frame().await,
        _ => _ = Answer::read(agent.send().await).await,
    }
    agent
}

/// What was charged and what was billed.
async fn simulate(seed: u64) -> (f64, f64) {
    let books = Arc::<Mutex<Books>>::default();
    let launch = Launch::new(&provider(books.clone()).await.url(), CONFIG);
    let (mut agents, mut charged) = (Vec::new(), 0.0);
    for round in 0..=RESTARTS {
        let mut proxy = launch.start();
        for number in agents.len() as u64..AGENTS {
            let read = |call: &crate::kit::Call| {
                (0..300)
                    .map(|line| (draw(&format!("{} {line}", call.arguments)) % 100_000_000).to_string() + " ")
                    .collect()
            };
            let mut agent = worker(&proxy, "job").header("x-agent", &number.to_string()).tool(read);
            (agent.api, agent.stream) = (Api::Chat, true);
            agent.tell(&format!("Take part {number}."));
            agents.push(agent.field("stream_options", Value::Null));
        }
        let runs = agents.into_iter().enumerate().map(async |(number, mut agent)| {
            agent.base_url = proxy.url("");
            for step in 0..CALLS_BETWEEN {
                agent = call(agent, &format!("{seed}-{round}-{number}-{step}")).await;
            }
            agent
        });
        agents = join_all(runs).await;
        let all = AGENTS * CALLS_BETWEEN;
        eventually("every call has ended", async || proxy.metric("loopfuse_requests_total", &[]).await == all).await;
        charged += spent(&proxy).await;
        proxy.signal(Signal::TERM);
        proxy.exit().await;
    }
    // The owner's account has outlasted the restarts, and agrees with the metrics.
    std::fs::write(launch.config_file(), CONFIG.replacen("1000", "0.01", 1)).unwrap();
    let halt = worker(&launch.start(), "late").ask().await.say.text;
    assert!(halt.contains(&format!("It has spent ${charged:.2} ")), "{charged} {halt}");
    (charged, books.lock().unwrap().billed)
}

#[tokio::test]
async fn total_charged_is_within_five_percent_of_the_total_billed() {
    for seed in 0..3 {
        let (charged, billed) = simulate(seed).await;
        println!("seed {seed}: charged {charged:.4}, billed {billed:.4}");
        assert!((charged / billed - 1.0).abs() < 0.05, "seed {seed}: charged {charged}, billed {billed}");
    }
}
