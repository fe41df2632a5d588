//! What a call and its reply tell the incident of their loop.

use super::Judged;
use crate::conversation::{ConversationId, Fingerprint, Moment, StepNumber};
use crate::detect::{BudgetScope, Cause, Finding, Rung};
use crate::policy::Charge;
use crate::store::AfterLoop;
use crate::telemetry::{Incident, IncidentEvent, IncidentStatus, Shares, Spend, TimelineStep};

/// Steps with neither a finding nor progress, after which the model has left the loop.
const STEPS_TO_END: StepNumber = 3;

impl Judged {
    /// The incident of the loop that began at step `since`, as `finding` alone shows it.
    pub(super) fn incident(&self, finding: &Finding, since: StepNumber, now: Moment) -> Incident {
        let (Finding { cause, rung, reason, .. }, outline, who) = (finding, &self.fold().outline, &self.who);
        let steps = self.fold().timeline.steps().map(|step| TimelineStep {
            step: step.number,
            fingerprint: step.fingerprint,
            tool: step.tool.as_deref().map(str::to_owned),
            progress: step.progress,
            reason: step.reason.as_deref().map(str::to_owned),
            action: step.rung.max((step.number == outline.steps).then_some(*rung)),
        });
        let is_about_calls = match cause {
            Cause::Budget(_) | Cause::Operator => false,
            Cause::Recurrence | Cause::Burst => true,
            _ => self.fold().ladder.finding().is_some(),
        };
        let (at, step) = (now.into(), outline.steps);
        let incident = Incident {
            id: self.incident_id(finding, since),
            conversation: self.incident_conversation(finding),
            session: who.session.clone(),
            parent_session: who.parent_session.clone(),
            session_at_fault: who.session_names().next_back().filter(|_| is_about_session(finding)).map(str::to_owned),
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
            events: vec![IncidentEvent { step, cause: cause.clone(), action: *rung, reason: reason.clone(), at }],
            steps: steps.collect(),
        };
        incident.clipped()
    }

    /// Until its first reply a conversation has no id of its own, and unrelated ones would share an incident. Those that
    /// their session's state turns away share one, or a script that keeps starting them would flood the list.
    fn incident_conversation(&self, finding: &Finding) -> ConversationId {
        if self.fold().outline.steps > 0 {
            return self.conversation;
        }
        let session = self.who.ids.session.filter(|_| is_about_session(finding) || finding.cause == Cause::Operator);
        ConversationId(session.unwrap_or_else(|| self.engine.store.process.and(self.began.0.to_le_bytes())))
    }

    /// A budget's warning and its halt belong together, and count from the conversation's start or its latest release.
    fn first_step(&self, finding: &Finding, since: StepNumber) -> StepNumber {
        if finding.cause.is_budget() { self.fold().ladder.released_at() + 1 } else { since }
    }

    fn incident_id(&self, finding: &Finding, since: StepNumber) -> Fingerprint {
        Incident::id_of(self.incident_conversation(finding), &finding.cause, self.first_step(finding, since))
    }

    /// Adds a reply to what the loop of `finding`, which began at step `since`, has used.
    pub(super) fn charge_incident(&self, finding: &Finding, since: StepNumber, charge: &Charge) {
        // Only observe mode asks the model in spite of a halt.
        let is_past_halt = self.judgement.verdict.as_ref().is_some_and(|verdict| verdict.finding.rung == Rung::Halt);
        // Work within a budget is no waste.
        if finding.cause.is_budget() && !is_past_halt {
            return;
        }
        let cost = (!charge.is_unpriced).then(|| f64::from(charge.cost));
        let avoidable_cost = cost.filter(|_| is_past_halt);
        if let Some(dollars) = avoidable_cost {
            self.engine.metrics.avoidable_cost(self.who.owner.as_deref(), dollars);
        }
        let spend = Spend { tokens: Some(charge.usage.tokens()), cost, avoidable_cost, estimated: charge.is_estimate };
        self.engine.store.charge(self.incident_id(finding, since), spend);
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
        let halted = if latest.finding.cause.is_in_history() { None } else { store.halted_incident(self.conversation) };
        let id = halted.unwrap_or_else(|| Incident::id_of(self.conversation, &latest.finding.cause, latest.since));
        store.close(id, self.fold().outline.steps, after, now)
    }
}

/// Whether the cause is the session's conversations taken together, or its spent budget.
fn is_about_session(finding: &Finding) -> bool {
    finding.cause == Cause::Recurrence
        || (finding.cause == Cause::Budget(BudgetScope::Session) && finding.rung == Rung::Halt)
}
