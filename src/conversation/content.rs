//! Reduces a result's text to hashes that tell a repeat, a near repeat and new lines apart.

use serde::{Deserialize, Serialize};

use super::Fingerprint;
use super::noise::Noise;
use super::token::{Class, Token, Tokens, WordSet, ends, mix};

/// So much of each end of a long result is read word by word.
const SAMPLE_BYTES: usize = 8 * 1024;
/// With more ids than this, the ids are the content: a listing, not a stamp.
const MOST_STAMPS: u32 = 4;
/// A longer line is split at punctuation, so that one-line JSON has many lines.
const LONG_LINE: u32 = 16;

/// What is kept of a result to compare the next one with.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sketch {
    /// Everything but the volatile parts.
    pub masked: Fingerprint,
    /// The words and punctuation alone, in any order of lines.
    pub wording: u64,
    /// The figures that measure progress: `40%`, `3/10`, `3 of 10`.
    pub gauges: u64,
    /// The number of tokens that were not masked.
    pub size: u32,
    /// Token hashes summed into buckets: one changed token changes at most two.
    buckets: [u8; 32],
}

impl Sketch {
    /// About how many tokens differ; at most 16.
    pub fn distance(&self, other: &Self) -> usize {
        self.buckets.iter().zip(&other.buckets).filter(|(own, other)| own != other).count().div_ceil(2)
    }
}

/// A line, without its line number and volatile parts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Line {
    pub hash: u64,
    /// The number of tokens.
    pub size: u32,
}

/// The digest of one result.
#[derive(Debug, Default)]
pub struct Content {
    pub sketch: Sketch,
    pub lines: Vec<Line>,
    /// The words, without figures.
    pub words: WordSet,
    /// The number of tokens with digits.
    pub figures: u32,
}

impl Content {
    pub(super) fn new(text: &str, media: Option<Fingerprint>, noise: &Noise) -> Self {
        let text = noise.strip(text);
        let [head, middle, tail] = ends(text.as_bytes(), SAMPLE_BYTES);
        let mut reader = Reader::default();
        reader.content.lines.reserve((head.len() + tail.len()) / 32 + 1);
        reader.read(head, noise);
        if !middle.is_empty() {
            reader.read(from_next_line(tail), noise);
            reader.add_opaque(letter_sum(&text.as_bytes()[head.len()..]));
        }
        if let Some(media) = media {
            reader.add_opaque(media.0);
            reader.content.sketch.gauges ^= media.0;
        }
        reader.finish()
    }
}

#[derive(Default)]
struct Reader {
    content: Content,
    line: Line,
    line_wording: u64,
    masked: u64,
    ids: u64,
    id_count: u32,
}

impl Reader {
    fn read(&mut self, text: &[u8], noise: &Noise) {
        let mut tokens = Tokens::new(text);
        let mut before = [0; 2];
        while let Some(token) = tokens.next() {
            if token.starts_line || (self.line.size >= LONG_LINE && token.gap > 0xff) {
                self.end_line();
            }
            if token.class == Class::Word {
                let spelled = token.hash.wrapping_add(token.gap);
                self.masked = mix(self.masked, spelled);
                self.line_wording = self.line_wording.rotate_left(7) ^ spelled;
                self.content.words.insert(token.hash);
                self.add(token.hash);
            } else if !noise.masks(&token, before, &mut tokens) {
                self.add_figure(&token, tokens.rest());
            }
            before = [before[1], token.hash];
        }
        self.end_line();
        // Punctuation alone can be the content, as in a row of dots that grows.
        let closing = text.iter().rev().take_while(|byte| !byte.is_ascii_alphanumeric());
        let closing = closing.filter(|byte| byte.is_ascii_punctuation()).fold(0, |hash, &byte| mix(hash, byte.into()));
        self.masked = mix(self.masked, closing);
        self.content.sketch.wording ^= closing;
    }

    fn add_figure(&mut self, token: &Token, after: &[u8]) {
        self.content.figures += 1;
        if token.class == Class::Id {
            self.ids = mix(self.ids, token.hash);
            self.id_count += 1;
        } else {
            self.masked = mix(self.masked, token.hash.wrapping_add(token.gap));
        }
        if token.class == Class::Number {
            if is_gauge(token.bytes, after) {
                self.content.sketch.gauges = mix(self.content.sketch.gauges, token.hash);
            }
            if token.starts_line && matches!(after, [b'\t' | b':' | b'|', ..] | [b' ', b'|', ..] | [b'\\', b't', ..]) {
                // A line stays the same line when its number shifts.
                self.count(token.hash);
                return;
            }
        }
        self.add(token.hash);
    }

    /// Adds what cannot be read, such as an image, as a line of its own.
    fn add_opaque(&mut self, hash: u64) {
        self.masked = mix(self.masked, hash);
        self.content.sketch.wording ^= hash;
        self.content.lines.push(Line { hash: mix(0, hash), size: 4 * LONG_LINE });
        self.content.sketch.buckets.iter_mut().zip(hash.to_le_bytes().repeat(4)).for_each(|(sum, byte)| *sum ^= byte);
    }

    #[inline]
    fn add(&mut self, hash: u64) {
        self.line.hash = self.line.hash.rotate_left(7).wrapping_add(hash);
        self.line.size += 1;
        self.count(hash);
    }

    #[inline]
    fn count(&mut self, hash: u64) {
        let [low, high, ..] = hash.to_le_bytes();
        let bucket = &mut self.content.sketch.buckets[usize::from(low % 32)];
        *bucket = bucket.wrapping_add(high | 1);
        self.content.sketch.size += 1;
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        if line.size > 0 {
            self.content.lines.push(Line { hash: mix(0, line.hash), ..line });
            let wording = &mut self.content.sketch.wording;
            *wording = wording.wrapping_add(mix(0, std::mem::take(&mut self.line_wording)));
        }
    }

    fn finish(mut self) -> Content {
        let ids_are_content = self.id_count > MOST_STAMPS || 2 * self.id_count > self.content.sketch.size;
        self.content.sketch.masked = Fingerprint(mix(self.masked, if ids_are_content { self.ids } else { 0 }));
        self.content
    }
}

fn is_gauge(number: &[u8], after: &[u8]) -> bool {
    number.contains(&b'/')
        || matches!(after, [b'%', ..] | [b' ', b'%', ..] | [b' ', b'/', b' ', b'0'..=b'9', ..])
        || matches!(after, [b' ', b'o', b'f', b' ', b'0'..=b'9', ..])
}

fn from_next_line(text: &[u8]) -> &[u8] {
    memchr::memchr(b'\n', text).map_or(text, |at| &text[at..])
}

/// A checksum that no number or hex id can change, and that the compiler turns into vector code.
fn letter_sum(text: &[u8]) -> u64 {
    let letter = |&byte: &u8| if byte > b'f' || (b'G'..=b'Z').contains(&byte) { u32::from(byte) } else { 0 };
    text.iter().map(letter).fold(0, u32::wrapping_add).into()
}
