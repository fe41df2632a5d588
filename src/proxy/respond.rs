//! Every reply that the proxy makes itself.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderValue};
use http::response::Parts;
use http::{Response, StatusCode};
use http_body_util::BodyExt;

use super::body::{self, Body};
use super::case::Case;
use super::exchange::Exchange;
use super::failure::{Failure, LOOP_DETECTED};
use super::headers;
use crate::conversation::MARKER;
use crate::policy::{Fold, Verdict};
use crate::telemetry::Outcome;
use crate::wire::{Api, Fault, KeepAlive};

/// How long a refused request's body is read and thrown away.
const LINGER: Duration = Duration::from_secs(2);

/// The error for `failure`, which is counted.
pub fn failure(exchange: &mut Exchange, failure: &Failure) -> Response<Body> {
    exchange.fail(failure);
    let ((status, code, outcome), message) = (failure.class(), format!("{MARKER} {failure}"));
    if outcome == Outcome::Halted {
        let mut response = halt_error(exchange, &message);
        headers::announce(response.headers_mut(), &Verdict::by_operator(&Fold::default()).finding);
        return response;
    }
    let mut response = error(exchange.api.unwrap_or(Api::Chat), status, code, &message);
    if matches!(failure, Failure::Stopped | Failure::PointsAtItself) {
        response.headers_mut().insert(headers::SHOULD_RETRY, HeaderValue::from_static("false"));
    }
    response
}

/// Reads on for a while in a body that is refused. A client that is cut off while sending would never see the error.
pub async fn linger(mut body: impl hyper::body::Body + Unpin) {
    let _ =
        tokio::time::timeout(LINGER, async { while body.frame().await.is_some_and(|frame| frame.is_ok()) {} }).await;
}

/// Gives `write` the API-neutral form of `failure`, for a stream in which an HTTP error is no longer possible.
pub fn with_fault<T>(failure: &Failure, write: impl FnOnce(&Fault<'_>) -> T) -> T {
    let (status, code, _) = failure.class();
    write(&Fault { status: status.as_u16(), code, message: &format!("{MARKER} {failure}") })
}

/// The answer to a halted conversation: a final message where that stops the client, else an error.
pub fn halt(case: &Case, verdict: &Verdict) -> Response<Body> {
    let (text, head) = (halt_text(case, verdict), &case.exchange.head);
    let clients = &case.exchange.snapshot.settings.clients;
    let mut response = if case.side_call
        || verdict.needs_error(&case.fold, &case.envelope, &case.policy, clients.is_retry(&head.headers))
    {
        halt_error(&case.exchange, &text)
    } else {
        let reply = case.api.text_reply(&case.envelope, &text, case.shared().stamp());
        with_type(body::full(reply.body), reply.content_type)
    };
    headers::announce(response.headers_mut(), &verdict.finding);
    response
}

/// A halt as an error, with the status that its client does not retry.
fn halt_error(exchange: &Exchange, text: &str) -> Response<Body> {
    let retries_403 = exchange.snapshot.settings.clients.retries_403(&exchange.head.headers);
    let status = if retries_403 { StatusCode::BAD_REQUEST } else { StatusCode::FORBIDDEN };
    let mut response = error(exchange.api.unwrap_or(Api::Chat), status, LOOP_DETECTED, text);
    response.headers_mut().insert(headers::SHOULD_RETRY, HeaderValue::from_static("false"));
    response
}

/// A halt for a reply whose head has left. A history that the provider holds cannot take a made-up reply.
pub fn halt_events(case: &Case, verdict: &Verdict, keep_alive: &mut KeepAlive) -> Bytes {
    let text = halt_text(case, verdict);
    if case.envelope.is_chained() {
        return keep_alive.fail(&Fault { status: StatusCode::FORBIDDEN.as_u16(), code: LOOP_DETECTED, message: &text });
    }
    keep_alive.resume(case.api.text_reply(&case.envelope, &text, case.shared().stamp()).body.into())
}

/// The head of a held stream that cannot wait for the upstream's any longer.
pub fn stream_head(case: &Case) -> Parts {
    let content_type = if case.envelope.array_stream { "application/json" } else { "text/event-stream" };
    with_type(Body::default(), content_type).into_parts().0
}

fn halt_text(case: &Case, verdict: &Verdict) -> String {
    case.policy.settings.wording.halt(&verdict.finding.reason, verdict.releasable)
}

fn error(api: Api, status: StatusCode, code: &'static str, message: &str) -> Response<Body> {
    let body = api.error_body(&Fault { status: status.as_u16(), code, message });
    let mut response = with_type(body::full(body), "application/json");
    *response.status_mut() = status;
    response.headers_mut().insert(headers::ERROR, HeaderValue::from_static(code));
    response
}

fn with_type(body: Body, content_type: &'static str) -> Response<Body> {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
