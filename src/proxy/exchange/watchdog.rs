//! Ends any wait when the emergency stop comes on or the upstream stays silent too long.

use std::future::{Future, poll_fn};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body_util::BodyExt;
use hyper::body::{Frame, Incoming};
use tokio::sync::watch;
use tokio::time::{Instant, Sleep};

use super::failure::{Failure, causes};
use crate::policy::Policy;
use crate::store::Stops;

/// Watches over one exchange. Its timer and its subscription last, so that a stream's events do not pay for them.
pub struct Watchdog {
    stop: Option<BoxFuture<'static, ()>>,
    idle: Pin<Box<Sleep>>,
    idle_limit: Duration,
}

/// The emergency stops, as they concern one exchange.
#[derive(Clone)]
pub struct ExchangeStop {
    pub stops: watch::Receiver<Stops>,
    pub policy: Arc<Policy>,
    /// The policies that may match too, where the request hides its model. A stop never fails open.
    pub possible: Vec<String>,
}

impl ExchangeStop {
    pub fn is_stopped(&self) -> bool {
        let stops = self.stops.borrow();
        self.policy.members.iter().chain(&self.possible).any(|name| stops.covers(Some(name)))
    }

    /// Completes when a stop applies.
    pub async fn stopped(mut self) {
        while !self.is_stopped() {
            if self.stops.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }
}

impl Watchdog {
    pub fn new(stop: ExchangeStop, idle_limit: Duration) -> Self {
        Self { stop: Some(Box::pin(stop.stopped())), idle: Box::pin(tokio::time::sleep(idle_limit)), idle_limit }
    }

    /// Waits for `work`. The stop is looked at first, so that a fast stream cannot outrun it.
    pub async fn wait<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let mut work = pin!(work);
        let mut timing = false;
        poll_fn(|context| {
            if self.stop.as_mut().is_none_or(|stop| stop.as_mut().poll(context).is_ready()) {
                self.stop = None;
                return Poll::Ready(Err(Failure::Stopped));
            }
            if let Poll::Ready(done) = work.as_mut().poll(context) {
                return Poll::Ready(Ok(done));
            }
            if !std::mem::replace(&mut timing, true) {
                self.idle.as_mut().reset(Instant::now() + self.idle_limit);
            }
            self.idle.as_mut().poll(context).map(|()| Err(Failure::Silent(self.idle_limit)))
        })
        .await
    }

    /// The next frame of an upstream's reply.
    pub async fn frame(&mut self, body: &mut Incoming) -> Result<Option<Frame<Bytes>>, Failure> {
        self.wait(body.frame()).await?.transpose().map_err(|error| Failure::Broken(causes(&error)))
    }
}
