//! While much is buffered, open streams give up memory and lose nothing else.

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
