//! A request that is not inspected still goes only where it is meant to, and no further than a stop or a halt.

use serde_json::json;
use tokio::net::TcpListener;

use crate::admin::{incidents, order};
use crate::kit::{self, Agent, Answer, Launch, Proxy, RawClient, Upstream, reply};
use crate::record::{latest, looping};

const CHAT: &str = "/v1/chat/completions";
const SMALL_LIMIT: &str = "limits.inspect_bytes = '4KiB'\n";

async fn indifferent() -> Upstream {
    Upstream::new(|_| reply(200, &[], "{}")).await
}

fn route_to(private: &str) -> String {
    format!("upstreams.private = '{private}'\nroutes = [{{ model = 'own*', upstream = 'private' }}]\n")
}

/// A history of about `bytes`, as a member of a JSON object.
fn messages(bytes: usize) -> String {
    format!(r#""messages":[{{"role":"user","content":"{}"}}]"#, "x".repeat(bytes))
}

#[tokio::test]
async fn route_by_model_holds_for_every_body_whose_model_can_be_found() {
    let form = "--b\r\ncontent-disposition: form-data; name=\"model\"\r\n\r\nown-ears\r\n--b--".to_owned();
    for limits in [SMALL_LIMIT, "limits.buffered_bytes = '4KiB'\n"] {
        let (public, private) = (indifferent().await, indifferent().await);
        let proxy = Proxy::with(&public, &(route_to(&private.url()) + limits));
        let cases = [
            (CHAT, format!(r#"{{"model":"own",{}}}"#, messages(1 << 20))),
            (CHAT, format!(r#"{{{},"model":"own"}}"#, messages(10_000))),
            (CHAT, r#"{"model":"own","messages":[NaN]}"#.to_owned()),
            ("/v1/responses", r#"{"prompt":{"id":"p"},"model":"own"}"#.to_owned()),
            ("/v1beta/models/own:generateContent", format!("{{{}}}", messages(1 << 20))),
            ("/v1/messages/count_tokens", format!(r#"{{{},"model":"own"}}"#, messages(10))),
            ("/v1/embeddings", r#"{"input":"secret","model":"own"}"#.to_owned()),
            ("/v1/audio/transcriptions", form.clone()),
        ];
        for (target, body) in cases {
            assert_eq!(kit::post(&proxy.url(target), body.clone()).await.status, 200, "{target}");
            assert!(public.calls() == 0 && private.last().body == body, "{target} {}", &body[..20]);
        }
    }
}

#[tokio::test]
async fn body_that_hides_its_model_is_refused_only_where_a_route_depends_on_that() {
    let (public, private) = (indifferent().await, indifferent().await);
    let routed = Proxy::with(&public, &(route_to(&private.url()) + SMALL_LIMIT));
    let plain = Proxy::with(&public, SMALL_LIMIT);
    let cases = [
        ("identity", format!(r#"{{{},"model":"own"}}"#, messages(1 << 20))),
        ("identity", r#"{"model":"other","messages":[],"model":"own"}"#.to_owned()),
        ("compress", "not to be read".to_owned()),
    ];
    for (sent, (encoding, body)) in cases.into_iter().enumerate() {
        let send = async |proxy: &Proxy| {
            kit::request("POST", &proxy.url(CHAT), &[("content-encoding", encoding)], body.clone()).await
        };
        let refusal = send(&routed).await;
        assert_eq!((refusal.status, refusal.header("x-loopfuse-error")), (400, Some("model_unreadable")));
        assert_eq!((public.calls(), private.calls()), (sent, 0));
        assert_eq!(send(&plain).await.status, 200);
    }
    for (target, body) in [("/v1/files", "x".repeat(1 << 20)), ("/v1/batches", r#"{"input_file_id":"f"}"#.to_owned())] {
        assert_eq!(kit::post(&routed.url(target), body).await.status, 200, "{target} names no model");
    }
}

#[tokio::test]
async fn stop_on_a_policy_by_model_ends_a_request_that_hides_its_model_and_spares_another_model() {
    let (upstream, mut feeds) = Upstream::streaming().await;
    let proxy = Proxy::with(&upstream, &format!("{SMALL_LIMIT}policies = [{{ name = 'own', match.model = 'own' }}]"));
    let send = async |body: String| kit::send("POST", &proxy.url(CHAT), &[], body).await;
    let hidden = format!(r#"{{{},"model":"own"}}"#, messages(1 << 20));
    let _open = send(hidden.clone()).await;
    proxy.api("/api/emergency-stop", Some(json!({"active": true, "policy": "own"}))).await;
    feeds.recv().await.unwrap().closed().await;
    assert_eq!(send(hidden).await.status(), 503);
    assert_eq!(send(format!(r#"{{"model":"other",{}}}"#, messages(1 << 20))).await.status(), 200);
    assert_eq!(kit::post(&proxy.url("/v1/completions"), r#"{"model":"own"}"#).await.status, 503);
}

fn is_halt(answer: &Answer) -> bool {
    let said = (answer.header("x-loopfuse-action"), answer.header("x-loopfuse-detector"));
    answer.status == 403 && said == (Some("halt"), Some("operator"))
}

#[tokio::test]
async fn halted_session_is_refused_however_it_is_named_and_whatever_its_body() {
    let upstream = indifferent().await;
    let proxy = Proxy::with(&upstream, SMALL_LIMIT);
    proxy.api("/api/conversations/job/halt", Some(json!({}))).await;
    for (session, halted) in [("job", true), ("other", false)] {
        let (large, header) = (format!("{{{}}}", messages(1 << 20)), [("x-loopfuse-session", session)]);
        let cases = [
            (CHAT.to_owned(), &header[..], large.clone()),
            (CHAT.to_owned(), &header, "{".to_owned()),
            ("/model/m/converse".to_owned(), &header, "{}".to_owned()),
            (format!("/s/{session}{CHAT}"), &[], large),
            (CHAT.to_owned(), &[], format!(r#"{{"session_id":"{session}",{}}}"#, messages(1 << 20))),
        ];
        for (target, headers, body) in cases {
            let answer = kit::request("POST", &proxy.url(&target), headers, body).await;
            assert_eq!(is_halt(&answer), halted, "{target}: {}", answer.text());
        }
        assert_eq!(upstream.calls(), if halted { 0 } else { 5 });
    }
}

#[tokio::test]
async fn halted_conversation_does_not_escape_by_outgrowing_the_inspection_limit() {
    let proxy = Proxy::with(&Upstream::stuck().await, SMALL_LIMIT);
    let agent = Agent::chat(&proxy).after_repeats(3);
    agent.ask().await;
    let incidents = proxy.api("/api/incidents", None).await.json();
    let conversation = format!("/api/conversations/{}", incidents["incidents"][0]["conversation"].as_str().unwrap());
    let agent = agent.field("padding", json!("x".repeat(5000)));
    assert_eq!(agent.ask().await.answer.status, 200);

    proxy.api(&format!("{conversation}/halt"), Some(json!({}))).await;
    assert!(is_halt(&agent.ask().await.answer));
    for (header, value) in [("authorization", "Bearer other"), ("x-loopfuse-session", "other")] {
        let stranger = Agent::chat(&proxy).header(header, value).field("padding", json!("x".repeat(5000)));
        assert_eq!(stranger.ask().await.answer.status, 200, "{header}");
    }

    proxy.api(&format!("{conversation}/release"), Some(json!({}))).await;
    assert_eq!(agent.ask().await.answer.status, 200);
}

#[tokio::test]
async fn halt_of_a_conversation_holds_for_an_unread_body_once_its_incident_is_gone() {
    let proxy = Proxy::with(&Upstream::stuck().await, &format!("{SMALL_LIMIT}incidents.max_bytes = '64KiB'"));
    let agent = Agent::chat(&proxy).after_repeats(3);
    agent.ask().await;
    let conversation = latest(&proxy, &["conversation"]).await[0].as_str().unwrap().to_owned();
    order(&proxy, &conversation, "halt").await;
    for other in 0..40 {
        looping(&proxy, &other.to_string(), 3).ask().await;
    }
    assert!(incidents(&proxy, &format!("conversation={conversation}")).await.is_empty());
    assert!(is_halt(&agent.field("padding", json!("x".repeat(5000))).ask().await.answer));
}

#[tokio::test]
async fn model_calls_in_other_apis_are_counted_and_other_requests_are_not() {
    let proxy = Proxy::before(&indifferent().await);
    let calls = ["/model/m/converse-stream", "/model/m/invoke", "/v1beta/interactions", "/v1/completions"];
    for target in calls.iter().chain(&["/v1/embeddings", "/model/m/count-tokens", "/v1/messages/count_tokens"]) {
        kit::post(&proxy.url(target), "{}").await;
    }
    kit::get(&proxy.url("/v1/chat/completions")).await;
    assert_eq!(proxy.metric("loopfuse_uninspected_total", &[("reason", "api")]).await, 4);
}

#[tokio::test]
async fn responses_websocket_is_tunnelled_in_observe_mode_unless_a_route_needs_its_model() {
    const UPGRADE: &str = "connection: upgrade\r\nupgrade: websocket\r\n\r\n";
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let upgrade = async |proxy: &Proxy| {
        let mut client = RawClient::connect(proxy.address).await;
        client.write(format!("GET /s/job/v1/responses HTTP/1.1\r\nhost: test\r\n{UPGRADE}")).await;
        client
    };
    let proxy = Launch::new(&url, "mode = 'observe'").start();
    let mut client = upgrade(&proxy).await;
    let mut upstream =
        RawClient::from(tokio::time::timeout(kit::PATIENCE, listener.accept()).await.unwrap().unwrap().0);
    upstream.read_until("\r\n\r\n").await;
    upstream.write(format!("HTTP/1.1 101 Switching Protocols\r\n{UPGRADE}hello")).await;
    assert!(client.read_until("hello").await.starts_with("HTTP/1.1 101"));

    proxy.api("/api/conversations/job/halt", Some(json!({}))).await;
    assert!(upgrade(&proxy).await.read_until("}").await.starts_with("HTTP/1.1 403"));
    let routed = Launch::new(&url, &format!("mode = 'observe'\n{}", route_to(&url))).start();
    assert!(upgrade(&routed).await.read_until("}").await.starts_with("HTTP/1.1 426"));
}
