//! Recurrence: the history is compacted or restarted again and again, and every step repeats one from before.
//!
//! No single request shows this, so the state is kept per session rather than folded from a history.

use std::collections::VecDeque;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::conversation::{Fingerprint, StepNumber};
use crate::detect::{Finding, Rung};

/// The detector's name.
pub const NAME: &str = "recurrence";

/// How many steps are remembered across resets.
const STEPS_KEPT: usize = 128;
/// How many ended histories are remembered, to notice one that goes on.
const HISTORIES_KEPT: usize = 16;
/// A history counts from its second step: runs that start side by side often share their first.
const STEPS_TO_COUNT: u32 = 2;

/// When the same steps in history after history become a finding.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RecurrenceSettings {
    /// Turn the detector on.
    pub enabled: bool,
    /// The highest rung that it may reach.
    pub max_rung: Rung,
    /// Warn in this many-th history with the same steps.
    pub warn: u32,
    /// Halt in this many-th history with the same steps. With 0 it never halts.
    pub halt: u32,
}

impl Default for RecurrenceSettings {
    fn default() -> Self {
        Self { enabled: true, max_rung: Rung::Halt, warn: 3, halt: 5 }
    }
}

/// The latest step of a request.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    /// Names the history by its beginning.
    pub history: Fingerprint,
    /// The step's place in that history.
    pub number: StepNumber,
    /// The step's calls and results.
    pub step: Fingerprint,
}

/// What one agent did before and since its history was last reset.
#[derive(Debug, Default)]
pub struct Recurrence {
    latest: Option<Sighting>,
    ended: VecDeque<Fingerprint>,
    /// The latest steps, of which the last `current` belong to the present history.
    steps: VecDeque<Fingerprint>,
    current: u32,
    /// The calls of the latest replies. Those of a history's last reply never become a step.
    calls: VecDeque<Fingerprint>,
    /// The present history has a step or a call that no earlier one had.
    novel: bool,
    /// How many earlier histories in a row had the same steps.
    laps: u32,
}

impl Recurrence {
    /// Takes in a request's latest step. A client's retry changes nothing.
    pub fn observe(&mut self, seen: Sighting, settings: &RecurrenceSettings) -> Option<Finding> {
        match self.latest.replace(seen) {
            Some(last) if last.history == seen.history && last.number == seen.number => return self.finding(settings),
            // A history that had ended goes on, so these are runs side by side.
            Some(last) if last.history != seen.history && seen.number > 1 && self.ended.contains(&seen.history) => {
                *self = Self { latest: Some(seen), ended: std::mem::take(&mut self.ended), ..Self::default() };
                self.end(last.history);
            }
            Some(last) if seen.number == 1 || (last.history != seen.history && seen.number < last.number) => {
                self.end(last.history);
            }
            _ => {}
        }
        let earlier = self.steps.len().saturating_sub(self.current as usize);
        self.novel |= !self.steps.iter().take(earlier).any(|step| *step == seen.step);
        self.current += 1;
        push_bounded(&mut self.steps, seen.step, STEPS_KEPT);
        self.finding(settings)
    }

    /// Takes in the calls of a reply in `history`. Runs that end on their own answers, in a call, are no loop.
    pub fn replied(&mut self, history: Fingerprint, calls: Fingerprint) {
        if !self.calls.contains(&calls) && self.latest.is_some_and(|latest| latest.history == history) {
            self.novel = true;
            push_bounded(&mut self.calls, calls, STEPS_KEPT);
        }
    }

    fn end(&mut self, history: Fingerprint) {
        push_bounded(&mut self.ended, history, HISTORIES_KEPT);
        if self.current >= STEPS_TO_COUNT {
            self.laps = if self.novel { 1 } else { self.laps + 1 };
        }
        (self.current, self.novel) = (0, false);
    }

    fn finding(&self, settings: &RecurrenceSettings) -> Option<Finding> {
        let histories = self.laps + 1;
        let halts = settings.halt > 0 && histories >= settings.halt && settings.max_rung == Rung::Halt;
        (self.laps > 0 && !self.novel && self.current >= STEPS_TO_COUNT && (halts || histories >= settings.warn)).then(|| {
            let reason = format!(
                "The history was compacted or restarted {} times, and the same steps gave the same results each time.",
                self.laps
            );
            let since = self.latest.map_or(1, |latest| (latest.number + 1).saturating_sub(self.current));
            Finding::new(NAME, if halts { Rung::Halt } else { Rung::Warn }, since, reason)
        })
    }

    /// Whether the latest step is the first in its history that could have a finding.
    pub fn is_first_to_count(&self) -> bool {
        self.current == STEPS_TO_COUNT
    }
}

fn push_bounded(queue: &mut VecDeque<Fingerprint>, item: Fingerprint, bound: usize) {
    if queue.len() == bound {
        queue.pop_front();
    }
    queue.push_back(item);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds `(history, number, step)` triples, and gives the rung after each as a letter.
    fn rungs(sightings: impl IntoIterator<Item = (u64, u32, u64)>) -> String {
        let mut state = Recurrence::default();
        let letter = |(history, number, step)| {
            let seen = Sighting { history: Fingerprint(history), number, step: Fingerprint(step) };
            state.observe(seen, &RecurrenceSettings::default()).map_or("-", |finding| &finding.rung.as_str()[..1])
        };
        sightings.into_iter().map(letter).collect()
    }

    #[test]
    fn same_steps_warn_in_the_third_history_and_halt_in_the_fifth() {
        let histories = (0..5).flat_map(|history| (1..=3).map(move |number| (history, number, number.into())));
        assert_eq!(rungs(histories), "-------ww-ww-hh");
    }

    #[test]
    fn history_that_gets_further_starts_the_count_again() {
        let step = |history: u64, number: u32| if number == 3 { 100 + history } else { number.into() };
        let histories = (0..6).flat_map(|history| (1..=3).map(move |number| (history, number, step(history, number))));
        assert_eq!(rungs(histories), "-".repeat(18));
    }

    #[test]
    fn runs_that_share_their_steps_and_end_on_different_calls_are_no_restarts() {
        let mut state = Recurrence::default();
        for (history, number) in (0..9).flat_map(|history| [(history, 1), (history, 2)]) {
            let seen = Sighting { history: Fingerprint(history), number, step: Fingerprint(number.into()) };
            assert_eq!(state.observe(seen, &RecurrenceSettings::default()), None);
            state.replied(seen.history, Fingerprint(if number == 2 { 100 + history } else { 2 }));
        }
    }

    #[test]
    fn runs_side_by_side_are_no_restarts() {
        let interleaved = (1..=3).flat_map(|number| (0..20).map(move |run| (run, number, number.into())));
        assert_eq!(rungs(interleaved), "-".repeat(60));
    }

    #[test]
    fn sliding_window_is_no_restart() {
        assert_eq!(rungs((0..20).map(|history| (history, 10, 7))), "-".repeat(20));
    }

    #[test]
    fn retries_are_no_steps() {
        assert_eq!(rungs([(0, 1, 1); 20]), "-".repeat(20));
    }
}
