//! A marked key and marked text go down every path, and come out nowhere but at the upstream and the client.

use std::path::Path;

use rustix::process::Signal;
use serde_json::json;
use tokio::net::TcpSocket;

use crate::kit::{self, Agent, Answer, Api, Ending, Feed, Item, Launch, Proxy, RawClient, Say, Seen, Upstream, reply};
use crate::replicas::Redis;
use crate::webhooks::webhook;

/// What the key and every text contain.
const MARK: &str = "quokka";
const KEY: &str = "sk-quokka-key";

/// A model that behaves as its task tells it to.
async fn upstream() -> Upstream {
    let call = || Say::text("Trying quokka.").and_call("bash", json!({"command": "make quokka"}));
    let refusal = |status| kit::json_reply(status, &json!({"error": {"message": format!("{KEY} sent a quokka")}}));
    Upstream::new(move |seen: &Seen| {
        let asks = |word: &str| seen.text().contains(&format!("quokka {word}"));
        match () {
            () if seen.headers.contains_key("upgrade") => {
                reply(101, &[("connection", "upgrade"), ("upgrade", "websocket")], "")
            }
            () if asks("finish") => seen.answer(&Say::text("The quokka is done.")),
            () if asks("loop") => seen.answer(&call()),
            () if asks("hush") => seen.answer(&Say::text("")),
            () if asks("ramble") => seen.answer(&Say::text(&"The quokka goes round. ".repeat(300))),
            () if asks("flood") => seen.answer(&Say { calls: vec![call().calls.remove(0); 12], ..call() }),
            () if asks("object") && seen.notes() == 0 => seen.answer(&call()),
            () if asks("garble") => reply(200, &[], "data: {quokka\n\n"),
            () if asks("corrupt") => reply(200, &[("content-encoding", "gzip")], "a quokka is no gzip"),
            () if asks("break") => {
                let (feed, reply) = Feed::open();
                feed.send("data: {\"quokka");
                feed.abort();
                reply
            }
            () => refusal(400),
        }
    })
    .await
}

fn agent(proxy: &Proxy, api: Api, stream: bool, order: &str) -> Agent {
    let mut agent = Agent::new(proxy, api, stream).tool(|_| "error: no rule for quokka".to_owned());
    agent.history = vec![Item::User(format!("Please quokka {order}, in {api:?} with streaming {stream}."))];
    agent.header("authorization", &format!("Bearer {KEY}")).header("cookie", KEY)
}

/// Sends `body` with the key in the query, and waits for the connection's end, however it comes.
async fn post(proxy: &Proxy, target: &str, headers: &str, body: &str) -> String {
    let target = format!("{target}{}key={KEY}", if target.contains('?') { '&' } else { '?' });
    let mut client = RawClient::connect(proxy.address).await;
    let length = body.len();
    let head = format!("POST {target} HTTP/1.1\r\nhost: test\r\nconnection: close\r\ncontent-length: {length}\r\n");
    client.write(format!("{head}{headers}\r\n{body}")).await;
    client.read_to_close().await
}

async fn send_conversations(proxy: &Proxy) {
    for (api, stream) in kit::every_form() {
        assert_eq!(agent(proxy, api, stream, "loop").run().await, Ending::Halted);
        let mut objected_to = agent(proxy, api, stream, "object");
        for _ in 0..4 {
            objected_to.step().await;
        }
        for order in ["finish", "hush", "ramble", "flood", "garble", "corrupt", "break", "refuse"] {
            post(proxy, api.target(stream), "", &agent(proxy, api, stream, order).body().to_string()).await;
        }
    }
    for link in ["previous_response_id", "conversation"] {
        let mut chain = agent(proxy, Api::Responses, false, "loop").tool(|_| "quokka loop failed".to_owned());
        chain.fields = vec![("store", json!(true)), ("conversation", json!((link == "conversation").then_some("c1")))];
        for _ in 0..4 {
            let id = chain.step().await.answer.json()["id"].clone();
            chain.history.drain(..chain.history.len() - 1);
            chain.fields.extend((link != "conversation").then_some((link, id)));
        }
        assert_eq!(chain.actions(), "- - - warn", "{link}");
    }
}

