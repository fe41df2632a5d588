//! Follows a run through the events of its agent's hook. A denied call stands for a withheld reply.

use std::sync::Arc;

use super::activities::ActivityKey;
use super::{Engine, Input, Judged, Missing, Names, NextStep, Received, Who};
use crate::conversation::{Call, ConversationId, MARKER, Moment, RawReply, Returned};
use crate::policy::{ChainState, EventKind, Fold, Policy, RawStep, Sizes, Used, Verdict, quote_calls};
use crate::steer::{Next, Retry, Withheld};
use crate::store::{Key, StoredRun};
use crate::wire::{Agent, Bill, Happening, HookAnswer, HookEvent};

/// Stands for the credential, which a hook never sees. It begins with a byte that no key has.
const CALLER: &[u8] = b"\0hook";
/// Ends the text that the model gets in place of a denied call's result.
pub(super) const NOT_RUN: &str = "This call was not run.";
/// How many of a run's incidents can still change.
const INCIDENTS_KEPT: usize = 4;
/// The most denied calls that are remembered.
const DENIED_KEPT: usize = 64;

/// A run, for the length of one event.
pub struct HookedRun {
    engine: Arc<Engine>,
    agent: Agent,
    who: Who,
    policy: Arc<Policy>,
    stored: StoredRun,
    fold: Arc<Fold>,
    now: Moment,
}

impl Engine {
    /// What the hook has charged to the session `name`, if anything.
    pub fn hooked_session_use(&self, name: &str, now: Moment, loaded: &[Key]) -> Result<Option<Used>, Missing> {
        let who = Who::new(self.store.scopes(CALLER), &Names { sessions: vec![name], ..Names::default() });
        let (id, table) = (who.ids.session.unwrap_or_default(), &self.store.tables.sessions);
        Missing::check(table.missing(id), loaded)?;
        Ok(table.read(id, |account| account.balance().used(now)))
    }
}

impl HookedRun {
    /// The run that `event` belongs to, as it was `stored`.
    pub fn new(
        engine: &Arc<Engine>,
        agent: Agent,
        event: &HookEvent<'_>,
        policy: Arc<Policy>,
        stored: StoredRun,
        now: Moment,
    ) -> Self {
        let began = stored.began.0.to_string();
        let names = Names {
            sessions: vec![&event.session],
            agents: vec![&event.sub_agent, &began],
            is_sub_agent: !event.sub_agent.is_empty(),
            owner: policy.settings.owner.as_deref(),
            ..Names::default()
        };
        let mut who = Who::new(engine.store.scopes(CALLER), &names);
        who.keeps_total = true;
        who.origin.user_agent = Some(format!("{} (hook)", agent.name()));
        let fold = stored.fold.as_ref().and_then(|json| serde_json::from_str(json.get()).ok());
        let fold = Arc::new(fold.unwrap_or_else(Fold::kept));
        Self { engine: Arc::clone(engine), agent, who, policy, stored, fold, now }
    }

    /// Has its incidents show the start of the repeated call.
    pub fn keep_excerpts(&mut self, is_wanted: bool) {
        self.who.keeps_excerpts = is_wanted;
    }

    /// Charges the model calls that were made since the last event. Gives what the user must know of their price.
    pub fn charge(&mut self, bills: &[Bill], loaded: &[Key]) -> Result<Option<String>, Missing> {
        if bills.is_empty() {
            return Ok(None);
        }
        let (mut call, mut is_unpriced) = (self.judged(self.before(loaded)?, RawStep::default(), loaded)?, false);
        for bill in bills {
            let received = Received::Unread { bill, is_whole: true };
            is_unpriced |= call.settle(received, Sizes { request: 0, reply: 0 }, self.now).is_unpriced;
        }
        let is_news = is_unpriced
            && self.policy.prices.charges_unpriced
            && !std::mem::replace(&mut self.stored.knows_of_price, true);
        Ok(is_news.then(|| {
            format!(
                "`{}` has no price, so your cap counts it at a high rate. Give it one in `prices`.",
                self.stored.model
            )
        }))
    }

