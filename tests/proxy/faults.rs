//! Upstreams that fail and clients that leave, in every phase.

use serde_json::json;
use tokio::net::TcpListener;

use crate::kit::{self, Agent, Answer, Api, Launch, Proxy, RawClient, Say, Upstream};

/// A proxy whose upstream the test plays by hand.
struct Rig {
    listener: TcpListener,
    proxy: Proxy,
}

impl Rig {
    async fn new(config: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self { proxy: Launch::new(&format!("http://{}", listener.local_addr().unwrap()), config).start(), listener }
    }

    /// Sends a Chat request with so many repeats in its history.
    async fn client(&self, repeats: usize, stream: bool) -> RawClient {
        let body = Agent::new(&self.proxy, Api::Chat, stream).after_repeats(repeats).body().to_string();
        RawClient::post(self.proxy.address, Api::Chat.target(stream), &body).await
    }

    /// The next upstream connection, once its request is there.
    async fn upstream(&self) -> RawClient {
        let mut upstream = RawClient::from(self.listener.accept().await.unwrap().0);
        upstream.read_until("}]}").await;
        upstream
    }

    async fn assert_nothing_leaked(&self) {
        for gauge in ["loopfuse_open_streams", "loopfuse_open_connections", "loopfuse_buffered_bytes"] {
            self.proxy.metric_becomes(gauge, &[], 0).await;
        }
    }
}

const STREAM_HEAD: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";

fn chunk(text: &str) -> String {
    format!("{:x}\r\n{text}\r\n", text.len())
}

fn opening() -> String {
    Say::text("Hello").events(Api::Chat, 1)[..2].concat()
}

#[tokio::test]
async fn dead_upstream_gives_a_502_in_each_apis_shape() {
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = closed.local_addr().unwrap();
    let proxy = Launch::new(&format!("http://{address}"), "").start();
    for api in Api::ALL {
        let answer = Agent::new(&proxy, api, false).ask().await.answer;
        let (body, status) = (answer.json(), answer.status);
        let message = body["error"].as_str().or(body["error"]["message"].as_str()).unwrap();
        assert!(status == 502 && message.contains(&address.to_string()) && message.contains("refused"), "{body}");
        assert_eq!(
            (body["type"] == "error", body["error"]["code"] == 502),
            (api == Api::Anthropic, api == Api::Gemini)
        );
    }
}

#[tokio::test]
async fn silent_upstream_gives_a_504() {
    let rig = Rig::new("egress.idle_timeout = '100ms'").await;
    let mut client = rig.client(0, false).await;
    let mut upstream = rig.upstream().await;
    assert!(client.read_until("sent nothing for 100ms").await.starts_with("HTTP/1.1 504"));
    upstream.read_to_close().await;
}

#[tokio::test]
async fn upstream_that_breaks_before_its_reply_is_whole_gives_a_502() {
    let rig = Rig::new("").await;
    for sent in ["", "this is not HTTP\r\n\r\n", "HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{\"choices\":"] {
        let mut client = rig.client(0, false).await;
        rig.upstream().await.write(sent).await;
        assert!(client.read_until("upstream_broken").await.starts_with("HTTP/1.1 502"), "{sent:?}");
    }
    rig.assert_nothing_leaked().await;
}

#[tokio::test]
async fn truncated_stream_never_looks_complete() {
    let unframed = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n";
    for config in ["", "mode = 'observe'"] {
        let rig = Rig::new(config).await;
        for sent in [format!("{STREAM_HEAD}{}", chunk(&opening())), format!("{unframed}{}", opening())] {
            let mut client = rig.client(0, true).await;
            rig.upstream().await.write(sent).await;
            let got = client.read_to_close().await;
            assert!(got.contains("Hello") && !got.ends_with("0\r\n\r\n") && !got.contains("[DONE]"), "{config}: {got}");
        }
        rig.assert_nothing_leaked().await;
    }
}

#[tokio::test]
async fn stream_that_stalls_is_aborted_but_one_that_trickles_is_not() {
    let rig = Rig::new("egress.idle_timeout = '2s'").await;
    let mut client = rig.client(0, true).await;
    let mut upstream = rig.upstream().await;
    upstream.write(STREAM_HEAD).await;
    for byte in chunk(&opening()).bytes() {
        upstream.write([byte]).await;
    }
    let got = client.read_to_close().await;
    assert!(got.contains("Hello") && !got.ends_with("0\r\n\r\n"), "{got}");
    upstream.read_to_close().await;
}

#[tokio::test]
async fn client_that_leaves_cancels_the_upstream_call_in_every_phase() {
    let rig = Rig::new("server.hold_headers = '0s'").await;
    let phases = [
        (0, false, String::new()),
        (0, false, "HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{".to_owned()),
        (0, true, String::new()),
        (0, true, STREAM_HEAD.to_owned()),
        (0, true, format!("{STREAM_HEAD}{}", chunk(&opening()))),
        (5, true, format!("{STREAM_HEAD}{}", chunk(&opening()))),
    ];
    for (repeats, stream, sent) in &phases {
        let client = rig.client(*repeats, *stream).await;
        let mut upstream = rig.upstream().await;
        upstream.write(sent).await;
        drop(client);
        upstream.read_to_close().await;
    }
    rig.assert_nothing_leaked().await;
    rig.proxy.metric_becomes("loopfuse_requests_total", &[("outcome", "client_left")], phases.len() as u64).await;
}

