//! Input that is huge, endless or malformed is relayed unread or refused, and leaves nothing behind.

use std::io::Write;
use std::process::Command;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::Response;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

use crate::kit::{self, Agent, Answer, Api, Ending, Launch, Proxy, RawClient, Say, Upstream, eventually, reply};

const LIMIT: usize = 64 << 10;
const CHAT: &str = "/v1/chat/completions";

/// A proxy with a small inspection limit, and the descriptors that it had open at rest.
struct Rig {
    proxy: Proxy,
    descriptors: u64,
}

impl Rig {
    async fn new(upstream: &Upstream) -> Self {
        Self::of(Self::launch(&upstream.url(), "").start()).await
    }

    fn launch(upstream: &str, config: &str) -> Launch {
        Launch::new(upstream, &format!("limits.inspect_bytes = {LIMIT}\negress.pool_idle = '100ms'\n{config}"))
    }

    async fn of(proxy: Proxy) -> Self {
        Self { descriptors: descriptors(&proxy).await, proxy }
    }

    async fn uninspected(&self, reason: &str) -> u64 {
        self.proxy.metric("loopfuse_uninspected_total", &[("reason", reason)]).await
    }

    async fn assert_unharmed(&self) {
        for gauge in ["loopfuse_open_streams", "loopfuse_open_connections", "loopfuse_buffered_bytes"] {
            self.proxy.metric_becomes(gauge, &[], 0).await;
        }
        eventually("every descriptor is closed", async || descriptors(&self.proxy).await <= self.descriptors).await;
        assert!(!self.proxy.log().contains("panic"), "{}", self.proxy.log());
    }
}

async fn descriptors(proxy: &Proxy) -> u64 {
    if cfg!(target_os = "linux") { proxy.metric("process_open_fds", &[]).await } else { 0 }
}

/// An upstream that does not look at what it gets.
async fn indifferent() -> Upstream {
    Upstream::new(|_| kit::json_reply(200, &Say::text("Hello").body(Api::Chat, 1))).await
}

