//! As memory fills up, requests give up being asked again, and never their verdict.

use futures_util::future::join_all;
use http_body_util::BodyExt;
use rustix::process::Signal;
use serde_json::json;
use tokio::net::TcpListener;

use crate::kit::{Agent, Answer, Api, Ending, Launch, Proxy, RawClient, Say, Upstream, eventually};

/// Five eighths of this are for requests. One of 80 KB takes over a quarter of those, and one of 200 KB over 3 quarters.
const CROWDED: &str = "limits.buffered_bytes = '400KiB'";
const BUFFERED: &str = "loopfuse_buffered_bytes";

fn padded(agent: Agent, bytes: usize) -> Agent {
    agent.field("padding", json!("x".repeat(bytes)))
}

#[tokio::test]
async fn requests_that_wait_for_a_reply_do_not_crowd_out_the_verdict_on_others() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = Launch::new(&format!("http://{}", listener.local_addr().unwrap()), CROWDED).start();
    let body = padded(Agent::chat(&proxy), 80_000).field("zzz", json!("the end")).body().to_string();
    let mut waiting = Vec::new();
    for _ in 0..20 {
        let client = RawClient::post(proxy.address, Api::Chat.target(false), &body).await;
        let mut upstream = RawClient::from(listener.accept().await.unwrap().0);
        upstream.read_until("the end").await;
        waiting.push((client, upstream));
    }
    assert_eq!(padded(Agent::chat(&proxy), 80_000).after_repeats(8).ask().await.action(), "halt");
    assert_eq!(proxy.metric("loopfuse_requests_not_kept_total", &[]).await, 19);
    proxy.logs("limits.buffered_bytes is running out", 1).await;
}

#[tokio::test]
async fn requests_that_arrive_together_take_turns_and_are_all_judged() {
    let proxy = Proxy::with(&Upstream::model(|_| Say::run("ls")).await, CROWDED);
    let body = padded(Agent::chat(&proxy), 200_000).after_repeats(3).body().to_string();
    let packed = zstd::encode_all(body.as_bytes(), 1).unwrap();
    let send = async |number| {
        let (encoding, body) =
            if number % 2 == 0 { ("zstd", packed.clone()) } else { ("identity", body.clone().into()) };
        crate::kit::request("POST", &proxy.url(Api::Chat.target(false)), &[("content-encoding", encoding)], body).await
    };
    let answers = join_all((0..40).map(send)).await;
    assert!(answers.iter().all(|answer| answer.header("x-loopfuse-action") == Some("warn")));
    proxy.metric_becomes(BUFFERED, &[], 0).await;
}

#[tokio::test]
async fn sender_that_stalls_gives_back_the_room_that_it_has_not_filled() {
    let proxy = Proxy::with(&Upstream::stuck().await, CROWDED);
    let mut slow = RawClient::connect(proxy.address).await;
    slow.write("POST /v1/chat/completions HTTP/1.1\r\nhost: test\r\ncontent-length: 250000\r\n\r\n").await;
    slow.write("{").await;
    eventually("it has begun", async || proxy.metric(BUFFERED, &[]).await > 0).await;
    assert_eq!(padded(Agent::chat(&proxy), 80_000).after_repeats(8).ask().await.action(), "halt");
}

#[tokio::test]
async fn loop_that_cannot_be_asked_again_gets_its_notes_and_is_halted_by_count() {
    let upstream = Upstream::stuck().await;
    let proxy = Proxy::with(&upstream, CROWDED);
    let mut agent = padded(Agent::chat(&proxy), 200_000);
    assert_eq!(agent.run().await, Ending::Halted);
    assert_eq!(agent.actions(), "- - - warn warn redirect redirect redirect halt");
    assert_eq!((upstream.calls(), upstream.last().notes()), (8, 1), "the first note goes with the rewound steps");
}

#[tokio::test]
async fn reply_counts_towards_the_limit_in_both_modes_and_flows_on_past_it() {
    let words = (0..60_000).map(|number| format!("w{number} ")).collect::<Vec<_>>().concat();
    for (mode, stream) in [("enforce", false), ("enforce", true), ("observe", false), ("observe", true)] {
        let say = Say::text(&words);
        let sent = if stream { say.events(Api::Chat, 1).concat() } else { say.body(Api::Chat, 1).to_string() };
        let (upstream, mut feeds) = Upstream::streaming().await;
        let proxy = Proxy::with(&upstream, &format!("{CROWDED}\nmode = '{mode}'"));
        let agent = Agent::new(&proxy, Api::Chat, stream);
        let model = async {
            let feed = feeds.recv().await.unwrap();
            let (start, rest) = sent.split_at(sent.len() / 8);
            feed.send(start.to_owned());
            eventually("the reply is counted", async || proxy.metric(BUFFERED, &[]).await > 30_000).await;
            feed.send(rest.to_owned());
        };
        let (answer, ()) = tokio::join!(async { Answer::read(agent.send().await).await }, model);
        assert!(answer.complete && answer.text() == sent, "{mode} {stream}");
        assert_eq!(proxy.metric("loopfuse_uninspected_total", &[("reason", "reply")]).await, 1, "{mode} {stream}");
        proxy.logs("replies are relayed without inspection", 1).await;
    }
}

#[tokio::test]
async fn open_stream_frees_its_request_and_can_still_tell_a_copy_from_a_runaway() {
    let file = "All work and no play makes a dull agent.\n".repeat(2000);
    for (said, cut) in [(file[..8000].to_owned(), false), ("Round and round it goes. ".repeat(300), true)] {
        let (upstream, mut feeds) = Upstream::streaming().await;
        let proxy = Proxy::with(&upstream, CROWDED);
        let mut agent = Agent::new(&proxy, Api::Chat, true).field("tools", json!(null));
        let reply = agent.tell(&file).send().await;
        let feed = feeds.recv().await.unwrap();
        feed.send(Say::text("Here: ").events(Api::Chat, 1)[..2].concat());
        eventually("the request shrinks", async || {
            (1..2000).contains(&proxy.metric("loopfuse_buffered_bytes", &[]).await)
        })
        .await;
        feed.send(Say::text(&said).events(Api::Chat, 1).concat());
        drop(feed);
        assert_eq!(Answer::read(reply).await.text().contains("[loopfuse]"), cut);
    }
}

#[tokio::test]
async fn checkpoint_keeps_its_request_while_turning_checkpoints_off_waits_for_a_restart() {
    let (upstream, mut feeds) = Upstream::streaming().await;
    let proxy = Proxy::with(&upstream, &format!("{CROWDED}\ncheckpoints.enabled = true"));
    std::fs::write(proxy.launch.config_file(), CROWDED).unwrap();
    proxy.signal(Signal::HUP);
    eventually("the reload", async || proxy.log().contains("need a restart")).await;

    let mut agent = Agent::new(&proxy, Api::Chat, true).header("x-loopfuse-session", "run");
    let reply = agent.tell(&"A line of the task.\n".repeat(4000)).send().await;
    let feed = feeds.recv().await.unwrap();
    feed.send(Say::text("Done.").events(Api::Chat, 1)[..2].concat());
    let mut body = reply.into_body();
    body.frame().await.unwrap().unwrap();
    feed.send(Say::text("Done.").events(Api::Chat, 1)[2..].concat());
    drop(feed);
    body.collect().await.unwrap();

    let saved = async || proxy.api("/api/checkpoints/run/request", None).await;
    eventually("the checkpoint", async || saved().await.status == 200).await;
    let sent = agent.body().to_string();
    assert!(saved().await.text() == sent, "the checkpoint lost its request");
}
