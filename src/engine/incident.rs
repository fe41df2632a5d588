//! What a call and its reply tell the incident of their loop.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Judged;
use super::owners::owner_account;
use crate::conversation::{ConversationId, Fingerprint, Moment, StepNumber};
use crate::detect::{BudgetScope, Cause, Finding, Rung};
use crate::policy::Charge;
use crate::store::AfterLoop;
use crate::telemetry::{Incident, IncidentEvent, IncidentStatus, Shares, Spend, TimelineStep, clip_name};

/// Steps with neither a finding nor progress, after which the model has left the loop.
const STEPS_TO_END: StepNumber = 3;

impl Judged {
    /// Opens or updates the incident of `finding`, whose loop began at step `since`. True if it is a new event there.
    pub(super) fn file(&self, finding: &Finding, since: StepNumber, now: Moment) -> bool {
        let (store, report) = (&self.engine.store, self.incident(finding, since, now));
        let id = report.id;
        let is_retry = store.tables.incidents.read(id, |known| known.last_step) == Some(report.last_step);
        let is_new = store.report(report);
        if finding.cause.is_loop() && self.fold().outline.steps > 0 {
            let repeats = self.engine.activities.with(self.activity, |activity| activity.take_charges(since));
            repeats.iter().filter(|_| !is_retry).for_each(|charge| store.charge(id, spend_of(charge)));
        }
        is_new
    }

    /// The latest steps, of which the last has reached `rung`.
    fn steps(&self, rung: Option<Rung>) -> Vec<TimelineStep> {
        let steps = self.fold().timeline.steps().map(|step| TimelineStep {
            step: step.number,
            fingerprint: step.fingerprint,
            tool: step.tool.as_deref().map(|tool| clip_name(tool).to_owned()),
            progress: step.progress,
            reason: step.reason.as_deref().map(str::to_owned),
            score: step.score.map(|percent| f64::from(percent) / 100.0),
            action: step.rung.max(rung.filter(|_| step.number == self.fold().outline.steps)),
        });
        steps.collect()
    }

    /// The incident as `finding` alone shows it.
    fn incident(&self, finding: &Finding, since: StepNumber, now: Moment) -> Incident {
        let (Finding { cause, rung, reason, .. }, outline, who) = (finding, &self.fold().outline, &self.who);
        let is_about_calls = match cause {
            Cause::Budget(_) | Cause::Operator => false,
            Cause::Recurrence | Cause::Burst => true,
            _ => self.fold().ladder.finding().is_some(),
        };
        let is_owners_halt = *cause == Cause::Budget(BudgetScope::Owner) && *rung == Rung::Halt;
        let (at, step) = (now.into(), outline.steps);
        let incident = Incident {
            id: self.incident_id(finding, since),
            conversation: self.incident_conversation(finding),
            session: who.session.clone(),
            parent_session: who.parent_session.clone(),
            session_at_fault: who.session_names().next_back().filter(|_| is_about_session(finding)).map(str::to_owned),
            resets_at: self.owner_use.as_ref().filter(|_| is_owners_halt).map(|owner| owner.term.ends().into()),
            credential: who.ids.scope,
            owner: who.owner.clone(),
            user_agent: who.origin.user_agent.clone(),
            request_id: who.origin.request_id.clone(),
            trace_id: who.origin.trace_id.clone(),
            api: self.api,
            model: self.envelope.model.clone(),
            policy: self.policy().name.clone(),
            mode: self.policy().settings.mode,
            cause: cause.clone(),
            tool: finding.tool.clone(),
            reason: reason.clone(),
            excerpt: self.last_tried.clone().filter(|_| who.keeps_excerpts && is_about_calls),
            excerpts: BTreeSet::new(),
            action: *rung,
            status: if *rung == Rung::Halt { IncidentStatus::Halted } else { IncidentStatus::Open },
            first_step: self.first_step(finding, since),
            last_step: step,
            history: outline.position,
            started_at: at,
            updated_at: at,
            duration_seconds: 0.0,
            spend: Spend::default(),
            shares: Shares::default(),
            mark: None,
            earlier_marks: BTreeSet::new(),
            events: vec![IncidentEvent {
                step,
                cause: cause.clone(),
                action: *rung,
                reason: reason.clone(),
                at,
                round: 0,
            }],
            steps: self.steps(Some(*rung)),
        };
        incident.clipped()
    }

    /// Until its first reply a conversation has no id of its own, and unrelated ones would share an incident. Those that
    /// their session's or owner's state turns away share one, or a script that keeps starting them would flood the list.
    fn incident_conversation(&self, finding: &Finding) -> ConversationId {
        if self.fold().outline.steps > 0 {
            return self.conversation;
        }
        if let Some(owner) = self.owner_use.as_ref().filter(|_| finding.cause == Cause::Budget(BudgetScope::Owner)) {
            return ConversationId(owner_account(self.who.owner.as_deref(), &owner.term));
        }
        let session = self.who.ids.session.filter(|_| is_about_session(finding) || finding.cause == Cause::Operator);
        ConversationId(session.unwrap_or_else(|| self.engine.store.process.and(self.began.0.to_le_bytes())))
    }

    /// A budget's warning and its halt belong together, and count from the conversation's start or its latest release.
    fn first_step(&self, finding: &Finding, since: StepNumber) -> StepNumber {
        if finding.cause.is_budget() { self.fold().ladder.released_at() + 1 } else { since }
    }

