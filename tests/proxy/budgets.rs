//! Money, and budgets over whole sessions. Every reply reports 15 tokens, which at these prices cost one dollar.

use std::io::Write as _;

use rustix::process::Signal;
use serde_json::json;

use crate::kit::{
    Agent, Api, Ending, Item, Launch, Proxy, RawClient, Say, Upstream, every_form, json_reply, post, reply,
};

pub const PRICES: &str = "prices.'*' = { input = 50_000, output = 100_000 }\n";

const COST: &str = "loopfuse_cost_dollars_total";
const ESTIMATED: &str = "loopfuse_estimated_replies_total";
const TOKENS: &str = "loopfuse_tokens_total";

/// A model that never repeats itself and never finishes.
pub async fn busy() -> Upstream {
    Upstream::model(|seen| Say::run(&format!("cat file{}", seen.text().len()))).await
}

pub fn worker(proxy: &Proxy, session: &str) -> Agent {
    reading(Agent::chat(proxy)).header("x-loopfuse-session", session)
}

fn reading(agent: Agent) -> Agent {
    agent.tool(|call| format!("contents of {}", call.arguments))
}

#[tokio::test]
async fn dollar_cap_gives_one_note_that_stays_and_then_halts_in_every_api() {
    let upstream = busy().await;
    let proxy = Proxy::with(&upstream, &format!("{PRICES}budget.cost = 10"));
    for (api, stream) in every_form() {
        let mut agent = reading(Agent::new(&proxy, api, stream));
        assert_eq!(agent.run().await, Ending::Halted);
        assert_eq!(agent.actions(), "- - - - - - - - warn - halt", "{api:?} {stream}");
        let notes =
            |seen: &crate::kit::Seen| seen.text().matches("Budget notice: The conversation has used most").count();
        assert_eq!(upstream.seen().iter().rev().take(3).map(notes).collect::<Vec<_>>(), [1, 1, 0]);
        assert!(
            agent.heard[8].say.text.contains("Budget warning: The conversation has used most of its budget of $10.00")
        );
        let halt = &agent.heard[10].say.text;
        assert!(halt.contains("It has spent $10.00 and 150 tokens on 10 steps"), "{halt}");
    }
    assert_eq!(proxy.metric(COST, &[("spent", "healthy")]).await, 100);
}

#[tokio::test]
async fn session_cap_halts_sub_agents_restarts_and_compactions_until_a_release() {
    let upstream = busy().await;
    let proxy = Proxy::with(&upstream, &format!("{PRICES}session_budget.cost = 3"));
    let agent = |session: &str, name: &str| {
        let mut agent = reading(Agent::chat(&proxy));
        agent.base_url = proxy.url("/s/job");
        agent.header("x-claude-code-session-id", session).header("x-claude-code-agent-id", name)
    };
    let mut agents = [agent("one", "a"), agent("one", "b"), agent("two", "a")];
    for expected in ["-", "halt"] {
        for agent in &mut agents {
            assert_eq!(agent.ask().await.action() == "halt", expected == "halt");
            agent.take(Say::run("ls").numbered(900));
        }
    }
    let summary = agent("one", "a").header("x-codex-turn-metadata", "\"compaction\"").ask().await.answer;
    assert_eq!((summary.status, summary.text().contains("raise the budget")), (400, true));
    let unreadable = crate::kit::request(
        "POST",
        &proxy.url("/s/job/v1/chat/completions"),
        &[("authorization", "Bearer test-key")],
        "{",
    )
    .await;
    assert_eq!((unreadable.status, upstream.calls()), (403, 3));

    assert_eq!(worker(&proxy, "other").ask().await.action(), "-");
    assert_eq!(agent("one", "a").header("authorization", "Bearer stranger").ask().await.action(), "-");
    assert_eq!(proxy.api("/api/conversations/job/release", Some(json!({}))).await.status, 200);
    assert_eq!(agents[0].ask().await.action(), "-");
}

#[tokio::test]
async fn one_conversation_too_many_halts_the_session() {
    let proxy = Proxy::with(&busy().await, "session_budget.conversations = 2");
    let [mut first, mut second, third] = [(); 3].map(|()| worker(&proxy, "job"));
    first.step().await;
    first.step().await;
    second.step().await;
    assert_eq!(second.step().await.action(), "-");
    assert_eq!([third.ask().await.action(), first.ask().await.action()], ["halt"; 2]);
}

