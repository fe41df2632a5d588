//! Relays what is not inspected: other endpoints, unreadable bodies and the upstream's errors.

use bytes::Bytes;
use futures_util::stream::{self, StreamExt};
use http::Response;
use hyper::body::{Body as _, Frame, Incoming};

use super::body::{self, Body};
use super::coding::Decoder;
use super::exchange::Exchange;
use super::failure::Failure;
use super::forward::{self, Outgoing};
use super::watchdog::Watchdog;
use super::{headers, respond};
use crate::telemetry::Outcome;

/// The most that is read of an error, to learn what was refused.
const ERROR_BYTES: usize = 64 << 10;

/// An upstream's reply, of which `seen` has been read already.
pub struct Unwatched {
    pub reply: Response<Incoming>,
    pub seen: Vec<Bytes>,
}

impl From<Response<Incoming>> for Unwatched {
    fn from(reply: Response<Incoming>) -> Self {
        Self { reply, seen: Vec::new() }
    }
}

impl Unwatched {
    /// The start of an error's body, decoded. Every byte can still be passed on.
    pub async fn read_error(&mut self, watchdog: &mut Watchdog) -> Result<Bytes, Failure> {
        let mut length: usize = self.seen.iter().map(Bytes::len).sum();
        while length < ERROR_BYTES
            && let Some(frame) = watchdog.frame(self.reply.body_mut()).await?
        {
            let piece = frame.into_data().unwrap_or_default();
            length += piece.len();
            self.seen.push(piece);
        }
        let bytes = Bytes::from(self.seen.concat());
        Ok(match Decoder::of(self.reply.headers(), ERROR_BYTES) {
            Ok(Some(mut decoder)) => decoder.decode(&bytes).unwrap_or_default(),
            _ => bytes,
        })
    }
}

/// Forwards a request as it is, and relays the reply.
pub async fn relay(mut exchange: Exchange, body: Body) -> Response<Body> {
    let mut watchdog = exchange.watchdog();
    match forward::send(&exchange, &mut watchdog, Outgoing::new(&exchange, body)).await {
        Ok(reply) => pass(exchange, watchdog, reply.into()),
        Err(failure) => respond::failure(&mut exchange, &failure),
    }
}

/// Passes a reply on as it arrives.
pub fn pass(mut exchange: Exchange, watchdog: Watchdog, Unwatched { reply, seen }: Unwatched) -> Response<Body> {
    let (mut head, incoming) = reply.into_parts();
    head.headers = headers::for_client(&head.headers);
    head.version = exchange.head.version;
    let outcome = if head.status.as_u16() < 400 { Outcome::Ok } else { Outcome::UpstreamError };
    if incoming.is_end_stream() {
        exchange.count(outcome);
        return Response::from_parts(head, body::full(seen.concat()));
    }
    let rest = stream::try_unfold(Box::new((exchange, watchdog, incoming)), move |mut state| async move {
        let (exchange, watchdog, incoming) = &mut *state;
        match watchdog.frame(incoming).await {
            Ok(frame) => {
                // A body of known length is not asked for its end.
                if frame.is_none() || incoming.is_end_stream() {
                    exchange.count(outcome);
                }
                Ok(frame.map(|frame| (frame, state)))
            }
            Err(failure) => Err(abort(exchange, failure).await),
        }
    });
    Response::from_parts(head, body::streamed(stream::iter(seen).map(|bytes| Ok(Frame::data(bytes))).chain(rest)))
}

/// Counts a reply that breaks off. A body's error discards what is still unsent, so that is given its turn first.
pub async fn abort(exchange: &mut Exchange, failure: Failure) -> Failure {
    exchange.fail(&failure);
    tokio::task::yield_now().await;
    failure
}
