//! Charges each reply, delivered or not, to the metrics, the incident and the budgets.

use super::{Judged, Reservation};
use crate::conversation::{Fingerprint, Moment};
use crate::policy::{Charge, Guess, Purpose, Reported, Sizes, Verdict, excerpt, price_advice, said_size};
use crate::store::Tally;
use crate::telemetry::Spent;
use crate::wire::{Api, Bill, Dollars, ModelReply, PendingWork};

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

impl Received<'_> {
    fn is_whole(self) -> bool {
        match self {
            Self::Delivered { is_whole, .. } | Self::Unread { is_whole, .. } => is_whole,
            Self::Withheld(_) => true,
            Self::Lost(_) => false,
        }
    }
}

/// Who has answered an attempt, and what its headers say that it cost.
#[derive(Clone, Debug, Default)]
pub struct Responder {
    pub host: String,
    pub cost: Option<Dollars>,
}

impl Judged {
    /// Whether a budget needs the usage of this stream, which its client has not asked for.
    pub fn must_ask_for_usage(&self) -> bool {
        let lacks_usage = self.api == Api::Chat && self.envelope.is_stream() && !self.envelope.form.stream_usage;
        lacks_usage
            && self.judgement.enforces()
            && !self.envelope.observe_only
            && self.policy().settings.caps_usage()
            && self.engine.refuses_usage.get(self.model_of_caller()).is_none()
    }

    /// The provider has taken the request only without that question.
    pub fn usage_was_refused(&self) {
        self.engine.refuses_usage.with(self.model_of_caller(), |refuses| *refuses = true);
    }

    fn model_of_caller(&self) -> Fingerprint {
        self.who.ids.scope.0.and(&self.envelope.model)
    }

    /// Adds to a budget's verdict how to price the model, if it counts at the high rate.
    pub(super) fn advise_on_price(&mut self) {
        let (prices, model) = (&self.judgement.policy.prices, &self.envelope.model);
        if let Some(verdict) = self.judgement.verdict.as_mut().filter(|verdict| !verdict.is_loop())
            && prices.charges_unpriced
            && self.engine.metrics.unpriced_models().contains(model)
            && !prices.has_price(model)
        {
            verdict.finding.reason =
                format!("{} This model has no price. {}", verdict.finding.reason, price_advice(model));
        }
    }

    /// Charges one attempt. Where the provider gave no counts, they are guessed with the help of the `sizes`.
    pub fn settle(&mut self, received: Received<'_>, sizes: Sizes, now: Moment) -> Charge {
        let model = self.other_model.as_deref().unwrap_or(&self.envelope.model);
        let charge = self.price(received, model, sizes, now);
        let spent = match received {
            Received::Withheld(_) => Spent::Discarded,
            _ if self.judgement.verdict.as_ref().is_some_and(Verdict::is_loop) => Spent::InLoop,
            _ if self.is_blind() => Spent::Unseen,
            _ => Spent::Healthy,
        };
        self.count_charge(model, &charge, spent);
        if let Some(verdict) = &self.judgement.verdict {
            self.charge_incident(&verdict.finding, verdict.since, &charge);
        }
        self.book_charge(&charge, received, now);
        match received {
            Received::Delivered { reply: Some(reply), .. } if self.goes_on_in_background(reply, &charge) => {
                self.await_fetch(&reply.id, Tally::from(&charge), now);
            }
            _ if charge.is_estimate && !received.is_whole() || charge == Charge::default() => {}
            _ => self.reservation.learn(Tally::from(&charge)),
        }
        if matches!(received, Received::Delivered { .. } | Received::Unread { .. }) {
            self.reservation = Reservation::default();
        }
        charge
    }

    /// A stream of such a response goes on too, if its client leaves.
    fn goes_on_in_background(&self, reply: &ModelReply, charge: &Charge) -> bool {
        let is_left = self.api == Api::Responses && self.envelope.observe_only && charge.is_estimate;
        !reply.id.is_empty() && (reply.pending_work == PendingWork::Background || is_left)
    }

