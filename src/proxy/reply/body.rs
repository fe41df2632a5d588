//! The body of every inspected reply: keep-alives while the answer is open, then the reply's bytes to their end.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream;
use http::Response;
use http::response::Parts;
use hyper::body::Frame;
use tokio::time::timeout;

use super::attempt::{Attempt, Piece};
use super::steer::{Answer, Steering};
use super::{own, record, relay};
use crate::engine::Received;
use crate::policy::{BYTES_PER_TOKEN, contain};
use crate::proxy::exchange::{Body, Failure, Watchdog, body, headers};
use crate::proxy::request::{JudgedRequest, keep};
use crate::telemetry::{GaugeGuard, counted_in};
use crate::wire::{KeepAlive, UsageFinder};

/// Steering that is under way.
pub type PendingAnswer = BoxFuture<'static, (Steering, Answer)>;

/// A reply's body. Its bytes are read only when the client asks for them, which is what gives back-pressure.
pub struct ReplyBody {
    stage: BodyStage,
    /// What has been sent to keep the client waiting, where the head left before the answer was known.
    keep_alive: Option<KeepAlive>,
    _open: Option<GaugeGuard>,
}

enum BodyStage {
    /// The answer is still open. Keep-alives go out at this interval, if at all, and the next is due after this long.
    Waiting {
        answer: PendingAnswer,
        interval: Option<Duration>,
        due: Duration,
    },
    Sending(Box<Sending>),
    /// A halt or an error, in a form that can follow the head.
    LastBytes(Bytes),
    Done,
}

/// A reply that can no longer be withheld.
struct Sending {
    request: Box<JudgedRequest>,
    watchdog: Watchdog,
    /// Absent once the body is over, which closes the upstream at once.
    attempt: Option<Attempt>,
    /// What was read while the reply could still be withheld.
    first: Option<Piece>,
    is_charged: bool,
}

impl Drop for Sending {
    fn drop(&mut self) {
        self.give_up();
    }
}

/// A head that is ready to leave before the answer is known.
pub struct EarlyHead {
    head: Parts,
    body: ReplyBody,
    interval: Option<Duration>,
}

impl EarlyHead {
    /// `head` will be followed by keep-alives at `interval`, if there is one.
    pub fn new(request: &JudgedRequest, mut head: Parts, interval: Option<Duration>) -> Self {
        headers::forget_bytes(&mut head.headers);
        headers::announce(&mut head.headers, request.call.judgement.action());
        let keep_alive = KeepAlive::new(request.call.api, &request.call.envelope, request.shared().stamp());
        let open = request.call.envelope.is_stream().then(|| counted_in(&request.shared().metrics.open_streams));
        Self { head, body: ReplyBody { stage: BodyStage::Done, keep_alive: Some(keep_alive), _open: open }, interval }
    }

    pub fn leave(mut self, answer: PendingAnswer) -> Response<Body> {
        self.body.stage = BodyStage::Waiting { answer, interval: self.interval, due: Duration::ZERO };
        Response::from_parts(self.head, self.body.streamed())
    }
}

impl ReplyBody {
    /// The body of a reply whose own head goes to the client.
    pub async fn after_own_head(
        request: Box<JudgedRequest>,
        watchdog: Watchdog,
        attempt: Attempt,
        first: Piece,
    ) -> Body {
        let is_whole = attempt.is_over();
        let mut sending = Sending::new(request, watchdog, attempt, first).await;
        if is_whole {
            return body::full(sending.next().await.ok().flatten().unwrap_or_default());
        }
        let open = counted_in(&sending.request.shared().metrics.open_streams);
        Self { stage: BodyStage::Sending(Box::new(sending)), keep_alive: None, _open: Some(open) }.streamed()
    }

    fn streamed(self) -> Body {
        body::streamed(stream::try_unfold(Box::new(self), |mut body| async move {
            Ok(body.next().await?.map(|bytes| (Frame::data(bytes), body)))
        }))
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        if let (BodyStage::Waiting { answer, interval, due }, Some(keep_alive)) =
            (&mut self.stage, &mut self.keep_alive)
        {
            let interval = *interval;
            let settled = match interval {
                None => Ok(answer.await),
                Some(interval) => Box::pin(timeout(std::mem::replace(due, interval), answer)).await,
            };
            let Ok((steering, answer)) = settled else { return Ok(Some(keep_alive.beat())) };
            self.stage = BodyStage::Done;
            self.stage = Box::pin(begin(steering, answer, keep_alive, interval.is_some())).await?;
        }
        let BodyStage::Sending(sending) = &mut self.stage else {
            let BodyStage::LastBytes(bytes) = std::mem::replace(&mut self.stage, BodyStage::Done) else {
                return Ok(None);
            };
            return Ok(Some(bytes));
        };
        let Some(bytes) = sending.next().await? else { return Ok(None) };
        let Some(keep_alive) = &self.keep_alive else { return Ok(Some(bytes)) };
        Ok(Some(sending.request.shared().engine.unless_panic(|| keep_alive.resume(bytes.clone())).unwrap_or(bytes)))
    }
}