#[tokio::test]
async fn without_a_session_each_conversation_has_the_budget_and_the_log_says_so_once() {
    let proxy = Proxy::with(&busy().await, "session_budget.tokens = 30");
    for _ in 0..2 {
        let mut agent = reading(Agent::chat(&proxy));
        assert_eq!((agent.run().await, agent.ran.len()), (Ending::Halted, 2));
    }
    proxy.logs("names no session", 1).await;
}

#[tokio::test]
async fn reply_without_usage_is_estimated_and_a_model_without_a_price_is_not_free() {
    let upstream = Upstream::new(|seen| {
        let mut body = Say::run(&format!("cat file{}", seen.text().len())).body(Api::Chat, seen.text().len());
        body["usage"].take();
        json_reply(200, &body)
    })
    .await;
    let proxy = Proxy::with(&upstream, "session_budget.cost = 0.01");
    assert_eq!(worker(&proxy, "job").run().await, Ending::Halted);
    for name in [ESTIMATED, "loopfuse_unpriced_replies_total"] {
        assert_eq!(proxy.metric(name, &[]).await, upstream.calls() as u64);
    }
    proxy.logs("has no price, so it counts", 1).await;
}

#[tokio::test]
async fn withheld_replies_are_charged() {
    let upstream = Upstream::stuck().await;
    let proxy = Proxy::with(&upstream, PRICES);
    Agent::chat(&proxy).run().await;
    assert_eq!(proxy.metric(COST, &[]).await, upstream.calls() as u64);
    assert_eq!(proxy.metric(COST, &[("spent", "discarded")]).await, 3);
}

#[tokio::test]
async fn vacuous_reply_that_is_delivered_after_all_is_charged_once_and_is_a_step() {
    let upstream =
        Upstream::new(|seen| if seen.number == 1 { seen.answer(&Say::text("...")) } else { reply(429, &[], "") }).await;
    let proxy = Proxy::with(&upstream, &format!("{PRICES}session_budget.steps = 1"));
    assert_eq!(worker(&proxy, "job").ask().await.say.text, "...");
    let halt = worker(&proxy, "job").ask().await.say.text;
    assert!(halt.contains("It has spent $1.00 and 15 tokens on 1 step"), "{halt}");
    assert_eq!(proxy.metric(COST, &[]).await, 1);
}

#[tokio::test]
async fn call_is_charged_if_its_client_leaves_before_the_replys_head() {
    let body = Api::Chat.request(&[Item::User("Think hard.".to_owned())], false).to_string();
    for target in ["/v1/chat/completions", "/v1/completions"] {
        let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy =
            Launch::new(&format!("http://{}", silent.local_addr().unwrap()), "session_budget.tokens = 5").start();
        let client = RawClient::post(proxy.address, &format!("/s/job{target}"), &body).await;
        let mut call = RawClient::from(silent.accept().await.unwrap().0);
        call.read_until("Think hard.").await;
        drop(client);
        call.read_to_close().await;
        let halt = post(&proxy.url("/s/job/v1/chat/completions"), body.clone()).await.text();
        assert!(halt.contains(&format!("It has spent {} tokens on 0 steps", body.len().div_ceil(4))), "{halt}");
    }
}

#[tokio::test]
async fn reply_that_breaks_off_before_any_of_it_has_left_is_charged() {
    let (upstream, mut feeds) = Upstream::streaming().await;
    let proxy = Proxy::before(&upstream);
    let agent = Agent::new(&proxy, Api::Anthropic, true);
    let response = agent.send().await;
    let feed = feeds.recv().await.unwrap();
    feed.send(Say::text("Hello.").events(Api::Anthropic, 1).remove(0));
    feed.abort();
    assert!(!crate::kit::Answer::read(response).await.complete);
    assert_eq!(proxy.metric(ESTIMATED, &[]).await, 1);
}

