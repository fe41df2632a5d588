//! Charges each reply, delivered or not, to the metrics and the budgets.

use std::time::SystemTime;

use super::incident;
use crate::policy::{Charge, GateResult, Sizes, Verdict, excerpt};
use crate::proxy::request::JudgedRequest;
use crate::telemetry::Spent;
use crate::wire::ModelReply;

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
    spent: Spent,
}

/// Charges the reply that the client gets.
pub fn delivered(request: &mut JudgedRequest, passed: &GateResult) -> Charge {
    let (reply, is_whole) = (passed.reading.reply.as_ref(), passed.is_complete() && !passed.is_cut());
    charge(request, Received { reply, is_whole, bytes: 0, spent: purpose(request) })
}

/// Charges a reply that is thrown away.
pub fn withheld(request: &mut JudgedRequest, reply: &ModelReply) -> Charge {
    charge(request, Received { reply: Some(reply), is_whole: true, bytes: 0, spent: Spent::Discarded })
}

/// Charges a reply that could not be read, or whose end never reached the client. The provider bills it all the same.
pub fn unfinished(request: &mut JudgedRequest, reply: Option<&ModelReply>, bytes: usize) -> Charge {
    charge(request, Received { reply, is_whole: false, bytes, spent: purpose(request) })
}

fn purpose(request: &JudgedRequest) -> Spent {
    if request.judgement.verdict.as_ref().is_some_and(Verdict::is_loop) { Spent::InLoop } else { Spent::Healthy }
}

fn charge(request: &mut JudgedRequest, received: Received<'_>) -> Charge {
    let (shared, model) = (request.shared(), request.model_asked());
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let sizes = || Sizes { request: request.body.text_size(), reply: received.bytes };
    let charge = request.policy().prices.charge_reply(received.reply, received.is_whole, model, now, sizes);
    shared.metrics.tokens(request.api, model, charge.usage, received.spent);
    shared.metrics.owner_tokens(request.owner(), request.policy().settings.mode, charge.usage, received.spent);
    shared.metrics.cost(request.owner(), request.policy().settings.mode, model, &charge, received.spent);
    if let Some(verdict) = &request.judgement.verdict {
        incident::charge(request, &verdict.finding, verdict.since, &charge);
    }
    if charge.is_unpriced && shared.metrics.unpriced(model) {
        tracing::warn!(
            model = excerpt(model, MODEL_NAME),
            "this model has no price, so it counts as free, or at a high rate under a dollar cap; give it one in `prices`"
        );
    }
    request.book(&charge, received.reply.filter(|_| received.spent != Spent::Discarded));
    charge
}
