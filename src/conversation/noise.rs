//! Tells the volatile parts of a result from its content.

use std::borrow::Cow;
use std::sync::Arc;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Fingerprint;
use super::phrases::Terms;
use super::token::{Class, Token, Tokens, ends_in_hex_letters, mix, word};

/// The longest user message that is searched for counters.
const COUNTED_MESSAGE_BYTES: usize = 2048;
/// The longest time stamp, such as "Thu 2026-03-05 10:00:03 Europe/Berlin".
const STAMP_BYTES: usize = 48;

/// What to mask in results before they are compared, beside times, Unix times, addresses and the built-in lists.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NoiseSettings {
    /// Labels of one or two words, such as "request id". The number or id after one is masked.
    pub labels: Vec<String>,
    /// Units, such as "ms". The number before one is masked.
    pub units: Vec<String>,
    /// Regular expressions whose matches are masked. They are slower than labels and units.
    pub patterns: Vec<String>,
}

/// Words that mark a number as no measure of the work.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NotQuantities {
    serial: Vec<String>,
    budget: Vec<String>,
    counters: Vec<String>,
    unless_after: Vec<String>,
}

/// What the words around a figure call it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FigureName {
    None,
    /// A measure of the work, as in "score 40".
    Amount,
    /// The run's own count, as in "step 4".
    Counter,
    /// What may be spent or left of the run, as in "4 credits".
    Budget,
}

/// The compiled masks.
#[derive(Debug)]
pub struct Noise {
    labels: Terms,
    units: Terms,
    serials: Terms,
    budgets: Terms,
    counters: Terms,
    amounts: Terms,
    patterns: Vec<Arc<Regex>>,
}

impl Noise {
    pub fn new(
        built_in: &NoiseSettings,
        own: &NoiseSettings,
        not_quantities: &NotQuantities,
        others: &[&Self],
    ) -> Result<Self, String> {
        let compile = |(index, pattern): (usize, &String)| {
            if let Some(compiled) = others.iter().flat_map(|other| &other.patterns).find(|it| it.as_str() == pattern) {
                return Ok(Arc::clone(compiled));
            }
            Regex::new(pattern).map(Arc::new).map_err(|error| format!("noise.patterns[{index}]: {error}"))
        };
        Ok(Self {
            labels: Terms::new(
                built_in.labels.iter().chain(&own.labels).map(|label| label.replace(['_', '-', ':', '='], " ")),
            ),
            units: Terms::new(built_in.units.iter().chain(&own.units)),
            serials: Terms::new(&not_quantities.serial),
            budgets: Terms::new(&not_quantities.budget),
            counters: Terms::new(&not_quantities.counters),
            amounts: Terms::new(&not_quantities.unless_after),
            patterns: own.patterns.iter().enumerate().map(compile).collect::<Result<_, _>>()?,
        })
    }

