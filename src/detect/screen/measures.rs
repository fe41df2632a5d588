//! Compares a step's action and result with those of earlier steps.

use std::borrow::Cow;
use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use wide::u8x32;

use super::signals::{FULL, both};
use crate::conversation::{Action, Fingerprint, Outcome, Reply};
use crate::detect::progress::{Key, Novelty, Seen};
use crate::detect::step::JudgedCall;

/// The latest steps that a step is compared with one by one.
const COMPARED_STEPS: usize = 16;
/// The calls of one step that are read.
const READ_CALLS: usize = 8;
/// A rewording takes its words from so many steps before it. A second pass over a list reaches further back.
const REWORDED_STEPS: usize = 6;
/// The most words in an action that may be a rewording.
const SHORT_ACTION: usize = 32;
/// The last lines of a result have at least so many words.
const ENDING_WORDS: u32 = 24;
const BINS: usize = 32;

/// How one step compares with those before it. A likeness is in thousandths.
pub struct Measures {
    pub action_words: usize,
    /// It is short and new, and the last few actions had all its words.
    pub rearranges_words: bool,
    pub action_like_last: u32,
    /// How many of the latest steps had the same calls and results.
    pub times_made: usize,
    pub result_words: usize,
    /// The words at the result's ends that no result or action has had.
    pub new_words: usize,
    pub result_like_last: u32,
    /// How many of the latest steps had a result with the same last lines, where an error or a score stands.
    pub times_ended_so: usize,
    /// The greatest product of the action's and the result's likeness to one of the latest steps.
    pub step_like_earlier: u32,
    pub narration_characters: usize,
}

/// What the screen remembers of a turn. A full table forgets, which makes old words look new.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// Those of actions and results.
    words: Seen<4096>,
    /// From the oldest.
    steps: VecDeque<PastStep>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct PastStep {
    calls: Fingerprint,
    results: Fingerprint,
    ending: Fingerprint,
    /// Those of a short action.
    words: Vec<u32>,
    action: MinHash,
    result: MinHash,
}

/// A byte of the least hash in each bin, or 0 for an empty bin. Two sets agree in about the share of bins that they
/// have members in common.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct MinHash([u8; BINS]);

impl MinHash {
    fn of(hashes: impl Iterator<Item = u32>) -> Self {
        let mut least = [u32::MAX; BINS];
        for hash in hashes {
            let bin = &mut least[hash as usize % BINS];
            *bin = hash.min(*bin);
        }
        Self(least.map(|hash| if hash == u32::MAX { 0 } else { hash.to_le_bytes()[1].max(1) }))
    }

    /// In thousandths. Two empty sets are not alike.
    fn likeness(&self, other: &Self) -> u32 {
        let (own, other, empty) = (u8x32::from(self.0), u8x32::from(other.0), u8x32::splat(0));
        let unused = (own | other).simd_eq(empty).to_bitmask();
        let equal = own.simd_eq(other).to_bitmask() & !unused;
        FULL * equal.count_ones() / unused.count_zeros().max(1)
    }
}

fn key(hash: u32) -> Key {
    Key::Word(u64::from(hash) << 32 | u64::from(hash))
}

/// Each two words that follow each other, so that their order counts.
fn pairs(words: &[u32]) -> impl Iterator<Item = u32> {
    words.windows(2).map(|pair| (pair[0].rotate_left(13) ^ pair[1]).wrapping_mul(0x9e37_79b1).rotate_left(11))
}

fn ending(outcome: &Outcome) -> Fingerprint {
    let mut words = 0;
    let lines = outcome.content.lines.iter().rev().take_while(|line| {
        words += line.size;
        words - line.size < ENDING_WORDS
    });
    lines.fold(Fingerprint::default(), |hash, line| hash.then(Fingerprint(line.hash)))
}

impl Memory {
    /// Measures a step, and remembers it.
    pub fn measure(
        &mut self,
        reply: &Reply,
        outcomes: &[(Cow<'_, Action>, Outcome)],
        calls: &[JudgedCall],
    ) -> Measures {
        let read = || outcomes.iter().take(READ_CALLS);
        let action: Vec<u32> = read().flat_map(|(action, _)| action.sample.words()).copied().collect();
        let result = || read().flat_map(|(_, outcome)| outcome.sample.words()).copied();
        let step = PastStep {
            calls: Fingerprint::of_unordered(calls.iter().map(|call| call.action.call)),
            results: Fingerprint::of_unordered(calls.iter().map(|call| call.result)),
            ending: read().next_back().map(|(_, outcome)| ending(outcome)).unwrap_or_default(),
            words: if action.len() <= SHORT_ACTION { action.clone() } else { Vec::new() },
            action: MinHash::of(action.iter().copied().chain(pairs(&action))),
            result: MinHash::of(result()),
        };
        // The action's words come first, since a result that echoes its call says nothing new.
        for &word in &action {
            self.words.insert(key(word));
        }
        let same_calls = || self.steps.iter().filter(|past| past.calls == step.calls);
        let is_reused = |word| self.steps.iter().rev().take(REWORDED_STEPS).any(|past| past.words.contains(word));
        let likeness = |past: &PastStep| (past.action.likeness(&step.action), past.result.likeness(&step.result));
        let (action_like_last, result_like_last) = self.steps.back().map(likeness).unwrap_or_default();
        let measures = Measures {
            action_words: action.len(),
            rearranges_words: same_calls().next().is_none()
                && !step.words.is_empty()
                && step.words.iter().all(is_reused),
            action_like_last,
            times_made: same_calls().filter(|past| past.results == step.results).count(),
            result_words: outcomes.iter().map(|(_, outcome)| outcome.content.sketch.size as usize).sum(),
            new_words: result().filter(|&word| self.words.insert(key(word)) == Novelty::New).count(),
            result_like_last,
            times_ended_so: self.steps.iter().filter(|past| past.ending == step.ending).count(),
            step_like_earlier: self.steps.iter().map(likeness).map(|(one, other)| both(one, other)).max().unwrap_or(0),
            narration_characters: reply.text.length.max(reply.reasoning.length) as usize,
        };
        if self.steps.len() >= COMPARED_STEPS {
            self.steps.pop_front();
        }
        self.steps.push_back(step);
        measures
    }

    pub fn steps(&self) -> usize {
        self.steps.len()
    }

    pub fn weight(&self) -> usize {
        self.words.weight() + self.steps.len() * (size_of::<PastStep>() + size_of::<[u32; SHORT_ACTION]>())
    }
}
