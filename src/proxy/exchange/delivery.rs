//! Gives up a reply that its client has stopped taking.
//!
//! hyper does not poll a body for which the client has no room, so the body cannot notice a stall or an emergency stop
//! itself. The task that serves it does: an HTTP/1.1 connection, or one HTTP/2 stream. Ending that task drops the body,
//! which closes the upstream call and frees its memory.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use tokio::time::Instant;

use super::body::Body;
use super::failure::Failure;
use super::idle::OpenRequest;
use super::watchdog::ExchangeStop;

/// The most that hyper is given at once, so that a slow client can be told from one that takes nothing.
const PIECE_BYTES: usize = 64 << 10;
/// How long a stalled client is waited for under an emergency stop, and how often that is looked at.
const GRACE: Duration = Duration::from_secs(1);

tokio::task_local! {
    static DELIVERY: RefCell<Delivery>;
}

/// The reply that the current task is serving.
#[derive(Default)]
struct Delivery {
    /// When hyper took the last piece, unless it has asked for the next.
    waiting_since: Option<Instant>,
    stop: Option<ExchangeStop>,
}

impl Delivery {
    fn is_hopeless(&self, patience: Duration) -> bool {
        let waited = self.waiting_since.map(|since| since.elapsed()).unwrap_or_default();
        waited >= patience || waited >= GRACE && self.stop.as_ref().is_some_and(ExchangeStop::is_stopped)
    }
}

fn update(change: impl FnOnce(&mut Delivery)) {
    // Outside of `supervise` there is nothing to tell.
    let _ = DELIVERY.try_with(|delivery| change(&mut delivery.borrow_mut()));
}

/// Says which stops apply to the reply that the current task is about to serve.
pub fn end_on(stop: ExchangeStop) {
    update(|delivery| delivery.stop = Some(stop));
}

/// Runs `serving`, until it ends or a client has taken nothing of a reply for `patience`.
pub async fn supervise(serving: impl Future, patience: Duration) {
    let (mut serving, mut timer) = (pin!(serving), pin!(tokio::time::sleep(patience)));
    let supervised = poll_fn(|context| {
        if serving.as_mut().poll(context).is_ready() {
            return Poll::Ready(());
        }
        while DELIVERY.with(|delivery| delivery.borrow().waiting_since.is_some()) {
            if DELIVERY.with(|delivery| delivery.borrow().is_hopeless(patience)) {
                return Poll::Ready(());
            }
            timer.as_mut().reset(Instant::now() + GRACE.min(patience));
            ready!(timer.as_mut().poll(context));
        }
        Poll::Pending
    });
    DELIVERY.scope(RefCell::default(), supervised).await;
}

/// Runs each HTTP/2 stream under supervision, with this patience.
#[derive(Clone, Copy)]
pub struct Supervisor(pub Duration);

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for Supervisor {
    fn execute(&self, stream: F) {
        tokio::spawn(supervise(Box::pin(stream), self.0));
    }
}

/// A reply's body, which tells its task when it waits for the client.
pub struct Delivered {
    body: Body,
    /// What is left of a frame that was too large.
    rest: Bytes,
    _open: OpenRequest,
}

impl Delivered {
    pub fn new(body: Body, open: OpenRequest) -> Self {
        Self { body, rest: Bytes::new(), _open: open }
    }

    fn next_frame(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        if self.rest.is_empty() {
            match ready!(hyper::body::Body::poll_frame(Pin::new(&mut self.body), context)) {
                Some(Ok(frame)) if frame.is_data() => self.rest = frame.into_data().unwrap_or_default(),
                other => return Poll::Ready(other),
            }
        }
        let piece = self.rest.split_to(self.rest.len().min(PIECE_BYTES));
        Poll::Ready(Some(Ok(Frame::data(piece))))
    }
}

impl hyper::body::Body for Delivered {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let frame = self.next_frame(context);
        update(|delivery| delivery.waiting_since = frame.is_ready().then(Instant::now));
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let exact = self.body.size_hint().exact();
        exact.map(|bytes| SizeHint::with_exact(bytes + self.rest.len() as u64)).unwrap_or_default()
    }
}

impl Drop for Delivered {
    fn drop(&mut self) {
        update(|delivery| *delivery = Delivery::default());
    }
}
