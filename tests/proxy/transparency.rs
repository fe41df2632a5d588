//! What a proxy must not disturb.

use std::io::Write;

use rustix::process::Signal;
use serde_json::json;
use tokio::net::TcpListener;

use crate::kit::{self, Agent, Answer, Api, Feed, Proxy, RawClient, Say, Upstream, reply};

const CHAT: &str = "/v1/chat/completions";
const STREAM: &str = r#"{"model":"m","stream":true,"messages":[{"role":"user","content":"Hello"}]}"#;
const UNINSPECTED: &str = "loopfuse_uninspected_total";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn encodings(bytes: &[u8]) -> [(&'static str, Vec<u8>); 2] {
    [("gzip", gzip(bytes)), ("zstd", zstd::encode_all(bytes, 1).unwrap())]
}

#[tokio::test]
async fn any_method_path_query_and_body_cross_unchanged() {
    let upstream = Upstream::new(|seen| reply(207, &[], seen.body.clone())).await;
    let proxy = Proxy::before(&upstream);
    let binary: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    let cases: [(&str, &str, &[u8]); 5] = [
        ("GET", "/v1/models?limit=1&after=a%20b", b""),
        ("PUT", "/anything/%2F/at%20all", &binary),
        ("DELETE", "/v1/files/1", b""),
        ("POST", "/v1/messages/count_tokens", b"{}"),
        ("POST", CHAT, b" { \"zeta\" : 1.50, \"messages\": [ ], \"alpha\": \"\\u00e9\" }\n"),
    ];
    for (method, target, body) in cases {
        let answer = kit::request(method, &proxy.url(target), &[], body.to_vec()).await;
        let seen = upstream.last();
        assert_eq!((seen.method.as_str(), seen.target.as_str(), &seen.body[..]), (method, target, body));
        assert_eq!((answer.status, &answer.body[..]), (207, body));
    }
}

#[tokio::test]
async fn head_request_keeps_the_length_of_the_body_that_it_does_not_get() {
    let upstream = Upstream::new(|_| reply(200, &[], "twelve bytes")).await;
    let proxy = Proxy::before(&upstream);
    let answer = kit::request("HEAD", &proxy.url("/api/hello"), &[], "").await;
    assert_eq!((answer.status, answer.header("content-length")), (200, Some("12")));
}

#[tokio::test]
async fn only_hop_by_hop_headers_and_our_own_are_removed() {
    let theirs = [("set-cookie", "a=1"), ("set-cookie", "b=2"), ("retry-after", "7"), ("keep-alive", "timeout=5")];
    let upstream = Upstream::new(move |_| reply(200, &theirs, Say::text("Hi").body(Api::Chat, 1).to_string())).await;
    let proxy = Proxy::before(&upstream);
    let kept = [
        ("anthropic-beta", "a"),
        ("anthropic-beta", "b"),
        ("authorization", "Bearer k"),
        ("accept-encoding", "gzip, br"),
    ];
    let dropped = [("connection", "x-hop"), ("x-hop", "1"), ("te", "gzip"), ("x-loopfuse-session", "s")];
    let answer = kit::request("POST", &proxy.url(CHAT), &[kept, dropped].concat(), r#"{"messages":[]}"#).await;

    let seen = upstream.last().headers;
    let got: Vec<_> = seen.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())).collect();
    let host = upstream.address.to_string();
    assert_eq!(got, [&kept[..], &[("content-length", "15"), ("host", &host)]].concat());
    assert_eq!(answer.headers.get_all("set-cookie").iter().collect::<Vec<_>>(), ["a=1", "b=2"]);
    assert_eq!((answer.header("retry-after"), answer.header("keep-alive")), (Some("7"), None));
}

#[tokio::test]
async fn upstream_errors_pass_untouched_and_are_not_retried() {
    let upstream = Upstream::new(|seen| {
        reply(seen.headers["status"].to_str().unwrap().parse().unwrap(), &[("x-request-id", "r")], "<h1>No</h1>")
    })
    .await;
    let proxy = Proxy::before(&upstream);
    for (index, status) in [307, 400, 401, 429, 500, 529].into_iter().enumerate() {
        let answer = Agent::chat(&proxy).header("status", &status.to_string()).ask().await.answer;
        assert_eq!(
            (answer.status, answer.text().as_str(), answer.header("x-request-id")),
            (status, "<h1>No</h1>", Some("r"))
        );
        assert_eq!(upstream.calls(), index + 1);
    }
    assert_eq!(proxy.metric("loopfuse_requests_total", &[("outcome", "upstream_error")]).await, 5);
}

