//! Follows a run from request to request, where a request does not show its earlier steps as they were.
//!
//! A request follows an earlier exchange only on proof: it has that reply as its last, or is one message that retells the
//! reply or has grown from that request. Each reply is followed once, so runs side by side add nothing to each other.

use std::cmp::Reverse;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use super::accounts::NEW_RUN_AFTER;
use super::exchanges::Exchange;
use super::{History, Input, Judged};
use crate::conversation::{Call, Fingerprint, Moment, Passage, Position, RawReply, RebuiltMessage, Succeeds};
use crate::policy::{Continues, Fold, FoldInputs, Shown, Steps, reply_key};

/// Where a request stands among its caller's exchanges.
pub struct Following {
    shown: Shown,
    /// Where its own history ends.
    pub position: Position,
    /// Its text, if it has no new step, and its caller's replies to such requests have been actions.
    message: Option<RebuiltMessage>,
    earlier: Option<Link>,
}

struct Link {
    exchange: Arc<Exchange>,
    /// It is absent for a rebuilt message.
    continues: Option<Continues>,
    /// The request may as well be another run's, or a schedule's, so earlier steps must not count against it.
    is_in_doubt: bool,
}

impl Judged {
    /// Looks for the exchange that the request follows, once it has its own fold.
    pub(super) fn follow(&mut self, input: &Input<'_, '_>) {
        let Input::History(history) = input else { return };
        let outline = &self.fold().outline;
        // A request for a summary may leave out the last step, and would pass for a window that has slid.
        let asks_for_summary = self.envelope.side_call || (outline.is_side_call && outline.steps > 0);
        if self.envelope.is_chained() || asks_for_summary {
            return;
        }
        let shown = self.fold().shown.clone();
        let by_reply = shown.last_reply().and_then(|reply| self.exchange_that_gave(reply));
        let is_followed = self.caller.acts && self.policy().settings.detectors.scratchpad.enabled;
        let may_be_rebuilt = is_followed && by_reply.is_none() && self.shows_no_new_step();
        let message = may_be_rebuilt.then(|| last_message(history, outline.steps > 0)).flatten();
        let earlier = by_reply.or_else(|| self.exchange_before(message.as_ref()?, &shown));
        self.following = Some(Arc::new(Following { shown, position: outline.position, message, earlier }));
    }

    fn exchange_that_gave(&self, reply: Fingerprint) -> Option<Link> {
        let (exchange, (_, continues), is_in_doubt) =
            likeliest(self.engine.exchanges.under(self.who.ids.agent.then(reply)), |earlier| {
                Some((earlier.is_spent(), self.fold().continues(&earlier.shown, &earlier.fold, earlier.has_slid)?))
            })?;
        Some(Link { exchange, continues: Some(continues), is_in_doubt })
    }

    fn exchange_before(&self, message: &RebuiltMessage, shown: &Shown) -> Option<Link> {
        let idle_gap = self.policy().settings.ladder.idle_gap;
        let (exchange, _, is_in_doubt) = likeliest(self.engine.exchanges.under(self.who.ids.agent), |earlier| {
            let (answered, _) =
                earlier.unshown.as_ref().filter(|_| earlier.shown.last_reply() == shown.last_reply())?;
            let succeeds = message.succeeds(answered)?;
            // A scheduled job's log grows too.
            let reach = if matches!(succeeds, Succeeds::Grown { .. }) { idle_gap } else { NEW_RUN_AFTER };
            (self.began.since(earlier.replied_at) < reach).then_some((earlier.is_spent(), Reverse(succeeds)))
        })?;
        let is_in_doubt = is_in_doubt || self.began.since(exchange.replied_at) >= idle_gap;
        Some(Link { exchange, continues: None, is_in_doubt })
    }

    fn link(&self) -> Option<&Link> {
        self.following.as_ref()?.earlier.as_ref()
    }

    /// Whether the request is known to be one step on from an earlier one.
    pub(super) fn follows_exchange(&self) -> bool {
        self.link().is_some()
    }

