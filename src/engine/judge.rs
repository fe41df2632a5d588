//! Gathers all that a verdict depends on, and has it decided.

use std::sync::Arc;

use super::activities::ActivityKey;
use super::{Engine, Input, Judged, Reservation, Responder, Who};
use crate::conversation::{ConversationId, Moment};
use crate::detect::{Finding, Sighting, Style};
use crate::policy::{
    Activity, Bursting, EventKind, FoldInputs, Judgement, Order, Policy, Purpose, Situation, StoredEvent, decide,
};
use crate::store::{Balance, Key, Missing};

impl Engine {
    /// Judges a call that came `now`. The records that were [`Missing`] before have been `loaded`, as far as that worked.
    pub fn judge(
        self: &Arc<Self>,
        who: Who,
        policy: &Arc<Policy>,
        mut input: Input<'_, '_>,
        now: Moment,
        loaded: &[Key],
    ) -> Result<Box<Judged>, Missing> {
        let (api, envelope) = input.envelope();
        let caller = self.callers.get(who.ids.agent).unwrap_or_default();
        let mut call = Box::new(Judged {
            engine: Arc::clone(self),
            who,
            api,
            envelope,
            judgement: Judgement::new(Arc::clone(policy), Arc::clone(&self.no_steps), input.purpose()),
            began: now,
            conversation: ConversationId::default(),
            other_model: None,
            answered: Responder::default(),
            reservation: Reservation::default(),
            last_tried: None,
            activity: ActivityKey::default(),
            following: None,
            caller,
            balance: Balance::default(),
            owner_use: None,
        });
        let chain = call.chain(&input, loaded)?;
        let is_needed = caller.acts
            || call.watched_session().is_some()
            || self.store.checkpoints().is_some()
            || Activity::needed_from_start(policy);
        let fold = |call: &Judged, input: &mut Input<'_, '_>, events: &[StoredEvent]| {
            let inputs = FoldInputs { policy, events };
            let fold = call.followed_fold(input, inputs).or_else(|| input.fold(chain.as_ref(), is_needed, inputs));
            fold.unwrap_or_else(|| Arc::clone(&self.no_steps))
        };

        // The conversation's id comes from the fold, so its events can only be taken in by a second one.
        call.judgement.fold = fold(&call, &mut input, &[]);
        call.follow(&input);
        if let Some(followed) = call.followed_fold(&input, FoldInputs { policy, events: &[] }) {
            call.judgement.fold = followed;
        }
        call.conversation = call.who.conversation(&call.fold().outline.opening);
        Missing::check(call.conversations().filter_map(|id| self.store.tables.events.missing(id.0)), loaded)?;
        call.activity = self.activities.follow(call.conversation, call.fold());
        let mut events: Vec<_> = call.conversations().flat_map(|id| self.store.events(id)).collect();
        for event in call.timing() {
            if !events.contains(&event) {
                self.store.add_event(call.conversation, event.clone(), now);
                events.push(event);
            }
        }
        if !events.is_empty() {
            call.judgement.fold = fold(&call, &mut input, &events);
        }
        if let Some(answer) = call.fold().answer_to_apply(&events) {
            self.store.add_event(call.conversation, answer.clone(), now);
            events.push(answer);
            call.judgement.fold = fold(&call, &mut input, &events);
        }
        Missing::check(call.missing_accounts(), loaded)?;
        call.owner_use = self.owner_use(call.who.owner.as_deref(), policy, now, loaded)?;
        call.decide(&input, &events);
        call.advise_on_price();
        Ok(call)
    }
}

impl Judged {
    /// The conversation's id, and the former ones.
    fn conversations(&self) -> impl Iterator<Item = ConversationId> {
        std::iter::once(self.conversation).chain(self.who.former_conversations(&self.fold().outline.opening))
    }

