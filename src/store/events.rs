//! What has happened to one conversation that its requests do not show.

use serde::{Deserialize, Serialize};

use super::record::Record;
use crate::conversation::Moment;
use crate::policy::{EventKind, StoredEvent};

/// The events kept per conversation; beyond it the oldest goes.
const MAX_EVENTS: usize = 256;

/// Each event with the time at which it was first stored, from the oldest.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct EventLog(Vec<(Moment, StoredEvent)>);

impl EventLog {
    pub fn one(event: StoredEvent, now: Moment) -> Self {
        Self(vec![(now, event)])
    }

    pub fn to_vec(&self) -> Vec<StoredEvent> {
        self.0.iter().map(|(_, event)| event.clone()).collect()
    }
}

impl Record for EventLog {
    fn merge(&mut self, Self(others): Self) -> bool {
        let mut has_changed = false;
        for (at, event) in others {
            let place = self.0.partition_point(|(earlier, _)| *earlier <= at);
            let is_too_old = self.0.len() == MAX_EVENTS && self.0.first().is_some_and(|(oldest, _)| at <= *oldest);
            if !is_too_old && self.0.iter().all(|(_, known)| *known != event) {
                self.0.reserve_exact(1);
                self.0.insert(place, (at, event));
                self.0.drain(..self.0.len().saturating_sub(MAX_EVENTS));
                has_changed = true;
            }
        }
        has_changed
    }

    fn weight(&self) -> usize {
        let text = |event: &StoredEvent| match &event.kind {
            EventKind::Note { text }
            | EventKind::BudgetNote { text }
            | EventKind::OwnerNote { text, .. }
            | EventKind::Halt { reason: text, .. } => text.len(),
            EventKind::AnswerReceived(answer) | EventKind::AnswerApplied(answer) => answer.advice.len(),
            _ => 0,
        };
        self.0.iter().map(|entry| size_of_val(entry) + text(&entry.1)).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::{Fingerprint, Position};

    fn at_steps(steps: std::ops::Range<u64>) -> EventLog {
        let event = |step| StoredEvent { at: Position(Fingerprint(step)), kind: EventKind::Blocked, round: 0 };
        EventLog(steps.map(|step| (Moment(step), event(step))).collect())
    }

    #[test]
    fn copies_settle_on_the_latest_events_and_then_stop_changing() {
        let (mut early, mut late) = (at_steps(0..200), at_steps(100..300));
        assert!(early.merge(at_steps(100..300)) && late.merge(at_steps(0..200)));
        assert_eq!((early.to_vec(), late.to_vec()), (at_steps(44..300).to_vec(), at_steps(44..300).to_vec()));
        assert!(!early.merge(at_steps(0..200)));
    }
}