    /// Takes in what has happened, and says what the agent is to do.
    pub fn follow(&mut self, happening: &Happening<'_>, loaded: &[Key]) -> Result<HookAnswer, Missing> {
        let mut before = self.before(loaded)?;
        let step = self.step(happening, &mut before);
        let has_run_calls = step.reply.is_some();
        let mut call = self.judged(before, step, loaded)?;
        if has_run_calls || call.fold().ladder.finding().is_none() || matches!(happening, Happening::Message(_)) {
            (self.stored.denied_calls, self.stored.denied_replies) = Default::default();
        }
        let answer = self.answer(&mut call, happening);
        self.stored.activity = self.engine.activities.with(call.activity, |activity| activity.clone());
        self.fold = Arc::clone(&call.judgement.fold);
        Ok(answer)
    }

    /// What is to be stored until the next event.
    pub fn into_stored(self) -> StoredRun {
        let conversation = self.conversation();
        let mut incidents = self.engine.store.tables.incidents.select(|id, incident| {
            (incident.conversation == conversation).then_some((std::cmp::Reverse(incident.updated_at), id))
        });
        incidents.sort_unstable();
        StoredRun {
            fold: serde_json::value::to_raw_value(&*self.fold).ok().map(Arc::from),
            incidents: incidents.into_iter().take(INCIDENTS_KEPT).map(|(_, id)| id).collect(),
            ..self.stored
        }
    }

    fn conversation(&self) -> ConversationId {
        self.who.conversation(&self.fold.outline.opening)
    }

    /// The state that the last event left, with what an operator has done since.
    fn before(&self, loaded: &[Key]) -> Result<Fold, Missing> {
        let (store, conversation) = (&self.engine.store, self.conversation());
        let incidents = self.stored.incidents.iter().filter_map(|id| store.tables.incidents.missing(*id));
        Missing::check(incidents.chain(store.tables.events.missing(conversation.0)), loaded)?;
        let mut fold = Fold::clone(&self.fold);
        fold.take_releases(&store.events(conversation));
        Ok(fold)
    }

