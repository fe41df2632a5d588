//! LiteLLM's guardrail call. The test plays the gateway.

use serde_json::{Value, json};

use crate::kit::{Agent, Answer, Proxy, Upstream, request};

const SECRET: &str = "guardrail.secret = 'shared'\n";

async fn post(proxy: &Proxy, secret: &str, body: String) -> Answer {
    request("POST", &proxy.url("/beta/litellm_basic_guardrail_api"), &[("x-api-key", secret)], body).await
}

/// The messages after so many equal failures, and what the guardrail makes of them.
async fn ask(proxy: &Proxy, team: &str, repeats: usize) -> (Value, Value) {
    let messages = Agent::chat(proxy).after_repeats(repeats).body()["messages"].take();
    let call = json!({
        "input_type": "request",
        "model": "alias",
        "structured_messages": messages,
        "request_data": {"user_api_key_hash": team, "user_api_key_team_alias": team},
        "request_headers": {"x-loopfuse-session": "nightly", "session-id": "[present]", "x-litellm-team": "lab"},
    });
    (messages, post(proxy, "shared", call.to_string()).await.json())
}

#[tokio::test]
async fn loop_gets_its_note_and_is_then_blocked_with_the_team_as_owner() {
    let upstream = Upstream::stuck().await;
    let lab = "policies = [{ name = 'lab', match.header.x-litellm-team = 'lab', mode = 'observe' }]";
    let proxy = Proxy::with(&upstream, &format!("{SECRET}{lab}"));
    assert_eq!(ask(&proxy, "search", 2).await.1, json!({"action": "NONE"}));

    let (mut sent, warned) = ask(&proxy, "search", 4).await;
    let noted = &warned["structured_messages"][6]["content"];
    assert_eq!(warned["action"], "GUARDRAIL_INTERVENED");
    assert!(noted.as_str().unwrap().contains("[loopfuse]"), "{warned}");
    sent[6]["content"] = noted.clone();
    assert_eq!(warned["structured_messages"], sent);

    let (_, halted) = ask(&proxy, "search", 8).await;
    assert_eq!(halted["action"], "BLOCKED");
    assert!(halted["blocked_reason"].as_str().unwrap().starts_with("[loopfuse] Halted"));
    let incident = &proxy.api("/api/incidents", None).await.json()["incidents"][0];
    assert_eq!(
        json!([incident["owner"], incident["session"], incident["status"]]),
        json!(["search", "nightly", "halted"])
    );
    assert_eq!((ask(&proxy, "lab", 8).await.1, upstream.calls()), (json!({"action": "NONE"}), 0));
}

#[tokio::test]
async fn wrong_secret_is_refused_nonsense_passes_and_the_emergency_stop_blocks() {
    let proxy = Proxy::with(&Upstream::stuck().await, SECRET);
    assert_eq!(post(&proxy, "guess", "{}".into()).await.status, 401);
    assert_eq!(post(&proxy, "shared", "{".into()).await.json(), json!({"action": "NONE"}));
    assert_eq!(proxy.metric("loopfuse_uninspected_total", &[("reason", "malformed")]).await, 1);

    proxy.api("/api/emergency-stop", Some(json!({"active": true}))).await;
    assert_eq!(ask(&proxy, "search", 0).await.1["action"], "BLOCKED");
}