#[tokio::test]
async fn each_event_arrives_before_the_next_is_sent() {
    for config in ["", "mode = 'observe'"] {
        let (upstream, mut feeds) = Upstream::streaming().await;
        let proxy = Proxy::with(&upstream, config);
        let mut client = RawClient::post(proxy.address, CHAT, STREAM).await;
        let feed = feeds.recv().await.unwrap();
        client.read_until("200 OK").await;
        let events = Say { text: "Some words to begin with, and then more of them.".into(), ..Say::run("ls") }
            .events(Api::Chat, 1);
        feed.send(events[0].clone());
        for event in &events[1..] {
            feed.send(event.clone());
            client.read_until(event).await;
        }
    }
}

#[tokio::test]
async fn client_that_does_not_read_holds_the_upstream_back() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = "server.body_timeout = '1s'";
    let proxy = kit::Launch::new(&format!("http://{}", listener.local_addr().unwrap()), config).start();
    let _client = RawClient::post(proxy.address, CHAT, STREAM).await;
    let mut upstream = RawClient::from(listener.accept().await.unwrap().0);
    upstream.read_until("Hello").await;
    upstream.write(format!("HTTP/1.1 200 OK\r\n\r\n{}", Say::text("Hi").events(Api::Chat, 1)[1])).await;
    // Socket buffers take a few megabytes. A proxy that buffered would take all of it.
    let (comment, mut sent) = (format!(": {}\n\n", "x".repeat(1 << 16)), 0);
    while sent < 256 << 20
        && tokio::io::AsyncWriteExt::write_all(&mut upstream.stream, comment.as_bytes()).await.is_ok()
    {
        sent += comment.len();
    }
    assert!(sent < 64 << 20, "{sent} bytes were taken");
    proxy.metric_becomes("loopfuse_open_streams", &[], 0).await;
}

#[tokio::test]
async fn upstream_connections_are_reused() {
    let upstream = Upstream::model(|seen| Say::text(&format!("Answer {}.", seen.number))).await;
    let proxy = Proxy::with(&upstream, "server.workers = 1\negress.pool_idle = '1m'");
    for stream in [false, true, false, true, false] {
        Agent::new(&proxy, Api::Chat, stream).ask().await;
    }
    assert_eq!((upstream.calls(), upstream.connections()), (5, 1));
}

#[tokio::test]
async fn compressed_request_is_inspected_and_keeps_its_bytes_while_healthy() {
    let upstream = Upstream::new(|_| kit::json_reply(200, &Say::text("Hi").body(Api::Chat, 1))).await;
    let proxy = Proxy::before(&upstream);
    for (repeats, action) in [(2, None), (3, Some("warn"))] {
        for (name, bytes) in encodings(Agent::chat(&proxy).after_repeats(repeats).body().to_string().as_bytes()) {
            let answer = kit::request("POST", &proxy.url(CHAT), &[("content-encoding", name)], bytes.clone()).await;
            let seen = upstream.last();
            assert_eq!(answer.header("x-loopfuse-action"), action);
            match action {
                None => assert_eq!(
                    (&seen.body[..], &seen.headers["content-encoding"]),
                    (&bytes[..], &name.parse().unwrap())
                ),
                Some(_) => assert_eq!((seen.notes(), seen.headers.get("content-encoding")), (1, None)),
            }
        }
    }
}

#[tokio::test]
async fn compressed_reply_is_inspected_and_its_headers_match_its_bytes() {
    let plain = Say::run("make").body(Api::Chat, 1).to_string();
    for (name, bytes) in encodings(plain.as_bytes()) {
        let sent = bytes.clone();
        let upstream = Upstream::new(move |_| reply(200, &[("content-encoding", name)], sent.clone())).await;
        let proxy = Proxy::before(&upstream);
        let healthy = Answer::read(Agent::chat(&proxy).send().await).await;
        assert_eq!((&healthy.body[..], healthy.header("content-encoding")), (&bytes[..], Some(name)));
        let warned = Agent::chat(&proxy).after_repeats(3).ask().await;
        assert!(warned.say.text.starts_with("[loopfuse]") && warned.answer.header("content-encoding").is_none());
        assert_eq!(proxy.metric("loopfuse_tokens_total", &[]).await, 30);
    }
}

#[tokio::test]
async fn compressed_stream_is_inspected_in_both_modes() {
    let events = Say::text("Hello there.").events(Api::Chat, 1).concat();
    let packed = gzip(events.as_bytes());
    for (config, expected, encoding) in [("", events.as_bytes(), None), ("mode = 'observe'", &packed[..], Some("gzip"))]
    {
        let packed = packed.clone();
        let upstream = Upstream::new(move |_| {
            let (feed, mut reply) = Feed::open();
            reply.headers_mut().insert("content-encoding", "gzip".parse().unwrap());
            packed.chunks(7).for_each(|piece| feed.send(piece.to_vec()));
            reply
        })
        .await;
        let proxy = Proxy::with(&upstream, config);
        let answer = kit::post(&proxy.url(CHAT), STREAM).await;
        assert_eq!((&answer.body[..], answer.header("content-encoding")), (expected, encoding));
        assert_eq!(proxy.metric("loopfuse_tokens_total", &[]).await, 15);
    }
}

