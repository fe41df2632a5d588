//! Gets a judged request its answer, and chooses when that answer's head leaves.

use bytes::Bytes;
use http::Response;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::response::Parts;
use tokio::time::{sleep, timeout};

use super::attempt::{Attempt, Piece};
use super::body::{EarlyHead, PendingAnswer, ReplyBody};
use super::steer::{Answer, Begun, HeadFrom, Steering};
use super::{own, record, relay};
use crate::proxy::exchange::{Body, Failure, headers};
use crate::proxy::request::JudgedRequest;
use crate::steer::Hold;
use crate::wire::Framing;

/// Answers a judged request.
pub async fn answer(mut request: Box<JudgedRequest>) -> Response<Body> {
    if request.exchange.is_stopped() {
        return own::failure(&mut request.exchange, &Failure::Stopped);
    }
    if let Some(halt) = request.call.judgement.halt().cloned() {
        record::halt(&mut request, &halt);
        return own::halt(&request, &halt);
    }
    request.call.admit();
    let mut steering = Steering::new(request).await;
    let is_stream = steering.request.call.envelope.is_stream();
    if is_stream && steering.hold() == Hold::Whole {
        return Box::pin(held_stream(steering)).await;
    }
    let (head, attempt) = match steering.ask().await {
        Ok(started) => started,
        Err(answer) => return respond(steering, answer).await,
    };
    if attempt.is_verbatim() {
        let begun = Begun { head, attempt, first: Piece::More(Bytes::new()) };
        return respond(steering, Answer::Reply(Box::new(begun))).await;
    }
    if is_stream && is_open_stream(&head) {
        return open_stream(steering, head, attempt);
    }
    let expects_events = matches!(steering.request.call.envelope.form.stream, Some(Framing::Events | Framing::Lines));
    let is_all_there = head.headers.contains_key(CONTENT_LENGTH) && steering.hold() != Hold::Whole;
    if expects_events || is_all_there {
        let answer = steering.settle((head, attempt), HeadFrom::Reply).await;
        return respond(steering, answer).await;
    }
    Box::pin(whole_reply(steering, head, attempt)).await
}

/// Whether a reply's head promises events over time, and not a body that is all there.
fn is_open_stream(head: &Parts) -> bool {
    let json = head.headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
    !json && !head.headers.contains_key(CONTENT_LENGTH)
}

/// A healthy stream's head leaves at once, though its first events may wait for content.
fn open_stream(steering: Steering, head: Parts, attempt: Attempt) -> Response<Body> {
    let early = EarlyHead::new(&steering.request, head.clone(), None);
    early.leave(settle(steering, head, attempt, HeadFrom::Proxy))
}

/// A held stream's head waits for a while, so that a halt can still be an error. After that, keep-alives flow.
async fn held_stream(mut steering: Steering) -> Response<Body> {
    let request = &steering.request;
    let server = &request.exchange.snapshot.settings.server;
    let (patience, early) =
        (server.hold_headers, EarlyHead::new(request, own::stream_head(request), Some(server.keep_alive)));
    let mut pending: PendingAnswer = Box::pin(async move {
        let answer = match steering.ask().await {
            Ok(started) => steering.settle(started, HeadFrom::Proxy).await,
            Err(answer) => answer,
        };
        (steering, answer)
    });
    match timeout(patience, &mut pending).await {
        Ok((steering, answer)) => respond(steering, answer).await,
        Err(_) => early.leave(pending),
    }
}

/// A reply that is not a stream leaves with its head. If the upstream keeps it alive with blank lines, the client must
/// get some too, so then the head waits no longer than that of a held stream.
async fn whole_reply(steering: Steering, head: Parts, attempt: Attempt) -> Response<Body> {
    let request = &steering.request;
    let server = &request.exchange.snapshot.settings.server;
    let (patience, early) =
        (sleep(server.hold_headers), EarlyHead::new(request, head.clone(), Some(server.keep_alive)));
    let blank_lines = steering.blank_lines.clone();
    let overdue = async {
        blank_lines.cancelled().await;
        patience.await;
    };
    let mut pending = settle(steering, head, attempt, HeadFrom::Reply);
    tokio::select! {
        (steering, answer) = &mut pending => respond(steering, answer).await,
        () = overdue => early.leave(pending),
    }
}

fn settle(mut steering: Steering, head: Parts, attempt: Attempt, head_from: HeadFrom) -> PendingAnswer {
    Box::pin(async move {
        let answer = steering.settle((head, attempt), head_from).await;
        (steering, answer)
    })
}

/// The response for an answer that was settled before any head left.
async fn respond(Steering { mut request, asker, .. }: Steering, answer: Answer) -> Response<Body> {
    let Begun { mut head, attempt, first } = match answer {
        Answer::Reply(begun) => *begun,
        Answer::Refused(refusal) => return relay::pass(request.exchange, asker.watchdog, refusal, None),
        Answer::Failed(failure) => return own::failure(&mut request.exchange, &failure),
        Answer::Halt(halt) => {
            record::halt(&mut request, &halt);
            return own::halt(&request, &halt);
        }
    };
    if !attempt.is_verbatim() {
        headers::forget_bytes(&mut head.headers);
    }
    if let Piece::Last(passed) = &first
        && passed.is_cut()
    {
        request.call.judgement.acted_on = passed.findings.first().cloned();
    }
    headers::announce(&mut head.headers, request.call.judgement.action());
    Response::from_parts(head, ReplyBody::after_own_head(request, asker.watchdog, attempt, first).await)
}
