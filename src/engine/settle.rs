//! Charges each reply, delivered or not, to the metrics, the incident and the budgets.

use super::Judged;
use crate::conversation::Moment;
use crate::policy::{Charge, Purpose, Sizes, Verdict, excerpt};
use crate::store::Tally;
use crate::telemetry::Spent;
use crate::wire::{Bill, ModelReply};

/// Characters logged of a model's name.
const MODEL_NAME: usize = 96;

/// What came of one attempt. The provider bills it in each case. A reply is `None` if it could not be read.
#[derive(Clone, Copy)]
pub enum Received<'a> {
    /// The client has had some of it, so the conversation may go on from it. The final counts are at its end.
    Delivered { reply: Option<&'a ModelReply>, is_whole: bool },
    /// It is whole, and was thrown away.
    Withheld(&'a ModelReply),
    /// It was given up before the client had any of it.
    Lost(Option<&'a ModelReply>),
    /// It was relayed unread, but for its counts.
    Unread { bill: &'a Bill, is_whole: bool },
}

impl Judged {
    /// Charges one attempt. Where the provider gave no counts, they are estimated from the `sizes`.
    pub fn settle(&mut self, received: Received<'_>, sizes: impl Fn() -> Sizes, now: Moment) -> Charge {
        let (prices, model) = (&self.policy().prices, self.other_model.as_deref().unwrap_or(&self.envelope.model));
        let of_reply = |reply, is_whole| prices.charge_reply(reply, is_whole, model, now.unix_seconds(), &sizes);
        let is_in_loop = self.judgement.verdict.as_ref().is_some_and(Verdict::is_loop);
        let (charge, spent) = match received {
            Received::Withheld(reply) => (of_reply(Some(reply), true), Some(Spent::Discarded)),
            Received::Delivered { reply, is_whole } => (of_reply(reply, is_whole), None),
            Received::Lost(reply) => (of_reply(reply, false), None),
            Received::Unread { bill, is_whole } => {
                (prices.charge_bill(bill, is_whole, model, now.unix_seconds(), &sizes), None)
            }
        };
        self.count_charge(model, &charge, spent.unwrap_or(if is_in_loop { Spent::InLoop } else { Spent::Healthy }));
        if let Some(verdict) = &self.judgement.verdict {
            self.charge_incident(&verdict.finding, verdict.since, &charge);
        }
        self.book_charge(&charge, received, now);
        charge
    }

    pub(super) fn book_charge(&mut self, charge: &Charge, received: Received<'_>, now: Moment) {
        let (reply, is_step) = match received {
            // Any text can read like a request for a summary, so only a header or a field keeps one from being a step.
            Received::Delivered { reply, .. } => {
                (reply.map(|reply| &reply.raw), reply.is_some() && self.judgement.purpose != Purpose::SideCall)
            }
            Received::Unread { is_whole, .. } => (None, is_whole),
            Received::Withheld(_) | Received::Lost(_) => (None, false),
        };
        let tally = Tally {
            tokens: charge.usage.tokens(),
            cost: charge.cost,
            steps: is_step.into(),
            conversations: (is_step && self.opens_conversation(reply)).into(),
        };
        self.count_usage(tally, charge.is_unpriced, now);
        self.book(tally, reply, now);
    }

    fn count_charge(&self, model: &str, charge: &Charge, spent: Spent) {
        let (metrics, owner, mode) = (&self.engine.metrics, self.who.owner.as_deref(), self.policy().settings.mode);
        metrics.tokens(self.api, model, charge.usage, spent);
        metrics.owner_tokens(owner, mode, charge.usage, spent);
        metrics.cost(owner, mode, model, charge, spent);
        if charge.is_unpriced && metrics.unpriced(model) {
            tracing::warn!(
                model = excerpt(model, MODEL_NAME),
                "this model has no price, so it counts as free, or at a high rate under a dollar cap; give it one in `prices`"
            );
        }
    }
}