async fn send_the_rest(proxy: &Proxy) {
    let (chat, header) = (Api::Chat.target(false), format!("x-api-key: {KEY}\r\n"));
    post(proxy, chat, &header, r#"{"messages": [{"role": "user", "content": "quokka"#).await;
    post(proxy, chat, &header, r#"{"messages": "quokka"}"#).await;
    post(proxy, chat, "content-encoding: gzip\r\n", "a quokka is no gzip").await;
    post(proxy, chat, &format!("x-api-key {KEY}\r\n"), "").await;
    post(proxy, "/v1/embeddings", &header, r#"{"input": "quokka"}"#).await;
    assert!(post(proxy, "/dead/v1/messages", &header, r#"{"messages": ["quokka"]}"#).await.starts_with("HTTP/1.1 502"));

    let mut tunnel = RawClient::connect(proxy.address).await;
    let upgrade = "host: test\r\nconnection: upgrade\r\nupgrade: websocket\r\n";
    tunnel.write(format!("GET /v1/realtime?key={KEY} HTTP/1.1\r\n{upgrade}{header}\r\n")).await;
    tunnel.read_until("HTTP/1.1 101").await;
    tunnel.write(MARK).await;

    kit::request("GET", &proxy.admin_url(&format!("/api/status?key={KEY}")), &[("x-admin-secret", KEY)], "").await;
    proxy.api("/api/emergency-stop", Some(json!({"active": true}))).await;
    assert_eq!(Answer::read(agent(proxy, Api::Chat, false, "loop").send().await).await.status, 503);
}

/// Runs all the traffic, and gives everything that the proxy kept or told of it, each with its name.
async fn traces(config: &str) -> Vec<(String, String)> {
    let dead = TcpSocket::new_v4().unwrap();
    dead.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let (upstream, receiver) = (upstream().await, Upstream::new(|_| reply(204, &[], "")).await);
    let routes = format!(
        "upstreams.dead = 'http://{}'\nroutes = [{{ prefix = '/dead', upstream = 'dead' }}]\n",
        dead.local_addr().unwrap()
    );
    let mut proxy = Launch::new(&upstream.url(), &format!("{config}\n{routes}{}", webhook(&receiver))).start();
    send_conversations(&proxy).await;
    send_the_rest(&proxy).await;

    for outcome in ["ok", "warned", "halted", "cut", "upstream_error", "proxy_error", "stopped"] {
        assert!(proxy.metric("loopfuse_requests_total", &[("outcome", outcome)]).await > 0, "no request was {outcome}");
    }
    let mut traces = vec![("the metrics".to_owned(), proxy.metrics().await)];
    for target in ["/api/status", "/api/incidents?limit=1000", "/api/checkpoints"] {
        traces.push((target.to_owned(), proxy.api(target, None).await.text()));
    }
    proxy.signal(Signal::TERM);
    proxy.exit().await;
    assert!(proxy.log().contains("loop detected") && receiver.calls() > 0 && traces[2].1.contains("redirect"));
    traces.extend(receiver.seen().iter().map(|seen| ("a webhook".to_owned(), format!("{seen:?}"))));
    read_files(proxy.launch.home(), &mut traces);
    assert!(holding(&traces, "\"first_step\"").iter().any(|name| name.contains("record.sqlite")));
    traces
}

/// The home folder holds the log as well as the state.
fn read_files(folder: &Path, traces: &mut Vec<(String, String)>) {
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            read_files(&path, traces);
        } else {
            let bytes = std::fs::read(&path).unwrap();
            let text = String::from_utf8_lossy(&bytes).into_owned();
            traces.push((path.display().to_string(), text));
        }
    }
}

fn holding<'a>(traces: &'a [(String, String)], marker: &str) -> Vec<&'a str> {
    traces.iter().filter(|(_, text)| text.contains(marker)).map(|(name, _)| name.as_str()).collect()
}

#[tokio::test]
async fn no_key_or_text_is_kept_or_told_even_at_the_most_talkative_log_level() {
    for config in ["", "log = { level = 'trace', format = 'json' }"] {
        assert_eq!(holding(&traces(config).await, MARK), [""; 0], "{config}");
    }
}

/// This also shows that the search finds what is there.
#[tokio::test]
async fn checkpoints_alone_hold_text_and_they_hold_no_key() {
    let traces = traces("checkpoints.enabled = true").await;
    let with_text = holding(&traces, MARK);
    assert!(!with_text.is_empty() && with_text.iter().all(|name| name.ends_with(".checkpoints")), "{with_text:?}");
    assert_eq!(holding(&traces, KEY), [""; 0]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn no_key_or_text_reaches_redis() {
    let redis = Redis::plain().await;
    let mut traces = traces(&redis.settings()).await;
    let stored = redis.contents();
    assert!(["incident:", "events:", "usage:"].iter().all(|key| stored.contains(&format!("loopfuse:v2:{key}"))));
    traces.push(("Redis".to_owned(), stored));
    assert_eq!(holding(&traces, MARK), [""; 0]);
}

#[tokio::test]
async fn arguments_in_a_tools_name_are_not_reported() {
    let names = ["bash psql -W quokka", "bash{\"command\":\"quokka\"}", "bash<arg>quokka", "redis://:quokka"];
    // One call is found by the detectors or the burst rule, and twelve by the flood guard.
    for (config, copies) in [("", 1), ("burst.enabled = true", 1), ("", 12)] {
        let upstream = Upstream::model(move |seen| {
            let name = names[usize::from(seen.text().contains('!')) + 2 * usize::from(seen.streams())];
            (0..copies).fold(Say::default(), |say, _| say.and_call(name, json!({})))
        })
        .await;
        let proxy = Proxy::with(&upstream, config);
        for (task, stream) in [("Go.", false), ("Go!", false), ("Go.", true), ("Go!", true)] {
            assert_eq!(Agent::new(&proxy, Api::Chat, stream).tell(task).run().await, Ending::Halted);
        }
        kit::eventually("the log names the tool", async || proxy.log().contains("(garbled)")).await;
        for report in [proxy.metrics().await, proxy.api("/api/incidents", None).await.text(), proxy.log()] {
            assert!(report.contains("(garbled)") && !report.contains(MARK), "{report}");
        }
    }
}