    /// The state of the run after this request, where its own history does not give that.
    pub(super) fn followed_fold(&self, input: &Input<'_, '_>, inputs: FoldInputs<'_>) -> Option<Arc<Fold>> {
        let link = self.link().filter(|link| link.continues != Some(Continues::Whole))?;
        let Input::History(history) = input else { return None };
        // A harness writes the halt's error into its next message, which must not pass for a new result.
        let halted = link.exchange.halted.get().filter(|_| !link.is_in_doubt);
        if let Some(halted) = halted.and_then(|fold| fold.still_halted(inputs.events)) {
            return Some(Arc::new(halted));
        }
        let mut before = Fold::clone(&link.exchange.fold);
        if link.is_in_doubt {
            before.forget_counts();
        }
        let unshown = link.exchange.unshown.as_ref().filter(|_| link.continues.is_none());
        Some(Arc::new(before.followed_by(&history.request, unshown.map(|(_, reply)| reply), inputs)))
    }

    /// Keeps the state in which a loop in a rebuilt message was halted.
    pub(super) fn keep_halted(&self) {
        if let Some(link) = self.link().filter(|link| link.continues.is_none()) {
            link.exchange.halted.get_or_init(|| Arc::clone(&self.judgement.fold));
        }
    }

    /// Files this exchange, now that it has its `reply`.
    pub(super) fn file_exchange(&self, reply: &RawReply<'_>, now: Moment) {
        let (Some(following), false) = (&self.following, self.judgement.is_side_call()) else { return };
        let (exchanges, agent, knowledge) = (&self.engine.exchanges, self.who.ids.agent, &self.policy().knowledge);
        let link = following.earlier.as_ref();
        match link {
            Some(link) if link.continues == Some(Continues::Whole) => exchanges.remove(&link.exchange),
            Some(link) => exchanges.spend(&link.exchange),
            None => {}
        }
        let unshown = following.message.as_ref().and_then(|message| {
            // Within a run, a reply that fails to act is a step too.
            let is_step = link.is_some() || reply.acts(knowledge);
            let passages = || Passage::all_of(reply, knowledge).into_iter().chain(Passage::of_action(reply, knowledge));
            is_step.then(|| (message.answered(passages()), owned(reply)))
        });
        // Most requests without a step are questions, which nothing follows.
        let may_be_shown = following.shown.last_reply().is_some() || (unshown.is_some() && link.is_none());
        let of_reply = may_be_shown.then(|| agent.then(reply_key(reply, knowledge)));
        exchanges.add(Exchange {
            fold: Arc::clone(&self.judgement.fold),
            shown: following.shown.clone(),
            has_slid: link.is_some_and(|link| link.exchange.has_slid || link.continues == Some(Continues::Slid)),
            keys: of_reply.into_iter().chain(unshown.as_ref().map(|_| agent)).collect(),
            unshown,
            replied_at: now,
            before: link.map(|link| Arc::downgrade(&link.exchange)).unwrap_or_default(),
            is_spent: AtomicBool::new(false),
            halted: OnceLock::new(),
        });
    }
}

/// The exchange with the lowest `rank`, that rank, and whether one with another past has it too. Of equals it is the one
/// with the fewest steps, so that no run is taken to have come further than it has.
fn likeliest<R: Copy + Ord>(
    exchanges: Vec<Arc<Exchange>>,
    rank: impl Fn(&Exchange) -> Option<R>,
) -> Option<(Arc<Exchange>, R, bool)> {
    let ranked: Vec<_> = exchanges.into_iter().filter_map(|exchange| Some((rank(&exchange)?, exchange))).collect();
    let order =
        |(rank, exchange): &&(R, Arc<Exchange>)| (*rank, exchange.halted.get().is_some(), exchange.fold.outline.steps);
    let (best, exchange) = ranked.iter().min_by_key(order)?;
    let last_step = |exchange: &Exchange| exchange.fold.timeline.steps().next_back().map(|step| step.fingerprint);
    let has_rival = ranked.iter().any(|(rank, other)| rank == best && last_step(other) != last_step(exchange));
    Some((Arc::clone(exchange), *best, has_rival))
}

/// The user text that ends a history, which has no reply unless it `has_examples`.
fn last_message(history: &History<'_>, has_examples: bool) -> Option<RebuiltMessage> {
    let step = Steps::new(&history.request, 0).last()?;
    (step.reply.is_some() == has_examples && step.returned.results.is_empty())
        .then(|| RebuiltMessage::new(&step.returned))
}

fn owned(reply: &RawReply<'_>) -> RawReply<'static> {
    let own = |text: &str| text.to_owned().into();
    let call = |call: &Call<'_>| Call { id: own(&call.id), name: own(&call.name), arguments: own(&call.arguments) };
    RawReply { text: own(&reply.text), reasoning: own(&reply.reasoning), calls: reply.calls.iter().map(call).collect() }
}