    fn incident_id(&self, finding: &Finding, since: StepNumber) -> Fingerprint {
        let conversation = self.incident_conversation(finding);
        let own = || Incident::id_of(conversation, &finding.cause, self.first_step(finding, since));
        self.loop_met_by(finding).unwrap_or_else(own)
    }

    /// Where `finding` is a budget's or an order's, the incident of the loop that is going on. It belongs there.
    fn loop_met_by(&self, finding: &Finding) -> Option<Fingerprint> {
        let (fold, steps) = (self.fold(), self.fold().outline.steps);
        if finding.cause.is_loop() || steps == 0 {
            return None;
        }
        let incident = self.engine.store.latest_incident(self.conversation).filter(|latest| latest.is_loop())?;
        let is_going_on = match incident.cause {
            // The history does not show these.
            Cause::Recurrence | Cause::Burst => steps <= incident.last_step + 1,
            _ => fold.ladder.latest().is_some_and(|latest| steps < latest.until + STEPS_TO_END),
        };
        let is_unresolved = matches!(incident.status, IncidentStatus::Open | IncidentStatus::Halted);
        (is_going_on && is_unresolved).then_some(incident.id)
    }

    /// Keeps the charge of a reply that belongs to no incident, since it may yet prove to be a repeat.
    pub(super) fn keep_charge(&self, charge: Charge) {
        let step = self.fold().outline.steps + 1;
        if step > 1 && !self.judgement.is_side_call() {
            self.engine.activities.with(self.activity, |activity| activity.keep_charge(step, charge));
        }
    }

    /// Adds a reply to what the loop of `finding`, which began at step `since`, has used.
    pub(super) fn charge_incident(&self, finding: &Finding, since: StepNumber, charge: &Charge) {
        // Only observe mode asks the model in spite of a halt.
        let is_past_halt = self.judgement.verdict.as_ref().is_some_and(|verdict| verdict.finding.rung == Rung::Halt);
        // Work within a budget is no waste.
        if finding.cause.is_budget() && !is_past_halt && self.loop_met_by(finding).is_none() {
            return;
        }
        let spend = spend_of(charge);
        let avoidable_cost = spend.cost.filter(|_| is_past_halt);
        if let Some(dollars) = avoidable_cost {
            self.engine.metrics.avoidable_cost(self.who.owner.as_deref(), dollars);
        }
        self.engine.store.charge(self.incident_id(finding, since), Spend { avoidable_cost, ..spend });
    }

    /// Tells the latest loop's incident of a call that has no verdict, and shows no recovery either.
    pub(super) fn went_on(&self) {
        let (outline, Some(latest)) = (&self.fold().outline, self.fold().ladder.latest()) else { return };
        let has_moved_on = outline.steps > latest.until || outline.turn_began == outline.steps;
        if has_moved_on && !self.judgement.is_side_call() {
            let has_ended = latest.progress_at.is_none() && outline.steps >= latest.until + STEPS_TO_END;
            self.close_incident(if has_ended { AfterLoop::GaveUp } else { AfterLoop::WentOn }, self.began);
        }
    }

    /// Tells the conversation's incidents that the model has finished its turn, unless their loop ended in progress.
    pub(super) fn finished(&self, now: Moment) {
        let fold = self.fold();
        if fold.ladder.latest().is_some_and(|latest| latest.progress_at.is_none()) {
            self.close_incident(AfterLoop::GaveUp, now);
        }
        // The history shows neither of these.
        let budget = Cause::Budget(BudgetScope::Conversation);
        let of_budget = Incident::id_of(self.conversation, &budget, fold.ladder.released_at() + 1);
        let recurrence = self.judgement.verdict.as_ref().filter(|verdict| verdict.finding.cause == Cause::Recurrence);
        for id in
            recurrence.map(|verdict| self.incident_id(&verdict.finding, verdict.since)).into_iter().chain([of_budget])
        {
            self.engine.store.close(id, fold.outline.steps, AfterLoop::GaveUp, now);
        }
    }

    /// Tells the latest loop's incident what has come of it. True if this makes it a recovered one.
    pub(super) fn close_incident(&self, after: AfterLoop, now: Moment) -> bool {
        let (store, Some(latest)) = (&self.engine.store, self.fold().ladder.latest()) else { return false };
        // Of a halt that was only stored, the history does not show where its cause began.
        let halted = store
            .latest_incident(self.conversation)
            .filter(|incident| incident.status == IncidentStatus::Halted && !latest.finding.cause.is_in_history());
        let id = halted
            .map_or_else(|| Incident::id_of(self.conversation, &latest.finding.cause, latest.since), |one| one.id);
        let has_recovered = store.close(id, self.fold().outline.steps, after, now);
        let lacks_way_out = |incident: &Arc<Incident>| {
            let ends_with_loop = incident.steps.last().is_some_and(|last| last.step == incident.last_step);
            ends_with_loop && incident.last_step < self.fold().outline.steps
        };
        if after != AfterLoop::WentOn && store.tables.incidents.read(id, lacks_way_out) == Some(true) {
            store.add_way_out(id, self.steps(None));
        }
        has_recovered
    }
}

fn spend_of(charge: &Charge) -> Spend {
    let cost = (!charge.is_unpriced).then(|| f64::from(charge.cost));
    Spend { tokens: Some(charge.usage.tokens()), cost, avoidable_cost: None, estimated: charge.is_estimate }
}

/// Whether the cause is the session's conversations taken together, or its spent budget.
fn is_about_session(finding: &Finding) -> bool {
    finding.cause == Cause::Recurrence
        || (finding.cause == Cause::Budget(BudgetScope::Session) && finding.rung == Rung::Halt)
}
