//! The recent incidents, and how reports and orders change them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::config;
use crate::conversation::{ConversationId, Fingerprint, StepNumber};
use crate::detect::Rung;
use crate::policy::{Mode, OPERATOR};
use crate::telemetry::{Incident, IncidentStatus, Report, Timestamp};

/// What a later request or reply shows of a loop that has no finding any more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aftermath {
    /// The conversation goes on.
    WentOn,
    /// The model has left the loop, or finished its turn, without progress.
    GaveUp,
    Progress,
}

/// Every incident within the bounds on age and size. The one that has been quiet longest goes first.
pub struct Incidents {
    by_time: BTreeMap<(Timestamp, Fingerprint), Arc<Incident>>,
    updated_at: HashMap<Fingerprint, Timestamp>,
    /// Each conversation's last key in `by_time`.
    latest: HashMap<ConversationId, (Timestamp, Fingerprint)>,
    weight: usize,
    bounds: config::Incidents,
}

impl Incidents {
    pub fn new(bounds: config::Incidents) -> Self {
        Self { by_time: BTreeMap::new(), updated_at: HashMap::new(), latest: HashMap::new(), weight: 0, bounds }
    }

    pub fn get(&self, id: Fingerprint) -> Option<&Arc<Incident>> {
        self.by_time.get(&(*self.updated_at.get(&id)?, id))
    }

    pub fn latest_of(&self, conversation: ConversationId) -> Option<Fingerprint> {
        self.latest.get(&conversation).map(|(_, id)| *id)
    }

    /// The conversation's latest incident, unless it is too old at `now`.
    pub fn listed_for(&self, conversation: ConversationId, now: Timestamp) -> Option<&Arc<Incident>> {
        self.get(self.latest_of(conversation)?).filter(|incident| incident.updated_at >= now.minus(self.bounds.max_age))
    }

    /// The incidents that are not too old at `now`, most recently changed first.
    pub fn newest_first(&self, now: Timestamp) -> impl Iterator<Item = &Arc<Incident>> {
        self.by_time.range((now.minus(self.bounds.max_age), Fingerprint(0))..).rev().map(|(_, incident)| incident)
    }

    /// Gives the changed incident and whether the rung is new to it, or nothing for a client's retry.
    pub fn report(&mut self, report: Report, now: Timestamp) -> Option<(Arc<Incident>, bool)> {
        let Some(known) = self.get(Incident::id_of(report.conversation, &report.detector, report.since)) else {
            return Some((self.put(Incident::new(report, now)), true));
        };
        let new_rung = !known.has_reached(report.rung);
        let is_halted_again = report.rung == Rung::Halt && known.status == IncidentStatus::Released;
        let went_on =
            report.step > known.last_step || (report.step == known.last_step && report.history != known.history);
        if !(new_rung || is_halted_again || went_on) {
            return None;
        }
        let mut incident = Incident::new(report, now.after(known.updated_at));
        incident.duration_seconds = now.seconds_since(known.started_at);
        // An operator's halt is no finding, and says nothing of what looped.
        if incident.detector == OPERATOR {
            incident.detector.clone_from(&known.detector);
            incident.tool.clone_from(&known.tool);
            incident.reason.clone_from(&known.reason);
        }
        incident.merge(Incident::clone(known));
        Some((self.put(incident), new_rung))
    }

    /// Takes in what `step` shows, and gives the incident if that changed its status.
    pub fn close(
        &mut self,
        id: Fingerprint,
        step: StepNumber,
        after: Aftermath,
        now: Timestamp,
    ) -> Option<Arc<Incident>> {
        let incident = self.get(id).filter(|incident| step >= incident.last_step)?;
        let was_halted = incident.status == IncidentStatus::Halted && incident.mode == Mode::Enforce;
        let status = match (incident.status, after) {
            _ if was_halted => IncidentStatus::Released,
            (IncidentStatus::Recovered | IncidentStatus::Released, _)
            | (IncidentStatus::Ended, Aftermath::GaveUp)
            | (_, Aftermath::WentOn) => return None,
            (_, Aftermath::Progress) => IncidentStatus::Recovered,
            (_, Aftermath::GaveUp) => IncidentStatus::Ended,
        };
        self.set_status(id, status, now)
    }

    pub fn set_status(&mut self, id: Fingerprint, status: IncidentStatus, now: Timestamp) -> Option<Arc<Incident>> {
        self.edit(id, |incident| {
            incident.status = status;
            incident.updated_at = now.after(incident.updated_at);
        })
    }

    /// Changes an incident, and gives the result.
    pub fn edit(&mut self, id: Fingerprint, change: impl FnOnce(&mut Incident)) -> Option<Arc<Incident>> {
        let mut incident = Arc::unwrap_or_clone(self.take(id)?);
        change(&mut incident);
        Some(self.put(incident))
    }

    /// Takes in a version of an incident from another replica or from disk. Gives the result if it is news.
    pub fn merge(&mut self, mut incident: Incident) -> Option<Arc<Incident>> {
        if let Some(known) = self.get(incident.id) {
            incident.merge(Incident::clone(known));
            if incident == **known {
                return None;
            }
        }
        Some(self.put(incident))
    }