#[tokio::test]
async fn client_that_leaves_during_a_re_ask_ends_the_attempts() {
    let rig = Rig::new("").await;
    let client = rig.client(5, false).await;
    let repeat = Say::run("make").body(Api::Chat, 1).to_string();
    let reply = format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{repeat}", repeat.len());
    rig.upstream().await.write(reply).await;
    let mut second = rig.upstream().await;
    drop(client);
    second.read_to_close().await;
    rig.assert_nothing_leaked().await;
    assert_eq!(rig.proxy.metric("loopfuse_reasks_total", &[]).await, 1);
}

#[tokio::test]
async fn pooled_connection_that_the_upstream_closed_is_not_used() {
    let rig = Rig::new("server.workers = 1").await;
    let answer = Say::text("Hello").body(Api::Chat, 1).to_string();
    for _ in 0..3 {
        let mut client = rig.client(0, false).await;
        let mut upstream = rig.upstream().await;
        upstream.write(format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{answer}", answer.len())).await;
        assert!(client.read_until(&answer).await.starts_with("HTTP/1.1 200"));
        tokio::io::AsyncWriteExt::shutdown(&mut upstream.stream).await.unwrap();
        upstream.read_to_close().await;
    }
}

#[tokio::test]
async fn client_that_stalls_is_dropped() {
    let rig = Rig::new("server = { header_timeout = '100ms', body_timeout = '100ms' }").await;
    let body_stalls = "POST /v1/chat/completions HTTP/1.1\r\nhost: test\r\ncontent-length: 99\r\n\r\n{";
    for (sent, expected) in
        [("", ""), ("P", ""), ("POST /v1/chat/completions HTTP/1.1\r\nhost:", ""), (body_stalls, "HTTP/1.1 408")]
    {
        let mut client = RawClient::connect(rig.proxy.address).await;
        client.write(sent).await;
        assert_eq!(client.read_to_close().await.get(..12).unwrap_or_default(), expected, "{sent:?}");
    }
    rig.assert_nothing_leaked().await;
}

#[tokio::test]
async fn proxy_pointed_at_itself_says_so() {
    let rig = Rig::new("").await;
    let own = rig.proxy.url("");
    std::fs::write(
        rig.proxy.launch.config_file(),
        format!("upstreams.own = '{own}'\nroutes = [{{ upstream = 'own' }}]"),
    )
    .unwrap();
    rig.proxy.signal(rustix::process::Signal::HUP);
    kit::eventually("the reload", async || rig.proxy.log().contains("reloaded")).await;
    let answer = Agent::chat(&rig.proxy).header("host", "elsewhere").ask().await.answer;
    assert_eq!((answer.status, &answer.json()["error"]["code"]), (502, &json!("upstream_is_proxy")));
}

#[tokio::test]
async fn request_cannot_name_a_host() {
    let (upstream, other) = (Upstream::stuck().await, Upstream::stuck().await);
    let proxy = Proxy::before(&upstream);
    let body = Agent::chat(&proxy).body().to_string();
    let mut client = RawClient::post(proxy.address, &format!("{}/v1/chat/completions", other.url()), &body).await;
    client.read_until("tool_calls").await;
    let mut client = RawClient::connect(proxy.address).await;
    client.write(format!("CONNECT {0} HTTP/1.1\r\nhost: {0}\r\n\r\n", other.address)).await;
    assert!(client.read_until("base URL").await.starts_with("HTTP/1.1 405"));
    assert_eq!((upstream.calls(), other.connections()), (1, 0));
}

#[tokio::test]
async fn odd_events_are_relayed_and_do_not_end_the_stream() {
    let odd = ": comment\r\n\r\ndata:{\"choices\":[],\"usage\":null}\n\ndata: {broken\n\ndata: 42\n\n";
    let sent = [opening().as_bytes(), odd.as_bytes(), b"data: \xff\xfe\n\n", b"data: [DONE]"].concat();
    let (upstream, mut feeds) = Upstream::streaming().await;
    let proxy = Proxy::before(&upstream);
    let response = Agent::new(&proxy, Api::Chat, true).send().await;
    feeds.recv().await.unwrap().send(sent.clone());
    let answer = Answer::read(response).await;
    assert_eq!((&answer.body[..], answer.complete), (&sent[..], true));
}

#[tokio::test]
async fn refusal_that_comes_before_the_request_is_sent_reaches_the_client() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = Launch::new(&format!("http://{}", listener.local_addr().unwrap()), "").start();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let mut upstream = RawClient::from(stream);
            upstream.read_until("\r\n\r\n").await;
            upstream.write("HTTP/1.1 413 Too Large\r\nconnection: close\r\ncontent-length: 2\r\n\r\n{}").await;
        }
    });
    let mut agent = Agent::chat(&proxy);
    let body = bytes::Bytes::from(agent.tell(&"x".repeat(6 << 20)).body().to_string());
    for _ in 0..20 {
        let answer = crate::kit::post(&proxy.url(Api::Chat.target(false)), body.clone()).await;
        assert_eq!((answer.status, answer.text().as_str()), (413, "{}"));
    }
}
