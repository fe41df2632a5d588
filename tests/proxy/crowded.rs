//! While much is buffered, open streams give up memory and lose nothing else.

use http_body_util::BodyExt;
use rustix::process::Signal;
use serde_json::json;

use crate::kit::{Agent, Answer, Api, Proxy, Say, Upstream, eventually};

/// Any one of these requests takes more than a sixteenth of this.
const CROWDED: &str = "limits.buffered_bytes = '400KiB'";

#[tokio::test]
async fn open_stream_holds_its_request_compressed_and_can_still_tell_a_copy_from_a_runaway() {
    let file = "All work and no play makes a dull agent.\n".repeat(2000);
    for (said, cut) in [(file[..8000].to_owned(), false), ("Round and round it goes. ".repeat(300), true)] {
        let (upstream, mut feeds) = Upstream::streaming().await;
        let proxy = Proxy::with(&upstream, CROWDED);
        let mut agent = Agent::new(&proxy, Api::Chat, true).field("tools", json!(null));
        let reply = agent.tell(&file).send().await;
        let feed = feeds.recv().await.unwrap();
        feed.send(Say::text("Here: ").events(Api::Chat, 1)[..2].concat());
        eventually("the request shrinks", async || {
            (1..1000).contains(&proxy.metric("loopfuse_buffered_bytes", &[]).await)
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
