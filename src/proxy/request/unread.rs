//! Refuses a request that is not inspected, where relaying it would send it astray or past a stop or a halt.
//!
//! The model and the session are still looked for, in the path, the headers and the start of the body. A request is
//! refused if a route or a stopped policy depends on a model that cannot be found, if its session is halted, or if its
//! history cannot be read and may be that of a conversation which an operator has halted.

use super::accounts;
use super::identity::Identity;
use crate::config::Clients;
use crate::policy::{BUDGET, Mode, Policy, contain};
use crate::proxy::exchange::{Exchange, Failure};
use crate::store::{AccountId, GivenHalt, Moment};
use crate::wire::{Api, Glimpse, Model};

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

/// The account that the request draws on, if its session has a budget.
pub fn session_account(exchange: &Exchange, policy: &Policy, in_body: Option<&str>) -> Option<AccountId> {
    accounts::session_account(&Identity::of(exchange, exchange.scope(), in_body), policy)
}

fn check_halts(exchange: &mut Exchange, in_body: Option<&str>, reason: &'static str) -> Result<(), Failure> {
    let (policy, store) = (exchange.policy(), &exchange.shared().store);
    let caller = Identity::of(exchange, exchange.scope(), in_body);
    if let Some(balance) = accounts::session_account(&caller, &policy).and_then(|id| store.balance(id))
        && let Some(reason) = policy.settings.session_budget.used_up(&balance.used(Moment::now()))
        && policy.settings.mode == Mode::Enforce
    {
        if exchange.snapshot.settings.clients.is_one_run {
            let resume = Clients::resume_command(&exchange.head.headers);
            let halt = GivenHalt {
                detector: BUDGET.into(),
                reason: reason.clone(),
                calls: None,
                is_sub_agent: caller.is_sub_agent,
                resume,
            };
            store.run_halts.add(halt, true);
        }
        return Err(Failure::OverBudget(reason));
    }
    if caller.session_names().any(|session| store.is_session_halted(session)) {
        return Err(Failure::SessionHalted);
    }
    // Only a history shows which conversation a request belongs to. In these two cases there is none to hide.
    let hides_history = !matches!(reason, "api" | "shape");
    if hides_history && store.has_halted_conversation(caller.scope, caller.session.as_deref()) {
        return Err(Failure::MayBeHalted(reason));
    }
    Ok(())
}
