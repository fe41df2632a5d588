//! Recurrence: the history is compacted again and again, and every step repeats one from before.
//!
//! No single request shows this, so the state is kept for each agent of a session. An earlier history counts only where
//! the present one provably goes on from it: the present one opens with a summary, and the agent has had no other
//! history under way. Once two histories are seen side by side, nothing counts until the session has been silent.

use std::collections::VecDeque;
use std::time::Duration;

use super::table::RecurrenceSettings;
use super::thresholds::Thresholds;
use crate::conversation::{ConversationId, Fingerprint, Moment, StepNumber};
use crate::detect::{Cause, Finding};

/// How many steps are remembered across compactions. A history that is compacted again and again is far shorter.
const STEPS_KEPT: usize = 128;
/// How many replaced histories are remembered, to notice one that goes on after all.
const HISTORIES_KEPT: usize = 16;
/// A history counts from its second step, since reading one file again after a compaction is healthy.
const STEPS_TO_COUNT: u32 = 2;
/// After so long a silence, what comes is new work, as of a scheduled job. No compaction takes as long.
pub(super) const NEW_WORK_AFTER: Duration = Duration::from_mins(10);

impl RecurrenceSettings {
    pub(super) fn of_rounds(&self) -> Thresholds {
        Thresholds::named(self.warn_rounds, self.halt_rounds, "halt_rounds")
    }

    /// The finding on something that has happened `count` times in a row, across requests. It has no call to block.
    pub(super) fn finding(
        &self,
        count: u32,
        thresholds: Thresholds,
        since: StepNumber,
        reason: impl FnOnce() -> String,
    ) -> Option<Finding> {
        Some(
            Finding::new(Cause::Recurrence, thresholds.rung(count)?, since, reason())
                .capped(self.max_rung)
                .without_redirect(),
        )
    }
}

/// The latest step of a request.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    pub history: ConversationId,
    /// The history opens with a summary of an earlier one.
    pub is_continuation: bool,
    /// The step's place in that history.
    pub number: StepNumber,
    /// The step's calls and results. It is absent where a turn has just ended, or a human or an operator has stepped in.
    pub step: Option<Fingerprint>,

    pub at: Moment,
}

/// What one agent did before and since its history was last compacted.
#[derive(Debug, Default)]
pub struct Recurrence {
    latest: Option<Sighting>,
    replaced: VecDeque<ConversationId>,
    /// Histories were seen side by side, so it is unknown which one a summary is of.
    is_shared: bool,
    laps: Laps,
}

/// The steps of the histories that have followed each other.
#[derive(Debug, Default)]
struct Laps {
    /// The latest steps, of which the last `in_this_history` belong to the present history.
    steps: VecDeque<Fingerprint>,
    in_this_history: u32,
    /// The calls of the latest replies. Those of a history's last reply never become a step.
    calls: VecDeque<Fingerprint>,
    /// The present history has a step or a call that no earlier one had, or one that this replica did not see.
    got_further: bool,
    /// How many earlier histories in a row had the same steps.
    count: u32,
}

impl Recurrence {
    /// Takes in a request's latest step. A client's retry changes nothing.
    pub fn observe(&mut self, seen: Sighting) {
        if self.latest.is_some_and(|last| seen.at.since(last.at) > NEW_WORK_AFTER) {
            *self = Self::default();
        }
        match self.latest.replace(seen) {
            Some(last) if last.history != seen.history => {
                self.is_shared |= !seen.is_continuation || self.replaced.contains(&seen.history);
                push_bounded(&mut self.replaced, last.history, HISTORIES_KEPT);
                self.laps.end_history();
            }
            Some(last) if last.number == seen.number && seen.step.is_some() => return,
            // Without random call ids, runs with one first reply have one id.
            Some(last) if seen.number < last.number => self.is_shared = true,
            Some(last) => self.laps.got_further |= seen.number > last.number + 1,
            None => {}
        }
        match seen.step {
            Some(step) if !self.is_shared => self.laps.add_step(step),
            _ => self.laps = Laps::default(),
        }
    }

    /// Takes in the calls of a reply in `history`. A reply without any ends that piece of work.
    pub fn replied(&mut self, history: ConversationId, calls: &[Fingerprint]) {
        if self.is_shared || self.latest.is_none_or(|latest| latest.history != history) {
            return;
        }
        let all = Fingerprint::of_unordered(calls.iter().copied());
        if calls.is_empty() {
            (self.latest, self.laps) = (None, Laps::default());
        } else if !self.laps.calls.contains(&all) {
            self.laps.got_further = true;
            push_bounded(&mut self.laps.calls, all, STEPS_KEPT);
        }
    }