    /// What only the clock shows: that a repeated turn came after an idle gap, or that a repeated call blocked.
    fn timing(&self) -> Vec<StoredEvent> {
        let (fold, policy, activities) = (self.fold(), self.policy(), &self.engine.activities);
        let is_scheduled = fold.repeats_turn()
            && activities.with(self.activity, |activity| activity.newly_scheduled(self.began, fold, policy));
        let has_blocked = fold.outline.may_be_a_wait
            && activities.with(self.activity, |activity| activity.step_blocked(self.began, fold, policy));
        let kinds = [is_scheduled.then_some(EventKind::Scheduled), has_blocked.then_some(EventKind::Blocked)];
        kinds.into_iter().flatten().map(|kind| fold.event(kind)).collect()
    }

    /// The operator's order that stands over the call.
    fn order(&self, input: &Input<'_, '_>, events: &[StoredEvent]) -> Order {
        let (store, who) = (&self.engine.store, &self.who);
        if who.session_names().any(|name| store.is_session_halted(name, who.owner_label())) {
            return Order::HaltSession;
        }
        if let Input::Unread { hides, .. } = input {
            let has_halted =
                |_: &_| who.all_ids().any(|ids| store.has_halted_conversation(ids.scope, who.session.as_deref()));
            return hides.filter(has_halted).map_or(Order::None, Order::HaltHidden);
        }
        match self.conversations().position(|id| store.is_halted(id.0)) {
            None => Order::None,
            Some(0) if events.iter().any(|event| event.kind == EventKind::SingledOut) => Order::HaltOneRun,
            Some(_) => Order::Halt,
        }
    }

    /// Tells the tables of this call, and has it decided on what they then hold.
    fn decide(&mut self, input: &Input<'_, '_>, events: &[StoredEvent]) {
        self.balance = self.conversation_balance();
        let (fold, policy, purpose, now) = (self.fold(), self.policy(), self.judgement.purpose, self.began);
        let is_step = purpose == Purpose::NextStep && !fold.outline.is_side_call && fold.outline.steps > 0;
        let across_compactions = if is_step { self.recurrence() } else { None };
        let recurrence = self.succession().into_iter().chain(across_compactions).max_by_key(|finding| finding.rung);
        let (order, spending, recurrence) = (self.order(input, events), self.spending(events), recurrence.as_ref());
        let decide_on = |activity: &Activity| {
            decide(Situation { fold, purpose, order, activity, spending, recurrence, now }, policy)
        };
        let (verdict, bursting) = if is_step {
            self.engine.activities.with(self.activity, |activity| {
                activity.requested(now, fold);
                (decide_on(activity), activity.recent_calls.bursting(now, fold, policy))
            })
        } else {
            (decide_on(&Activity::default()), Bursting::default())
        };
        let is_control = policy.is_in_control_group(self.conversation);
        let has_finding = fold.timeline.steps().next_back().is_some_and(|step| step.rung.is_some());
        let last_tried = if has_finding {
            Some(fold.splices.last_calls.to_string())
        } else {
            (verdict.is_some() && fold.outline.style == Some(Style::Calls)).then(|| input.last_calls()).flatten()
        };
        self.last_tried = last_tried.filter(|calls| !calls.is_empty());
        let judgement = &mut self.judgement;
        (judgement.verdict, judgement.bursting, judgement.is_control) = (verdict, bursting, is_control);
        judgement.drops_thinking = events.iter().any(|event| event.kind == EventKind::DropThinking);
    }

    /// What the agent's earlier histories say of this one.
    fn recurrence(&self) -> Option<Finding> {
        let (fold, settings) = (self.fold(), &self.policy().settings.detectors.recurrence);

        let (outline, latest) = (&fold.outline, fold.timeline.steps().next_back().filter(|_| settings.enabled)?);
        let stepped_in = outline.turn_began == outline.steps || fold.ladder.releases_at(outline.steps) > 0;
        let counts = !stepped_in && outline.style != Some(Style::Finished);
        let seen = Sighting {
            history: self.conversation,
            is_continuation: outline.opening.is_continuation,
            number: outline.steps,
            step: counts.then_some(latest.fingerprint),
            at: self.began,
        };
        self.engine.recurrences.with(self.who.agent_of_session(&outline.opening), |recurrence| {
            recurrence.observe(seen);
            recurrence.finding(settings)
        })
    }
}
