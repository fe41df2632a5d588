//! The words of a short text, as hashes.

use serde::{Deserialize, Serialize};

/// Word hashes, in their order and with repeats. Only texts of two kilobytes or less are put in.
///
/// A list and not a filter: a filter that fills up takes new words for known ones, which errs towards a halt.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Words(Vec<u64>);

impl Words {
    /// Makes room for the words in so many `bytes` of ordinary text, which saves growing step by step.
    pub fn make_room(&mut self, bytes: usize) {
        self.0.reserve(bytes / 4);
    }

    #[inline]
    pub fn push(&mut self, hash: u64) {
        self.0.push(hash);
    }

    pub fn contains(&self, hash: u64) -> bool {
        self.0.contains(&hash)
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.0.iter().copied()
    }

    /// How many distinct words are missing from `other`.
    pub fn count_outside(&self, other: &Self) -> usize {
        let is_first = |index: usize| !self.0[..index].contains(&self.0[index]);
        (0..self.0.len()).filter(|&index| !other.contains(self.0[index]) && is_first(index)).count()
    }

    /// Whether one of the two is the other with words added.
    pub fn differs_only_by_additions(&self, other: &Self) -> bool {
        let (shorter, longer) = if self.0.len() <= other.0.len() { (self, other) } else { (other, self) };
        let mut rest = longer.iter();
        shorter.iter().all(|word| rest.any(|next| next == word))
    }

    /// How many distinct words there are.
    pub fn count(&self) -> usize {
        self.count_outside(&Self::default())
    }
}