    fn put(&mut self, incident: Incident) -> Arc<Incident> {
        self.take(incident.id);
        let incident = Arc::new(incident);
        self.weight += incident.weight();
        self.updated_at.insert(incident.id, incident.updated_at);
        let key = (incident.updated_at, incident.id);
        self.by_time.insert(key, Arc::clone(&incident));
        self.latest.entry(incident.conversation).and_modify(|latest| *latest = key.max(*latest)).or_insert(key);

        let too_old = incident.updated_at.minus(self.bounds.max_age);
        while let Some((&(at, oldest), _)) = self.by_time.first_key_value()
            && (self.weight > self.bounds.max_bytes || at < too_old)
        {
            self.take(oldest);
        }
        incident
    }

    fn take(&mut self, id: Fingerprint) -> Option<Arc<Incident>> {
        let incident = self.by_time.remove(&(self.updated_at.remove(&id)?, id))?;
        self.weight -= incident.weight();
        if self.latest_of(incident.conversation) == Some(id) {
            self.latest.remove(&incident.conversation);
        }
        Some(incident)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn incidents() -> Incidents {
        Incidents::new(config::Incidents::default())
    }

    fn report(incidents: &mut Incidents, conversation: u64, rung: Rung, step: StepNumber) -> Option<bool> {
        incidents.report(Report::sample(conversation, rung, step), Timestamp(step.into())).map(|(_, new)| new)
    }

    #[test]
    fn a_conversations_incident_is_not_found_past_the_greatest_age() {
        let (mut incidents, conversation) = (incidents(), Report::sample(1, Rung::Halt, 0).conversation);
        report(&mut incidents, 1, Rung::Halt, 0);
        let max_age = u64::try_from(incidents.bounds.max_age.as_millis()).unwrap();
        let is_found = |now| incidents.listed_for(conversation, Timestamp(now)).is_some();
        assert_eq!([max_age, max_age + 1].map(is_found), [true, false]);
    }

    fn last_steps(incidents: &Incidents, now: u64) -> Vec<StepNumber> {
        incidents.newest_first(Timestamp(now)).map(|incident| incident.last_step).collect()
    }

    fn first() -> Fingerprint {
        Incident::id_of(ConversationId(Fingerprint(1)), "repeat", 1)
    }

    #[test]
    fn each_rung_is_new_once_and_a_retry_changes_nothing() {
        let mut incidents = incidents();
        let reports = [(Rung::Warn, 3), (Rung::Warn, 3), (Rung::Warn, 4), (Rung::Halt, 8), (Rung::Warn, 4)];
        let outcomes = reports.map(|(rung, step)| report(&mut incidents, 1, rung, step));

        assert_eq!(outcomes, [Some(true), None, Some(false), Some(true), None]);
        assert_eq!(last_steps(&incidents, 8), [8]);
        let incident = incidents.get(first()).unwrap();
        assert_eq!((incident.status, incident.duration_seconds), (IncidentStatus::Halted, 0.005));
    }

    #[test]
    fn what_follows_a_loop_closes_its_incident_once() {
        let cases = [
            (Mode::Enforce, Rung::Warn, Aftermath::Progress, Some(IncidentStatus::Recovered)),
            (Mode::Enforce, Rung::Warn, Aftermath::GaveUp, Some(IncidentStatus::Ended)),
            (Mode::Enforce, Rung::Warn, Aftermath::WentOn, None),
            (Mode::Enforce, Rung::Halt, Aftermath::WentOn, Some(IncidentStatus::Released)),
            (Mode::Observe, Rung::Halt, Aftermath::WentOn, None),
            (Mode::Observe, Rung::Halt, Aftermath::Progress, Some(IncidentStatus::Recovered)),
        ];
        for (mode, rung, after, closed) in cases {
            let mut incidents = incidents();
            incidents.report(Report { mode, ..Report::sample(1, rung, 3) }, Timestamp(1));
            let close = |step| incidents.close(first(), step, after, Timestamp(9)).map(|one| one.status);
            assert_eq!([2, 4, 5].map(close), [None, closed, None], "{mode:?} {rung:?} {after:?}");
        }
    }

    #[test]
    fn the_oldest_go_by_size_and_by_age() {
        let weight = Incident::new(Report::sample(1, Rung::Warn, 1), Timestamp(0)).weight();
        let bounds = config::Incidents { max_bytes: 3 * weight, max_age: Duration::from_millis(100), excerpts: false };
        let mut incidents = Incidents::new(bounds);
        for step in 1..=5 {
            report(&mut incidents, step.into(), Rung::Warn, step);
        }
        assert_eq!((last_steps(&incidents, 5), last_steps(&incidents, 104)), (vec![5, 4, 3], vec![5, 4]));
        report(&mut incidents, 9, Rung::Warn, 500);
        assert_eq!((incidents.by_time.len(), incidents.latest.len()), (1, 1));
    }
}
