//! The ways in which real servers depart from their API's usual stream.

use serde_json::{Value, json};

use super::*;
use crate::wire::Usage;

/// Reads events that have no `event:` lines, and checks that they pass unchanged.
fn read(api: Api, events: impl IntoIterator<Item = Value>) -> Outcome {
    let stream = events.into_iter().map(|event| format!("data: {event}\n\n")).collect::<Vec<_>>().concat();
    let outcome = setup(api).run(&stream);
    assert_eq!(outcome.output, stream);
    outcome
}

fn chat(deltas: &Value) -> Outcome {
    read(Api::Chat, deltas.as_array().unwrap().iter().map(|delta| json!({"choices": [{"delta": delta}]})))
}

/// The calls in a Chat stream that has one delta for each entry: index, id, name and arguments.
fn chat_calls(entries: &Value) -> Vec<String> {
    let delta = |it: &Value| json!({"tool_calls": [{"index": it[0], "id": it[1], "function": {"name": it[2], "arguments": it[3]}}]});
    chat(&entries.as_array().unwrap().iter().map(delta).collect()).calls()
}

#[test]
fn chat_calls_are_told_apart_whatever_their_indexes_and_ids() {
    let cases = [
        ("whole in one delta", json!([[0, "a", "f", "{}"], [1, "b", "g", "{}"]])),
        ("no index", json!([[null, "a", "f", "{"], [null, null, null, "}"], [null, "b", "g", "{}"]])),
        ("no index and no id", json!([[null, "", "f", "{}"], [null, "", "g", "{}"]])),
        ("index 0 for all", json!([[0, "a", "f", "{}"], [0, "b", "g", "{"], [0, null, null, "}"]])),
        ("index 0 and no id for all", json!([[0, "", "f", "{}"], [0, "", "g", "{}"]])),
        ("empty id on continuations", json!([[0, "a", "f", ""], [0, "", "", "{}"], [1, "b", "g", "{}"]])),
        (
            "id and name repeated",
            json!([[0, "0", "f", "{"], [0, "0", "f", "}"], [0, "0", "f", ""], [1, "0", "g", "{}"]]),
        ),
        ("arguments as an object", json!([[0, "a", "f", {}], [1, "b", "g", {}]])),
        ("interleaved", json!([[0, "a", "f", "{"], [1, "b", "g", "{"], [0, null, null, "}"], [1, null, null, "}"]])),
        ("name after id", json!([[0, "a", null, null], [0, null, "f", "{}"], [1, "b", "g", "{}"]])),
    ];
    for (deviation, entries) in cases {
        assert_eq!(chat_calls(&entries), ["f({})", "g({})"], "{deviation}");
    }
}

#[test]
fn interleaved_calls_are_no_flood_while_their_arguments_are_empty() {
    let opened = (0..12).map(|n| json!([n, format!("c{n}"), "f", ""]));
    let filled = (0..12).map(|n| json!([n, null, null, format!("{{\"n\":{n}}}")]));
    assert_eq!(chat_calls(&opened.chain(filled).collect())[11], "f({\"n\":11})");
}

#[test]
fn chat_has_custom_and_legacy_calls_and_fields_filled_with_nothing() {
    let hollow = json!({"name": "", "arguments": ""});
    let custom = json!({"index": 0, "id": "a", "function": hollow, "custom": {"name": "sh", "input": "ls"}});
    assert_eq!(chat(&json!([{"function_call": hollow}, {"tool_calls": [custom]}])).calls(), ["sh(ls)"]);
    assert_eq!(
        chat(&json!([{"function_call": {"name": "f"}}, {"function_call": {"arguments": "{}"}}])).calls(),
        ["f({})"]
    );
}

#[test]
fn chat_reasoning_is_read_once_under_any_key() {
    let outcome = chat(&json!([
        {"reasoning_content": "a"},
        {"reasoning": "b", "reasoning_details": [{"text": "b"}]},
        {"reasoning_details": [{"summary": "c"}, {"data": "opaque"}]},
        {"content": [{"type": "thinking", "thinking": [{"text": "d"}]}, {"type": "text", "text": "T"}]},
    ]));
    assert_eq!((&*outcome.reply().raw.reasoning, &*outcome.reply().raw.text), ("abcd", "T"));
}

