//! Relays a request that is not inspected, unless that would send it astray or past a stop or an operator's halt.

use http::{Method, Response};

use super::body::Body;
use super::exchange::Exchange;
use super::failure::Failure;
use super::identity::{self, Identity};
use super::read::Unread;
use super::{relay, respond};
use crate::policy::contain;
use crate::wire::{self, Api, Glimpse, Model};

/// Relays `unread`. `reason` says why a call in one of the four APIs was not inspected.
pub async fn relay(mut exchange: Exchange, unread: Unread, reason: Option<&'static str>) -> Response<Body> {
    let Unread { body, start, is_whole } = unread;
    let is_foreign_call = exchange.head.method == Method::POST && wire::is_foreign_call(exchange.head.uri.path());
    let reason = reason.or(is_foreign_call.then_some("api"));
    let session = glimpse(&mut exchange, &start, is_whole);
    drop(start);
    if let Err(failure) = admit(&mut exchange, session.as_deref(), reason) {
        respond::linger(body).await;
        return respond::failure(&mut exchange, &failure);
    }
    if let Some(reason) = reason {
        exchange.shared().metrics.uninspected(reason);
    }
    relay::relay(exchange, body).await
}

/// Tells the exchange what `start` and the target show of its model. Gives the session that the body names.
pub fn glimpse(exchange: &mut Exchange, start: &[u8], is_whole: bool) -> Option<String> {
    let found = contain(|| Glimpse::of(exchange.api.unwrap_or(Api::Chat), exchange.target(), start, is_whole));
    let Glimpse { model, session } = found.unwrap_or(Glimpse { model: Model::Hidden, session: None });
    match model {
        Model::Named(name) => exchange.model = Some(name),
        Model::Hidden => exchange.hides_model = exchange.needs_model(),
        Model::Absent => {}
    }
    session
}

/// Refuses what must not be relayed. With a `reason` for not inspecting it, the request is a model call.
pub fn admit(exchange: &mut Exchange, session: Option<&str>, reason: Option<&'static str>) -> Result<(), Failure> {
    if exchange.is_stopped() {
        return Err(Failure::Stopped);
    }
    if let Some(reason) = reason {
        check_halts(exchange, session, reason)?;
    }
    if exchange.hides_model && exchange.route_depends_on_model() {
        return Err(if reason == Some("memory") { Failure::NoRoomToRoute } else { Failure::ModelHidden });
    }
    Ok(())
}

fn check_halts(exchange: &Exchange, in_body: Option<&str>, reason: &'static str) -> Result<(), Failure> {
    let (store, head) = (&exchange.shared().store, &exchange.head);
    let (scope, label) = (store.scope(exchange.credential()), identity::split_target(&head.uri).0);
    let session = Identity::new(scope, &head.headers, label, in_body, &exchange.snapshot.settings.clients).session;
    if session.as_ref().is_some_and(|session| store.is_session_held(session)) {
        return Err(Failure::SessionHalted);
    }
    // Only a history shows which conversation a request belongs to. In these two cases there is none to hide.
    let hides_history = !matches!(reason, "api" | "shape");
    if hides_history && store.has_held_conversation(scope, session.as_deref()) {
        return Err(Failure::MayBeHalted(reason));
    }
    Ok(())
}
