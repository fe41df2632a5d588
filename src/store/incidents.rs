//! How reports and later requests change incidents.

use std::sync::Arc;

use super::Store;
use super::record::Record;
use crate::conversation::{ConversationId, Fingerprint, Moment, StepNumber};
use crate::detect::{Cause, Rung};
use crate::policy::Mode;
use crate::telemetry::{Incident, IncidentStatus, Spend, TimelineStep, Timestamp};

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
    /// Opens or updates an incident, as one request shows it. Says whether that is a new event. The webhooks are told
    /// of each rung once.
    pub fn report(&self, mut report: Incident) -> bool {
        let (rung, mut is_new_event, mut with_new_rung) = (report.action, true, None);
        self.tables.incidents.edit(report.id, |record| {
            let is_new_rung = record.as_ref().is_none_or(|known| !known.has_reached(rung));
            if let Some(known) = record {
                let went_on = report.last_step > known.last_step
                    || (report.last_step == known.last_step && report.history != known.history);
                is_new_event = number_event(&mut report, known, went_on);
                let is_graver = rung == Rung::Halt && known.status == IncidentStatus::Open;
                // Otherwise it is a client's retry.
                if !(is_new_event || is_graver || went_on) {
                    return false;
                }
                report.duration_seconds = report.updated_at.seconds_since(known.started_at);
                report.updated_at = report.updated_at.after(known.updated_at);
                keep_what_looped(&mut report, known);
                report.merge(Incident::clone(known));
            }
            with_new_rung = Some(Arc::clone(record.insert(Arc::new(report)))).filter(|_| is_new_rung);
            true
        });
        if let Some(incident) = with_new_rung {
            self.webhooks.announce(&incident, rung);
        }
        is_new_event
    }

    /// Adds a reply to what the loop of incident `id` has used.
    pub fn charge(&self, id: Fingerprint, spend: Spend) {
        self.edit_incident(id, |incident| incident.charge(self.process, spend));
    }

    /// The conversation's latest incident.
    pub fn latest_incident(&self, conversation: ConversationId) -> Option<Arc<Incident>> {
        self.tables.incidents.get(self.views.latest_incident(conversation)?)
    }

    /// Shows in the incident `id` the `steps` by which its run left the loop.
    pub fn add_way_out(&self, id: Fingerprint, steps: Vec<TimelineStep>) {
        self.edit_incident(id, |incident| {
            let earlier = std::mem::replace(&mut incident.steps, steps);
            incident.add_earlier_steps(earlier);
            incident.updated_at = incident.updated_at.after(incident.updated_at);
        });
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

/// Gives the event in `report` its round, and says whether the `known` incident lacks it.
fn number_event(report: &mut Incident, known: &Incident, went_on: bool) -> bool {
    let is_real_halt = report.is_halted();
    let Some(event) = report.events.first_mut() else { return false };
    if let Some(halt) = known.latest_event(Rung::Halt).filter(|_| event.action == Rung::Halt) {
        let is_still_halted = known.is_halted() && !went_on;
        if is_still_halted {
            return false;
        }
        event.round = halt.round + u32::from(is_real_halt || known.status == IncidentStatus::Released);
    }
    known.events.iter().all(|earlier| earlier.identity() != event.identity())
}

/// An order or a budget that stops a loop says nothing of what looped.
fn keep_what_looped(report: &mut Incident, known: &Incident) {
    let is_order = report.cause == Cause::Operator;
    if is_order {
        report.session_at_fault.clone_from(&known.session_at_fault);
        report.resets_at = known.resets_at;
    }
    if is_order || (known.is_loop() && !report.is_loop()) {
        (report.cause, report.tool, report.reason) = (known.cause.clone(), known.tool.clone(), known.reason.clone());
        report.first_step = known.first_step;
    }
}