#[tokio::test]
async fn request_that_is_too_large_to_read_is_charged_by_its_replys_usage() {
    let upstream = busy().await;
    let proxy = Proxy::with(&upstream, &format!("{PRICES}limits.inspect_bytes = '4KiB'\nsession_budget.cost = 2"));
    for (api, stream) in every_form().filter(|(api, _)| *api != Api::Ollama) {
        let mut agent = Agent::new(&proxy, api, stream).header("x-loopfuse-session", &format!("{api:?} {stream}"));
        agent.tell(&"word ".repeat(1000));
        assert_eq!([agent.ask().await.answer.status, agent.ask().await.answer.status], [200; 2]);
        let halt = agent.ask().await.answer.text();
        assert!(halt.contains("It has spent $2.00 and 30 tokens on 2 steps"), "{api:?} {stream} {halt}");
    }
}

#[tokio::test]
async fn call_in_another_api_is_estimated_unless_it_has_usage_or_is_refused() {
    let upstream = Upstream::new(|seen| match seen.number {
        1 => reply(429, &[], "slow down"),
        2 => reply(200, &[("content-type", "application/x-ndjson")], "{\"response\": \"word\"}\n".repeat(7)),
        _ => {
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzip.write_all(br#"{"usage": {"prompt_tokens": 1000, "completion_tokens": 100}}"#).unwrap();
            reply(200, &[("content-encoding", "gzip")], gzip.finish().unwrap())
        }
    })
    .await;
    let proxy = Proxy::before(&upstream);
    for _ in 0..3 {
        post(&proxy.url("/v1/completions"), r#"{"prompt": "A word"}"#).await;
    }
    assert_eq!(proxy.metric(TOKENS, &[("direction", "input")]).await, 1005);
    assert_eq!(proxy.metric(TOKENS, &[("direction", "output")]).await, 107);
    assert_eq!(proxy.metric(ESTIMATED, &[]).await, 1);
}

#[tokio::test]
async fn totals_of_two_processes_in_one_folder_are_summed_and_outlast_a_kill() {
    let launch = Launch::new(&busy().await.url(), &format!("{PRICES}session_budget.cost = 5"));
    let both = [launch.start(), launch.start()];
    for proxy in both.iter().cycle().take(5) {
        worker(proxy, "job").step().await;
    }
    for mut proxy in both {
        // An order is answered once all that came before it is on disk.
        assert_eq!(proxy.api("/api/conversations/other/halt", Some(json!({}))).await.status, 200);
        proxy.signal(Signal::KILL);
        proxy.exit().await;
    }
    let restarted = launch.start();
    let halt = worker(&restarted, "job").ask().await.say.text;
    assert!(halt.contains("It has spent $5.00 and 75 tokens on 5 steps"), "{halt}");
}

#[tokio::test]
async fn budgets_outlast_a_restart() {
    let upstream = busy().await;
    for config in ["session_budget.tokens = 45", "budget.tokens = 45"] {
        let launch = Launch::new(&upstream.url(), config);
        let mut proxy = launch.start();
        let mut agent = worker(&proxy, "job");
        agent.step().await;
        agent.step().await;
        proxy.signal(Signal::TERM);
        proxy.exit().await;
        let proxy = launch.start();
        agent.base_url = proxy.url("");
        assert_eq!((agent.run().await, agent.ran.len()), (Ending::Halted, 3), "{config}");
    }
}

#[tokio::test]
async fn renewed_key_keeps_its_budget_where_a_header_names_the_caller() {
    let proxy = Proxy::with(&busy().await, "budget.tokens = 30\nclients.caller_headers = ['x-user']");
    let mut agent = reading(Agent::chat(&proxy)).header("x-user", "ci");
    for token in ["Bearer 1", "Bearer 2", "Bearer 3"] {
        agent = agent.header("authorization", token);
        agent.step().await;
    }
    assert_eq!(agent.actions(), "- - halt");
}

#[tokio::test]
async fn ten_equal_runs_finish_and_an_endless_script_is_halted() {
    let upstream =
        Upstream::model(
            |seen| if seen.text().contains("tool_call_id") { Say::text("No luck.") } else { Say::run("make") },
        )
        .await;
    let proxy = Proxy::before(&upstream);
    let mut endings = Vec::new();
    for _ in 0..20 {
        endings.push(worker(&proxy, "job").run().await == Ending::Halted);
    }
    assert_eq!((endings.iter().position(|halted| *halted), upstream.calls()), (Some(14), 29));
    assert!(upstream.seen()[7].text().contains("4 runs in a row"));
}

#[tokio::test]
async fn chain_of_sub_agents_at_one_wall_is_halted() {
    let upstream = Upstream::model(|seen| {
        let task = json!({"prompt": format!("Get the build to work, try {}.", seen.text().len())});
        if seen.text().contains("tool_call_id") { Say::default().and_call("Agent", task) } else { Say::run("make") }
    })
    .await;
    let proxy = Proxy::before(&upstream);
    let (mut task, mut actions) = ("Fix the build.".to_owned(), Vec::new());
    for depth in 0..5 {
        let mut agent = Agent::chat(&proxy).header("x-session-id", "s").header("thread-id", &depth.to_string());
        agent.history = vec![Item::User(task.clone())];
        agent.step().await;
        actions.push(agent.step().await.action().to_owned());
        task = agent.ran.last().unwrap().arguments["prompt"].as_str().unwrap_or_default().to_owned();
    }
    assert_eq!(actions, ["-", "-", "warn", "warn", "halt"]);
}

#[tokio::test]
async fn summary_of_a_summary_is_halted_where_the_provider_seals_each() {
    let upstream = Upstream::model(|_| Say::text("Done.")).await;
    let proxy = Proxy::before(&upstream);
    for round in 0..8 {
        let input = json!([
            {"role": "user", "content": "Fix the build."},
            {"type": "compaction", "encrypted_content": format!("sealed {round}")},
            {"type": "compaction_trigger"},
        ]);
        post(&proxy.url("/s/job/v1/responses"), json!({"model": "m", "input": input}).to_string()).await;
    }
    assert_eq!(upstream.calls(), 5);
}

#[tokio::test]
async fn raised_limit_lifts_a_conversations_halt() {
    let upstream = busy().await;
    let launch = Launch::new(&upstream.url(), "budget.steps = 1");
    let mut first = Say::run("ls");
    first.calls[0].id = "call_9fK2xQ7LmZp4Rt8VwY3nB6cD".into();
    for expected in ["halt", "-"] {
        let mut proxy = launch.start();
        let mut agent = reading(Agent::chat(&proxy));
        agent.take(first.clone());
        assert_eq!(agent.ask().await.action(), expected);
        proxy.signal(Signal::TERM);
        proxy.exit().await;
        let config = std::fs::read_to_string(launch.config_file()).unwrap();
        std::fs::write(launch.config_file(), config.replace("steps = 1", "steps = 100")).unwrap();
    }
}

#[tokio::test]
async fn note_to_wrap_up_is_given_again_when_a_rewind_takes_it_out() {
    let upstream = busy().await;
    let proxy = Proxy::with(&upstream, "budget.steps = 20");
    let mut agent = reading(Agent::chat(&proxy));
    let commands = (0..12).map(|n| format!("cat a{n}")).chain(vec!["make".to_owned(); 5]).chain(["cat b".to_owned()]);
    let mut notes = Vec::new();
    for (step, command) in commands.enumerate() {
        agent.take(Say::run(&command).numbered(100 + step));
        agent.ask().await;
        notes.push(upstream.last().text().matches("most of its budget").count());
    }
    assert_eq!(notes[14..], [0, 1, 0, 1]);
}

#[tokio::test]
async fn output_that_reads_like_a_request_for_a_summary_lifts_no_budget_and_hides_no_loop() {
    const TAG: &str = "expected the text to contain <state_snapshot>";
    let upstream = Upstream::model(|_| Say::text("I will run it.\n```bash\nnpm test\n```")).await;
    let cases = [("budget.steps = 2", 2, "budget"), ("session_budget.steps = 2", 2, "budget"), ("", 8, "repeat")];
    for (config, steps, detector) in cases {
        let proxy = Proxy::with(&upstream, config);
        let mut agent = worker(&proxy, "job");
        for _ in 0..steps {
            assert_eq!(agent.step().await.answer.status, 200, "{config}");
            agent.tell(&format!("<returncode>1</returncode>\n<output>FAIL: {TAG}</output>"));
        }
        let halt = agent.ask().await.answer;
        assert_eq!((halt.status, halt.header("x-loopfuse-detector")), (403, Some(detector)), "{config}");
    }
    let proxy = Proxy::with(&upstream, "session_budget.conversations = 1");
    for (task, status) in [200, 200, 403].into_iter().enumerate() {
        let mut agent = worker(&proxy, "job");
        assert_eq!(agent.tell(&format!("Test {task} says: {TAG}")).ask().await.answer.status, status);
    }
}