    /// What `happening` adds to the state `before`. An empty step has that state judged as it is.
    fn step<'a>(&self, happening: &Happening<'a>, before: &mut Fold) -> RawStep<'a> {
        let mut step = RawStep::default();
        // A note needs a place, though here it goes into no request.
        step.anchor = Some(0..0);
        match happening {
            Happening::Message(text) if !text.is_empty() => {
                let message = Returned { user: vec![text.clone()], ..Returned::default() };
                if !before.interject(&message, &self.policy) {
                    step.returned = message;
                }
            }
            // A call that was under way at the halt must not lift it.
            Happening::Results(all) if !(before.ladder.is_halted() && before.ladder.halt_given()) => {
                let has_run =
                    |call: &Call<'_>| !self.stored.denied_calls.contains(&self.policy.knowledge.call_fingerprint(call));
                let (calls, results): (Vec<_>, _) = all.iter().filter(|(call, _)| has_run(call)).cloned().unzip();
                step.reply = (!calls.is_empty()).then(|| RawReply { calls, ..RawReply::default() });
                step.returned.results = results;
            }
            _ => {}
        }
        step
    }

    fn judged(&self, before: Fold, step: RawStep<'_>, loaded: &[Key]) -> Result<Box<Judged>, Missing> {
        let activity = ActivityKey::new(self.conversation(), &before.outline.opening, before.outline.position);
        self.engine.activities.with(activity, |activity| activity.clone_from(&self.stored.activity));
        let (api, model, before) = (self.agent.api(), &self.stored.model, Arc::new(before));
        let mut next = NextStep { api, model, before, step, is_last: false, explanation: None };
        self.engine.judge(self.who.clone(), &self.policy, Input::Step(&mut next), self.now, loaded)
    }

    fn answer(&mut self, call: &mut Judged, happening: &Happening<'_>) -> HookAnswer {
        if self.engine.store.stops().borrow().covers(Some(&self.policy.name)) {
            let halt =
                format!("{MARKER} The emergency stop is active. An operator must lift it before the run can go on.");
            return HookAnswer { halt: Some(halt), ..HookAnswer::default() };
        }
        match (call.judgement.halt().cloned(), happening) {
            (Some(halt), Happening::End(_)) if halt.was_given => return HookAnswer::default(),
            (Some(halt), _) => return self.halt(call, &halt),
            (None, _) => call.admit(),
        }
        match happening {
            Happening::Call(one) => return self.weigh(call, one),
            Happening::End(text) => {
                let reply = RawReply { text: text.clone(), ..RawReply::default() };
                call.follow_reply(&reply, true, self.now);
                call.judgement.fold =
                    Arc::new(ChainState::new(Arc::clone(&call.judgement.fold), &reply, &self.policy).resume());
            }
            Happening::Message(_) | Happening::Results(_) => {}
        }
        // Notes are not stored with the fold, so any that it has is new.
        let Some(note) = call.fold().splices.notes.last().filter(|_| call.judgement.rescues()) else {
            return HookAnswer::default();
        };
        let notice = call.judgement.notice(&call.envelope);
        HookAnswer { note: Some(note.text.to_string()), notice, ..HookAnswer::default() }
    }

    /// Lets `wanted` run, unless the proxy would have withheld a reply with that call.
    fn weigh(&mut self, call: &mut Judged, wanted: &Call<'_>) -> HookAnswer {
        let reply = RawReply { calls: vec![wanted.clone()], ..RawReply::default() };
        let (denied, id) = (&self.stored.denied_calls, self.policy.knowledge.call_fingerprint(wanted));
        // The calls of one reply come one by one, so only a call that comes again shows that the model has insisted.
        let is_same_reply = !denied.is_empty() && !denied.contains(&id);
        let earlier_replies = self.stored.denied_replies.saturating_sub(is_same_reply.into());
        let why = match Retry::on_call(&call.judgement, &reply, earlier_replies) {
            Next::Halt(why, halt) if call.judgement.enforces() => {
                call.report_withheld(&why, self.now);
                call.last_tried = Some(quote_calls(&reply.calls));
                return self.halt(call, &halt);
            }
            Next::AskAgain(why) if call.judgement.enforces() => why,
            Next::Deliver | Next::AskAgain(_) | Next::Halt(..) => {
                call.follow_reply(&reply, true, self.now);
                return HookAnswer::default();
            }
        };
        call.report_withheld(&why, self.now);
        let finding = match &why {
            Withheld::Burst(finding, _) | Withheld::Vacuous(finding) => Some(finding),
            Withheld::Repeat => call.judgement.action(),
        };
        let denial = finding.map(|finding| format!("{} {NOT_RUN}", call.judgement.note_text(finding)));
        if !is_same_reply || self.stored.denied_calls.len() == DENIED_KEPT {
            self.stored.denied_calls.clear();
        }
        self.stored.denied_calls.push(id);
        self.stored.denied_replies = earlier_replies + 1;
        HookAnswer { denial, ..HookAnswer::default() }
    }

    fn halt(&self, call: &mut Judged, halt: &Verdict) -> HookAnswer {
        call.halt(halt, self.now);
        let given = EventKind::Halt { cause: halt.finding.cause.clone(), reason: halt.finding.reason.clone() };
        Arc::make_mut(&mut call.judgement.fold).apply(&given);
        let last_tried = call.last_tried.clone().filter(|_| halt.is_loop());
        HookAnswer { halt: Some(call.judgement.halt_text(halt, last_tried)), ..HookAnswer::default() }
    }
}
