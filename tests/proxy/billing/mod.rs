//! What is charged is what the provider bills, wherever it says so.

mod simulation;

use base64::Engine as _;
use serde_json::{Value, json};

use crate::budgets::{PRICES, worker};
use crate::kit::{Agent, Api, Feed, Launch, Proxy, Say, Upstream, get, json_reply, post, reply};

/// What `proxy` has counted as spend, in dollars.
async fn spent(proxy: &Proxy) -> f64 {
    let metrics = proxy.metrics().await;
    let series = metrics.lines().filter(|line| line.starts_with("loopfuse_cost_dollars_total"));
    series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

async fn assert_spent(proxy: &Proxy, dollars: f64, case: &str) {
    let spent = spent(proxy).await;
    assert!((spent - dollars).abs() < 1e-6, "{case}: {spent}, not {dollars}");
}

fn events(events: &[Value]) -> String {
    events.iter().map(|event| ["data: ", &event.to_string(), "\n\n"].concat()).collect()
}

const RATES: &str = "prices.m = { input = 1000, output = 0, cache_read = 100, searches = 500, tiers = { \
                     fast = { input = 3000, output = 0 }, priority = { input = 2000, output = 0 } } }\n";

#[tokio::test]
async fn usage_tier_and_searches_are_read_wherever_they_stand() {
    let search = |action: &str| json!({"type": "web_search_call", "action": {"type": action}});
    let said = json!({"type": "message", "content": [{"type": "output_text", "text": "Done."}]});
    let response =
        json!({"status": "completed", "service_tier": "priority", "usage": {"input_tokens": 1000}, "output": [said]});
    let searched = json!({"usage": {"input_tokens": 1000}, "output": [search("search"), search("open_page"), search("search"), said]});
    let items = (0..4).map(
        |index| json!({"type": "response.output_item.done", "output_index": index, "item": searched["output"][index]}),
    );
    let searched_stream: Vec<_> = items.chain([json!({"type": "response.completed", "response": searched})]).collect();
    let moonshot = json!({"choices": [{"delta": {"content": "Done."}, "finish_reason": "stop", "usage": {"prompt_tokens": 1000}}]});
    let fast = json!({"content": [{"type": "text", "text": "Done."}], "stop_reason": "end_turn", "usage": {"input_tokens": 1000, "speed": "fast"}});
    let grounded = json!({"usageMetadata": {"promptTokenCount": 1000, "trafficType": "ON_DEMAND_PRIORITY"}, "candidates": [
        {"content": {"parts": [{"text": "Done."}]}, "finishReason": "STOP"}]});
    let huge = json!({"type": "response.output_item.done", "item": {"type": "image_generation_call", "result": "A".repeat(100_000)}});
    let cases = [
        (Api::Responses, false, response.to_string(), 2.0),
        (Api::Responses, false, searched.to_string(), 2.0),
        (Api::Responses, true, events(&searched_stream), 2.0),
        (Api::Responses, true, events(&[huge, json!({"type": "response.completed", "response": response})]), 2.0),
        (Api::Chat, true, events(&[moonshot]), 1.0),
        (Api::Anthropic, false, fast.to_string(), 3.0),
        (Api::Gemini, false, grounded.to_string(), 2.0),
        (Api::Chat, false, json!({"error": {"message": "Overloaded"}}).to_string(), 0.0),
        (Api::Anthropic, true, events(&[json!({"type": "error", "error": {"type": "overloaded_error"}})]), 0.0),
    ];
    let bodies = cases.clone().map(|case| case.2);
    let upstream = Upstream::new(move |seen| reply(200, &[], bodies[seen.number - 1].clone())).await;
    let (proxy, mut total) = (Proxy::with(&upstream, &format!("{RATES}limits.inspect_bytes = '32KiB'")), 0.0);
    for (number, (api, stream, _, dollars)) in cases.into_iter().enumerate() {
        crate::kit::Answer::read(Agent::new(&proxy, api, stream).send().await).await;
        total += dollars;
        assert_spent(&proxy, total, &format!("case {number}")).await;
    }
}

#[tokio::test]
async fn bedrock_and_a_compaction_are_charged_by_their_usage() {
    let start =
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 1000, "cache_read_input_tokens": 1000}}});
    let wrapped = json!({"bytes": base64::engine::general_purpose::STANDARD.encode(start.to_string())});
    let cases = [
        ("/model/m/invoke-with-response-stream", format!("\0\0\0\x7f:event-type{wrapped}\x01")),
        ("/model/m/converse", json!({"usage": {"inputTokens": 1000, "cacheReadInputTokens": 1000}}).to_string()),
        ("/v1/responses/compact", json!({"usage": {"input_tokens": 1100, "total_tokens": 1100}}).to_string()),
    ];
    for (target, body) in cases {
        let proxy = Proxy::with(&Upstream::new(move |_| reply(200, &[], body.clone())).await, RATES);
        post(&proxy.url(target), r#"{"model": "m"}"#).await;
        assert_spent(&proxy, 1.1, target).await;
    }
}

