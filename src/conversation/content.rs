//! Reduces a result's text to hashes that tell a repeat, a near repeat and new lines apart.

use serde::{Deserialize, Serialize};
use wide::u8x16;

use super::Fingerprint;
use super::noise::Noise;
use super::token::{Class, Token, Tokens, ends, ends_in_hex_letters, mix, word};
use super::words::Words;

/// So much of each end of a long result is read line by line.
const SAMPLE_BYTES: usize = 8 * 1024;
/// The same for a page, whose news may stand anywhere.
const PAGE_SAMPLE_BYTES: usize = 32 * 1024;
/// With more ids than this, the ids are the content: a listing, not a stamp.
const MOST_STAMPS: u32 = 4;
/// A longer line is split at punctuation, so that one-line JSON has many lines.
const LONG_LINE: u32 = 16;
/// The longest result that is read word by word throughout, and the most figures in one that is mostly words.
const SHORT_BYTES: usize = 1024;
const MOST_FIGURES: u32 = 12;
/// The longest line that is hashed whole.
const PLAIN_BYTES: usize = 240;
/// An image, or the middle of a long result, counts for this many tokens.
const OPAQUE_SIZE: u32 = 64;

/// What is kept of a result to compare the next one with.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sketch {
    /// Everything but the volatile parts.
    pub masked: Fingerprint,
    /// The words and punctuation alone, in any order of lines.
    pub wording: u64,
    /// The figures that measure progress: `40%`, `3/10`, `3 of 10`.
    pub gauges: u64,
    /// The sum of the quantities in a short result, in units of [`Sketch::ONE`].
    pub total: i64,
    /// There are several quantities, or one that is named as an amount.
    pub measures: bool,
    /// About the number of tokens that were not masked.
    pub size: u32,
    /// Token hashes summed into buckets: one changed token changes at most two.
    buckets: [u8; 32],
}

impl Sketch {
    /// The figure 1 in [`Sketch::total`], which leaves room for six decimals.
    pub const ONE: i64 = 1_000_000;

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
    /// The words of a short result that is mostly words, without its figures.
    pub words: Option<Words>,
    /// The numbers in a short result that count or measure something.
    pub quantities: Words,
    /// How many tokens with digits were kept, and how many were masked.
    pub figures: u32,
    pub masked_figures: u32,
    pub has_media: bool,
    /// The result without the numbers of lines and in names, which an edit shifts though the outcome stays.
    pub gist: Fingerprint,
}

impl Content {
    pub(super) fn new(text: &str, media: Option<Fingerprint>, is_page: bool, noise: &Noise) -> Self {
        let text = noise.strip(text);
        let [head, middle, tail] = ends(text.as_bytes(), if is_page { PAGE_SAMPLE_BYTES } else { SAMPLE_BYTES });
        let mut reader = Reader { is_short: text.len() <= SHORT_BYTES, ..Reader::default() };
        if reader.is_short {
            reader.words.make_room(text.len());
        }
        reader.lines.reserve((head.len() + tail.len()) / 32 + 1);
        if middle.is_empty() {
            lines(head).for_each(|line| reader.read(line, noise));
        } else {
            // Noise shifts the cuts, so they move to the nearest line breaks.
            let head = memchr::memrchr(b'\n', head).map_or(head, |end| &head[..end]);
            let tail = memchr::memchr(b'\n', tail).map_or(tail, |start| &tail[start..]);
            lines(head).chain(lines(tail)).for_each(|line| reader.read(line, noise));
            reader.add_whole(letter_sum(text.as_bytes()), OPAQUE_SIZE);
        }
        if let Some(media) = media {
            reader.add_whole(media.0, OPAQUE_SIZE);
            reader.sketch.gauges ^= media.0;
        }
        Content { has_media: media.is_some(), ..reader.finish() }
    }
}

#[derive(Default)]
struct Reader {
    is_short: bool,
    sketch: Sketch,
    lines: Vec<Line>,
    words: Words,
    masked: u64,
    quantities: Words,
    /// The groups so far of a number that is written like `8,500`.
    thousands: i64,
    figures: u32,
    masked_figures: u32,
    ids: u64,
    id_count: u32,
    /// The numbers that are neither places nor parts of names.
    amounts: u64,
}

