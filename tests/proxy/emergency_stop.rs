//! The emergency stop: for all traffic or one policy, in every API, and across a restart.

use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::kit::{Agent, Answer, Api, Launch, Proxy, RawClient, Say, Upstream, every_form, get, request};

const BATCH_POLICY: &str = "[[policies]]\nname = 'batch'\nmatch.header.x-team = 'batch'\n";

/// Gives an order, and the state that results.
pub async fn stop(proxy: &Proxy, order: Value) -> Value {
    let answer = proxy.api("/api/emergency-stop", Some(order)).await;
    assert_eq!(answer.status, 200, "{}", answer.text());
    answer.json()
}

async fn status(agent: &Agent) -> u16 {
    agent.ask().await.answer.status
}

#[tokio::test]
async fn stop_refuses_everything_in_its_apis_shape_until_it_is_lifted() {
    for mode in ["enforce", "observe"] {
        let upstream = Upstream::stuck().await;
        let proxy = Proxy::with(&upstream, &format!("mode = '{mode}'"));
        assert_eq!(stop(&proxy, json!({"active": true})).await, json!({"active": true, "policies": [], "saved": true}));

        for (api, stream) in every_form() {
            let answer = Agent::new(&proxy, api, stream).ask().await.answer;
            let (pointer, expected) = match api {
                Api::Chat | Api::Responses => ("/error/code", json!("EMERGENCY_STOP")),
                Api::Ollama => ("/code", json!("EMERGENCY_STOP")),
                Api::Anthropic => ("/type", json!("error")),
                Api::Gemini => ("/error/code", json!(503)),
            };
            assert_eq!((answer.status, answer.json().pointer(pointer)), (503, Some(&expected)), "{api:?} {mode}");
            assert!(answer.text().contains("EMERGENCY_STOP"), "{}", answer.text());
        }
        assert_eq!((get(&proxy.url("/v1/models")).await.status, upstream.calls()), (503, 0));
        assert_eq!(proxy.metric("loopfuse_emergency_stop_active", &[]).await, 1);
        assert_eq!(get(&proxy.admin_url("/readyz")).await.status, 200);

        stop(&proxy, json!({"active": false})).await;
        assert_eq!(status(&Agent::chat(&proxy)).await, 200);
        assert_eq!(proxy.metric("loopfuse_emergency_stop_active", &[]).await, 0);
    }
}

#[tokio::test]
async fn stop_ends_open_streams_and_cancels_their_upstream_calls() {
    for (api, mode) in Api::ALL.into_iter().flat_map(|api| [(api, "enforce"), (api, "observe")]) {
        let (upstream, mut feeds) = Upstream::streaming().await;
        let proxy = Proxy::with(&upstream, &format!("mode = '{mode}'"));
        let begin = async {
            let feed = feeds.recv().await.unwrap();
            feed.send(Say::text(&"Some words. ".repeat(20)).events(api, 1)[..4].concat());
            feed
        };
        let agent = Agent::new(&proxy, api, true);
        let (response, feed) = tokio::join!(agent.send(), begin);

        stop(&proxy, json!({"active": true})).await;
        let answer = Answer::read(response).await;
        assert!(answer.text().contains("EMERGENCY_STOP"), "{api:?} {mode}: {}", answer.text());
        feed.closed().await;
    }
}

#[tokio::test]
async fn stop_ends_open_tunnels() {
    const UPGRADE: &str = "connection: upgrade\r\nupgrade: websocket\r\n\r\n";
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = Launch::new(&format!("http://{}", listener.local_addr().unwrap()), "").start();
    let mut client = RawClient::connect(proxy.address).await;
    client.write(format!("GET /v1/realtime HTTP/1.1\r\nhost: test\r\n{UPGRADE}")).await;
    let mut upstream = RawClient::from(listener.accept().await.unwrap().0);
    upstream.read_until("\r\n\r\n").await;
    upstream.write(format!("HTTP/1.1 101 Switching Protocols\r\n{UPGRADE}hello")).await;
    client.read_until("hello").await;

    stop(&proxy, json!({"active": true})).await;
    assert!(client.read_to_close().await.ends_with("hello"));
    upstream.read_to_close().await;
}

