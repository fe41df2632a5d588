//! The latest steps of a conversation, for probation and for an incident's timeline.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::conversation::{Fingerprint, StepNumber};
use crate::detect::Rung;

/// How many steps are kept.
const LENGTH: usize = 50;

/// The latest steps, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Trail(VecDeque<TrailStep>);

/// What is kept of one step.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrailStep {
    /// The step's place in its conversation.
    pub number: StepNumber,
    /// Equal for steps with equal calls and results.
    pub fingerprint: Fingerprint,
    /// The first tool called.
    pub tool: Option<Arc<str>>,
    /// Whether the step was progress, if there is evidence.
    pub progress: Option<bool>,
    /// The name of the rule that said so.
    pub reason: Option<Cow<'static, str>>,
    /// The rung reached after the step.
    pub rung: Option<Rung>,
}

impl Trail {
    /// Adds a step, and forgets the oldest beyond the trail's length.
    pub fn push(&mut self, step: TrailStep) {
        if self.0.len() == LENGTH {
            self.0.pop_front();
        }
        self.0.push_back(step);
    }

    /// A tool's name, shared with an earlier step if one has it, which makes the trail cheap to copy.
    pub fn shared_name(&self, name: String) -> Arc<str> {
        let known = self.0.iter().rev().filter_map(|step| step.tool.as_ref()).find(|known| ***known == *name);
        known.map_or_else(|| name.into(), Arc::clone)
    }

    /// Roughly the bytes that the steps occupy.
    pub fn weight(&self) -> usize {
        self.0.len() * size_of::<TrailStep>()
    }

    /// The steps, oldest first.
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = &TrailStep> {
        #[cfg(test)]
        crate::conversation::tripwire::pass();
        self.0.iter()
    }

    /// The fingerprints, from step `since` on, that occur more than once.
    pub fn repeated_since(&self, since: StepNumber) -> Vec<Fingerprint> {
        let mut all: Vec<_> = self.steps().filter(|step| step.number >= since).map(|step| step.fingerprint).collect();
        all.sort_unstable();
        all.chunk_by(|a, b| a == b).filter(|equal| equal.len() > 1).map(|equal| equal[0]).collect()
    }
}
