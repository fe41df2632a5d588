//! The screen: a learned estimate, at each step, that the run is stuck.
//!
//! `measures` compares a step with earlier ones, and `signals` turns that into numbers. Each signal is averaged over the
//! latest steps, and the `weights` make one score of the averages. All of it is whole numbers or exactly rounded
//! arithmetic, so that every machine gives the same score.

mod measures;
mod signals;
mod weights;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use self::measures::Memory;
use self::signals::FULL;
pub use self::signals::SIGNALS;
pub use self::weights::Weights;
use crate::conversation::{Action, Outcome, Reply, StepNumber};
use crate::detect::step::JudgedCall;

/// The share of the latest step in each of a signal's two averages, in thousandths: half-lives of 2 and 6 steps.
const LATEST_SHARES: [u32; 2] = [293, 109];

/// Healthy runs fumble in their first steps, so the screen warns from this one on.
const SETTLED_STEPS: usize = 9;

/// A signal's recent and longer average, in thousandths.
pub type Averages = [u32; 2];

/// The screen's state within one turn.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Screen {
    memory: Memory,
    /// In the order of [`SIGNALS`].
    averages: Vec<Averages>,
    /// The latest step that was taken in.
    step: StepNumber,
    /// How likely the run is stuck, in percent.
    score: u8,
    is_rewording: bool,
}

impl Screen {
    /// Takes in step `number`.
    pub fn observe(
        &mut self,
        number: StepNumber,
        reply: &Reply,
        outcomes: &[(Cow<'_, Action>, Outcome)],
        calls: &[JudgedCall],
        weights: &Weights,
    ) {
        let measures = self.memory.measure(reply, outcomes, calls);
        self.is_rewording = measures.rearranges_words && measures.new_words == 0;
        self.averages.resize(SIGNALS.len(), [0; 2]);
        for (signal, averages) in SIGNALS.iter().zip(&mut self.averages) {
            let value = (signal.value)(&measures);
            for (average, share) in averages.iter_mut().zip(LATEST_SHARES) {
                *average = (value * share + *average * (FULL - share)) / FULL;
            }
        }
        (self.step, self.score) = (number, weights.score(&self.averages));
    }

    /// How likely the run is stuck, in percent.
    pub fn score(&self) -> u8 {
        self.score
    }

    pub fn is_settled(&self) -> bool {
        self.memory.steps() >= SETTLED_STEPS
    }

    /// Whether the latest call only rearranged the words of earlier ones, and got no new word back.
    pub fn is_rewording(&self) -> bool {
        self.is_rewording
    }

    /// What the score was made from, unless step `number` was passed over.
    pub fn averages_at(&self, number: StepNumber) -> Option<&[Averages]> {
        (self.step == number).then_some(&self.averages)
    }

    /// A sentence with the score, and the signals that raise it most.
    pub fn reason(&self, weights: &Weights) -> String {
        let drivers = weights.drivers(&self.averages).join(", and ");
        let because = if drivers.is_empty() { "" } else { ": " };
        format!("The run looks stuck ({}% likely){because}{drivers}.", self.score)
    }

    /// Roughly the bytes that this holds.
    pub fn weight(&self) -> usize {
        self.memory.weight() + size_of_val(&self.averages[..])
    }
}
