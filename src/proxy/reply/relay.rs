//! Relays what is not inspected: other endpoints, unreadable bodies and the upstream's errors.

use futures_util::stream::{self, StreamExt};
use http::Response;
use hyper::body::{Body as _, Frame};
use scopeguard::{ScopeGuard, guard};

use super::meter::{self, Meter};
use super::own;
use crate::proxy::exchange::{Body, Exchange, Failure, Watchdog, body, headers};
use crate::proxy::request::{Unread, unread};
use crate::proxy::upstream::{self, Outgoing, Unwatched};
use crate::telemetry::Outcome;
use crate::wire;

/// Forwards a request as it is, unless it must be refused, and relays the reply.
pub async fn relay_unread(mut exchange: Exchange, Unread { body, start, is_whole, reason }: Unread) -> Response<Body> {
    let (is_foreign_call, size) = (exchange.is_foreign_call(), meter::request_size(&exchange.head.headers, &start));
    let reason = reason.or(is_foreign_call.then_some("api"));
    let session = unread::glimpse(&mut exchange, &start, is_whole);
    let call = match unread::admit(&mut exchange, session.as_deref(), reason, size).await {
        Ok(call) => call,
        Err(failure) => {
            drop(start);
            return own::refuse(exchange, body, &failure).await;
        }
    };
    if let Some(reason) = reason {
        exchange.shared().metrics.uninspected(reason);
    }
    drop(start);
    let mut meter = match call {
        Some(call) => Some(Meter::of_call(call, size)),
        None => meter_of_fetch(&mut exchange).await,
    };
    if is_foreign_call && exchange.call.is_none() {
        exchange.shared().metrics.model_calls.inc();
    }
    let mut watchdog = exchange.watchdog();
    // A client that leaves drops this future, and a provider that has the call bills it all the same.
    let unanswered = guard(&mut meter, |meter| {
        if let (Some(meter), Some(_)) = (meter, exchange.reached.get()) {
            meter.begin(&exchange, None);
        }
    });
    let sent = upstream::send(&exchange, &mut watchdog, Outgoing::new(&exchange, body)).await;
    if sent.as_ref().is_err_and(Failure::gave_up_waiting) {
        drop(unanswered);
    } else if let (Some(meter), Ok(reply)) = (ScopeGuard::into_inner(unanswered), &sent)
        && reply.status().is_success()
    {
        meter.begin(&exchange, Some(reply.headers()));
    }
    match sent {
        Ok(reply) => pass(exchange, watchdog, reply.into(), meter),
        Err(failure) => own::failure(&mut exchange, &failure),
    }
}

/// The meter for a request that fetches a response. No budget refuses that, since it has been paid for.
async fn meter_of_fetch(exchange: &mut Exchange) -> Option<Meter> {
    let response = wire::fetched_response(exchange.head.uri.path())?.to_owned();
    let call = unread::judge(exchange, None, "api").await;
    exchange.shared().store.load(call.missing_response(&response).as_slice()).await;
    Some(Meter::of_fetch(call, response))
}

/// Passes a reply on as it arrives, and shows it to the `meter` if there is one.
pub fn pass(
    mut exchange: Exchange,
    watchdog: Watchdog,
    Unwatched { reply, seen }: Unwatched,
    meter: Option<Meter>,
) -> Response<Body> {
    let (mut head, incoming) = reply.into_parts();
    head.headers = headers::for_client(&head.headers);
    head.version = exchange.head.version;
    let outcome = if head.status.as_u16() < 400 { Outcome::Ok } else { Outcome::UpstreamError };
    if incoming.is_end_stream() {
        exchange.ends_as(outcome);
        return Response::from_parts(head, body::full(seen.concat()));
    }
    let rest = stream::try_unfold(Box::new((exchange, watchdog, incoming, meter)), move |mut state| async move {
        let (exchange, watchdog, incoming, meter) = &mut *state;
        match watchdog.frame(incoming).await {
            Ok(frame) => {
                if let (Some(meter), Some(piece)) = (&mut *meter, frame.as_ref().and_then(Frame::data_ref)) {
                    meter.push(piece);
                }
                // A body of known length is not asked for its end.
                if frame.is_none() || incoming.is_end_stream() {
                    exchange.ends_as(outcome);
                    if let Some(mut meter) = meter.take() {
                        meter.end();
                    }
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
