//! Features of single providers that a healthy run uses.

use serde_json::{Value, json};

use crate::kit::{self, Agent, Answer, Api, Feed, Proxy, Say, Upstream, json_reply};

async fn ask(proxy: &Proxy, api: Api, body: &Value) -> Answer {
    kit::post(&proxy.url(api.target(false)), body.to_string()).await
}

fn action(answer: &Answer) -> &str {
    answer.header("x-loopfuse-action").unwrap_or("-")
}

async fn done() -> Upstream {
    Upstream::model(|_| Say::text("Done.")).await
}

fn task() -> Value {
    json!({"role": "user", "content": "Find the ticket."})
}

/// Eight equal searches with equal results, each in the namespace that `namespace` gives for its number.
fn searches(api: Api, namespace: impl Fn(usize) -> String) -> Value {
    let step = |n: usize| match api {
        Api::Responses => [
            json!({"type": "function_call", "call_id": n.to_string(), "name": "search", "namespace": namespace(n), "arguments": "{}"}),
            json!({"type": "function_call_output", "call_id": n.to_string(), "output": "[]"}),
        ],
        _ => [
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": n.to_string(), "name": "search", "toolset_name": namespace(n), "input": {}}]}),
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": n.to_string(), "content": "[]"}]}),
        ],
    };
    let history: Value = [task()].into_iter().chain((0..8).flat_map(step)).collect();
    json!({"model": "m", api.history_key(): history})
}

#[tokio::test]
async fn namespace_is_part_of_a_call_and_a_profile_still_finds_the_tool_by_its_name() {
    let upstream = done().await;
    let (proxy, lenient) = (Proxy::before(&upstream), Proxy::with(&upstream, "tools.search.halt = 0"));
    let servers = ["mail", "wiki", "chat", "drive", "board", "forge", "desk", "notes"];
    for api in [Api::Responses, Api::Anthropic] {
        assert_eq!(action(&ask(&proxy, api, &searches(api, |n| servers[n].into())).await), "-", "{api:?}");
        let one_server = searches(api, |_| "wiki".into());
        assert_eq!(action(&ask(&proxy, api, &one_server).await), "halt", "{api:?}");
        assert_eq!(action(&ask(&lenient, api, &one_server).await), "warn", "{api:?}");
    }
}

#[tokio::test]
async fn background_chain_is_counted_and_not_judged_without_its_calls() {
    for key in ["previous_response_id", "conversation"] {
        let queued = |seen: &kit::Seen| json!({"id": format!("r{}", seen.number), "status": "queued", "output": []});
        let upstream = Upstream::new(move |seen| json_reply(200, &queued(seen))).await;
        let proxy = Proxy::before(&upstream);
        for step in 0..20 {
            let id = if key == "conversation" { "c".to_owned() } else { format!("r{step}") };
            let result = json!({"type": "function_call_output", "call_id": step.to_string(), "output": "ok"});
            let body = json!({"model": "m", "background": true, key: id, "input": [result]});
            assert_eq!(action(&ask(&proxy, Api::Responses, &body).await), "-", "{key}, step {step}");
        }
        let lost = proxy.metric("loopfuse_uninspected_total", &[("reason", "chain")]).await;
        assert_eq!(lost, if key == "conversation" { 1 } else { 20 });
    }
}

/// Twelve runs of one command in the provider's container, and then the answer.
fn hosted_shell_output() -> Vec<Value> {
    let run = |n: usize| {
        let (id, container) = (n.to_string(), json!({"type": "container_reference", "container_id": "c"}));
        [
            json!({"type": "shell_call", "call_id": id, "action": {"commands": ["make"]}, "environment": container}),
            json!({"type": "shell_call_output", "call_id": id, "output": [{"stdout": "error: no rule"}]}),
        ]
    };
    let answer = Say::text("All green.").content(Api::Responses)[0].clone();
    (0..12).flat_map(run).chain([answer]).collect()
}

#[tokio::test]
async fn hosted_shell_is_no_flood_in_a_reply_and_no_loop_in_a_history() {
    let reply = json!({"id": "r", "status": "completed", "output": hosted_shell_output()});
    let sent = reply.clone();
    let upstream = Upstream::new(move |_| json_reply(200, &sent)).await;
    let proxy = Proxy::before(&upstream);
    assert_eq!(ask(&proxy, Api::Responses, &json!({"input": [task()]})).await.json(), reply);

    let paused: Value = [task()].into_iter().chain(hosted_shell_output().into_iter().take(24)).collect();
    assert_eq!(action(&ask(&proxy, Api::Responses, &json!({"input": paused})).await), "-");
}

#[tokio::test]
async fn hosted_shell_is_no_flood_in_a_stream_that_names_the_container_late() {
    let item_events = |(index, item): (usize, Value)| {
        let mut begun = item.clone();
        begun["environment"] = Value::Null;
        [("added", begun), ("done", item)].map(|(stage, item)| {
            json!({"type": format!("response.output_item.{stage}"), "output_index": index, "item": item})
        })
    };
    let events = hosted_shell_output().into_iter().enumerate().flat_map(item_events);
    let events = events.chain([json!({"type": "response.completed", "response": {}})]);
    let stream = events.map(|event| format!("data: {event}\n\n")).collect::<Vec<_>>().concat();
    let sent = stream.clone();
    let upstream = Upstream::new(move |_| {
        let (feed, reply) = Feed::open();
        feed.send(sent.clone());
        reply
    });
    let proxy = Proxy::before(&upstream.await);
    let tools = json!([{"type": "shell", "environment": {"type": "container_auto"}}]);
    let body = json!({"stream": true, "tools": tools, "input": [task()]});
    assert_eq!(ask(&proxy, Api::Responses, &body).await.text(), stream);
}

