//! Finds known phrases in a stream of tokens, whatever their case and punctuation.
//!
//! The longest match wins. Four forms are special:
//!
//! - `exit code #` matches any number but 0.
//! - `status *ing` matches a value that ends in "ing", after punctuation.
//! - `usage:` matches that word with a colon and more words after it.
//! - Chinese, Japanese and Korean phrases match anywhere in a sentence.

use std::cmp::Reverse;

use super::token::{Class, Token, Tokens, WordFilter, mix, word};

/// Stands for any number but 0, which a phrase writes as `#`.
const NONZERO: u64 = 1;
/// Stands for any value that ends in "ing", which a phrase writes as a last word `*ing`.
const ONGOING: u64 = 2;
/// Stands for the colon that ends a phrase, with words after it.
const COLON: u64 = 3;
/// The size of the table of first words.
const SLOTS: usize = 2048;
/// About the bytes in a word of a script without spaces.
const UNSPACED_WORD: usize = 6;

/// Phrases, each with a meaning.
#[derive(Debug)]
pub struct Phrases<T> {
    /// For each slot of first words, where its entries begin, counted from 1; 0 if it has none.
    starts: Box<[u32; SLOTS]>,
    /// Sorted by first word, and then from the longest and most exact.
    entries: Vec<(Vec<u64>, T)>,
    /// Those in scripts that do not set words apart, from the longest.
    unspaced: Vec<(String, T)>,
}

/// Where a phrase was found.
#[derive(Clone, Copy, Debug)]
pub struct Hit<'a> {
    /// The number of tokens before it.
    pub place: usize,
    /// The hashes of its words.
    pub words: &'a [u64],
    /// It is the first word, or a colon follows it.
    pub is_heading: bool,
}

impl<T: Copy> Phrases<T> {
    /// Of equal phrases, the one in the earlier list counts.
    pub fn new<'a>(lists: impl IntoIterator<Item = (&'a Vec<String>, T)>) -> Self {
        let (mut entries, mut unspaced) = (Vec::new(), Vec::new());
        for (list, meaning) in lists {
            for phrase in list {
                if phrase.bytes().next().is_some_and(opens_unspaced) {
                    unspaced.push((phrase.clone(), meaning));
                } else {
                    entries.push((hashes(phrase), meaning));
                }
            }
        }
        entries.retain(|(words, _)| !words.is_empty());
        entries.sort_by_key(|(words, _)| (words[0], Reverse(words.len()), words.contains(&ONGOING)));
        unspaced.sort_by_key(|(phrase, _)| Reverse(phrase.len()));
        let mut starts = Box::new([0; SLOTS]);
        for (index, (words, _)) in entries.iter().enumerate().rev() {
            starts[slot(words[0])] = u32::try_from(index + 1).unwrap_or(0);
        }
        Self { starts, entries, unspaced }
    }

    /// Reports each phrase in `text`. The longest match wins.
    pub fn find(&self, text: &[u8], mut found: impl FnMut(T, Hit)) {
        let mut tokens = Tokens::new(text);
        let mut place = 0;
        while let Some(token) = tokens.next() {
            let names_an_error = tokens.rest().starts_with(b":") && token.bytes.ends_with(b"Error");
            let first = if names_an_error { word("error") } else { general(&token) };
            if let Some(from) = self.starts[slot(first)].checked_sub(1)
                && let Some(((words, meaning), after)) = self.longest(from as usize, first, &tokens)
                && !in_a_name(&text[..text.len() - tokens.rest().len() - token.bytes.len()], after.rest())
                && !labels_data(after.rest())
            {
                found(*meaning, Hit { place, words, is_heading: place == 0 || value(after.rest()).is_some() });
                tokens = after;
            }
            place += 1;
        }
        if !text.is_ascii() {
            self.find_unspaced(text, &mut found);
        }
    }

    #[cold]
    fn find_unspaced(&self, text: &[u8], found: &mut impl FnMut(T, Hit)) {
        let mut at = 0;
        while let Some(skipped) = text[at..].iter().position(|&byte| opens_unspaced(byte)) {
            at += skipped;
            let Some((phrase, meaning)) = self.unspaced.iter().find(|(it, _)| text[at..].starts_with(it.as_bytes()))
            else {
                at += 1;
                continue;
            };
            let after = &text[at + phrase.len()..];
            if !labels_data(after) {
                let is_heading = at == 0 || value(after).is_some();
                found(*meaning, Hit { place: at / UNSPACED_WORD, words: &[], is_heading });
            }
            at += phrase.len();
        }
    }

    #[inline(never)]
    fn longest<'a>(&self, from: usize, first: u64, rest: &Tokens<'a>) -> Option<(&(Vec<u64>, T), Tokens<'a>)> {
        let entries = self.entries[from..].iter().skip_while(|(words, _)| words[0] < first);
        let mut entries = entries.take_while(|(words, _)| words[0] == first).peekable();
        entries.peek()?;
        // Many phrases share a first word, so the second is read once for all of them.
        let mut past_second = rest.clone();
        let second = past_second.next();
        entries.find_map(|entry| match entry.0[1..] {
            [] => Some((entry, rest.clone())),
            [COLON] => matches!(rest.rest(), [b':', b' ' | b'\n', next, ..] if !next.is_ascii_digit())
                .then(|| (entry, rest.clone())),
            [word, ref more @ ..] => {
                let mut after = second.filter(|token| fits(token, word)).map(|_| past_second.clone())?;
                let matches = more.iter().all(|&word| after.next().is_some_and(|token| fits(&token, word)));
                matches.then_some((entry, after))
            }
        })
    }
}