#[tokio::test]
async fn scoped_stop_spares_other_policies_and_is_lifted_by_itself() {
    let proxy = Proxy::with(&Upstream::stuck().await, BATCH_POLICY);
    let (batch, other) = (Agent::chat(&proxy).header("x-team", "batch"), Agent::chat(&proxy));

    stop(&proxy, json!({"active": true, "policy": "batch"})).await;
    stop(&proxy, json!({"active": false})).await;
    assert_eq!(proxy.api("/api/emergency-stop", None).await.json(), json!({"active": false, "policies": ["batch"]}));
    assert_eq!((status(&batch).await, status(&other).await), (503, 200));
    let unreadable = request("POST", &proxy.url("/v1/chat/completions"), &[("x-team", "batch")], "{").await;
    assert_eq!(unreadable.status, 503, "a body that cannot be inspected is stopped too");

    stop(&proxy, json!({"active": false, "policy": "batch"})).await;
    assert_eq!(status(&batch).await, 200);
}

#[tokio::test]
async fn stop_and_its_lifting_outlast_a_kill() {
    let launch = Launch::new(&Upstream::stuck().await.url(), "");
    for (active, expected) in [(true, 503), (false, 200)] {
        stop(&launch.start(), json!({"active": active})).await;
        let restarted = launch.start();
        assert_eq!(status(&Agent::chat(&restarted)).await, expected);
        assert_eq!(restarted.metric("loopfuse_emergency_stop_active", &[]).await, u64::from(active));
    }
}

#[tokio::test]
async fn stop_that_cannot_be_saved_holds_and_says_so() {
    let proxy = Proxy::with(&Upstream::stuck().await, "store.dir = 'loopfuse.toml/state'");
    assert_eq!(stop(&proxy, json!({"active": true})).await["saved"], false);
    assert_eq!(status(&Agent::chat(&proxy)).await, 503);
}

#[tokio::test]
async fn stop_on_a_policy_that_goes_by_model_also_refuses_a_body_that_hides_its_model() {
    let upstream = Upstream::stuck().await;
    let config = "limits.inspect_bytes = 10\npolicies = [{ name = 'big', match = { model = 'm' } }]";
    let proxy = Proxy::with(&upstream, config);
    assert_eq!(Agent::chat(&proxy).ask().await.answer.status, 200);
    proxy.api("/api/emergency-stop", Some(json!({"active": true, "policy": "big"}))).await;
    assert_eq!((Agent::chat(&proxy).ask().await.answer.status, upstream.calls()), (503, 1));
}

#[tokio::test]
async fn later_matching_policy_does_not_lift_the_stop_of_an_earlier_one() {
    let upstream = Upstream::stuck().await;
    let proxy = Proxy::with(&upstream, "policies = [{ name = 'all' }, { name = 'own', match.header.x-team = 'a' }]");
    proxy.api("/api/emergency-stop", Some(json!({"active": true, "policy": "all"}))).await;
    assert_eq!(Agent::chat(&proxy).header("x-team", "a").ask().await.answer.status, 503);
}

#[tokio::test]
async fn stop_holds_for_a_policy_whose_settings_a_later_one_contradicts() {
    let config = "policies = [{ name = 'a', detectors.repeat.warn = 6 }, { name = 'b', detectors.repeat.halt = 4 }]";
    let proxy = Proxy::with(&Upstream::stuck().await, config);
    assert_eq!(status(&Agent::chat(&proxy)).await, 200);
    proxy.logs("contradicts", 1).await;
    stop(&proxy, json!({"active": true, "policy": "a"})).await;
    assert_eq!(status(&Agent::chat(&proxy)).await, 503);
}