#[tokio::test]
async fn background_response_is_charged_once_when_it_is_fetched_and_also_after_a_restart() {
    let upstream = Upstream::new(|seen| {
        let queued = json!({"id": "resp_1", "status": "queued", "output": []});
        let done = json!({"model": "m", "status": "completed", "usage": {"input_tokens": 3000}});
        json_reply(200, if seen.method == "POST" { &queued } else { &done })
    })
    .await;
    let launch = Launch::new(&upstream.url(), &format!("{RATES}session_budget.cost = 2"));
    let ask = async |proxy: &Proxy| {
        post(&proxy.url("/s/job/v1/responses"), r#"{"model": "m", "input": "Research.", "background": true}"#)
            .await
            .text()
    };
    let mut proxy = launch.start();
    ask(&proxy).await;
    proxy.signal(rustix::process::Signal::TERM);
    proxy.exit().await;
    let proxy = launch.start();
    for id in ["resp_1", "resp_1", "resp_of_old"] {
        assert_eq!(get(&proxy.url(&format!("/s/job/v1/responses/{id}"))).await.status, 200);
    }
    let halt = ask(&proxy).await;
    assert!(halt.contains("It has spent $3.00 and 3000 tokens"), "{halt}");
    assert_eq!(proxy.api("/api/sessions", None).await.json()["sessions"][0]["cost"], 3.0);
}

#[tokio::test]
async fn gateways_header_gives_the_cost_of_an_alias() {
    let body = Say::text("Done.").body(Api::Chat, 1).to_string();
    let upstream = Upstream::new(move |_| reply(200, &[("x-litellm-response-cost", "0.33")], body.clone())).await;
    let proxy = Proxy::with(&upstream, "session_budget.cost = 1");
    worker(&proxy, "job").ask().await;
    assert_spent(&proxy, 0.33, "the header").await;
    assert_eq!(proxy.metric("loopfuse_unpriced_replies_total", &[]).await, 0);
}

#[tokio::test]
async fn model_with_no_price_uses_up_the_cap_but_is_no_spend_and_the_halt_says_what_to_add() {
    let proxy = Proxy::with(&crate::budgets::busy().await, "session_budget.cost = 0.0005");
    worker(&proxy, "job").ask().await;
    let halt = worker(&proxy, "job").ask().await.say.text;
    for part in ["It has spent 15 tokens", "no price count for $0.0005", r#"prices."m" = { input = "#] {
        assert!(halt.contains(part), "{halt}");
    }
    assert_spent(&proxy, 0.0, "a penalty").await;
}

/// The events of a Chat stream as OpenAI sends it: with the usage in a chunk of its own, and only if it `was_asked` for.
fn chat_stream(say: &Say, number: usize, usage: &Value, was_asked: bool) -> Vec<String> {
    let mut frames = say.events(Api::Chat, number);
    let (done, last) = (frames.pop().unwrap(), frames.pop().unwrap());
    frames.push(last.replace(r#""usage""#, r#""unused""#));
    frames.extend(was_asked.then(|| events(&[json!({"choices": [], "usage": usage})])));
    frames.push(done);
    frames
}

#[tokio::test]
async fn under_a_cap_a_stream_is_asked_for_its_usage_which_only_a_client_that_asked_gets() {
    let frames = |was_asked| chat_stream(&Say::text("Done."), 1, &json!({"prompt_tokens": 20}), was_asked);
    let upstream = Upstream::new(move |seen| {
        let (feed, reply) = Feed::open();
        feed.send(frames(seen.json()["stream_options"]["include_usage"] == true).concat());
        reply
    })
    .await;
    let proxy = Proxy::with(&upstream, &format!("{PRICES}budget.cost = 100"));
    for options in [Value::Null, json!({}), json!({"include_usage": false}), json!({"include_usage": true})] {
        let heard = Agent::new(&proxy, Api::Chat, true).field("stream_options", options.clone()).ask().await;
        assert_eq!(heard.answer.text(), frames(options["include_usage"] == true).concat());
    }
    assert_spent(&proxy, 4.0, "four streams").await;

    let uncapped = Proxy::before(&upstream);
    let agent = Agent::new(&uncapped, Api::Chat, true).field("stream_options", Value::Null);
    agent.ask().await;
    assert_eq!(upstream.last().text(), agent.body().to_string());
}

#[tokio::test]
async fn provider_that_refuses_the_question_is_not_asked_it_again() {
    let refuses = |seen: &crate::kit::Seen| seen.text().contains("stream_options");
    let upstream =
        Upstream::new(move |seen| if refuses(seen) { reply(422, &[], "no") } else { seen.answer(&Say::text("Done.")) })
            .await;
    let proxy = Proxy::with(&upstream, "budget.cost = 100");
    let agent = Agent::new(&proxy, Api::Chat, true).field("stream_options", Value::Null);
    assert_eq!([agent.ask().await.say.text, agent.ask().await.say.text], ["Done."; 2]);
    assert_eq!(upstream.seen().iter().map(refuses).collect::<Vec<_>>(), [true, false, false]);
}

#[tokio::test]
async fn call_that_never_left_is_free() {
    // The handshake of TLS gets no answer.
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = Launch::new(&format!("https://{}", silent.local_addr().unwrap()), PRICES).start();
    let body = Agent::chat(&proxy).body().to_string();
    for target in ["/v1/chat/completions", "/v1/completions"] {
        let client = crate::kit::RawClient::post(proxy.address, target, &body).await;
        let mut dialled = crate::kit::RawClient::from(silent.accept().await.unwrap().0);
        drop(client);
        dialled.read_to_close().await;
    }
    proxy.metric_becomes("loopfuse_requests_total", &[("outcome", "client_left")], 2).await;
    assert_spent(&proxy, 0.0, "unsent calls").await;
}
