//! The judge phase: gathers what a request's verdict depends on. Whatever goes wrong, it fails open.

use std::sync::Arc;
use std::time::Duration;

use super::body::RequestBody;
use super::growing;
use super::history::History;
use super::identity::Identity;
use super::judged::{Caller, JudgedRequest};
use super::read::{Read, Unread};
use super::{accounts, review, succession};
use crate::conversation::Scope;
use crate::detect::{Finding, Sighting, Style};
use crate::policy::{
    Activity, Bursting, ChainState, EventKind, Fold, FoldInputs, Judgement, Policy, Purpose, Situation, Spending,
    contain, decide,
};
use crate::proxy::exchange::{Exchange, Shared};
use crate::store::{Balance, Stored};
use crate::wire::{Api, Envelope, Head, Keeps, Unreadable};

/// What the judge phase ends with.
pub enum Judged {
    Yes(Box<JudgedRequest>),
    No(Box<Exchange>, Unread),
}

/// A request on its way to a verdict.
struct Unjudged {
    exchange: Exchange,
    api: Api,
    body: RequestBody,
    /// The state of the history that the provider holds, once it has been looked up. An unknown one is empty.
    chain: Option<Fold>,
}

/// What one pass over a request gives.
enum Pass {
    Judged(Box<(Envelope, Caller, Judgement)>),
    /// The history goes on from the one that the provider holds under `id`, which `may_be_new` and so still empty.
    NeedsChain {
        scope: Scope,
        id: String,
        may_be_new: bool,
    },
}

/// Judges the request of `exchange`, if it is a model call whose body was read.
pub async fn judge(exchange: Exchange, body: Read) -> Judged {
    let (api, body) = match (exchange.call, body) {
        (Some(api), Read::Whole(body)) => (api, body),
        (None, Read::Whole(body)) => return Judged::No(Box::new(exchange), Unread::whole(body, None)),
        (_, Read::Unread(unread)) => return Judged::No(Box::new(exchange), unread),
    };
    let (read_at, is_large) = (exchange.shared().now(), body.is_large());
    let mut request = Box::new(Unjudged { exchange, api, body, chain: None });
    loop {
        let pass;
        (request, pass) = if is_large { off_thread(request).await } else { request.guarded_pass() };
        let shared = request.exchange.shared();
        match pass {
            Ok(Pass::Judged(judged)) => {
                shared.metrics.overhead(shared.now().saturating_sub(read_at));
                let (Unjudged { exchange, body, .. }, (envelope, caller, judgement)) = (*request, *judged);
                let request = Box::new(JudgedRequest {
                    exchange,
                    api,
                    body,
                    envelope,
                    caller,
                    judgement,
                    other_model: None,
                    blocked_calls: None,
                });
                review::start(&request);
                return Judged::Yes(request);
            }
            Ok(Pass::NeedsChain { scope, id, may_be_new }) => {
                let state = shared.store.chain(scope, &id).await;
                if state.is_none() && !may_be_new {
                    shared.metrics.uninspected("chain");
                }
                request.chain = Some(state.map(ChainState::resume).unwrap_or_default());
            }
            Err(reason) => return Judged::No(Box::new(request.exchange), Unread::whole(request.body, Some(reason))),
        }
    }
}

async fn off_thread(request: Box<Unjudged>) -> (Box<Unjudged>, Result<Pass, &'static str>) {
    match tokio::task::spawn_blocking(move || request.guarded_pass()).await {
        Ok(done) => done,
        // Panics are caught inside, so the runtime is shutting down and will drop this exchange.
        Err(_) => std::future::pending().await,
    }
}

impl Unjudged {
    fn guarded_pass(mut self: Box<Self>) -> (Box<Self>, Result<Pass, &'static str>) {
        let pass = contain(|| self.pass().map_err(Unreadable::label));
        (self, pass.unwrap_or(Err("panic")))
    }

    fn pass(&mut self) -> Result<Pass, Unreadable> {
        let (worker, target) = (Arc::clone(&self.exchange.worker), self.exchange.target().to_owned());
        let (shared, generation) = (&*worker.shared, self.exchange.snapshot.generation);
        let scope = self.exchange.scope();
        let mut history =
            History::read(shared, scope, self.api, Head::read(self.api, &target, &self.body.plain)?, &self.body.plain)?;
        let envelope = history.request.envelope.clone();
        self.exchange.model = Some(envelope.model.clone());
        if let (Some(id), None) = (&envelope.chain.previous, &self.chain) {
            let is_unused_conversation = envelope.chain.keeps == Keeps::Conversation && !history.request.has_results();
            let may_be_new = envelope.continues_own_reply() || is_unused_conversation;
            return Ok(Pass::NeedsChain { scope, id: id.clone(), may_be_new });
        }
        let policy = self.exchange.policy();
        let identity = Identity::of(&self.exchange, scope, envelope.session.as_deref());
        history.is_compared = succession::watched(&identity, &policy).is_some();
        let fold_with = |events| history.fold(self.chain.as_ref(), generation, FoldInputs { policy: &policy, events });

        // The conversation's id comes from the fold, so its events can only be taken in by a second one.
        let mut fold = fold_with(&[]);
        let growing = growing::follow(shared, &identity, &history.request, &mut fold, &policy);
        let is_own_fold = growing.as_ref().is_none_or(|growing| growing.finding.is_none());
        let conversation = identity.conversation(&fold.outline.opening);
        let activity = shared.activities.follow(conversation, &fold);
        let mut caller = Caller { identity, conversation, activity, growing, balance: Balance::default() };
        store_timing(shared, &caller, &fold, &policy);
        let stored = stored(shared, &caller, &fold);
        if is_own_fold && !stored.events.is_empty() {
            fold = fold_with(&stored.events);
        }
        let with_answer;
        if let Some(answer) = fold.answer_to_apply(&stored.events) {
            shared.store.add_event(caller.conversation, answer.clone());
            with_answer = [&stored.events[..], &[answer]].concat();
            fold = fold_with(&with_answer);
        }
        caller.balance = accounts::conversation_balance(shared, &caller, &fold, &policy);
        let spending = accounts::spending(shared, &caller, &fold, &policy, &stored.events, envelope.is_chained());
        let facts = Facts { purpose: self.purpose(&envelope), spending, began: self.exchange.began };
        let judgement = weigh(shared, &caller, fold, Arc::clone(&policy), facts, &stored);
        Ok(Pass::Judged(Box::new((envelope, caller, judgement))))
    }

