//! Shows that a message, which a harness builds anew at each step, comes after an earlier one and its reply.
//!
//! There are two proofs. The message holds that reply's action or a passage of it more often than the earlier message did, or it is the
//! earlier message with lines added. A retry or a further sample is the same message again, and so has neither.

use super::chatter::wording;
use super::{Fingerprint, Passage, Returned, Searchable};

/// So much of each end of the message is read.
const END_BYTES: usize = 128 * 1024;
/// A message with more lines is followed only by what it retells.
const MOST_LINES: usize = 2048;
/// So many lines of a growing message may have other figures each time, as a clock and a counter do.
const COUNTING_LINES: usize = 2;

/// The user text of a request that shows no reply.
pub struct RebuiltMessage {
    text: Searchable,
    lines: Lines,
}

/// What is kept of such a message once it has its reply.
pub struct AnsweredMessage {
    /// Each passage of the reply, and how often the message held it already.
    passages: Vec<(Passage, usize)>,
    lines: Lines,
}

/// The hashes of a message's lines, sorted: as they are, and without their figures.
#[derive(Clone, Default)]
struct Lines {
    exact: Vec<u64>,
    wording: Vec<u64>,
}

/// How a message follows an earlier one. Of two, the greater is the closer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Succeeds {
    /// It has grown from one with so many lines.
    Grown { lines: usize },
    /// It retells the reply: up to this word of the message, by so many words, and after so many earlier copies.
    Retells { up_to: usize, words: usize, copies: usize },
}

impl RebuiltMessage {
    pub fn new(returned: &Returned<'_>) -> Self {
        let mut text = returned.user.join("\n");
        if text.len() > 2 * END_BYTES {
            text.replace_range(
                text.floor_char_boundary(END_BYTES)..text.floor_char_boundary(text.len() - END_BYTES),
                "\n",
            );
        }
        let sorted = |hash: fn(&str) -> u64| {
            let mut hashes: Vec<_> = text.lines().map(hash).collect();
            hashes.sort_unstable();
            hashes
        };
        let lines = if text.lines().count() <= MOST_LINES {
            Lines { exact: sorted(|line| Fingerprint::of(line).0), wording: sorted(wording) }
        } else {
            Lines::default()
        };
        Self { text: Searchable::new(&text), lines }
    }

    pub fn answered(&self, passages: impl Iterator<Item = Passage>) -> AnsweredMessage {
        let passages = passages.map(|passage| (passage, self.text.find(passage).count())).collect();
        AnsweredMessage { passages, lines: self.lines.clone() }
    }

    pub fn succeeds(&self, earlier: &AnsweredMessage) -> Option<Succeeds> {
        let (mut up_to, mut words, mut copies) = (0, 0, 0);
        for &(passage, before) in &earlier.passages {
            if let Some(last) = self.text.find(passage).skip(before).last() {
                (up_to, words, copies) = (up_to.max(last + passage.words), words + passage.words, copies + before);
            }
        }
        if words > 0 {
            return Some(Succeeds::Retells { up_to, words, copies });
        }
        let (own, lines) = (&self.lines, earlier.lines.exact.len());
        let has_grown = (1..own.exact.len()).contains(&lines)
            && count_missing(&earlier.lines.wording, &own.wording) == 0
            && count_missing(&earlier.lines.exact, &own.exact) <= COUNTING_LINES;
        has_grown.then_some(Succeeds::Grown { lines })
    }
}

impl AnsweredMessage {
    /// Roughly the bytes that this holds.
    pub fn weight(&self) -> usize {
        size_of_val(&self.passages[..]) + 2 * size_of_val(&self.lines.exact[..])
    }
}

/// How many of `earlier` are not in `later`. Both are sorted, and each copy counts.
fn count_missing(earlier: &[u64], later: &[u64]) -> usize {
    let mut later = later.iter().peekable();
    let is_missing = |hash: &&u64| {
        while later.next_if(|next| next < hash).is_some() {}
        later.next_if_eq(hash).is_none()
    };
    earlier.iter().filter(is_missing).count()
}
