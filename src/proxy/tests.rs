//! Whole exchanges on the test's own thread, with a panic at each place in turn where one can be injected.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::config::Snapshot;
use crate::conversation::tripwire;
use crate::egress::Connector;
use crate::engine::Engine;
use crate::proxy::exchange::{Body, Shared, Worker, body};
use crate::proxy::phases;
use crate::store::Store;
use crate::telemetry::Metrics;

const CHAT: &str = "/v1/chat/completions";
const RESPONSES: &str = "/v1/responses";

async fn listen<F>(answer: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static) -> SocketAddr
where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            let answer = answer.clone();
            let service = service_fn(move |request| {
                let response = answer(request);
                async { Ok::<_, Infallible>(response.await) }
            });
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    address
}

/// An upstream that sends `reply` in pieces which divide its events.
async fn upstream(reply: Bytes) -> SocketAddr {
    listen(move |request: Request<Incoming>| {
        let pieces: Vec<_> =
            reply.chunks(70).map(|piece| Ok(hyper::body::Frame::data(reply.slice_ref(piece)))).collect();
        async {
            request.into_body().collect().await.unwrap();
            Response::new(body::streamed(futures_util::stream::iter(pieces)))
        }
    })
    .await
}

async fn proxy(upstream: SocketAddr, config: &str, metrics: &Arc<Metrics>) -> SocketAddr {
    let toml = format!("upstream = 'http://{upstream}'\nladder.notice = false\nburst.enabled = true\n{config}");
    let snapshot = Snapshot::from_toml(&toml).unwrap();

    let store = Arc::new(Store::in_memory(&snapshot.settings, metrics));
    let engine = Engine::new(&snapshot.settings, store, Arc::clone(metrics));
    let connector = Connector::new(&snapshot.settings).unwrap();
    let worker = Arc::new(Worker::new(Shared::new(snapshot.into_live(), engine), connector));
    listen(move |request| phases::handle(Arc::clone(&worker), request)).await
}

/// Sends `request` once for each pass over the tripwire that it makes. Gives each body that came after a panic.
async fn sweep(config: &str, path: &str, request: &Value, reply: &str) -> Vec<String> {
    let metrics = Metrics::new();
    let proxy = proxy(upstream(reply.to_owned().into()).await, config, &metrics).await;
    let client = Client::builder(TokioExecutor::new()).build_http::<Full<Bytes>>();
    let mut bodies = Vec::new();
    loop {
        // A key of its own keeps each round apart from the state that earlier ones left.
        let head = Request::post(format!("http://{proxy}{path}")).header("x-api-key", bodies.len());
        tripwire::arm(bodies.len());
        let response = client.request(head.body(request.to_string().into()).unwrap()).await.unwrap();
        assert_eq!(response.status(), 200);
        let body = response.into_body().collect().await.unwrap().to_bytes();
        if !tripwire::went_off() {
            break;
        }
        bodies.push(String::from_utf8(body.into()).unwrap());
    }
    assert!(!bodies.is_empty());
    let shown = metrics.render();
    let counted = format!("{{reason=\"panic\"}} {}\n", bodies.len());
    assert!(shown.contains(&counted), "no {counted} in {shown}");
    assert!(shown.contains("loopfuse_open_streams 0\n") && shown.contains("loopfuse_buffered_bytes 0\n"));
    bodies
}

fn call(id: usize, command: &str) -> Value {
    let function = json!({"name": "bash", "arguments": json!({"command": command}).to_string()});
    json!({"index": id, "id": format!("c{id}"), "type": "function", "function": function})
}

fn chat_request(repeats: usize, stream: bool) -> Value {
    let step = |id| {
        let result = json!({"role": "tool", "tool_call_id": format!("c{id}"), "content": "error: no rule"});
        [json!({"role": "assistant", "tool_calls": [call(id, "make")]}), result]
    };
    let messages = [json!({"role": "user", "content": "Fix it."})].into_iter().chain((0..repeats).flat_map(step));
    json!({"model": "m", "stream": stream, "messages": messages.collect::<Value>()})
}

/// A reply that makes one call so many times.
fn chat_reply(calls: usize, stream: bool) -> String {
    let calls = (0..calls).map(|id| call(id, "ls"));
    if !stream {
        let message = json!({"role": "assistant", "tool_calls": calls.collect::<Value>()});
        return json!({"choices": [{"message": message, "finish_reason": "tool_calls"}]}).to_string();
    }
    let choices = calls.map(|call| json!({"delta": {"tool_calls": [call]}}));
    let choices = choices.chain([json!({"delta": {}, "finish_reason": "tool_calls"})]);
    choices
        .map(|choice| format!("data: {}\n\n", json!({"choices": [choice]})))
        .chain(["data: [DONE]\n\n".into()])
        .collect()
}

#[tokio::test]
async fn reply_arrives_unchanged_wherever_a_healthy_warned_or_redirected_exchange_panics() {
    for config in ["", "mode = 'observe'"] {
        for (repeats, stream) in [1, 3, 5].into_iter().flat_map(|repeats| [(repeats, false), (repeats, true)]) {
            let reply = chat_reply(1, stream);
            for body in sweep(config, CHAT, &chat_request(repeats, stream), &reply).await {
                assert_eq!(body, reply, "{config:?} after {repeats} repeats");
            }
        }
    }
}

#[tokio::test]
async fn flood_is_cut_or_relayed_whole_wherever_its_exchange_panics() {
    for stream in [false, true] {
        let reply = chat_reply(12, stream);
        for body in sweep("", CHAT, &chat_request(0, stream), &reply).await {
            assert!(body == reply || body.contains("cut short") && !body.contains("c11"), "{body}");
        }
    }
}

#[tokio::test]
async fn halt_is_given_or_the_request_relayed_wherever_its_exchange_panics() {
    let reply = chat_reply(1, false);
    for body in sweep("", CHAT, &chat_request(8, false), &reply).await {
        assert!(body == reply || body.contains("Halted"), "{body}");
    }
}

#[tokio::test]
async fn stored_reply_arrives_though_its_chain_state_panics() {
    let call = json!({"type": "function_call", "call_id": "c", "name": "bash", "arguments": "{}"});
    let reply = json!({"id": "r", "status": "completed", "output": [call]}).to_string();
    for body in sweep("", RESPONSES, &json!({"model": "m", "input": "Fix it.", "store": true}), &reply).await {
        assert_eq!(body, reply);
    }
}