    fn purpose(&self, envelope: &Envelope) -> Purpose {
        let Exchange { snapshot, head, .. } = &self.exchange;
        if envelope.continues_own_reply() {
            Purpose::AfterHaltMessage
        } else if envelope.side_call || snapshot.settings.clients.is_side_call(&head.headers) {
            Purpose::SideCall
        } else {
            Purpose::NextStep
        }
    }
}

/// Stores what only the clock shows: that a repeated turn came after an idle gap, or that a repeated call blocked.
fn store_timing(shared: &Shared, caller: &Caller, fold: &Fold, policy: &Policy) {
    let was_idle = |activity: &mut Activity| activity.newly_scheduled(shared.now(), fold, policy);
    if fold.repeats_turn() && shared.activities.with(caller.activity, was_idle) {
        shared.store.add_event(caller.conversation, fold.event(EventKind::Scheduled));
    }
    let blocked = |activity: &mut Activity| activity.step_blocked(shared.now(), fold, policy);
    if fold.outline.may_be_a_wait && shared.activities.with(caller.activity, blocked) {
        shared.store.add_event(caller.conversation, fold.event(EventKind::Blocked));
    }
}

/// What is stored under the conversation's id, and under the one that it had in version 1 of the stored formats.
fn stored(shared: &Shared, caller: &Caller, fold: &Fold) -> Stored {
    let id_v1 = caller.identity.conversation_v1(&fold.outline.opening);
    shared.store.stored(caller.conversation, id_v1, caller.identity.session_names())
}

/// What is known of a request besides its history.
#[derive(Clone, Copy)]
struct Facts {
    purpose: Purpose,
    spending: Spending,
    began: Duration,
}

/// Tells the tables of this request, and has it decided on what they then hold.
fn weigh(
    shared: &Shared,
    caller: &Caller,
    fold: Arc<Fold>,
    policy: Arc<Policy>,
    Facts { purpose, spending, began }: Facts,
    stored: &Stored,
) -> Judgement {
    let (now, order) = (shared.now(), stored.order);
    let is_step = purpose == Purpose::NextStep && !fold.outline.is_side_call && fold.outline.steps > 0;
    let is_side_call = purpose.is_side_call(&fold);
    let across_compactions = if is_step { recurrence(shared, caller, &fold, &policy) } else { None };
    let across_conversations = succession::finding(shared, caller, &fold, &policy, is_side_call, began);
    let recurrence = across_conversations.into_iter().chain(across_compactions).max_by_key(|finding| finding.rung);
    let decide_on = |activity: &Activity| {
        decide(
            Situation { fold: &fold, purpose, order, activity, spending, recurrence: recurrence.as_ref(), now },
            &policy,
        )
    };
    let (verdict, bursting) = if is_step {
        shared.activities.with(caller.activity, |activity| {
            activity.requested(now, &fold);
            activity.pace.requested(now, &fold);
            (decide_on(activity), activity.recent_calls.bursting(now, &fold, &policy))
        })
    } else {
        (decide_on(&Activity::default()), Bursting::default())
    };
    let drops_thinking = stored.events.iter().any(|event| event.kind == EventKind::DropThinking);
    let is_control = policy.is_in_control_group(caller.conversation);
    Judgement { is_control, policy, fold, purpose, verdict, bursting, drops_thinking, acted_on: None }
}

fn recurrence(shared: &Shared, caller: &Caller, fold: &Fold, policy: &Policy) -> Option<Finding> {
    let (outline, settings) = (&fold.outline, &policy.settings.detectors.recurrence);
    if let Some(growing) = &caller.growing {
        return growing.finding.clone();
    }
    if !settings.enabled {
        return None;
    }
    let stepped_in = outline.turn_began == outline.steps || fold.ladder.releases_at(outline.steps) > 0;
    let counts = !stepped_in && outline.style != Some(Style::Finished);
    let latest = fold.timeline.steps().next_back()?;
    let seen = Sighting {
        history: caller.conversation,
        is_continuation: outline.opening.is_continuation,
        number: outline.steps,
        step: counts.then_some(latest.fingerprint),
        at: shared.now(),
    };
    shared.recurrences.with(caller.identity.agent_of_session(&outline.opening), |recurrence| {
        recurrence.observe(seen);
        recurrence.finding(settings)
    })
}
