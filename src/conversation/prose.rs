//! Reduces prose to one hash for equality and one for similarity.

use serde::{Deserialize, Serialize};

use super::Fingerprint;
use super::token::{Tokens, WordSet, ends, mix};

/// So much of each end of a long text is read word by word.
const SAMPLE_BYTES: usize = 400;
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
            let space = byte <= b' ';
            let counts = !(space && after_space);
            exact = if counts { exact.wrapping_mul(257).wrapping_add(byte.max(b' ').into()) } else { exact };
            length = length.wrapping_add((counts && byte & 0xc0 != 0x80).into());
            after_space = space;
        }
        Self { exact, simhash: if length == 0 { 0 } else { simhash(text.as_bytes()) }, length }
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
    let [head, _, tail] = ends(text, SAMPLE_BYTES);
    let mut seen = WordSet::default();
    // Sixty-four one-byte counters, added to eight at a time.
    let (mut lanes, mut words) = ([0_u64; 8], 0_u8);
    let distinct = Tokens::new(head).chain(Tokens::new(tail)).filter(|token| seen.insert(token.hash));
    for token in distinct.take(u8::MAX.into()) {
        let hash = mix(token.hash, 1);
        lanes.iter_mut().enumerate().for_each(|(bit, lane)| *lane += hash >> bit & LOW_BITS);
        words += 1;
    }
    lanes.iter().flat_map(|lane| lane.to_le_bytes()).fold(0, |bits, ones| bits << 1 | u64::from(ones > words / 2))
}
