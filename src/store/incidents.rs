//! The recent incidents, and how reports and orders change them.

use std::cmp::Reverse;
use std::num::NonZeroUsize;

use lru::LruCache;

use crate::conversation::{ConversationId, Fingerprint, StepNumber};
use crate::detect::Rung;
use crate::telemetry::{Incident, IncidentStatus, Report, Timestamp};

/// The incidents kept; beyond it the one that has been quiet longest goes.
const MAX_INCIDENTS: NonZeroUsize = NonZeroUsize::new(2000).unwrap();

/// Which incidents to list. Every field that is set must match.
#[derive(Debug, Default)]
pub struct IncidentFilter {
    pub conversation: Option<ConversationId>,
    pub session: Option<String>,
    pub policy: Option<String>,
    pub detector: Option<String>,
    pub action: Option<Rung>,
    pub status: Option<IncidentStatus>,
}

impl IncidentFilter {
    fn matches(&self, incident: &Incident) -> bool {
        let detected_by = |name| incident.detector == name || incident.events.iter().any(|one| one.detector == name);
        self.conversation.is_none_or(|id| id == incident.conversation)
            && (self.session.is_none() || self.session == incident.session)
            && self.policy.as_ref().is_none_or(|policy| *policy == incident.policy)
            && self.detector.as_deref().is_none_or(detected_by)
            && self.action.is_none_or(|action| action == incident.action)
            && self.status.is_none_or(|status| status == incident.status)
    }
}

pub struct Incidents(LruCache<Fingerprint, Incident>);

impl Incidents {
    pub fn new() -> Self {
        Self(LruCache::sparse(MAX_INCIDENTS))
    }

    pub fn get(&self, id: Fingerprint) -> Option<&Incident> {
        self.0.peek(&id)
    }

    /// The matching incidents, newest first.
    pub fn list(&self, filter: &IncidentFilter) -> Vec<&Incident> {
        let mut found: Vec<&Incident> = self.0.iter().map(|(_, one)| one).filter(|one| filter.matches(one)).collect();
        found.sort_by_key(|incident| Reverse(incident.updated_at));
        found
    }

    /// Gives the changed incident and whether the rung is new to it, or nothing for a client's retry.
    pub fn report(&mut self, report: Report, now: Timestamp) -> Option<(Incident, bool)> {
        let known = self.get(Incident::id_of(report.conversation, report.since));
        let new_rung = known.is_none_or(|known| !known.has_reached(report.rung));
        let went_on = known.is_none_or(|known| {
            let is_halted_again = report.rung == Rung::Halt && known.status == IncidentStatus::Released;
            is_halted_again
                || report.step > known.last_step
                || (report.step == known.last_step && report.history != known.history)
        });
        let now = known.map_or(now, |known| now.after(known.updated_at));
        (new_rung || went_on).then(|| (self.merge(Incident::new(report, now)).clone(), new_rung))
    }

    /// Notes progress at `step`, and gives the incident if that closed it.
    pub fn progress(&mut self, id: Fingerprint, step: StepNumber, now: Timestamp) -> Option<Incident> {
        let status = match self.get(id).filter(|incident| step >= incident.last_step)?.status {
            IncidentStatus::Open => IncidentStatus::Recovered,
            IncidentStatus::Halted => IncidentStatus::Released,
            IncidentStatus::Recovered | IncidentStatus::Released => return None,
        };
        self.set_status(id, status, now)
    }

    pub fn set_status(&mut self, id: Fingerprint, status: IncidentStatus, now: Timestamp) -> Option<Incident> {
        let incident = self.0.get_mut(&id)?;
        incident.status = status;
        incident.updated_at = now.after(incident.updated_at);
        Some(incident.clone())
    }

    /// Takes in a version of an incident, from this replica or another.
    pub fn merge(&mut self, mut incident: Incident) -> &Incident {
        if let Some(known) = self.0.pop(&incident.id) {
            incident.merge(known);
        }
        self.0.get_or_insert(incident.id, || incident)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(incidents: &mut Incidents, conversation: u64, rung: Rung, step: StepNumber) -> Option<bool> {
        incidents.report(Report::sample(conversation, rung, step), Timestamp(step.into())).map(|(_, new)| new)
    }

    #[test]
    fn each_rung_is_new_once_and_a_retry_changes_nothing() {
        let mut incidents = Incidents::new();
        let reports = [(Rung::Warn, 3), (Rung::Warn, 3), (Rung::Warn, 4), (Rung::Halt, 8), (Rung::Warn, 4)];
        let outcomes = reports.map(|(rung, step)| report(&mut incidents, 1, rung, step));

        assert_eq!(outcomes, [Some(true), None, Some(false), Some(true), None]);
        let listed = incidents.list(&IncidentFilter::default());
        assert_eq!((listed.len(), listed[0].status, listed[0].last_step), (1, IncidentStatus::Halted, 8));
    }

    #[test]
    fn progress_closes_an_incident_once() {
        for (rung, closed) in [(Rung::Warn, IncidentStatus::Recovered), (Rung::Halt, IncidentStatus::Released)] {
            let mut incidents = Incidents::new();
            report(&mut incidents, 1, rung, 3);
            let id = Incident::id_of(ConversationId(Fingerprint(1)), 1);
            let statuses = [2, 4, 5].map(|step| incidents.progress(id, step, Timestamp(9)).map(|one| one.status));
            assert_eq!(statuses, [None, Some(closed), None]);
        }
    }

    #[test]
    fn lists_are_filtered_bounded_and_newest_first() {
        let mut incidents = Incidents::new();
        for step in 1..=3000 {
            report(&mut incidents, step.into(), if step % 1000 == 0 { Rung::Halt } else { Rung::Warn }, step);
        }
        let halted = incidents.list(&IncidentFilter { action: Some(Rung::Halt), ..IncidentFilter::default() });

        assert_eq!(halted.iter().map(|incident| incident.last_step).collect::<Vec<_>>(), [3000, 2000]);
        assert_eq!(incidents.list(&IncidentFilter::default()).len(), 2000);
    }
}
