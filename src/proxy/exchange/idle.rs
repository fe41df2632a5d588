//! Tells when an HTTP/2 connection has had no request for a while. hyper has such a timer only for HTTP/1.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::Version;
use tokio::time::Instant;

use crate::policy::lock;

/// The requests of one connection.
#[derive(Clone, Default)]
pub struct Requests(Arc<Mutex<Use>>);

#[derive(Default)]
struct Use {
    open: usize,
    last_ended: Option<Instant>,
    is_http1: bool,
}

/// Keeps a connection from being idle until it is dropped.
pub struct OpenRequest(Requests);

impl Requests {
    pub fn open(&self, version: Version) -> OpenRequest {
        let mut used = lock(&self.0);
        used.open += 1;
        used.is_http1 = version < Version::HTTP_2;
        OpenRequest(self.clone())
    }

    /// Completes when no request has been open for `limit`.
    pub async fn idle_for(&self, limit: Duration) {
        let mut wait = limit;
        while !wait.is_zero() {
            tokio::time::sleep(wait).await;
            let used = lock(&self.0);
            let idle = used.last_ended.map_or(limit, |ended| ended.elapsed());
            wait = if used.open > 0 || used.is_http1 { limit } else { limit.saturating_sub(idle) };
        }
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        let mut used = lock(&self.0.0);
        used.open -= 1;
        used.last_ended = Some(Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn idle_time_counts_from_the_end_of_the_last_request() {
        let (requests, began) = (Requests::default(), Instant::now());
        let open = requests.open(Version::HTTP_2);
        let long_request = async move {
            tokio::time::sleep(Duration::from_secs(25)).await;
            drop(open);
        };
        tokio::join!(requests.idle_for(Duration::from_secs(10)), long_request);
        assert_eq!(began.elapsed(), Duration::from_secs(35));
    }
}
