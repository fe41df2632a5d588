use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::conversation::Part;
use crate::wire::{Item, Usage};

fn read(records: &[Value]) -> Vec<Logged> {
    let texts: Vec<_> = records.iter().map(Value::to_string).collect();
    let records = || texts.iter().map(|text| Json::parse(text.as_bytes()).unwrap());
    let (mut reader, mut done) = (records().find_map(log_reader).unwrap(), Vec::new());
    records().for_each(|record| reader.read(record, &mut done));
    reader.finish(&mut done);
    done
}

/// Each history as `session/sub-agent: item | item`, with `>` before a model's item and `=` before a result.
fn told(logs: &[Logged]) -> Vec<String> {
    let tell = |logged: &Logged| {
        let request = logged.recorded().unwrap().request;
        let items = request.items(0).into_iter().filter_map(|span| {
            let mut parts = Vec::new();
            let item = request.read_item(span, &mut parts);
            let words = parts.iter().map(|part| match part {
                Part::Text(text) | Part::User(text) | Part::Reasoning(text) => text.to_string(),
                Part::Call(call) => format!("{}{}", call.name, call.arguments),
                Part::Result(result) => format!("={}", result.text),
                Part::UserMedia(_) => "media".to_owned(),
                Part::FromProvider => "from the provider".to_owned(),
            });
            let words = words.collect::<Vec<_>>().join(" ");
            (item != Item::System).then(|| if item == Item::Client { words } else { format!(">{words}") })
        });
        format!("{}/{}: {}", logged.session, logged.sub_agent, items.collect::<Vec<_>>().join(" | "))
    };
    logs.iter().map(tell).collect()
}

fn usages(logged: &Logged) -> Vec<Usage> {
    logged.replies.iter().map(|reply| reply.bill.usage).collect()
}

fn claude(kind: &str, message: &Value) -> Value {
    json!({"type": kind, "sessionId": "s", "timestamp": "1970-01-01T00:00:09.000Z", "message": message})
}

fn claude_call(reply: &str, name: &str, output_tokens: u64) -> Value {
    let usage = json!({"input_tokens": 1, "cache_read_input_tokens": 4, "output_tokens": output_tokens});
    claude(
        "assistant",
        &json!({"id": reply, "usage": usage, "content": [{"type": "tool_use", "name": name, "input": {}}]}),
    )
}

fn claude_user(content: impl Into<Value>) -> Value {
    claude("user", &json!({"content": content.into()}))
}

#[test]
fn claude_codes_lines_of_one_reply_are_one_reply_with_one_usage() {
    let result = |text| claude_user(json!([{"type": "tool_result", "content": text}]));
    let logs = read(&[
        json!({"type": "a-new-kind"}),
        claude_user("Go"),
        claude_call("m1", "a", 2),
        result("A"),
        claude_call("m1", "b", 7),
        result("B"),
        claude("assistant", &json!({"id": "e", "model": "<synthetic>", "content": "API Error"})),
        json!({"type": "system", "subtype": "compact_boundary"}),
        claude_user("Summary"),
        claude_call("m2", "c", 1),
    ]);
    assert_eq!(told(&logs), ["s/: Go | >a{} b{} | =A | =B", "s/: Summary | >c{}"]);
    assert_eq!(usages(&logs[0]), [Usage { cache_read: 4, ..Usage::new(5, 7) }]);
    assert_eq!(logs[0].replies[0].at, Some(Duration::from_secs(9)));
}

#[test]
fn claude_codes_sub_agents_are_told_apart_by_id_or_by_their_chain_of_lines() {
    let side = |mut line: Value, fields: &[(&str, &str)]| {
        line["isSidechain"] = true.into();
        for (key, value) in fields {
            line[key] = (*value).into();
        }
        line
    };
    let logs = read(&[
        side(claude_user("One"), &[("uuid", "x")]),
        side(claude_user("Two"), &[("uuid", "y")]),
        side(claude_call("m1", "a", 1), &[("parentUuid", "x")]),
        side(claude_call("m2", "b", 1), &[("parentUuid", "y")]),
        side(claude_user("Three"), &[("agentId", "z")]),
        claude_user("Main"),
    ]);
    assert_eq!(told(&logs), ["s/: Main", "s/x: One | >a{}", "s/y: Two | >b{}", "s/z: Three"]);
}

#[test]
fn codexs_running_total_is_counted_once_and_a_compaction_starts_a_history() {
    let line = |kind: &str, payload: Value| json!({"type": kind, "payload": payload});
    let total = |input: u64| {
        line("event_msg", json!({"type": "token_count", "info": {"total_token_usage": {"input_tokens": input}}}))
    };
    let call = || line("response_item", json!({"type": "function_call", "name": "a", "arguments": "{}"}));
    let logs = read(&[
        line("session_meta", json!({"id": "t", "parent_thread_id": "s"})),
        line("session_meta", json!({"id": "s"})),
        line("turn_context", json!({"model": "m"})),
        call(),
        total(10),
        line("response_item", json!({"type": "function_call_output", "output": "A"})),
        total(10),
        call(),
        total(25),
        line("compacted", json!({"replacement_history": [{"role": "user", "content": "Summary"}]})),
    ]);
    assert_eq!(told(&logs), ["s/t: >a{} | =A | >a{}", "s/t: Summary"]);
    assert_eq!(usages(&logs[0]), [Usage::new(10, 0), Usage::new(15, 0)]);
    assert_eq!(logs[0].recorded().unwrap().request.envelope.model, "m");
}

