//! The latest steps of a conversation.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::conversation::{Fingerprint, Position, StepNumber};
use crate::detect::Rung;

/// How many steps are kept: as many as the `repeat` detector remembers by default.
const LENGTH: usize = 50;

/// The latest steps, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Timeline(VecDeque<PastStep>);

/// What is kept of one step.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PastStep {
    pub number: StepNumber,
    /// The position before it.
    #[serde(default)]
    pub follows: Position,
    /// Equal for steps with equal calls and results.
    pub fingerprint: Fingerprint,
    /// The first tool called.
    pub tool: Option<Arc<str>>,
    /// Whether the step was progress, if there is evidence.
    pub progress: Option<bool>,
    /// The name of the rule that said so.
    pub reason: Option<Cow<'static, str>>,
    /// The screen's score, in percent.
    #[serde(default)]
    pub score: Option<u8>,
    /// The rung reached after the step.
    pub rung: Option<Rung>,
}

impl Timeline {
    /// Adds a step, and forgets the oldest if there are too many.
    pub fn push(&mut self, step: PastStep) {
        if self.0.len() == LENGTH {
            self.0.pop_front();
        }
        self.0.push_back(step);
    }

    /// A tool's name, shared with an earlier step if one has it, which makes the timeline cheap to copy.
    pub fn shared_name(&self, name: String) -> Arc<str> {
        let known = self.0.iter().rev().filter_map(|step| step.tool.as_ref()).find(|known| ***known == *name);
        known.map_or_else(|| name.into(), Arc::clone)
    }

    /// Roughly the bytes that the steps occupy.
    pub fn weight(&self) -> usize {
        self.0.len() * size_of::<PastStep>()
    }

    /// The steps, oldest first.
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = &PastStep> {
        #[cfg(test)]
        crate::conversation::tripwire::pass();
        self.0.iter()
    }

    /// Whether a step had these calls and results.
    pub fn contains(&self, fingerprint: Fingerprint) -> bool {
        self.0.iter().any(|step| step.fingerprint == fingerprint)
    }

    /// The fingerprints, from step `since` on, that occur more than once.
    pub fn repeated_since(&self, since: StepNumber) -> Vec<Fingerprint> {
        let mut all: Vec<_> = self.steps().filter(|step| step.number >= since).map(|step| step.fingerprint).collect();
        all.sort_unstable();
        all.chunk_by(|a, b| a == b).filter(|equal| equal.len() > 1).map(|equal| equal[0]).collect()
    }
}
