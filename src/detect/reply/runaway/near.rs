//! Finds a tail of prose that brings nothing new, though a counter moves or a few words take turns.
//!
//! Rows of data and blocks of code are alike by nature, so they are left to the exact rule.

use std::collections::hash_map::Entry;

use ahash::AHashMap;

use super::{RunawaySettings, copied, rows};
use crate::conversation::Fingerprint;

/// Beyond the first period, one token in this many may be new.
const TOKENS_PER_NOVELTY: usize = 32;

/// Prose has at most one sign of code or tables in this many characters.
const CHARS_PER_SYMBOL: usize = 100;

/// The repetition reaches the end of the text if half of this many last tokens are part of it.
const LAST_TOKENS: usize = 32;

/// The end of `text`, if that is part of a runaway.
pub fn stretch<'a>(text: &'a str, settings: &RunawaySettings) -> Option<&'a str> {
    let shortest = super::tail(text, settings.min_chars);
    if shortest.chars().all(|c| c.is_whitespace() || ".,!?…".contains(c)) {
        return Some(shortest);
    }
    let longest = settings.span(settings.max_period);
    // Escapes in call arguments make the text longer than what it stands for.
    let window = super::tail(text, longest + longest / 8);
    let chars = repeating_chars(&copied::flatten(window), longest, settings)?;
    // The older half may reach back into what came before the repetition.
    Some(super::tail(text, chars / 2)).filter(|tail| !rows::is_list_of_answers(&copied::flatten(tail)))
}

/// Reads backwards, and gives the length of the first tail that is long enough and new only in its last period.
fn repeating_chars(text: &str, longest: usize, settings: &RunawaySettings) -> Option<usize> {
    let mut phrases = Phrases::default();
    let mut tally = Tally::default();
    let mut tallies = Vec::new();
    let mut period_end = 0;
    let mut rest = text;
    while let Some((before, token)) = split_last_token(rest) {
        tally.count(before, token, &text[rest.len()..], &mut phrases);
        tallies.push(tally);
        rest = before;
        // The second bound is reached within about a period of ordinary text.
        let hopeless =
            tally.symbols * CHARS_PER_SYMBOL > longest || tally.new_chars > settings.max_period + longest / 8;
        if hopeless || tally.chars > longest + longest / 16 {
            return None;
        }
        if tally.chars >= settings.min_chars {
            let period = settings.period_within(tally.chars);
            period_end += tallies[period_end..].iter().take_while(|tally| tally.chars < period).count();
            let last_period = tallies.get(period_end)?;
            let stale = (tally.new - last_period.new) * TOKENS_PER_NOVELTY <= tally.tokens - last_period.tokens;
            if stale && tally.is_prose() && phrases.last_recurred * 2 >= LAST_TOKENS {
                return Some(tally.chars);
            }
        }
    }
    None
}

/// Splits off a word, a number or one other character. Scripts without spaces are taken character by character.
fn split_last_token(text: &str) -> Option<(&str, &str)> {
    let in_word = |c: char| c == '_' || c < '\u{e00}' && c.is_alphanumeric();
    let (last_start, last) = text.char_indices().next_back()?;
    Some(text.split_at(if in_word(last) { text.trim_end_matches(in_word).len() } else { last_start }))
}

/// Counts over a tail.
#[derive(Clone, Copy, Default)]
struct Tally {
    chars: usize,
    letters: usize,
    digits: usize,
    symbols: usize,
    /// Tokens other than white space.
    tokens: usize,
    /// Tokens that bring something new, and their characters.
    new: usize,
    new_chars: usize,
}

impl Tally {
    fn count(&mut self, before: &str, token: &str, after: &str, phrases: &mut Phrases) {
        let chars = token.chars().count();
        let number = token.bytes().all(|byte| byte.is_ascii_digit());
        self.chars += chars;
        self.digits += if number { chars } else { 0 };
        self.letters += if !number && token.starts_with(char::is_alphabetic) { chars } else { 0 };
        self.symbols += usize::from(is_symbol(before, token, after));
        if !token.starts_with(char::is_whitespace) {
            self.tokens += 1;
            if phrases.is_new(token, number) {
                self.new += 1;
                self.new_chars += chars;
            }
        }
    }

    fn is_prose(&self) -> bool {
        self.letters * 2 >= self.chars && self.digits * 4 <= self.chars && self.symbols * CHARS_PER_SYMBOL <= self.chars
    }
}

/// Whether `token`, where it stands, is a sign of code, markup or a table.
fn is_symbol(before: &str, token: &str, after: &str) -> bool {
    match token {
        "|" | "\t" | "=" | "{" | "}" | "<" | ">" | "/" => true,
        "(" => before.ends_with(char::is_alphanumeric),
        ";" => after.starts_with('\n'),
        "," => after.starts_with(|c: char| c.is_alphabetic() || c == '"'),
        ":" => before.ends_with('"'),
        "\n" => after.starts_with("  "),
        _ => false,
    }
}

/// The runs of three tokens read so far, with all numbers taken as alike.
#[derive(Default)]
struct Phrases {
    seen: AHashMap<Fingerprint, Phrase>,
    following: [Fingerprint; 2],
    read: usize,
    /// How many phrases in a row were unknown.
    unknown: usize,
    /// How many of the last tokens' phrases have been met again.
    last_recurred: usize,
}

struct Phrase {
    among_last: bool,
    /// The number that the phrase began with when it was last met, and the step that led there.
    number: u64,
    step: Option<u64>,
}

impl Phrases {
    /// Reads the token before those read so far. A number is new unless it is constant or counts up in equal steps.
    fn is_new(&mut self, token: &str, is_number: bool) -> bool {
        let number = if is_number { token.parse().ok() } else { None };
        let own = if number.is_some() { Fingerprint::default() } else { Fingerprint::of(token) };
        let [next, after_next] = self.following;
        self.following = [own, next];
        self.read += 1;
        let number = number.unwrap_or(0);
        match self.seen.entry(Fingerprint(own.0 ^ next.0.rotate_left(21) ^ after_next.0.rotate_left(42))) {
            Entry::Vacant(entry) => {
                entry.insert(Phrase { among_last: self.read <= LAST_TOKENS, number, step: None });
                // One new token spoils three phrases, and counts once.
                self.unknown += 1;
                !matches!(self.unknown, 2 | 3)
            }
            Entry::Occupied(entry) => {
                let phrase = entry.into_mut();
                self.unknown = 0;
                self.last_recurred += usize::from(std::mem::take(&mut phrase.among_last) || self.read <= LAST_TOKENS);
                let step = std::mem::replace(&mut phrase.number, number).checked_sub(number);
                let step_before = std::mem::replace(&mut phrase.step, step);
                step.is_none() || step > Some(1) && step != step_before
            }
        }
    }
}
