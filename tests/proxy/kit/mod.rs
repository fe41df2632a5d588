//! The test kit: a proxy, an upstream with a scripted model, and an agent that speaks every API.

mod agent;
mod dialect;
mod http;
mod model;
mod proxy;
mod upstream;

use std::time::Duration;

pub use self::agent::{Agent, Ending, Heard};
pub use self::dialect::{Api, Item};
pub use self::http::{Answer, RawClient, get, post, request, send};
pub use self::model::{Call, Say};
pub use self::proxy::{Launch, Proxy};
pub use self::upstream::{Feed, Seen, Upstream, json_reply, reply};

/// How long a test waits for something that must happen, before it fails in place of hanging.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Waits until `done` is true.
pub async fn eventually(what: &str, mut done: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !done().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.unwrap_or_else(|_| panic!("never happened: {what}"));
}

/// Every API, plain and streamed.
pub fn every_form() -> impl Iterator<Item = (Api, bool)> {
    Api::ALL.into_iter().flat_map(|api| [(api, false), (api, true)])
}
