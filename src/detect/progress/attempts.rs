//! Tells a variation of an earlier attempt from a call about something else. Only the first can be proof of a loop.
//!
//! A variation has other offsets, limits, delays, labels or punctuation, or has words added or left out, such as a flag.
//! A call in which one word has taken the place of another is about something else: in any language, that is how a
//! batch names its next item. Guess after guess looks just the same, and so is only warned about.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::tuning::VARIED_CALLS;
use crate::conversation::{Action, Fingerprint, Words};

/// The latest distinct calls that gained nothing, from the oldest.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attempts(VecDeque<Attempt>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Attempt {
    /// The tool, and the details that are not among the words.
    frame: Fingerprint,
    words: Words,
}

impl Attempts {
    /// Whether `action` is one of these with words added or left out.
    pub fn has_variation_of(&self, action: &Action) -> bool {
        let frame = frame(action);
        self.0
            .iter()
            .any(|earlier| earlier.frame == frame && earlier.words.differs_only_by_additions(&action.own_words))
    }

    pub fn push(&mut self, action: &Action) {
        if self.0.len() >= VARIED_CALLS {
            self.0.pop_front();
        }
        self.0.push_back(Attempt { frame: frame(action), words: action.own_words.clone() });
    }

    /// Roughly the bytes that this holds.
    pub fn weight(&self) -> usize {
        self.0.iter().map(|attempt| size_of::<u64>() * attempt.words.iter().count()).sum()
    }
}

fn frame(action: &Action) -> Fingerprint {
    action.other_details.and(&action.tool)
}
