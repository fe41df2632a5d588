//! Charges each reply, delivered or not, to the metrics and the budgets.

use std::time::SystemTime;

use super::incident;
use crate::policy::{Charge, GateResult, Policy, Sizes, Verdict, excerpt};
use crate::proxy::exchange::Shared;
use crate::proxy::request::JudgedRequest;
use crate::telemetry::Spent;
use crate::wire::{Api, ModelReply};

/// Characters logged of a model's name.
const MODEL_NAME: usize = 96;

/// A reply, as far as it came.
#[derive(Clone, Copy)]
struct Received<'a> {
    /// `None` if it could not be read.
    reply: Option<&'a ModelReply>,
    /// It came to its end, where the final counts are.
    is_whole: bool,
    /// Its size, which counts only if it could not be read.
    bytes: usize,
    /// The client has had some of it, so the conversation may go on from it.
    has_left: bool,
    spent: Spent,
}

/// Who is charged for a call, and to what model.
#[derive(Clone, Copy)]
pub struct Payer<'a> {
    pub policy: &'a Policy,
    pub owner: Option<&'a str>,
    pub api: Api,
    pub model: &'a str,
}

/// Charges the reply that the client gets. One that `was_charged` when it was withheld is only counted as a step.
pub fn delivered(request: &mut JudgedRequest, passed: &GateResult, was_charged: bool) -> Charge {
    let (reply, is_whole) = (passed.reading.reply.as_ref(), passed.is_complete() && !passed.is_cut());
    if was_charged {
        request.book(&Charge::default(), reply);
        return Charge::default();
    }
    charge(request, Received { reply, is_whole, bytes: 0, has_left: true, spent: purpose(request) })
}

/// Charges a reply that is thrown away.
pub fn withheld(request: &mut JudgedRequest, reply: &ModelReply) -> Charge {
    charge(request, Received { reply: Some(reply), is_whole: true, bytes: 0, has_left: false, spent: Spent::Discarded })
}

/// Charges a reply that could not be read, or whose end never reached the client. The provider bills it all the same.
pub fn unfinished(request: &mut JudgedRequest, reply: Option<&ModelReply>, bytes: usize) {
    charge(request, Received { reply, is_whole: false, bytes, has_left: true, spent: purpose(request) });
}

/// The same for a call that was given up before the client had any of its reply.
pub fn lost(request: &mut JudgedRequest, reply: Option<&ModelReply>, bytes: usize) {
    charge(request, Received { reply, is_whole: false, bytes, has_left: false, spent: purpose(request) });
}

/// Seconds since the Unix epoch, by which some prices vary.
pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// Adds `charge` to the metrics.
pub fn count(shared: &Shared, Payer { policy, owner, api, model }: Payer<'_>, charge: &Charge, spent: Spent) {
    shared.metrics.tokens(api, model, charge.usage, spent);
    shared.metrics.owner_tokens(owner, policy.settings.mode, charge.usage, spent);
    shared.metrics.cost(owner, policy.settings.mode, model, charge, spent);
    if charge.is_unpriced && shared.metrics.unpriced(model) {
        tracing::warn!(
            model = excerpt(model, MODEL_NAME),
            "this model has no price, so it counts as free, or at a high rate under a dollar cap; give it one in `prices`"
        );
    }
}

fn purpose(request: &JudgedRequest) -> Spent {
    if request.judgement.verdict.as_ref().is_some_and(Verdict::is_loop) { Spent::InLoop } else { Spent::Healthy }
}

fn charge(request: &mut JudgedRequest, received: Received<'_>) -> Charge {
    let (policy, model) = (request.policy(), request.model_asked());
    let sizes = || Sizes { request: request.body.text_size(), reply: received.bytes };
    let charge = policy.prices.charge_reply(received.reply, received.is_whole, model, now(), sizes);
    count(request.shared(), Payer { policy, owner: request.owner(), api: request.api, model }, &charge, received.spent);
    if let Some(verdict) = &request.judgement.verdict {
        incident::charge(request, &verdict.finding, verdict.since, &charge);
    }
    request.book(&charge, received.reply.filter(|_| received.has_left));
    charge
}