/// Starts on an answer whose head has left.
async fn begin(
    Steering { mut request, mut asker, .. }: Steering,
    answer: Answer,
    keep_alive: &mut KeepAlive,
    was_kept_alive: bool,
) -> Result<BodyStage, Failure> {
    let failure = match answer {
        Answer::Reply(begun) if begun.is_encoded() => Failure::Broken("its encoding cannot be undone".to_owned()),
        Answer::Reply(begun) => {
            return Ok(BodyStage::Sending(Box::new(
                Sending::new(request, asker.watchdog, begun.attempt, begun.first).await,
            )));
        }
        Answer::Halt(halt) => {
            record::halt(&mut request, &halt);
            return Ok(BodyStage::LastBytes(own::halt_events(&request, &halt, keep_alive)));
        }
        Answer::Refused(mut refusal) => match refusal.read_error(&mut asker.watchdog).await {
            Ok(error) => {
                return Ok(BodyStage::LastBytes(own::late_refusal(
                    &mut request.exchange,
                    refusal.reply.status(),
                    &error,
                    keep_alive,
                )));
            }
            Err(failure) => failure,
        },
        Answer::Failed(failure) => failure,
    };
    // Without the proxy most clients would have seen the connection break, and may know to retry that.
    let takes_error_event =
        request.call.envelope.is_stream() && (was_kept_alive || matches!(failure, Failure::Stopped));
    if !takes_error_event {
        return Err(relay::abort(&mut request.exchange, failure).await);
    }
    request.exchange.fail(&failure);
    Ok(BodyStage::LastBytes(own::with_fault(&failure, |fault| keep_alive.fail(fault))))
}

impl Sending {
    async fn new(mut request: Box<JudgedRequest>, watchdog: Watchdog, mut attempt: Attempt, first: Piece) -> Self {
        if !attempt.is_over() && request.body.is_kept() {
            keep::once_flowing(&mut request).await;
            attempt.set_request(request.body.prompt());
        }
        Self { request, watchdog, is_charged: attempt.is_charged, attempt: Some(attempt), first: Some(first) }
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        while let Some(attempt) = &mut self.attempt {
            let piece = match self.first.take() {
                Some(first) => Ok(first),
                None => attempt.read(&self.request, &mut self.watchdog).await,
            };
            // Dropping the attempt closes the upstream.
            let usage = self.attempt.take_if(|attempt| attempt.is_over() && piece.is_ok()).map(|attempt| attempt.usage);
            let bytes = match piece {
                Ok(Piece::More(bytes)) => bytes,
                // It is recorded before its last bytes leave: a client may hang up on them, and go on at once.
                Ok(Piece::Last(passed)) => {
                    let was_charged = self.is_charged;
                    self.is_charged |= passed.reading.reply.is_some();
                    Box::pin(record::reply(&mut self.request, &passed, was_charged)).await;
                    passed.rest
                }
                Ok(Piece::Closed) => Bytes::new(),
                Err(failure) => return Box::pin(self.break_off(failure)).await.map(Some),
            };
            if let Some(usage) = usage {
                self.charge_unread(&usage, true);
                record::delivered(&mut self.request);
            }
            if !bytes.is_empty() {
                return Ok(Some(bytes));
            }
        }
        Ok(None)
    }

    /// Closes the upstream, and charges what came of a reply that has not been recorded.
    fn give_up(&mut self) {
        let Some(mut attempt) = self.attempt.take().filter(|_| !self.is_charged) else { return };
        let unsent = if let Some(Piece::Last(passed)) = self.first.take() { passed.reading.reply } else { None };
        match unsent.or_else(|| attempt.abandon()) {
            Some(reply) => self.request.settle(Received::Delivered { reply: Some(&reply), is_whole: false }, 0),
            None => self.charge_unread(&attempt.usage, false),
        }
    }

    /// Charges a reply that could not be read by the `usage` that was found in it, unless it has been charged.
    fn charge_unread(&mut self, usage: &UsageFinder, is_whole: bool) {
        if !std::mem::replace(&mut self.is_charged, true) {
            let bill = contain(|| usage.bill()).unwrap_or_default();
            self.request.settle(Received::Unread { bill: &bill, is_whole }, usage.said(BYTES_PER_TOKEN));
        }
    }

    /// The emergency stop ends a stream with an error event where it can; any other failure aborts the body.
    async fn break_off(&mut self, failure: Failure) -> Result<Bytes, Failure> {
        if let (Some(attempt), Failure::Stopped) = (&self.attempt, &failure)
            && self.request.call.envelope.is_stream()
            && let Some(event) = own::with_fault(&failure, |fault| attempt.error_event(fault))
        {
            self.request.exchange.fail(&failure);
            self.give_up();
            return Ok(event);
        }
        self.give_up();
        Err(relay::abort(&mut self.request.exchange, failure).await)
    }
}