    /// The finding at the latest step.
    pub fn finding(&self, settings: &RecurrenceSettings) -> Option<Finding> {
        let Laps { count, in_this_history, got_further, .. } = self.laps;
        if got_further || in_this_history < STEPS_TO_COUNT {
            return None;
        }
        let reason =
            || format!("The history was compacted {count} times, and the same steps gave the same results each time.");
        let since = (self.latest?.number + 1).saturating_sub(in_this_history);
        settings.finding(count + 1, Thresholds::new(settings.warn, settings.halt), since, reason)
    }
}

impl Laps {
    fn add_step(&mut self, step: Fingerprint) {
        let in_earlier_histories = self.steps.len().saturating_sub(self.in_this_history as usize);
        self.got_further |= !self.steps.iter().take(in_earlier_histories).any(|earlier| *earlier == step);
        self.in_this_history += 1;
        push_bounded(&mut self.steps, step, STEPS_KEPT);
    }

    fn end_history(&mut self) {
        if self.got_further {
            self.count = 1;
        } else if self.in_this_history >= STEPS_TO_COUNT {
            self.count += 1;
        }
        (self.in_this_history, self.got_further) = (0, false);
    }
}

pub(super) fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, bound: usize) {
    if queue.len() == bound {
        queue.pop_front();
    }
    queue.push_back(item);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sighting(history: u64, number: u32) -> Sighting {
        let step = Some(Fingerprint(number.into()));
        Sighting {
            history: ConversationId(Fingerprint(history)),
            is_continuation: history > 0,
            number,
            step,
            at: Moment::default(),
        }
    }

    /// Six histories of three equal steps, one after the other.
    fn compactions() -> impl Iterator<Item = Sighting> {
        (0..6).flat_map(|history| (1..=3).map(move |number| sighting(history, number)))
    }

    /// The rung after each sighting, as a letter.
    fn rungs(sightings: impl IntoIterator<Item = Sighting>) -> String {
        let mut state = Recurrence::default();
        let letter = |seen| {
            state.observe(seen);
            state.finding(&RecurrenceSettings::default()).map_or("-", |finding| &finding.rung.as_str()[..1])
        };
        sightings.into_iter().map(letter).collect()
    }

    #[track_caller]
    fn assert_quiet(sightings: impl IntoIterator<Item = Sighting>) {
        assert_eq!(rungs(sightings).replace('-', ""), "");
    }

    #[test]
    fn same_steps_warn_in_the_third_history_and_halt_in_the_fifth() {
        assert_eq!(rungs(compactions()), "-------ww-ww-hh-hh");
    }

    #[test]
    fn retries_are_no_steps() {
        assert_eq!(rungs(compactions().flat_map(|seen| [seen, seen])).find('w'), Some(14));
    }

    #[test]
    fn history_that_gets_further_starts_the_count_again() {
        let own_step = |seen: Sighting| Sighting { step: Some(seen.history.0.and("own")), ..seen };
        assert_quiet(compactions().map(|seen| if seen.number == 3 { own_step(seen) } else { seen }));
    }

    #[test]
    fn histories_that_end_on_different_calls_get_further() {
        let mut state = Recurrence::default();
        for seen in compactions() {
            state.observe(seen);
            assert_eq!(state.finding(&RecurrenceSettings::default()), None);
            state.replied(seen.history, &[if seen.number == 3 { seen.history.0 } else { Fingerprint(99) }]);
        }
    }

    #[test]
    fn history_without_a_summary_goes_on_from_none() {
        assert_quiet(compactions().map(|seen| Sighting { is_continuation: false, ..seen }));
    }

    #[test]
    fn nothing_counts_once_two_histories_were_under_way() {
        let another_root = Sighting { is_continuation: false, ..sighting(9, 1) };
        assert_quiet([another_root].into_iter().chain(compactions()));
        assert_quiet([sighting(7, 1), sighting(8, 1), sighting(7, 2)].into_iter().chain(compactions().skip(3)));
    }

    #[test]
    fn steps_that_another_replica_saw_may_have_got_further() {
        assert_quiet(compactions().filter(|seen| seen.number != 2));
    }

    #[test]
    fn a_human_or_a_long_silence_starts_the_count_again() {
        let stepped_in = |seen: Sighting| seen.number == 3 && seen.history.0.0 % 2 == 1;
        assert_quiet(compactions().map(|seen| if stepped_in(seen) { Sighting { step: None, ..seen } } else { seen }));
        assert_quiet(
            compactions().map(|seen| Sighting { at: Duration::from_mins(11 * seen.history.0.0).into(), ..seen }),
        );
    }
}
