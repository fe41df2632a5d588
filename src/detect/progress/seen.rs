//! A fixed-size memory of hashes that a turn has already shown.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::facts::Novelty;
use crate::conversation::{Fingerprint, StepNumber};

/// Something that a turn can have shown.
#[derive(Clone, Copy)]
pub enum Key {
    Line(u64),
    Call(Fingerprint),
    FailedEdit(Fingerprint),
    Shape(Fingerprint),
    Target(Fingerprint),
    /// A shape with the other details that name its subject.
    Subject(Fingerprint, Fingerprint),
    WrittenFile(Fingerprint),
    Result(Fingerprint),
    Text(Fingerprint),
    /// A call with its result.
    Answer(Fingerprint, Fingerprint),
    /// The same, since the step that last had an effect.
    AnswerSince(Fingerprint, Fingerprint, StepNumber),
    /// A word of a failure, since the step that last changed something.
    FailureWord(u64, StepNumber),
    /// A word of a list, of a refused call, or of what the screen reads.
    Word(u64),
    QueryWord(u64),
    /// A script without its labels and comments.
    Unlabelled(Fingerprint),
}

impl Key {
    fn hash(self) -> u64 {
        match self {
            Self::Line(hash) | Self::Word(hash) => hash,
            Self::QueryWord(word) => !word,
            Self::Call(hash) | Self::Target(hash) | Self::Result(hash) | Self::Text(hash) | Self::Unlabelled(hash) => {
                hash.0
            }
            Self::FailedEdit(call) => call.0 ^ 1,
            Self::Shape(shape) => !shape.0,
            Self::Subject(shape, details) => shape.then(details).0,
            Self::WrittenFile(file) => !file.0,
            Self::Answer(call, result) => call.then(result).0,
            Self::AnswerSince(call, result, step) => call.then(result).and(step.to_le_bytes()).0,
            Self::FailureWord(word, step) => Fingerprint(word).then(Fingerprint(step.into())).0,
        }
    }
}

/// Sixteen-bit tags in pairs of slots. A full pair forgets its older tag, which makes old content look new: the safe error.
/// However full it is, it takes a new key for a known one at most once in 32,768 times.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Seen<const SLOTS: usize> {
    /// Empty until the first insertion, since most turns have no calls.
    tags: Vec<u16>,
}

impl<const SLOTS: usize> Seen<SLOTS> {
    /// Remembers `key`, and tells whether it was new.
    pub fn insert(&mut self, key: Key) -> Novelty {
        if self.tags.is_empty() {
            self.tags = vec![0; SLOTS];
        }
        let (at, tag) = Self::place(key);
        let (newer, older) = (self.tags[at], self.tags[at + 1]);
        if newer != tag {
            (self.tags[at], self.tags[at + 1]) = (tag, newer);
        }
        if newer == tag || older == tag { Novelty::Known } else { Novelty::New }
    }

    pub fn contains(&self, key: Key) -> bool {
        let (at, tag) = Self::place(key);
        self.tags.get(at..at + 2).is_some_and(|pair| pair.contains(&tag))
    }

    /// The first slot of the pair that `key` belongs in, and its tag.
    fn place(key: Key) -> (usize, u16) {
        let [a, b, .., c, d] = key.hash().to_le_bytes();
        (usize::from(u16::from_le_bytes([a, b])) * 2 % SLOTS, u16::from_le_bytes([c, d]).max(1))
    }

    pub fn weight(&self) -> usize {
        size_of_val(&self.tags[..])
    }
}

impl<const SLOTS: usize> From<Seen<SLOTS>> for String {
    fn from(seen: Seen<SLOTS>) -> Self {
        STANDARD.encode(seen.tags.iter().flat_map(|tag| tag.to_le_bytes()).collect::<Vec<_>>())
    }
}

impl<const SLOTS: usize> TryFrom<String> for Seen<SLOTS> {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = STANDARD.decode(text).map_err(|_| "the table of seen lines is not base64")?;
        let tags: Vec<_> = bytes.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair)).collect();
        if tags.is_empty() || tags.len() == SLOTS {
            Ok(Self { tags })
        } else {
            Err("the table of seen lines has the wrong size")
        }
    }
}