/// The top bits of a hash, so that slots are in the order of their words.
fn slot(hash: u64) -> usize {
    usize::try_from(hash >> (u64::BITS - SLOTS.ilog2())).unwrap_or(0)
}

fn fits(token: &Token, word: u64) -> bool {
    token.hash == word
        || general(token) == word
        || (word == ONGOING && token.gap != 0 && (token.bytes.ends_with(b"ing") || token.bytes.ends_with(b"ING")))
}

/// Whether `byte` begins a Chinese, Japanese or Korean character.
fn opens_unspaced(byte: u8) -> bool {
    (0xe3..=0xed).contains(&byte)
}

/// Whether what stands between `before` and `after` is part of a path or an identifier, such as `on_error.py`.
fn in_a_name(before: &[u8], after: &[u8]) -> bool {
    matches!(before, [.., b'_' | b'/' | b'-'] | [.., b'a'..=b'z', b'.'])
        || matches!(after, [b'_' | b'/' | b'(' | b'-', ..] | [b'.', b'a'..=b'z', ..])
}

/// What a phrase labels, if a colon opens the text `after` it.
fn value(after: &[u8]) -> Option<&[u8]> {
    let colons: [&[u8]; 4] = [b":", b"\":", b"':", "\u{ff1a}".as_bytes()];
    colons.iter().find_map(|colon| after.strip_prefix(*colon)).map(<[u8]>::trim_ascii_start)
}

/// Whether the text `after` a phrase makes it the key of an empty value or a measure: `"errors": []`, `error 0.25`.
fn labels_data(after: &[u8]) -> bool {
    const NOTHING: [&[u8]; 6] = [b"[]", b"{}", b"\"\"", b"''", b"null", b"false"];
    let value = value(after);
    let figure = value.or_else(|| after.strip_prefix(b" ")).unwrap_or_default();
    let digits = |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    match figure.split_at(digits(figure)) {
        // A decimal that goes on is an address, a version or a duration.
        ([_, ..], [b'.', rest @ ..]) if digits(rest) > 0 => !matches!(rest[digits(rest)..], [b'.' | b's' | b':', ..]),
        (b"0", [] | [b',' | b'}' | b'\n' | 0x80.., ..]) => value.is_some(),
        _ => value.is_some_and(|value| NOTHING.iter().any(|nothing| value.starts_with(nothing))),
    }
}

fn general(token: &Token) -> u64 {
    if token.class == Class::Number && token.bytes != b"0" { NONZERO } else { token.hash }
}

fn hashes(phrase: &str) -> Vec<u64> {
    let mut words = Vec::new();
    for (index, part) in phrase.split('#').enumerate() {
        words.extend((index > 0).then_some(NONZERO));
        // Phrases are looked up by their first word, in its general form. Any later number stands for itself.
        for token in Tokens::new(part.as_bytes()) {
            words.push(if words.is_empty() { general(&token) } else { token.hash });
        }
    }
    match &mut words[..] {
        [_, .., last] if phrase.ends_with(" *ing") => *last = ONGOING,
        [_] if phrase.ends_with(':') => words.push(COLON),
        _ => {}
    }
    words
}

/// Words and pairs of words, looked up by hash.
#[derive(Debug, Default)]
pub struct Terms {
    filter: WordFilter,
    sorted: Vec<u64>,
}

impl Terms {
    /// A term's words are set apart by spaces. Of a longer term the last two count.
    pub fn new(terms: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut all = Self::default();
        for term in terms {
            let hash = match term.as_ref().split_whitespace().map(word).collect::<Vec<_>>()[..] {
                [] => continue,
                [only] => only,
                [.., first, second] => mix(first, second),
            };
            all.filter.insert(hash);
            all.sorted.push(hash);
        }
        all.sorted.sort_unstable();
        all
    }

    #[inline]
    pub fn has(&self, hash: u64) -> bool {
        self.filter.contains(hash) && self.sorted.binary_search(&hash).is_ok()
    }

    pub fn has_word(&self, text: impl AsRef<[u8]>) -> bool {
        self.has(word(text))
    }

    /// Whether two successive words end in a term.
    #[inline]
    pub fn ends(&self, [first, second]: [u64; 2]) -> bool {
        self.has(second) || self.has(mix(first, second))
    }
}
