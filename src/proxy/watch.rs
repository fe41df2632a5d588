//! The watch phase: gets a judged request its answer, and decides when that answer's head may leave.

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream;
use http::Response;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::response::Parts;
use hyper::body::Frame;
use tokio::time::{sleep, timeout};

use super::attempt::{Attempt, Progress};
use super::body::{self, Body};
use super::case::Case;
use super::failure::Failure;
use super::flow::Flow;
use super::late::Late;
use super::steer::{Answer, Begun, Steering};
use super::{headers, record, relay, respond};
use crate::detect::Rung;

/// Steering that is under way.
pub type Settling = BoxFuture<'static, (Steering, Answer)>;

/// Answers a judged request.
pub async fn answer(mut case: Box<Case>) -> Response<Body> {
    if case.exchange.is_stopped() {
        return respond::failure(&mut case.exchange, &Failure::Stopped);
    }
    record::verdict(&case);
    case.shared().metrics.overhead(case.shared().now().saturating_sub(case.read_at));
    if let Some(halt) = case.verdict.clone().filter(|verdict| verdict.finding.rung == Rung::Halt && case.halts()) {
        record::halt(&mut case, &halt);
        return respond::halt(&case, &halt);
    }
    let mut steering = Steering::new(case).await;
    if steering.holds_whole() && steering.case.envelope.stream {
        return held_stream(steering).await;
    }
    let (head, attempt) = match steering.ask().await {
        Ok(reply) => steering.start(reply, true),
        Err(answer) => return deliver(steering, answer).await,
    };
    if attempt.is_verbatim() {
        let begun = Begun { head, attempt, first: Progress::More(Bytes::new()) };
        return deliver(steering, Answer::Reply(Box::new(begun))).await;
    }
    if steering.case.envelope.stream && is_open_stream(&head) {
        return open_stream(steering, head, attempt);
    }
    whole_reply(steering, head, attempt).await
}

/// A reply that is not a stream leaves with its head. If the upstream keeps it alive with blank lines, the client must
/// get some too, so then the head waits no longer than that of a held stream.
async fn whole_reply(mut steering: Steering, head: Parts, attempt: Attempt) -> Response<Body> {
    let case = &steering.case;
    let expects_events = case.envelope.stream && !case.envelope.array_stream;
    if expects_events || head.headers.contains_key(CONTENT_LENGTH) && !steering.holds_whole() {
        let answer = steering.settle((head, attempt), false).await;
        return deliver(steering, answer).await;
    }
    let server = &case.exchange.snapshot.settings.server;
    let (patience, late) = (sleep(server.hold_headers), Late::new(case, Some(server.keep_alive)));
    let (sent, blank_lines) = (early_head(case, &head), steering.blank_lines.clone());
    let mut settling = settle(steering, head, attempt, false);
    let overdue = async {
        blank_lines.cancelled().await;
        patience.await;
    };
    tokio::select! {
        (steering, answer) = &mut settling => deliver(steering, answer).await,
        () = overdue => Response::from_parts(sent, late.body(settling)),
    }
}

/// The upstream's head, for a body whose bytes are not known yet.
fn early_head(case: &Case, head: &Parts) -> Parts {
    let mut early = head.clone();
    headers::forget_bytes(&mut early.headers);
    case.announce(&mut early.headers);
    early
}

fn settle(mut steering: Steering, head: Parts, attempt: Attempt, committed: bool) -> Settling {
    Box::pin(async move {
        let answer = steering.settle((head, attempt), committed).await;
        (steering, answer)
    })
}

/// Whether a reply's head promises events over time, and not a body that is all there.
fn is_open_stream(head: &Parts) -> bool {
    let json = head.headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
    !json && !head.headers.contains_key(CONTENT_LENGTH)
}

/// A healthy stream's head leaves at once, though its first events may wait for content.
fn open_stream(steering: Steering, head: Parts, attempt: Attempt) -> Response<Body> {
    let (sent, late) = (early_head(&steering.case, &head), Late::new(&steering.case, None));
    Response::from_parts(sent, late.body(settle(steering, head, attempt, true)))
}

/// A held stream's head waits for a while, so that a halt can still be an error. After that, keep-alives flow.
async fn held_stream(mut steering: Steering) -> Response<Body> {
    let case = &steering.case;
    let server = &case.exchange.snapshot.settings.server;
    let (patience, late) = (server.hold_headers, Late::new(case, Some(server.keep_alive)));
    let mut head = respond::stream_head(case);
    case.announce(&mut head.headers);
    let mut settling: Settling = Box::pin(async move {
        let answer = match steering.ask().await {
            Ok(reply) => steering.settle(steering.start(reply, true), true).await,
            Err(answer) => answer,
        };
        (steering, answer)
    });
    match timeout(patience, &mut settling).await {
        Ok((steering, answer)) => deliver(steering, answer).await,
        Err(_) => Response::from_parts(head, late.body(settling)),
    }
}

/// The response for an answer that was settled before any head left.
async fn deliver(Steering { mut case, watchdog, .. }: Steering, answer: Answer) -> Response<Body> {
    let Begun { mut head, attempt, first } = match answer {
        Answer::Reply(begun) => *begun,
        Answer::Refused(refusal) => return relay::pass(case.exchange, watchdog, refusal),
        Answer::Failed(failure) => return respond::failure(&mut case.exchange, &failure),
        Answer::Halt(halt) => {
            record::halt(&mut case, &halt);
            return respond::halt(&case, &halt);
        }
    };
    if !attempt.is_verbatim() {
        headers::forget_bytes(&mut head.headers);
    }
    if let Progress::Ended(passed) = &first
        && let Some(finding) = passed.findings.first().filter(|_| passed.cut)
    {
        case.acted = Some(finding.clone());
    }
    case.announce(&mut head.headers);
    let whole = attempt.is_over();
    let mut flow = Flow::new(case, watchdog, attempt, first).await;
    if whole {
        return Response::from_parts(head, body::full(flow.next().await.ok().flatten().unwrap_or_else(Bytes::new)));
    }
    let open = flow.case.shared().metrics.open_stream();
    let frames = stream::try_unfold(Box::new((flow, open)), |mut state| async move {
        Ok(state.0.next().await?.map(|bytes| (Frame::data(bytes), state)))
    });
    Response::from_parts(head, body::streamed(frames))
}