    fn price(&self, received: Received<'_>, model: &str, mut sizes: Sizes, now: Moment) -> Charge {
        let mut bill = match received {
            Received::Withheld(reply)
            | Received::Lost(Some(reply))
            | Received::Delivered { reply: Some(reply), .. } => {
                sizes.reply = said_size(&reply.raw);
                reply.bill.clone()
            }
            Received::Unread { bill, .. } => {
                sizes.reply = if bill.has_failed { 0 } else { sizes.reply };
                bill.clone()
            }
            Received::Lost(None) | Received::Delivered { reply: None, .. } => Bill::default(),
        };
        bill.cost = bill.cost.or(self.answered.cost);
        bill.host.clone_from(&self.answered.host);
        let run = self.who.ids.agent.then(self.fold().outline.opening.text).and(model);
        // Calls whose history is unknown may have nothing in common.
        let is_of_run = self.judgement.purpose != Purpose::Unread
            && (self.fold().outline.steps > 0 || self.fold().outline.opening.text != Fingerprint::default());
        let earlier = is_of_run.then(|| self.engine.reported.get(run)).flatten().flatten();
        let guess = Guess { sizes, earlier, is_chained: self.envelope.chain.previous.is_some() };
        let own = bill.usage;
        let charge = self.policy().prices.charge_or_guess(bill, received.is_whole(), model, now.unix_seconds(), guess);
        if is_of_run && !charge.is_estimate && own.input > 0 {
            self.engine.reported.with(run, |latest| *latest = Some(Reported { usage: own, request: sizes.request }));
        }
        charge
    }

    /// Charges a review that `model` gave with the caller's key. It is no step.
    pub(super) fn settle_review(
        &mut self,
        model: &str,
        reply: Option<&ModelReply>,
        sizes: Sizes,
        now: Moment,
    ) -> Charge {
        let bill =
            Bill { host: self.answered.host.clone(), ..reply.map(|reply| reply.bill.clone()).unwrap_or_default() };
        let guess = Guess { sizes, earlier: None, is_chained: false };
        let charge = self.policy().prices.charge_or_guess(bill, true, model, now.unix_seconds(), guess);
        let is_in_loop = self.judgement.verdict.as_ref().is_some_and(Verdict::is_loop);
        self.count_charge(model, &charge, if is_in_loop { Spent::InLoop } else { Spent::Healthy });
        self.count_usage(Tally::from(&charge), charge.is_unpriced, now);
        self.book_aside(Tally::from(&charge), now);
        charge
    }

    pub(super) fn book_charge(&mut self, charge: &Charge, received: Received<'_>, now: Moment) {
        let (reply, is_step) = match received {
            // Any text can read like a request for a summary, so only a header or a field keeps one from being a step.
            Received::Delivered { reply, .. } => {
                (reply.map(|reply| &reply.raw), reply.is_some() && self.judgement.purpose != Purpose::SideCall)
            }
            Received::Unread { bill, is_whole } => (None, is_whole && !bill.has_failed),
            Received::Withheld(_) | Received::Lost(_) => (None, false),
        };
        let tally = Tally {
            steps: is_step.into(),
            conversations: (is_step && self.opens_conversation(reply)).into(),
            ..Tally::from(charge)
        };
        self.count_usage(tally, charge.is_unpriced, now);
        self.book(tally, reply, now);
    }

    pub(super) fn count_charge(&self, model: &str, charge: &Charge, spent: Spent) {
        let (metrics, owner, mode) = (&self.engine.metrics, self.who.owner.as_deref(), self.policy().settings.mode);
        if metrics.charge(self.api, model, owner, mode, charge, spent) {
            tracing::warn!(
                model = excerpt(model, MODEL_NAME),
                "this model has no price, so it counts as free, or at a high rate under a dollar cap. {}",
                price_advice(model)
            );
        }
    }
}