/// An upstream whose stream is `opening`, and then `repeated` for as long as anyone reads.
async fn endless(opening: String, repeated: String) -> Upstream {
    Upstream::new(move |_| {
        let pieces = stream::iter([Bytes::from(opening.clone())]).chain(stream::repeat(Bytes::from(repeated.clone())));
        let body = StreamBody::new(pieces.map(|piece| Ok(Frame::data(piece)))).boxed_unsync();
        Response::builder().header("content-type", "text/event-stream").body(body).unwrap()
    })
    .await
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

/// 16 MiB of white space in a few KiB, in each encoding that the tests can write.
fn bombs() -> [(&'static str, Vec<u8>); 2] {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzip.write_all(&vec![b' '; 1 << 20]).unwrap();
    [("gzip", gzip.finish().unwrap().repeat(16)), ("zstd", zstd::encode_all(&vec![b' '; 16 << 20][..], 1).unwrap())]
}

#[tokio::test]
async fn unreadable_request_is_relayed_byte_for_byte_and_counted() {
    let upstream = indifferent().await;
    let rig = Rig::new(&upstream).await;
    let mut sent = 0;
    for api in Api::ALL {
        let key = api.history_key();
        let bodies: [Vec<u8>; 6] = [
            format!(r#"{{"{key}":[{}]}}"#, nested(1025)).into(),
            format!(r#"{{"tools":{},"{key}":[]}}"#, nested(30_000)).into(),
            "{\"a\":".repeat(10_000).into(),
            [format!(r#"{{"{key}":[{{"role":"user","content":""#).as_bytes(), b"\xff\xc0\"}]}"].concat(),
            format!(r#"{{"{key}":[],"{key}":[]}}"#).into(),
            format!(r#"{{"tools":[],"{key}":[],"tools":[]}}"#).into(),
        ];
        for body in bodies {
            assert_eq!(kit::post(&rig.proxy.url(api.target(false)), body.clone()).await.status, 200);
            sent += 1;
            assert!(upstream.last().body == body, "request {sent} changed");
            assert_eq!(rig.uninspected("malformed").await, sent);
        }
    }
    rig.assert_unharmed().await;
}

#[tokio::test]
async fn loop_is_still_seen_through_lone_surrogates_duplicate_keys_and_deep_arguments() {
    let upstream = indifferent().await;
    let rig = Rig::new(&upstream).await;
    let changes = [
        ("No rule", r"\ud83d No rule \udc00".to_owned()),
        (r#""role":"tool""#, r#""role":"tool","role":"tool""#.to_owned()),
        (r#"\"make\""#, nested(5000)),
        (r#""role":"tool""#, format!(r#""role":"tool","extra":{}"#, nested(1000))),
    ];
    for (old, new) in changes {
        let body = Agent::chat(&rig.proxy).after_repeats(3).body().to_string().replace(old, &new);
        let answer = kit::post(&rig.proxy.url(CHAT), body).await;
        assert_eq!((answer.header("x-loopfuse-action"), upstream.last().notes()), (Some("warn"), 1), "{old}");
        assert_eq!(upstream.last().text().matches(&new).count(), 3, "{old}");
    }
    rig.assert_unharmed().await;
}

#[tokio::test]
async fn loop_is_seen_in_a_command_of_endless_redirections() {
    let proxy = Proxy::before(&indifferent().await);
    let (mut agent, command) = (Agent::chat(&proxy), format!("echo {}", "<br>".repeat(100_000)));
    (0..3).for_each(|step| agent.take(Say::run(&command).numbered(step)));
    assert_eq!(agent.ask().await.action(), "warn");
}

#[tokio::test]
async fn unreadable_reply_is_relayed_byte_for_byte() {
    let deep = format!(r#"{{"choices":{}}}"#, nested(20_000));
    let replies: [Bytes; 4] = [
        format!("data: {deep}\n\ndata: [DONE]\n\n").into(),
        deep.clone().into(),
        format!("[{deep}]").into(),
        Bytes::from_static(b"{\"choices\":[{\"message\":{\"content\":\"\xff\"}}]}"),
    ];
    let script = replies.clone();
    let upstream = Upstream::new(move |seen| reply(200, &[], script[(seen.number - 1) % 4].clone())).await;
    let rig = Rig::new(&upstream).await;
    for (api, stream) in kit::every_form() {
        for expected in &replies {
            let answer = Answer::read(Agent::new(&rig.proxy, api, stream).send().await).await;
            assert!(answer.complete && answer.body == expected, "{api:?}: {}", answer.text());
        }
    }
    // In a stream of Ollama's, two of them pass for a first line that was cut short.
    assert_eq!(rig.uninspected("reply").await, 38);
    rig.assert_unharmed().await;
}

#[tokio::test]
async fn compression_bomb_in_a_request_is_relayed_as_it_came() {
    let upstream = indifferent().await;
    let rig = Rig::new(&upstream).await;
    for (encoding, bomb) in bombs() {
        let answer = kit::request("POST", &rig.proxy.url(CHAT), &[("content-encoding", encoding)], bomb.clone()).await;
        let seen = upstream.last();
        assert!(answer.status == 200 && seen.body == bomb && seen.headers["content-encoding"] == encoding);
    }
    assert_eq!(rig.uninspected("too_large").await, 2);
    rig.assert_unharmed().await;
}

#[tokio::test]
async fn compression_bomb_in_a_reply_is_relayed_as_it_came() {
    for (encoding, bomb) in bombs() {
        let body = bomb.clone();
        let upstream = Upstream::new(move |_| reply(200, &[("content-encoding", encoding)], body.clone())).await;
        let rig = Rig::new(&upstream).await;
        let answer = Answer::read(Agent::chat(&rig.proxy).send().await).await;
        assert!(answer.complete && answer.body == bomb && answer.header("content-encoding") == Some(encoding));
        assert_eq!(rig.uninspected("encoding").await, 1);
        rig.assert_unharmed().await;
    }
}

#[tokio::test]
async fn compression_bomb_in_a_stream_whose_head_has_left_aborts_it() {
    let [_, (encoding, bomb)] = bombs();
    let upstream = Upstream::new(move |_| {
        let (feed, mut reply) = kit::Feed::open();
        reply.headers_mut().insert("content-encoding", encoding.parse().unwrap());
        feed.send(bomb.clone());
        reply
    });
    let rig = Rig::new(&upstream.await).await;
    let answer = Answer::read(Agent::new(&rig.proxy, Api::Chat, true).send().await).await;
    assert_eq!((answer.complete, answer.body.len()), (false, 0));
    rig.proxy.logs("expands past the inspection limit", 1).await;
    rig.assert_unharmed().await;
}

#[tokio::test]
async fn request_that_is_one_endless_line_flows_to_the_upstream() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let rig = Rig::of(Rig::launch(&format!("http://{}", listener.local_addr().unwrap()), "").start()).await;
    let mut client = RawClient::connect(rig.proxy.address).await;
    client.write(format!("POST {CHAT} HTTP/1.1\r\nhost: test\r\ntransfer-encoding: chunked\r\n\r\nffffffff\r\n")).await;
    client.write(format!(r#"{{"messages":["{}"#, "a".repeat(LIMIT))).await;
    let mut upstream = RawClient::from(listener.accept().await.unwrap().0);
    upstream.read_until("aaa").await;
    client.write("!").await;
    upstream.read_until("!").await;
    assert_eq!(rig.uninspected("too_large").await, 1);
    drop(client);
    assert!(!upstream.read_to_close().await.ends_with("0\r\n\r\n"), "half a request looked whole");
    rig.assert_unharmed().await;
}

#[tokio::test]
async fn endless_line_or_events_flow_on_even_where_the_reply_was_to_be_held() {
    let empty = Say::text("").events(Api::Chat, 1).remove(0);
    for (opening, repeated) in [("data: ", "a"), ("", "\n"), ("", ": wait\n\n"), ("", &empty)] {
        let repeated = repeated.repeat(4096 / repeated.len());
        let rig = Rig::new(&endless(opening.to_owned(), repeated.clone()).await).await;
        for repeats in [0, 5] {
            let mut body = Agent::new(&rig.proxy, Api::Chat, true).after_repeats(repeats).send().await.into_body();
            let (expected, mut got) = (opening.to_owned() + &repeated.repeat(64), Vec::new());
            while got.len() < expected.len() {
                got.extend(body.frame().await.unwrap().unwrap().into_data().unwrap());
            }
            assert!(got.starts_with(expected.as_bytes()), "{opening:?} after {repeats} repeats");
        }
        rig.assert_unharmed().await;
    }
}

#[tokio::test]
async fn client_that_never_reads_an_endless_stream_is_dropped() {
    let upstream = endless("data: ".to_owned(), "a".repeat(LIMIT)).await;
    let rig = Rig::of(Rig::launch(&upstream.url(), "server.body_timeout = '500ms'").start()).await;
    let body = Agent::new(&rig.proxy, Api::Chat, true).body().to_string();
    let _client = RawClient::post(rig.proxy.address, CHAT, &body).await;
    rig.proxy.metric_becomes("loopfuse_requests_total", &[("outcome", "client_left")], 1).await;
    rig.assert_unharmed().await;
}

#[tokio::test]
async fn oversized_head_is_refused_on_both_ports() {
    let upstream = indifferent().await;
    let rig = Rig::new(&upstream).await;
    let heads = [
        format!("GET / HTTP/1.1\r\nx-big: {}\r\n\r\n", "a".repeat(1 << 20)),
        format!("GET / HTTP/1.1\r\n{}\r\n", "x-many: a\r\n".repeat(101)),
        format!("GET /{}", "a".repeat(1 << 20)),
    ];
    for address in [rig.proxy.address, rig.proxy.admin] {
        for head in &heads {
            let mut client = RawClient::connect(address).await;
            // The refusal may come before all is written.
            let _ = client.stream.write_all(head.as_bytes()).await;
            assert_eq!(client.read_to_close().await.get(..12), Some("HTTP/1.1 431"), "{}", &head[..24]);
        }
    }
    assert_eq!(upstream.connections(), 0);
    rig.assert_unharmed().await;
}

#[tokio::test]
async fn upstreams_oversized_head_gives_a_502() {
    let big = "a".repeat(1 << 20);
    let upstream = Upstream::new(move |seen| match seen.number {
        1 => reply(200, &[("x-big", &big)], ""),
        _ => reply(200, &[("x-many", "a"); 101], ""),
    });
    let rig = Rig::new(&upstream.await).await;
    for _ in 0..2 {
        let answer = Agent::chat(&rig.proxy).ask().await.answer;
        assert!(answer.status == 502 && answer.text().contains("head is too large"), "{}", answer.text());
    }
    rig.assert_unharmed().await;
}

#[tokio::test]
async fn running_out_of_descriptors_is_survived() {
    let upstream = Upstream::new(|seen| match seen.method.as_str() {
        "GET" => reply(200, &[("connection", "close")], "{}"),
        _ => seen.answer(&Say::run("make")),
    });
    let upstream = upstream.await;
    let launch = Rig::launch(&upstream.url(), "server.workers = 1");
    let (serve, mut limited) = (launch.command(), Command::new("/bin/sh"));
    limited.env_clear().envs(serve.get_envs().filter_map(|(name, value)| Some((name, value?))));
    limited.args(["-c", r#"ulimit -n 48 && exec "$0" "$@""#]).arg(serve.get_program()).args(serve.get_args());
    let rig = Rig::of(launch.start_with(limited)).await;

    let mut crowd = Vec::new();
    for _ in 0..64 {
        crowd.push(RawClient::connect(rig.proxy.address).await);
    }
    eventually("descriptors run out", async || rig.proxy.log().contains("Too many open files")).await;
    let mut probe = RawClient::connect(rig.proxy.admin).await;
    probe.write("GET /readyz HTTP/1.1\r\nhost: test\r\nconnection: close\r\n\r\n").await;
    eventually("a connected client is told why it cannot be served", async || {
        crowd[0].read.clear();
        crowd[0].write("GET /v1/models HTTP/1.1\r\nhost: test\r\n\r\n").await;
        let answer = crowd[0].read_until("}").await;
        answer.starts_with("HTTP/1.1 502") && answer.contains("Too many open files")
    })
    .await;

    drop(crowd);
    assert!(probe.read_to_close().await.starts_with("HTTP/1.1 200"));
    rig.assert_unharmed().await;
    assert_eq!(Agent::chat(&rig.proxy).run().await, Ending::Halted);
}