impl Reader {
    fn read(&mut self, line: &[u8], noise: &Noise) {
        // A line stays the same line when its number shifts.
        let (number, line) = split_number(line.trim_ascii());
        self.masked = number.iter().fold(self.masked, |hash, &digit| hash.rotate_left(5) ^ u64::from(digit));
        if line.is_empty() {
            return;
        }
        // Most lines have no digit and end in no id, so nothing in them can be volatile, and they are hashed whole.
        let is_plain = line.len() <= PLAIN_BYTES && !has_digit(line) && !ends_in_hex_letters(line);
        let whole = is_plain.then(|| Fingerprint::of(line).0);
        match whole {
            Some(hash) if !self.is_short => self.add_whole(hash, u32::try_from(line.len() / 7 + 1).unwrap_or(1)),
            _ => self.read_tokens(line, whole, noise),
        }
    }

    fn read_tokens(&mut self, text: &[u8], whole: Option<u64>, noise: &Noise) {
        let mut tokens = Tokens::new(text);
        let (mut line, mut wording, mut before, mut rest) = (Line::default(), 0_u64, [0; 2], text);
        while let Some(token) = tokens.next() {
            if line.size >= LONG_LINE && token.gap > 0xff && whole.is_none() {
                self.end_line(std::mem::take(&mut line), std::mem::take(&mut wording));
            }
            let counts = if token.class == Class::Word && !noise.is_id_without_digits(&token, before) {
                wording = wording.rotate_left(7) ^ token.hash.wrapping_add(token.gap);
                if self.is_short {
                    self.words.push(token.hash);
                }
                true
            } else {
                let counts;
                (counts, tokens) = self.read_figure(token, before, tokens, noise);
                counts
            };
            if counts {
                line = Line { hash: line.hash.rotate_left(7).wrapping_add(token.hash), size: line.size + 1 };
                self.count(token.hash);
            }
            (before, rest) = ([before[1], token.hash], tokens.rest());
        }
        // Punctuation alone can be the content, as in a board or a row of dots that grows.
        let wording = rest.iter().fold(wording, |hash, &byte| hash.rotate_left(5) ^ u64::from(byte));
        self.end_line(Line { hash: whole.unwrap_or(line.hash), size: line.size.max(1) }, wording);
    }

    /// Adds a figure unless it is noise, and says whether it did. Values in and out keep the loop over words in registers.
    #[inline(never)]
    fn read_figure<'a>(
        &mut self,
        token: Token,
        before: [u64; 2],
        mut after: Tokens<'a>,
        noise: &Noise,
    ) -> (bool, Tokens<'a>) {
        let counts = !noise.masks(&token, before, &mut after);
        if counts {
            self.add_figure(&token, after.rest());
            if token.class == Class::Number && !is_place(&token, before[1], after.rest()) {
                self.amounts = mix(self.amounts, token.hash);
            }
            if self.is_short && token.class == Class::Number && noise.is_quantity(&token, before[1], &after) {
                self.add_quantity(&token, after.rest());
                self.sketch.measures |= noise.names_amount(before[1], after.rest());
            }
        } else {
            self.masked_figures += 1;
        }
        (counts, after)
    }

    fn add_figure(&mut self, token: &Token, after: &[u8]) {
        self.figures += 1;
        if token.class == Class::Id {
            self.ids = mix(self.ids, token.hash);
            self.id_count += 1;
        } else {
            self.masked = mix(self.masked, token.hash.wrapping_add(token.gap));
        }
        if token.class == Class::Number && is_gauge(token.bytes, after) {
            self.sketch.gauges = mix(self.sketch.gauges, token.hash);
        }
    }

    fn add_quantity(&mut self, token: &Token, after: &[u8]) {
        self.quantities.push(token.hash);
        let amount = std::mem::take(&mut self.thousands).wrapping_mul(1000).wrapping_add(amount(token.bytes));
        if let [b',', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', ..] = after {
            self.thousands = amount;
        } else {
            self.sketch.measures |= self.sketch.total != 0;
            self.sketch.total = self.sketch.total.wrapping_add(amount);
        }
    }

    /// Adds a line or an image that is not read word by word. A change in it must not pass for one changed word.
    fn add_whole(&mut self, hash: u64, size: u32) {
        self.count(hash);
        self.count(hash >> 16);
        self.sketch.size += size.saturating_sub(2);
        self.end_line(Line { hash, size }, hash);
    }

    #[inline]
    fn count(&mut self, hash: u64) {
        let [low, high, ..] = hash.to_le_bytes();
        let bucket = &mut self.sketch.buckets[usize::from(low % 32)];
        *bucket = bucket.wrapping_add(high | 1);
        self.sketch.size += 1;
    }

    fn end_line(&mut self, line: Line, wording: u64) {
        self.lines.push(Line { hash: mix(0, line.hash), ..line });
        self.masked = mix(self.masked, wording);
        self.sketch.wording = self.sketch.wording.wrapping_add(mix(0, wording));
    }

    fn finish(self) -> Content {
        let ids_are_content = self.id_count > MOST_STAMPS || 2 * self.id_count > self.sketch.size;
        let masked = Fingerprint(mix(self.masked, if ids_are_content { self.ids } else { 0 }));
        let words = (self.is_short && self.figures <= MOST_FIGURES).then_some(self.words);
        let gist = Fingerprint(mix(mix(self.sketch.wording, self.amounts), self.sketch.gauges));
        let Self { sketch, lines, quantities, figures, masked_figures, .. } = self;
        let sketch = Sketch { masked, ..sketch };
        Content { sketch, lines, words, quantities, figures, masked_figures, has_media: false, gist }
    }
}

