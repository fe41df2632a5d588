//! How reports and later requests change incidents.

use std::sync::Arc;

use super::Store;
use super::record::Record;
use crate::conversation::{ConversationId, Fingerprint, Moment, StepNumber};
use crate::detect::{Cause, Rung};
use crate::policy::Mode;
use crate::telemetry::{Incident, IncidentStatus, Spend, Timestamp};

/// What a later request or reply shows of a loop that has no finding any more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterLoop {
    /// The conversation goes on.
    WentOn,
    /// The model has left the loop, or finished its turn, without progress.
    GaveUp,
    Progress,
}

impl Record for Arc<Incident> {
    fn merge(&mut self, other: Self) -> bool {
        let mut merged = Incident::clone(self);
        merged.merge(Arc::unwrap_or_clone(other));
        let has_changed = merged != **self;
        *self = Arc::new(merged);
        has_changed
    }

    fn weight(&self) -> usize {
        Incident::weight(self)
    }
}

impl Store {
    /// Opens or updates an incident, as one request shows it. Says whether its rung is new, and then queues the webhooks.
    pub fn report(&self, mut report: Incident) -> bool {
        let (rung, mut with_new_rung) = (report.action, None);
        self.tables.incidents.edit(report.id, |record| {
            let is_new_rung = record.as_ref().is_none_or(|known| !known.has_reached(rung));
            if let Some(known) = record {
                let is_halted_again = rung == Rung::Halt && known.status == IncidentStatus::Released;
                let went_on = report.last_step > known.last_step
                    || (report.last_step == known.last_step && report.history != known.history);
                // Otherwise it is a client's retry.
                if !(is_new_rung || is_halted_again || went_on) {
                    return false;
                }
                report.duration_seconds = report.updated_at.seconds_since(known.started_at);
                report.updated_at = report.updated_at.after(known.updated_at);
                // An operator's halt is no finding, and says nothing of what looped.
                if report.cause == Cause::Operator {
                    (report.cause, report.tool) = (known.cause.clone(), known.tool.clone());
                    (report.reason, report.session_at_fault) = (known.reason.clone(), known.session_at_fault.clone());
                }
                report.merge(Incident::clone(known));
            }
            with_new_rung = Some(Arc::clone(record.insert(Arc::new(report)))).filter(|_| is_new_rung);
            true
        });
        with_new_rung.inspect(|incident| self.webhooks.announce(incident, rung)).is_some()
    }

    /// Adds a reply to what the loop of incident `id` has used.
    pub fn charge(&self, id: Fingerprint, spend: Spend) {
        self.edit_incident(id, |incident| incident.charge(self.process, spend));
    }

    /// The id of the conversation's latest incident, if that is halted.
    pub fn halted_incident(&self, conversation: ConversationId) -> Option<Fingerprint> {
        let id = self.views.latest_incident(conversation)?;
        self.tables.incidents.read(id, |incident| incident.status == IncidentStatus::Halted)?.then_some(id)
    }

    /// Tells the incident `id` what `step` shows. True once, and only for a loop that recovered without reaching a halt.
    pub fn close(&self, id: Fingerprint, step: StepNumber, after: AfterLoop, now: Moment) -> bool {
        let Some(incident) = self.tables.incidents.get(id).filter(|incident| step >= incident.last_step) else {
            return false;
        };
        let was_halted = incident.status == IncidentStatus::Halted && incident.mode == Mode::Enforce;
        let status = match (incident.status, after) {
            _ if was_halted => IncidentStatus::Released,
            (IncidentStatus::Recovered | IncidentStatus::Released, _)
            | (IncidentStatus::Ended, AfterLoop::GaveUp)
            | (_, AfterLoop::WentOn) => return false,
            (_, AfterLoop::Progress) => IncidentStatus::Recovered,
            (_, AfterLoop::GaveUp) => IncidentStatus::Ended,
        };
        self.set_status(id, status, now.into());
        status == IncidentStatus::Recovered && incident.action != Rung::Halt
    }

    pub(super) fn set_status(&self, id: Fingerprint, status: IncidentStatus, now: Timestamp) {
        self.edit_incident(id, |incident| {
            (incident.status, incident.updated_at) = (status, now.after(incident.updated_at));
        });
    }

    pub(super) fn edit_incident(&self, id: Fingerprint, change: impl FnOnce(&mut Incident)) {
        self.tables.incidents.edit(id, |record| record.as_mut().map(Arc::make_mut).map(change).is_some());
    }
}
