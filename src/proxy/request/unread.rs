//! Refuses a request that is not inspected, where relaying it would send it astray or past a stop or a halt.
//!
//! The model and the session are still looked for, in the path, the headers and the start of the body. A request is
//! refused if a route or a stopped policy depends on a model that cannot be found, if its session is halted, or if its
//! history cannot be read and may be that of a conversation which an operator has halted.

use super::judged::record_halt;
use super::{identity, turn};
use crate::engine::{Input, Judged};
use crate::policy::contain;
use crate::proxy::exchange::{Exchange, Failure};
use crate::wire::{Glimpse, Model};

/// Tells the exchange what `start` and the target show of its model. Gives the session that the body names.
pub fn glimpse(exchange: &mut Exchange, start: &[u8], is_whole: bool) -> Option<String> {
    let found = contain(|| Glimpse::of(exchange.api.unwrap_or_default(), exchange.target(), start, is_whole));
    let Glimpse { model, session } = found.unwrap_or(Glimpse { model: Model::Hidden, session: None });
    match model {
        Model::Named(name) => exchange.model = Some(name),
        Model::Hidden => exchange.hides_model = exchange.needs_model(),
        Model::Absent => {}
    }
    session
}

/// Refuses what must not be relayed. With a `reason` for not inspecting it, the request is a model call, and is judged. It has about `size` bytes of text.
pub async fn admit(
    exchange: &mut Exchange,
    session: Option<&str>,
    reason: Option<&'static str>,
    size: usize,
) -> Result<Option<Box<Judged>>, Failure> {
    let mut call = None;
    if let Some(reason) = reason {
        let who = identity::who(exchange, exchange.scopes(), session);
        let reservation = turn::reserve(exchange, &who, size).await;
        call.insert(judge(exchange, session, reason).await).reservation = reservation;
    }
    if exchange.is_stopped() {
        return Err(Failure::Stopped);
    }
    if let Some((call, halt)) = call.as_ref().and_then(|call| Some((call, call.judgement.halt()?))) {
        record_halt(exchange, call, halt);
        return Err(Failure::Halted(Box::new(halt.finding.clone())));
    }
    if exchange.hides_model && exchange.route_depends_on_model() {
        return Err(if reason == Some("memory") { Failure::NoRoomToRoute } else { Failure::ModelHidden });
    }
    Ok(call)
}

pub async fn judge(exchange: &mut Exchange, in_body: Option<&str>, reason: &'static str) -> Box<Judged> {
    // Only a history shows which conversation a request belongs to. In these two cases there is none to hide.
    let hides = Some(reason).filter(|reason| !matches!(*reason, "api" | "shape"));
    let (who, policy) = (identity::who(exchange, exchange.scopes(), in_body), exchange.policy());
    let (engine, api) = (&exchange.shared().engine, exchange.api.unwrap_or_default());
    let input = || Input::Unread { api, model: exchange.model.as_deref().unwrap_or_default(), hides };
    engine.store.with_records(|loaded| engine.judge(who.clone(), &policy, input(), exchange.began, loaded)).await
}
