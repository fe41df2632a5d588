//! Protocol upgrades, which are tunnelled unread.

use bytes::Bytes;
use http::header::{CONNECTION, UPGRADE};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;

use super::{own, relay};
use crate::policy::{Mode, Policy};
use crate::proxy::exchange::{Body, Exchange, Failure, body, headers};
use crate::proxy::request::unread;
use crate::proxy::upstream::{self, Outgoing};
use crate::telemetry::{Outcome, counted_in};
use crate::wire::Api;

/// Whether the client asks for another protocol. An offer of HTTP/2 is declined by serving the request as it is.
pub fn is_upgrade(headers: &HeaderMap) -> bool {
    headers.get(UPGRADE).is_some_and(|protocol| protocol != "h2c")
        && headers::list(headers, &CONNECTION).any(|option| option.eq_ignore_ascii_case("upgrade"))
}

/// Offers the upgrade to the upstream, and joins the two connections if it is accepted.
pub async fn tunnel(mut exchange: Exchange) -> Response<Body> {
    if let Err(failure) = admit(&mut exchange).await {
        return own::failure(&mut exchange, &failure);
    }
    let mut outgoing = Outgoing::new(&exchange, body::full(Bytes::new()));
    repeat_upgrade(&exchange.head.headers, &mut outgoing.headers);
    let mut watchdog = exchange.watchdog();
    let mut reply = match upstream::send(&exchange, &mut watchdog, outgoing).await {
        Ok(reply) if reply.status() == StatusCode::SWITCHING_PROTOCOLS => reply,
        Ok(reply) => return relay::pass(exchange, watchdog, reply.into(), None),
        Err(failure) => return own::failure(&mut exchange, &failure),
    };
    let mut response = Response::new(body::full(Bytes::new()));
    (*response.status_mut(), *response.headers_mut()) = (reply.status(), headers::for_client(reply.headers()));
    repeat_upgrade(reply.headers(), response.headers_mut());
    exchange.shared().metrics.uninspected("upgrade");
    let tasks = exchange.shared().tasks.clone();
    tasks.spawn(join(exchange, hyper::upgrade::on(&mut reply)));
    response
}

async fn admit(exchange: &mut Exchange) -> Result<(), Failure> {
    unread::glimpse(exchange, &[], false);
    // A tunnel would hide a whole conversation, and on this status its clients fall back to HTTP at once.
    if exchange.api == Some(Api::Responses) && !exchange.is_stopped() && must_be_read(exchange) {
        return Err(Failure::WebSocket);
    }
    unread::admit(exchange, None, Some("upgrade"), 0).await.map(drop)
}

/// Whether a verdict or a route could depend on what goes through the tunnel.
fn must_be_read(exchange: &mut Exchange) -> bool {
    let enforces = |policy: &Policy| policy.settings.mode == Mode::Enforce;
    let model_matters = exchange.route_depends_on_model() || exchange.snapshot.policies.by_model().any(enforces);
    enforces(&exchange.policy()) || exchange.hides_model && model_matters
}

fn repeat_upgrade(from: &HeaderMap, to: &mut HeaderMap) {
    to.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    to.extend(from.get_all(UPGRADE).iter().map(|protocol| (UPGRADE, protocol.clone())));
}

async fn join(mut exchange: Exchange, upstream: OnUpgrade) {
    let Some(client) = exchange.head.extensions.remove::<OnUpgrade>() else { return };
    let Ok((client, upstream)) = tokio::try_join!(client, upstream) else { return };
    let (mut client, mut upstream) = (TokioIo::new(client), TokioIo::new(upstream));
    let _open = counted_in(&exchange.shared().metrics.open_streams);
    let stopped = exchange.stop().stopped();
    exchange.ends_as(tokio::select! {
        _ = tokio::io::copy_bidirectional(&mut client, &mut upstream) => Outcome::Ok,
        () = stopped => Outcome::Stopped,
    });
}