#[test]
fn chat_survives_odd_first_and_last_chunks_and_a_second_choice() {
    let choice = |index, text, finish| json!({"id": "r1", "choices": [{"index": index, "delta": {"content": text}, "finish_reason": finish}]});
    let usage = json!({"x_groq": {"usage": {"prompt_tokens": 5, "completion_tokens": 3}}});
    let chunks = [
        json!({"id": "", "choices": []}),
        choice(0, "a", ""),
        choice(1, "x", "length"),
        choice(0, "b", "stop"),
        choice(0, "", "stop"),
        usage,
    ];
    let outcome = read(Api::Chat, chunks);
    let ModelReply { id, raw, bill, .. } = outcome.reply();
    assert_eq!((&**id, &*raw.text, bill.usage, outcome.passed.is_complete()), ("r1", "ab", Usage::new(5, 3), true));
}

#[test]
fn comments_crlf_and_a_missing_last_blank_line_are_accepted() {
    for api in Api::ALL {
        let filler = if api == Api::Ollama { "\n" } else { ": wait\n\n" };
        let stream = format!("{filler}{}", Script::text("Hi").stream(api).trim_end()).replace('\n', "\r\n");
        let outcome = setup(api).run(&stream);
        assert_eq!((&outcome.output, &*outcome.reply().raw.text, outcome.passed.reading.ended), (&stream, "Hi", true));
    }
}

#[test]
fn an_error_inside_a_200_is_an_ending_but_not_a_complete_one() {
    for api in Api::ALL {
        let passed = match api {
            Api::Ollama => setup(api).run("{\"error\":\"overloaded\"}\n").passed,
            _ => read(api, [json!({"type": "error", "error": {"message": "overloaded"}})]).passed,
        };
        assert!(passed.reading.ended && passed.delivered && !passed.is_complete() && !passed.is_vacuous());
    }
}

#[test]
fn responses_items_are_read_from_their_own_events_or_else_from_the_last() {
    let items = [
        json!({"type": "message", "content": [{"type": "output_text", "text": "T"}]}),
        json!({"type": "web_search_call", "action": {}}),
        json!({"type": "custom_tool_call", "call_id": "a", "name": "patch", "input": "x"}),
        json!({"type": "local_shell_call", "call_id": "b", "action": {"command": ["ls"]}}),
    ];
    let completed = |output: &[Value]| json!({"type": "response.completed", "response": {"output": output}});
    let done = |(index, item)| json!({"type": "response.output_item.done", "output_index": index, "item": item});
    let own_events = |listed| items.iter().enumerate().map(done).chain([completed(listed)]).collect();
    for events in [own_events(&[]), own_events(&items), vec![completed(&items)]] {
        let outcome = read(Api::Responses, events);
        assert_eq!(outcome.reply().raw.text, "T");
        assert_eq!(outcome.calls(), ["patch(x)", r#"local_shell({"command":["ls"]})"#]);
    }
}

#[test]
fn an_anthropic_call_without_json_text_keeps_its_first_input_and_server_tools_are_no_calls() {
    let start = |index, kind| json!({"type": "content_block_start", "index": index, "content_block": {"type": kind, "name": "f", "input": {"n": 1}}});
    let delta = |index, text| json!({"type": "content_block_delta", "index": index, "delta": {"partial_json": text}});
    let stop = |index| json!({"type": "content_block_stop", "index": index});
    let events = [
        start(0, "tool_use"),
        json!({"type": "ping"}),
        delta(0, ""),
        stop(0),
        start(1, "server_tool_use"),
        delta(1, "{}"),
        stop(1),
    ];
    assert_eq!(read(Api::Anthropic, events).calls(), [r#"f({"n":1})"#]);
}

#[test]
fn gemini_arguments_are_put_together_from_their_paths() {
    let chunk = |call| json!({"candidates": [{"content": {"parts": [{"functionCall": call}]}}]});
    let piece = |path, key: &str, value: Value| {
        chunk(json!({"partialArgs": [{"jsonPath": path, key: value}], "willContinue": true}))
    };
    let chunks = [
        chunk(json!({"name": "f", "willContinue": true})),
        piece("$.a[0].b", "stringValue", json!("x")),
        piece("$.a[0].b", "stringValue", json!("y")),
        piece("$.a[1]", "numberValue", json!(2)),
        piece("$.a[999999999]", "boolValue", json!(true)),
        chunk(json!({})),
        json!({"usageMetadata": {}}),
        chunk(json!({"name": "g"})),
        json!({"candidates": [{"finishReason": "STOP"}]}),
    ];
    assert_eq!(read(Api::Gemini, chunks).calls(), [r#"f({"a":[{"b":"xy"},2]})"#, "g({})"]);
}

#[test]
fn a_blocked_gemini_prompt_is_a_complete_reply() {
    let passed = setup(Api::Gemini).run(r#"{"promptFeedback":{"blockReason":"SAFETY"}}"#).passed;
    assert!(passed.is_complete() && !passed.is_vacuous());
}