    /// `text` without what the operator's patterns match.
    pub fn strip<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.patterns.iter().fold(Cow::Borrowed(text), |text, pattern| match pattern.replace_all(&text, "") {
            Cow::Owned(stripped) => Cow::Owned(stripped),
            Cow::Borrowed(_) => text,
        })
    }

    /// Whether a token with digits is volatile, given the two tokens `before` it. A unit after it is consumed.
    pub fn masks(&self, token: &Token, before: [u64; 2], after: &mut Tokens) -> bool {
        let is_clock = before[0] == word("time") && matches!(token.bytes, [_, .., b':', _, _]);
        token.class == Class::Volatile
            || is_clock
            || (token.class != Class::Label && self.take_unit(token, after))
            || self.labels.ends(before)
    }

    /// Whether a word is in truth a label's hex id, as in `chunk_id=cbcded`. Prose has no punctuation between the two.
    #[inline]
    pub fn is_id_without_digits(&self, word: &Token, before: [u64; 2]) -> bool {
        word.gap != 0 && ends_in_hex_letters(word.bytes) && self.labels.ends(before)
    }

    /// Whether a number measures the work. A name, a time of day and what is left of the agent's budget do not.
    pub fn is_quantity(&self, token: &Token, previous: u64, after: &Tokens) -> bool {
        let is_name = token.gap == u64::from(b'#') || self.serials.has(previous);
        let is_budget =
            || self.budgets.has(previous) || after.clone().next().is_some_and(|it| self.budgets.has(it.hash));
        !is_name && !token.bytes.iter().any(|byte| b":-".contains(byte)) && !is_budget()
    }

    /// Whether the words around a quantity say what it is an amount of.
    pub fn names_amount(&self, previous: u64, after: &[u8]) -> bool {
        matches!(after, [b' ', b'A'..=b'Z' | b'a'..=b'z' | 0x80.., ..]) || self.amounts.has(previous)
    }

    /// A user's `message` without the time stamp that opens it and without counters such as "Tokens used: 1,200".
    /// It is absent where the message has neither.
    pub fn without_counters(&self, message: &str) -> Option<Fingerprint> {
        let unstamped = without_stamp(message);
        if unstamped.len() > COUNTED_MESSAGE_BYTES {
            return None;
        }
        let (mut tokens, mut before) = (Tokens::new(unstamped.as_bytes()), [0; 2]);
        let (mut hash, mut has_counter) = (0, unstamped.len() < message.len());
        while let Some(token) = tokens.next() {
            let is_counter = token.class != Class::Word && {
                let next = tokens
                    .clone()
                    .find(|next| next.class == Class::Word && next.bytes != b"of")
                    .map_or(0, |next| next.hash);
                [before[0], before[1], next].into_iter().any(|word| self.counters.has(word))
            };
            has_counter |= is_counter;
            if !is_counter && (token.class == Class::Word || !self.masks(&token, before, &mut tokens)) {
                (hash, before) = (mix(hash, token.hash), [before[1], token.hash]);
            }
        }
        has_counter.then_some(Fingerprint(hash))
    }

    /// What a figure is called by the two words `before` it and the `next`.
    pub fn name_figure(&self, before: [u64; 2], next: u64) -> FigureName {
        if self.amounts.has(before[1]) {
            FigureName::Amount
        } else if self.counters.has(before[1]) {
            FigureName::Counter
        } else if [before[0], before[1], next].into_iter().any(|word| self.budgets.has(word)) {
            FigureName::Budget
        } else {
            FigureName::None
        }
    }

    fn take_unit(&self, token: &Token, after: &mut Tokens) -> bool {
        let suffix = token.bytes.rsplit(u8::is_ascii_digit).next().unwrap_or_default();
        if !suffix.is_empty() {
            return token.bytes[0].is_ascii_digit() && self.units.has_word(suffix);
        }
        if !matches!(after.rest(), [b'a'..=b'z' | 0x80.., ..] | [b' ', b'a'..=b'z' | 0x80.., ..]) {
            return false;
        }
        let mut ahead = after.clone();
        let has_unit = ahead.next().is_some_and(|unit| self.units.has(unit.hash));
        if has_unit {
            *after = ahead;
        }
        has_unit
    }
}

/// `message` without a date or a time at its start, bare or in brackets.
fn without_stamp(message: &str) -> &str {
    let has_time =
        |text: &str| text.as_bytes().windows(4).any(|it| matches!(it, [b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9']));
    let bracketed = message.strip_prefix(['[', '(']).and_then(|rest| rest.split_once([']', ')']));
    let bare =
        || message.split_at(message.find(|it: char| !it.is_ascii_digit() && !" -/:.,+TZ".contains(it)).unwrap_or(0));
    let (stamp, rest) = bracketed.unwrap_or_else(bare);
    if stamp.len() <= STAMP_BYTES && has_time(stamp) { rest } else { message }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pattern_that_another_policy_has_compiled_is_shared() {
        let compile = |patterns: &[&str], others: &[&Noise]| {
            let own =
                NoiseSettings { patterns: patterns.iter().map(ToString::to_string).collect(), ..Default::default() };
            Noise::new(&NoiseSettings::default(), &own, &NotQuantities::default(), others).unwrap()
        };
        let first = compile(&["a+"], &[]);
        let second = compile(&["b+", "a+"], &[&first]);
        assert!(Arc::ptr_eq(&first.patterns[0], &second.patterns[1]));
        assert_eq!(second.strip("aabbc"), "c");
    }
}
