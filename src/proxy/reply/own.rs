//! Every reply that the proxy makes itself.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderValue};
use http::response::Parts;
use http::{Response, StatusCode};
use http_body_util::BodyExt;

use crate::conversation::MARKER;
use crate::detect::{Cause, Finding, Rung};
use crate::policy::{HaltForm, Verdict, excerpt};
use crate::proxy::exchange::{Body, Exchange, Failure, LOOP_DETECTED, body, headers};
use crate::proxy::request::JudgedRequest;
use crate::telemetry::Outcome;
use crate::wire::{Api, Fault, KeepAlive};

/// How long a refused request's body is read and thrown away.
const LINGER: Duration = Duration::from_secs(2);
/// So much is quoted of an upstream's error that is not in its API's shape.
const ERROR_CHARS: usize = 500;

/// The error for `failure`, which is counted.
pub fn failure(exchange: &mut Exchange, failure: &Failure) -> Response<Body> {
    exchange.fail(failure);
    let ((status, code, outcome), message) = (failure.class(), format!("{MARKER} {failure}"));
    if outcome == Outcome::Halted {
        let mut response = halt_error(exchange, &message);
        // It is the user who has asked that one halt end the whole run.
        let by_order = Finding::new(Cause::Operator, Rung::Halt, 0, message);
        headers::announce(
            response.headers_mut(),
            Some(if let Failure::Halted(finding) = failure { finding } else { &by_order }),
        );
        return response;
    }
    let mut response = error(exchange.api.unwrap_or_default(), status, code, &message);
    if matches!(failure, Failure::Stopped | Failure::PointsAtItself) {
        response.headers_mut().insert(headers::SHOULD_RETRY, HeaderValue::from_static("false"));
    }
    response
}

/// The same, after reading on for a while in `body`. A client that is cut off while sending would never see the error.
pub async fn refuse(
    mut exchange: Exchange,
    mut body: impl hyper::body::Body + Unpin,
    cause: &Failure,
) -> Response<Body> {
    let discard = async { while body.frame().await.is_some_and(|frame| frame.is_ok()) {} };
    let _ = tokio::time::timeout(LINGER, discard).await;
    failure(&mut exchange, cause)
}

/// The upstream's `error`, for a reply whose head left before its `status` was known.
pub fn late_refusal(exchange: &mut Exchange, status: StatusCode, error: &[u8], keep_alive: &mut KeepAlive) -> Bytes {
    let failure = Failure::Refused(status);
    exchange.fail(&failure);
    keep_alive.refuse(status.as_u16(), error).unwrap_or_else(|| {
        with_fault(&failure, |fault| {
            let message = format!("{} {}", fault.message, excerpt(&String::from_utf8_lossy(error), ERROR_CHARS));
            keep_alive.fail(&Fault { message: message.trim_end(), ..*fault })
        })
    })
}

/// Gives `write` the API-neutral form of `failure`, for a stream in which an HTTP error is no longer possible.
pub fn with_fault<T>(failure: &Failure, write: impl FnOnce(&Fault<'_>) -> T) -> T {
    let (status, code, _) = failure.class();
    write(&Fault { status: status.as_u16(), code, message: &format!("{MARKER} {failure}") })
}

/// The answer to a halted conversation: a final message where that stops the client, else an error.
pub fn halt(request: &JudgedRequest, verdict: &Verdict) -> Response<Body> {
    let (text, head) =
        (request.call.judgement.halt_text(verdict, request.call.last_tried.clone()), &request.exchange.head);
    let text = request.shared().run_halts.with_advice(text, &verdict.finding.cause);
    let clients = &request.exchange.snapshot.settings.clients;
    let needs_error =
        request.call.judgement.needs_error(verdict, &request.call.envelope, clients.is_retry(&head.headers));
    let mut response = if needs_error || wants_error(request) {
        halt_error(&request.exchange, &text)
    } else {
        let reply = request.call.api.text_reply(&request.call.envelope, &text, request.shared().stamp());
        with_type(body::full(reply), request.call.envelope.content_type())
    };
    headers::announce(response.headers_mut(), Some(&verdict.finding));
    response
}

/// Whether the request's header or the policy asks for halts as errors.
fn wants_error(request: &JudgedRequest) -> bool {
    let asked = request.exchange.head.headers.get(headers::HALT);
    request.call.judgement.policy.settings.ladder.halt_form == HaltForm::Error
        || asked.is_some_and(|form| form.as_bytes().eq_ignore_ascii_case(b"error"))
}

/// A halt as an error, with the status that its client does not retry.
fn halt_error(exchange: &Exchange, text: &str) -> Response<Body> {
    let retries_403 = exchange.snapshot.settings.clients.retries_403(&exchange.head.headers);
    let status = if retries_403 { StatusCode::BAD_REQUEST } else { StatusCode::FORBIDDEN };
    let mut response = error(exchange.api.unwrap_or_default(), status, LOOP_DETECTED, text);
    response.headers_mut().insert(headers::SHOULD_RETRY, HeaderValue::from_static("false"));
    response
}

/// A halt for a reply whose head has left. A history that the provider holds cannot take a made-up reply.
pub fn halt_events(request: &JudgedRequest, verdict: &Verdict, keep_alive: &mut KeepAlive) -> Bytes {
    let text = request.call.judgement.halt_text(verdict, request.call.last_tried.clone());
    if request.call.envelope.is_chained() || wants_error(request) {
        return keep_alive.fail(&Fault { status: StatusCode::FORBIDDEN.as_u16(), code: LOOP_DETECTED, message: &text });
    }
    keep_alive.resume(request.call.api.text_reply(&request.call.envelope, &text, request.shared().stamp()).into())
}

/// The head of a held stream that cannot wait for the upstream's any longer.
pub fn stream_head(request: &JudgedRequest) -> Parts {
    with_type(Body::default(), request.call.envelope.content_type()).into_parts().0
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