/// The lines of `text`. Escaped line breaks count too, since results are often JSON.
fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let breaks = memchr::memchr2_iter(b'\n', b'\\', text).filter_map(|at| match text[at..] {
        [b'\n', ..] => Some((at, at + 1)),
        [_, b'n', ..] => Some((at, at + 2)),
        _ => None,
    });
    let mut start = 0;
    breaks.chain([(text.len(), text.len())]).map(move |(end, next)| &text[std::mem::replace(&mut start, next)..end])
}

/// Looks at sixteen bytes at once. The last sixteen may overlap those before.
fn has_digit(line: &[u8]) -> bool {
    let Some(last) = line.last_chunk::<16>() else { return line.iter().any(u8::is_ascii_digit) };
    let in_block = |block: &[u8; 16]| {
        let values = u8x16::from_array(*block) - u8x16::splat(b'0');
        values.min(u8x16::splat(9)).simd_eq(values).any()
    };
    line.as_chunks().0.iter().any(in_block) || in_block(last)
}

/// A line's number, as `cat -n`, `grep -n` and editors print it, and the rest.
fn split_number(line: &[u8]) -> (&[u8], &[u8]) {
    let (number, rest) = line.split_at(line.iter().take_while(|byte| byte.is_ascii_digit()).count());
    match rest {
        _ if number.is_empty() => (number, line),
        [b':', b'0'..=b'9', ..] => (&[], line),
        [b'\t' | b':' | b'|', rest @ ..] | [b' ', b'|', rest @ ..] | [b'\\', b't', rest @ ..] => {
            (number, rest.trim_ascii_start())
        }
        _ => rest.strip_prefix("\u{2192}".as_bytes()).map_or((&[], line), |rest| (number, rest.trim_ascii_start())),
    }
}

/// The value of the decimal that opens `number`, in units of [`Sketch::ONE`].
fn amount(number: &[u8]) -> i64 {
    let (mut value, mut place) = (0_i64, None);
    for &byte in number {
        let digit = i64::from(byte) - i64::from(b'0');
        match (byte, place) {
            (b'.', None) => place = Some(Sketch::ONE / 10),
            (b'0'..=b'9', None) => value = value.wrapping_mul(10).wrapping_add(digit * Sketch::ONE),
            (b'0'..=b'9', Some(unit)) => (value, place) = (value.wrapping_add(digit * unit), Some(unit / 10)),
            _ => break,
        }
    }
    value
}

/// Whether a number is that of a line, as in `line 12` and `a.py:12:`, or is part of a name.
fn is_place(number: &Token, previous: u64, after: &[u8]) -> bool {
    let follows_path = number.gap == u64::from(b':') && matches!(after, [b':' | b')', ..]);
    follows_path || number.gap == u64::from(b'_') || previous == word("line")
}

fn is_gauge(number: &[u8], after: &[u8]) -> bool {
    number.contains(&b'/')
        || matches!(after, [b'%', ..] | [b' ', b'%', ..] | [b' ', b'/', b' ', b'0'..=b'9', ..])
        || matches!(after, [b' ', b'o', b'f', b' ', b'0'..=b'9', ..])
}

/// A checksum that no number or hex id can change, and that the compiler turns into vector code.
fn letter_sum(text: &[u8]) -> u64 {
    let letter = |&byte: &u8| if byte > b'f' || (b'G'..=b'Z').contains(&byte) { u32::from(byte) } else { 0 };
    text.iter().map(letter).fold(0, u32::wrapping_add).into()
}
