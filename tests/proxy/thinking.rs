//! Notes against an upstream that is as strict about order and thinking as Anthropic's.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use crate::kit::{self, Proxy, Seen, Upstream};

/// A history without what the binding ignores: cache markers, and the choice between a string and a text block.
fn canonical(messages: &[Value]) -> String {
    let mut messages = messages.to_vec();
    for message in &mut messages {
        if let Some(text) = message["content"].as_str() {
            message["content"] = json!([{"type": "text", "text": text}]);
        }
        let blocks = message["content"].as_array_mut().unwrap();
        blocks.retain(|block| block["type"] != "thinking");
        for block in &mut *blocks {
            block.as_object_mut().unwrap().remove("cache_control");
        }
    }
    let mut hasher = DefaultHasher::new();
    json!(messages).to_string().hash(&mut hasher);
    hasher.finish().to_string()
}

fn complaint(messages: &[Value]) -> Option<&'static str> {
    messages.iter().enumerate().find_map(|(index, message)| {
        let blocks = message["content"].as_array()?;
        let after = messages.get(index + 1).map(|next| &next["content"][0]["type"]);
        let unbound =
            |block: &Value| block["type"] == "thinking" && block["signature"] != canonical(&messages[..index]);
        let faults = [
            (message["role"] == "system", "no system message may come here"),
            (
                blocks.iter().any(|block| block["type"] == "tool_use") && after != Some(&json!("tool_result")),
                "results must come first",
            ),
            (blocks.iter().any(unbound), "this thinking block is bound to a different conversation"),
        ];
        faults.into_iter().find(|(faulty, _)| *faulty).map(|(_, complaint)| complaint)
    })
}

/// Repeats one call for its first `repeats` steps, then reads a new file at each.
async fn strict_upstream(repeats: usize) -> Upstream {
    Upstream::new(move |seen: &Seen| {
        let messages = seen.json()["messages"].as_array().unwrap().clone();
        if let Some(complaint) = complaint(&messages) {
            return kit::json_reply(400, &json!({"type": "error", "error": {"type": "invalid_request_error", "message": complaint}}));
        }
        let command = if seen.number <= repeats { "make".to_owned() } else { format!("cat file{}", seen.number) };
        kit::json_reply(200, &json!({"id": "msg", "type": "message", "role": "assistant", "stop_reason": "tool_use", "content": [
            {"type": "thinking", "thinking": "", "signature": canonical(&messages)},
            {"type": "tool_use", "id": format!("call_{}", seen.number), "name": "Bash", "input": {"command": command}},
        ]}))
    })
    .await
}

/// Takes `steps` steps as a client that marks its last block for the cache, and only that.
async fn go_on(messages: &mut Vec<Value>, proxy: &Proxy, steps: usize) {
    for _ in 0..steps {
        let mut marked = messages.clone();
        if let Some(block) = marked.last_mut().unwrap()["content"].get_mut(0) {
            block["cache_control"] = json!({"type": "ephemeral"});
        }
        let answer = kit::post(&proxy.url("/v1/messages"), json!({"model": "m", "messages": marked}).to_string()).await;
        assert_eq!(answer.status, 200, "{}", answer.text());
        let content = answer.json()["content"].clone();
        let call = content.as_array().unwrap().last().unwrap().clone();
        let output = format!("{} says:\n{}", call["input"]["command"], "a long line of output\n".repeat(100));
        messages.push(json!({"role": "assistant", "content": content}));
        messages.push(
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": call["id"], "content": output}]}),
        );
    }
}

fn task() -> Vec<Value> {
    vec![json!({"role": "user", "content": "Fix the build."})]
}

#[tokio::test]
async fn notes_and_rewinds_never_break_the_binding_and_the_memo_hits_while_the_cache_marker_moves() {
    let upstream = strict_upstream(5).await;
    let (proxy, mut messages) = (Proxy::before(&upstream), task());
    go_on(&mut messages, &proxy, 10).await;
    assert_eq!(proxy.metric("loopfuse_memo_lookups_total", &[("result", "hit")]).await, 7);
    go_on(&mut messages, &Proxy::before(&upstream), 2).await;
    let last = upstream.last();
    assert_eq!((upstream.calls(), last.notes(), last.text().matches("\"signature\"").count()), (12, 1, 7));
    // The rewind takes out the marked message itself.
    assert!(upstream.seen()[1..].iter().all(|seen| seen.text().matches("cache_control").count() == 1));
}

#[tokio::test]
async fn repeats_before_bound_thinking_that_stays_are_not_cut() {
    let upstream = strict_upstream(5).await;
    let (proxy, mut messages) = (Proxy::before(&upstream), task());
    go_on(&mut messages, &proxy, 4).await;
    let reminder = json!({"type": "text", "text": "<system-reminder>Be brief.</system-reminder>"});
    messages.last_mut().unwrap()["content"].as_array_mut().unwrap().push(reminder);
    go_on(&mut messages, &proxy, 3).await;
    assert_eq!((upstream.calls(), upstream.last().text().matches("\"command\":\"make\"").count()), (7, 4));
}

#[tokio::test]
async fn conversation_goes_on_when_its_notes_are_lost_changed_or_late() {
    let changes = [
        ("", "mode = 'observe'"),
        ("", "wording.warn = 'Other words.'"),
        ("", "detectors.repeat.enabled = false"),
        ("mode = 'observe'", ""),
    ];
    for (before, after) in changes {
        let upstream = strict_upstream(3).await;
        let mut messages = task();
        go_on(&mut messages, &Proxy::with(&upstream, before), 5).await;
        let proxy = Proxy::with(&upstream, after);
        go_on(&mut messages, &proxy, 3).await;
        assert_eq!((upstream.calls(), proxy.metric("loopfuse_reasks_total", &[]).await), (9, 1), "{before} to {after}");
    }
}