#[test]
fn gemini_clis_later_lines_replace_rewind_and_compact() {
    let user = |id: &str, content: Value| json!({"id": id, "type": "user", "content": content});
    let result = json!([{"functionResponse": {"name": "a", "response": {"output": "A"}}}]);
    let tokens = json!({"input": 9, "output": 1, "thoughts": 2, "cached": 3});
    let logs = read(&[
        json!({"sessionId": "s", "projectHash": "p"}),
        user("1", "Go".into()),
        json!({"id": "2", "type": "gemini", "content": ""}),
        json!({"$set": {"lastUpdated": ""}}),
        json!({"id": "2", "type": "gemini", "tokens": tokens, "toolCalls": [{"name": "a", "args": {}, "result": result}]}),
        user("3", result),
        user("4", "Oops".into()),
        json!({"$rewindTo": "4"}),
        json!({"$set": {"messages": [user("5", "Summary".into())]}}),
        user("6", "More".into()),
        user("7", "Kept".into()),
        json!({"$patch": {"removeIds": ["5", "6"]}}),
    ]);
    assert_eq!(told(&logs), ["s/rewound: Oops", "s/: Go | >a{} | =A", "s/: Summary | More", "s/: Kept"]);
    assert_eq!(usages(&logs[1]), [Usage { cache_read: 3, ..Usage::new(9, 3) }]);
}

#[test]
fn opencodes_replies_hold_their_results() {
    let tool = |state: Value| json!({"type": "tool", "tool": "a", "state": state});
    let tokens = json!({"input": 1, "output": 2, "reasoning": 3, "cache": {"read": 4, "write": 5}});
    let logs = read(&[json!({"info": {"id": "s"}, "messages": [
        {"info": {"role": "user"}, "parts": [{"type": "text", "text": "Go"}]},
        {"info": {"role": "assistant", "tokens": tokens, "cost": 0},
         "parts": [tool(json!({"input": {}, "output": "A"})), tool(json!({"input": {}, "error": "No"}))]},
        {"info": {"role": "assistant", "summary": true}, "parts": [{"type": "text", "text": "Summary"}]},
    ]})]);
    assert_eq!(told(&logs), ["s/: Go | >a{} a{} | =A | =No", "s/: Summary"]);
    assert_eq!(usages(&logs[0]), [Usage { cache_read: 4, cache_write: 5, ..Usage::new(10, 5) }]);
    assert_eq!(logs[0].replies[0].bill.cost, None);
}

#[test]
fn atifs_results_come_with_their_step_or_in_one_of_their_own() {
    let calls = json!([{"tool_call_id": "c", "function_name": "a", "arguments": {}}]);
    let observation = |text| json!({"results": [{"content": text}]});
    let logs = read(&[json!({"schema_version": "ATIF-v1.6", "session_id": "s", "steps": [
        {"source": "user", "message": "Go"},
        {"source": "agent", "tool_calls": calls, "observation": observation("A"), "metrics": {"cost_usd": 0.5}},
        {"source": "agent", "tool_calls": calls},
        {"source": "agent", "message": "B", "observation": observation("B"), "extra": {"tool_call_id": "c"}},
        {"source": "agent", "message": "ls", "observation": observation("C")},
    ]})]);
    assert_eq!(told(&logs), ["s/: Go | >a{} | =A | >a{} | =B | >ls | C"]);
    assert_eq!(logs[0].replies[0].bill.cost, Some(0.5.into()));
}

#[test]
fn mini_swe_agents_exit_message_is_no_step() {
    let extra = json!({"response": {"usage": {"prompt_tokens": 3, "completion_tokens": 1}}, "timestamp": 2.0});
    let logs = read(&[json!({"trajectory_format": "mini-swe-agent-1.1", "messages": [
        {"role": "user", "content": "Go"},
        {"role": "assistant", "content": "ls", "extra": extra},
        {"role": "exit", "content": "Submitted"},
    ]})]);
    assert_eq!((told(&logs), usages(&logs[0])), (vec!["/: Go | >ls".to_owned()], vec![Usage::new(3, 1)]));
}

#[test]
fn a_time_may_have_any_zone_or_none() {
    for text in [
        "1970-01-01T03:30:00+0130",
        "1970-01-01T01:00:00-01",
        "1970-01-01T02:00:00Z",
        "1970-01-01T02:00:00",
        "1970-01-01T03:30:00.0+01:30",
        "1970-01-01T00:00:00-02:00",
    ] {
        let quoted = json!(text).to_string();
        assert_eq!(history::time(Json::parse(quoted.as_bytes()).ok()), Some(Duration::from_hours(2)), "{text}");
    }
}