#[tokio::test]
async fn encoding_that_would_hide_the_reply_is_not_offered() {
    let upstream = Upstream::stuck().await;
    let proxy = Proxy::before(&upstream);
    for (offered, passed) in [("dcb, gzip;q=0.5, *", "gzip;q=0.5"), ("compress", "identity")] {
        Agent::chat(&proxy).header("accept-encoding", offered).ask().await;
        assert_eq!(upstream.last().headers["accept-encoding"], passed);
    }
}

#[tokio::test]
async fn what_cannot_be_inspected_is_relayed_and_counted_with_its_reason() {
    let upstream = Upstream::new(|_| reply(200, &[], "not a reply")).await;
    let proxy = Proxy::with(&upstream, "limits = { inspect_bytes = 100000, buffered_bytes = 50000 }");
    let padded = |size| json!({"messages": [], "padding": "x".repeat(size)}).to_string().into_bytes();
    let cases = [
        ("malformed", "identity", b"{\"messages\": [".to_vec()),
        ("shape", "identity", b"{\"prompt\": 1}".to_vec()),
        ("encoding", "gzip", b"this is not gzip at all".to_vec()),
        ("memory", "identity", padded(60_000)),
        ("too_large", "identity", padded(3 << 20)),
        ("reply", "identity", padded(1)),
    ];
    for (reason, encoding, body) in cases {
        let answer = kit::request("POST", &proxy.url(CHAT), &[("content-encoding", encoding)], body.clone()).await;
        assert_eq!((answer.text().as_str(), upstream.last().body == body), ("not a reply", true), "{reason}");
        assert_eq!(proxy.metric(UNINSPECTED, &[("reason", reason)]).await, 1, "{reason}");
    }
    assert_eq!(proxy.metric(UNINSPECTED, &[]).await, 6);
    proxy.metric_becomes("loopfuse_buffered_bytes", &[], 0).await;
}

#[tokio::test]
async fn request_of_several_megabytes_is_inspected() {
    let upstream = Upstream::stuck().await;
    let proxy = Proxy::before(&upstream);
    let heard = Agent::chat(&proxy).after_repeats(3).field("padding", json!("x".repeat(5 << 20))).ask().await;
    assert_eq!((heard.action(), upstream.last().notes()), ("warn", 1));
}

#[tokio::test]
async fn websocket_on_the_responses_path_is_refused_and_other_upgrades_are_tunnelled() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = kit::Launch::new(&format!("http://{}", listener.local_addr().unwrap()), "").start();
    let upgrade = [("connection", "Upgrade"), ("upgrade", "websocket")];
    assert_eq!(kit::request("GET", &proxy.url("/s/run/v1/responses"), &upgrade, "").await.status, 426);

    let mut client = RawClient::connect(proxy.address).await;
    client.write("GET /v1/realtime HTTP/1.1\r\nhost: test\r\nconnection: Upgrade\r\nupgrade: websocket\r\n\r\n").await;
    let mut upstream = RawClient::from(listener.accept().await.unwrap().0);
    assert!(upstream.read_until("\r\n\r\n").await.contains("upgrade: websocket"));
    upstream.write("HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\nfirst").await;
    assert!(client.read_until("first").await.starts_with("HTTP/1.1 101"));
    client.write("second").await;
    upstream.read_until("second").await;
    assert_eq!(proxy.metric(UNINSPECTED, &[("reason", "upgrade")]).await, 1);

    proxy.api("/api/emergency-stop", Some(json!({"active": true}))).await;
    assert!(client.read_to_close().await.ends_with("first"));
}

#[tokio::test]
async fn sigterm_fails_readiness_and_lets_an_open_stream_finish() {
    let (upstream, mut feeds) = Upstream::streaming().await;
    let mut proxy = Proxy::before(&upstream);
    let response = Agent::new(&proxy, Api::Chat, true).send().await;
    let _idle = RawClient::connect(proxy.address).await;
    assert_eq!(kit::get(&proxy.admin_url("/readyz")).await.status, 200);
    proxy.signal(Signal::TERM);
    kit::eventually("readiness fails", async || kit::get(&proxy.admin_url("/readyz")).await.status == 503).await;

    let events = Say::text("Still here.").events(Api::Chat, 1).concat();
    feeds.recv().await.unwrap().send(events.clone());
    let answer = Answer::read(response).await;
    assert_eq!((answer.text(), answer.complete), (events, true));
    assert!(proxy.exit().await.success());
}

#[tokio::test]
async fn drain_ends_at_its_deadline() {
    let (upstream, _feeds) = Upstream::streaming().await;
    let mut proxy = Proxy::with(&upstream, "server.drain = '100ms'");
    let response = Agent::new(&proxy, Api::Chat, true).send().await;
    proxy.signal(Signal::TERM);
    assert!(!Answer::read(response).await.complete);
    assert!(proxy.exit().await.success());
}
