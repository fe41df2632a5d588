//! Finds known phrases in a stream of tokens, whatever their case and punctuation.

use super::token::{Class, Token, Tokens, WordSet, mix, word};

/// Stands for any number but 0, which a phrase writes as `#`.
const NONZERO: u64 = 1;

/// Phrases, each with a meaning.
#[derive(Debug)]
pub struct Phrases<T> {
    first_words: WordSet,
    /// Sorted by first word, and then from the longest.
    entries: Vec<(Vec<u64>, T)>,
}

impl<T: Copy> Phrases<T> {
    pub fn new<'a>(lists: impl IntoIterator<Item = (&'a Vec<String>, T)>) -> Self {
        let mut entries: Vec<_> = lists
            .into_iter()
            .flat_map(|(list, meaning)| list.iter().map(move |phrase| (hashes(phrase), meaning)))
            .filter(|(words, _)| !words.is_empty())
            .collect();
        entries.sort_by_key(|(words, _)| (words[0], usize::MAX - words.len()));
        let mut first_words = WordSet::default();
        for (words, _) in &entries {
            first_words.insert(words[0]);
        }
        Self { first_words, entries }
    }

    /// Reports each phrase in `text` with the number of tokens before it. The longest match wins.
    pub fn find(&self, text: &[u8], mut found: impl FnMut(T, usize)) {
        let mut tokens = Tokens::new(text);
        let mut place = 0;
        while let Some(token) = tokens.next() {
            let names_an_error = tokens.rest().starts_with(b":") && token.bytes.ends_with(b"Error");
            let first = if names_an_error { word("error") } else { general(&token) };
            if self.first_words.contains(first)
                && let Some((meaning, after)) = self.longest(first, &tokens)
                && !in_a_name(&text[..text.len() - tokens.rest().len() - token.bytes.len()], after.rest())
                && !labels_nothing(after.rest())
            {
                found(meaning, place);
                tokens = after;
            }
            place += 1;
        }
    }

    #[inline(never)]
    fn longest<'a>(&self, first: u64, rest: &Tokens<'a>) -> Option<(T, Tokens<'a>)> {
        let from = self.entries.partition_point(|(words, _)| words[0] < first);
        self.entries[from..].iter().take_while(|(words, _)| words[0] == first).find_map(|(words, meaning)| {
            let mut after = rest.clone();
            let matches = words[1..].iter().all(|&word| after.next().is_some_and(|token| general(&token) == word));
            matches.then_some((*meaning, after))
        })
    }
}

/// Whether what stands between `before` and `after` is part of a path or an identifier, such as `on_error.py`.
fn in_a_name(before: &[u8], after: &[u8]) -> bool {
    matches!(before, [.., b'_' | b'/' | b'-'] | [.., b'a'..=b'z', b'.'])
        || matches!(after, [b'_' | b'/' | b'(' | b'-', ..] | [b'.', b'a'..=b'z', ..])
}

/// Whether the text `after` a phrase makes it the key of an empty value, as in `"errors": []`.
fn labels_nothing(after: &[u8]) -> bool {
    let value = after.strip_prefix(b"\":").or_else(|| after.strip_prefix(b"':")).or_else(|| after.strip_prefix(b":"));
    value.is_some_and(|value| {
        [b"[]", b"{}", b"\"\"", b"''"].iter().any(|empty| value.trim_ascii_start().starts_with(*empty))
    })
}

fn general(token: &Token) -> u64 {
    if token.class == Class::Number && token.bytes != b"0" { NONZERO } else { token.hash }
}

fn hashes(phrase: &str) -> Vec<u64> {
    Tokens::new(phrase.replace('#', "1").as_bytes()).map(|token| general(&token)).collect()
}

/// Words and pairs of words, looked up by hash.
#[derive(Debug, Default)]
pub struct Terms {
    filter: WordSet,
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
