//! Reduces prose to one hash for equality and one for similarity.

use serde::{Deserialize, Serialize};

use super::Fingerprint;
use super::token::{Tokens, WordFilter, ends, mix, roll};

/// So much of each end of a long text is read word by word, and so much of its middle.
const END_BYTES: usize = 280;
const MIDDLE_BYTES: usize = 240;
/// The fewest characters in a long text.
const LONG: u32 = 500;
const LOW_BITS: u64 = 0x0101_0101_0101_0101;

/// The digest of a reply's text or reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prose {
    /// Equal for texts that differ only in whitespace.
    exact: u64,
    /// The SimHash of the distinct words.
    simhash: u64,
    /// The number of characters, with each run of whitespace as one.
    pub length: u32,
}

impl Prose {
    pub fn new(text: &str) -> Self {
        let (mut exact, mut length, mut after_space) = (0_u64, 0_u32, false);
        for &byte in text.trim_ascii().as_bytes() {
            let is_space = byte <= b' ';
            if !(is_space && after_space) {
                let begins_character = byte & 0xc0 != 0x80;
                (exact, length) = (roll(exact, byte.max(b' ')), length.wrapping_add(begins_character.into()));
            }
            after_space = is_space;
        }
        Self { exact, simhash: if length == 0 { 0 } else { simhash(text.as_bytes()) }, length }
    }

    /// Whether the text is long enough to be a piece of work, and not a remark on one.
    pub fn is_long(&self) -> bool {
        self.length >= LONG
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint(self.exact)
    }

    /// Whether the texts are equal, or at least `similarity` of their SimHash bits are. 1 asks for equality.
    pub fn resembles(&self, other: &Self, similarity: f64) -> bool {
        let same_bits = f64::from((self.simhash ^ other.simhash).count_zeros()) / 64.0;
        let similar_length = self.length.abs_diff(other.length) <= self.length.max(other.length) / 4;
        self.exact == other.exact || (similarity < 1.0 && similar_length && same_bits >= similarity)
    }
}

fn simhash(text: &[u8]) -> u64 {
    // The ends alone may be a template around new content.
    let is_long = text.len() > 2 * END_BYTES + MIDDLE_BYTES;
    let [head, between, tail] = if is_long { ends(text, END_BYTES) } else { [text, &[], &[]] };
    let middle = &between[between.len().saturating_sub(MIDDLE_BYTES) / 2..][..between.len().min(MIDDLE_BYTES)];
    let mut seen = WordFilter::default();
    // Sixty-four one-byte counters, added to eight at a time.
    let (mut lanes, mut words) = ([0_u64; 8], 0_u8);
    for sample in [head, middle, tail] {
        for token in Tokens::new(sample) {
            if seen.insert(token.hash) && words < u8::MAX {
                let hash = mix(token.hash, 1);
                lanes.iter_mut().enumerate().for_each(|(bit, lane)| *lane += hash >> bit & LOW_BITS);
                words += 1;
            }
        }
    }
    lanes.iter().flat_map(|lane| lane.to_le_bytes()).fold(0, |bits, ones| bits << 1 | u64::from(ones > words / 2))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn white_space_makes_no_difference(text in "([a-z~!]{1,12}[ \n]{0,2}é?){0,12}") {
            let normalised = text.split_ascii_whitespace().collect::<Vec<_>>().join(" ");
            let prose = Prose::new(&text);
            prop_assert_eq!(prose.exact, normalised.bytes().fold(0, roll));
            prop_assert_eq!(prose.length as usize, normalised.chars().count());
        }
    }
}
