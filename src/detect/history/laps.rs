//! The latest steps, and for each period how long they have been repeating with it.

use serde::{Deserialize, Serialize};

use crate::conversation::Fingerprint;
use crate::detect::step::Step;

/// The most calls that are kept of one step.
const MOST_CALLS: usize = 4;

/// Steps, from the latest.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Laps {
    #[serde(alias = "marks")]
    steps: Vec<LapStep>,
    /// At index `i`: how many steps in a row equalled the one `i + 1` steps before.
    repeats: Vec<u32>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct LapStep {
    key: Fingerprint,
    calls: [Option<Fingerprint>; MOST_CALLS],
}

impl Laps {
    /// Adds `step`, which equals any other with the same `key`, and keeps the latest `length` steps.
    pub fn push(&mut self, key: Fingerprint, step: &Step, length: u32) {
        self.repeats.resize(self.steps.len(), 0);
        for (repeats, earlier) in self.repeats.iter_mut().zip(&self.steps) {
            *repeats = if earlier.key == key { *repeats + 1 } else { 0 };
        }
        self.steps.truncate((length as usize).saturating_sub(1));
        self.steps
            .insert(0, LapStep { key, calls: std::array::from_fn(|index| step.summary.calls.get(index).copied()) });
    }

    /// Makes the steps so far count as a first lap only.
    pub fn break_laps(&mut self) {
        self.repeats.clear();
    }

    /// Each period from 1, with the number of steps in a row that have repeated with it.
    pub fn periods(&self) -> impl Iterator<Item = (u32, u32)> {
        (1..).zip(self.repeats.iter().copied())
    }

    /// How many of the steps have `key`.
    pub fn count(&self, key: Fingerprint) -> usize {
        self.steps.iter().filter(|step| step.key == key).count()
    }

    /// The distinct calls of the latest `steps` steps.
    pub fn calls(&self, steps: u32) -> Vec<Fingerprint> {
        let mut calls: Vec<_> = self.steps.iter().take(steps as usize).flat_map(|step| step.calls).flatten().collect();
        calls.sort_unstable();
        calls.dedup();
        calls
    }
}