/// The content of the `number`-th reply, in which a script polls a job. The first of a script also holds its code.
fn polling(number: usize, starts_script: bool) -> Value {
    let code = json!({"type": "server_tool_use", "id": "s", "name": "code_execution", "input": {"code": "poll()"}});
    let caller = json!({"type": "code_execution_20260120", "tool_id": "s"});
    let call =
        json!({"type": "tool_use", "id": format!("t{number}"), "name": "get_job", "input": {}, "caller": caller});
    starts_script.then_some(code).into_iter().chain([call]).collect()
}

fn polled(number: usize) -> Value {
    json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": format!("t{number}"), "content": "error: no"}]})
}

async fn script_that_polls() -> Upstream {
    Upstream::new(|seen| {
        let content = polling(seen.number, seen.number == 1);
        json_reply(200, &json!({"id": format!("m{}", seen.number), "content": content, "stop_reason": "tool_use"}))
    })
    .await
}

#[tokio::test]
async fn script_is_one_step_however_often_it_repeats_a_call() {
    for threaded in [false, true] {
        let upstream = script_that_polls().await;
        let proxy = Proxy::before(&upstream);
        let (mut messages, mut thread) = (vec![task()], json!({"type": "create"}));
        for number in 1..=20 {
            let body = json!({"model": "m", "messages": messages, "thread": threaded.then_some(&thread)});
            let answer = ask(&proxy, Api::Anthropic, &body).await;
            assert_eq!((action(&answer), upstream.last().json()), ("-", body), "request {number}");
            messages.push(json!({"role": "assistant", "content": answer.json()["content"]}));
            if threaded {
                messages.clear();
                thread = json!({"type": "continue", "previous_message_id": answer.json()["id"]});
            }
            messages.push(polled(number));
        }
        assert_eq!(proxy.metric("loopfuse_uninspected_total", &[]).await, 0);
    }
}

#[tokio::test]
async fn script_that_is_run_over_and_over_gets_no_note_and_is_halted_without_claiming_one() {
    let upstream = script_that_polls().await;
    let proxy = Proxy::before(&upstream);
    let (mut messages, mut answers) = (vec![task()], Vec::new());
    for number in 1..=8 {
        messages.extend([json!({"role": "assistant", "content": polling(number, true)}), polled(number)]);
        answers.push(ask(&proxy, Api::Anthropic, &json!({"model": "m", "messages": messages})).await);
    }
    assert_eq!(answers.iter().position(|answer| action(answer) == "halt"), Some(7));
    assert!(upstream.seen().iter().all(|seen| seen.notes() == 0));
    assert!(!answers[7].text().contains("told"), "{}", answers[7].text());
}

#[tokio::test]
async fn escaped_json_in_a_result_reads_like_plain_json() {
    let proxy = Proxy::before(&done().await);
    let mut actions = Vec::new();
    for result in [r#"{"状态": "运行中"}"#, r#"{"\u72b6\u6001": "\u8fd0\u884c\u4e2d"}"#] {
        let agent = Agent::chat(&proxy).tool(move |_| result.to_owned()).after_repeats(12);
        actions.push(agent.ask().await.action().to_owned());
    }
    assert!(actions[0] == actions[1] && actions[0] != "halt", "{actions:?}");
}

#[tokio::test]
async fn compaction_of_a_looping_history_reaches_the_provider() {
    let upstream = done().await;
    let proxy = Proxy::before(&upstream);
    let stuck = |api| Agent::new(&proxy, api, false).after_repeats(8).body();
    let (mut anthropic, mut responses) = (stuck(Api::Anthropic), stuck(Api::Responses));
    anthropic["compaction"] = json!({"type": "summarize"});
    responses["input"].as_array_mut().unwrap().push(json!({"type": "compaction_trigger"}));
    for (api, body) in [(Api::Anthropic, anthropic), (Api::Responses, responses)] {
        assert_eq!(api.hear(&ask(&proxy, api, &body).await.text()).text, "Done.", "{api:?}");
    }
}

#[tokio::test]
async fn geminis_response_format_makes_a_halt_an_error_only_where_it_asks_for_json() {
    let proxy = Proxy::before(&done().await);
    let formats = [
        (json!({"text": {"mimeType": "application/json"}}), 403),
        (json!([{"text": {"mime_type": "APPLICATION_JSON"}}]), 403),
        (json!({"text": {"schema": {"type": "object"}}}), 403),
        (json!({"text": {"mimeType": "TEXT_PLAIN"}, "image": {"mimeType": "image/png"}}), 200),
    ];
    for (format, status) in formats {
        let agent = Agent::new(&proxy, Api::Gemini, false).header("x-loopfuse-session", &format.to_string());
        let agent = agent.after_repeats(8).field("generationConfig", json!({"responseFormat": format}));
        assert_eq!(agent.ask().await.answer.status, status, "{format}");
    }
}

#[tokio::test]
async fn halt_carries_reasoning_where_the_historys_replies_do() {
    let proxy = Proxy::before(&done().await);
    for (stream, reasons) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut agent = Agent::new(&proxy, Api::Chat, stream);
        agent.tell(&format!("Case {stream} {reasons}."));
        let mut body = agent.after_repeats(8).body();
        if reasons {
            body["messages"][2]["reasoning_content"] = json!("Let me build.");
        }
        let halt = ask(&proxy, Api::Chat, &body).await.text();
        assert_eq!((halt.contains("Halted"), halt.contains(r#""reasoning_content":"A"#)), (true, reasons), "{halt}");
    }
}
