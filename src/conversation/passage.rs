//! The passages of a reply, by which its words are known again where a harness retells them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::token::Tokens;
use super::{Knowledge, RawReply, written};

/// A shorter passage may come up by chance.
const SHORTEST_BYTES: usize = 16;
/// The most passages that are kept of a reply. They are its last, which harnesses retell sooner than its first thoughts.
const MOST_PASSAGES: usize = 24;
/// A passage is looked for at so many copies of its first word.
const MOST_STARTS: usize = 2048;
/// A longer reply is a piece of work, which no harness retells.
const LONGEST_REPLY_BYTES: usize = 32 * 1024;

/// A whole line of the model's prose, or a whole text in its JSON. A model that quotes a page says more than the quote,
/// so the page never holds the passage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Passage {
    first_word: u64,
    /// The sum of its words' hashes.
    sum: u64,
    pub words: usize,
}

/// A text in which a passage of any length is found without reading it again.
pub struct Searchable {
    /// The running sums of its words' hashes.
    sums: Vec<u64>,
    /// Words are dealt to buckets by their hash. For each bucket, the place of its first word.
    first: Vec<Option<u32>>,
    /// For each place, the next one with a word of the same bucket.
    next: Vec<Option<u32>>,
}

impl Searchable {
    pub fn new(text: &str) -> Self {
        let mut sums = Vec::with_capacity(text.len() / 4 + 1);
        sums.push(0_u64);
        for token in Tokens::new(text.as_bytes()) {
            sums.push(sums[sums.len() - 1].wrapping_add(token.hash));
        }
        let mut index = Self { first: vec![None; sums.len().next_power_of_two()], next: vec![None; sums.len()], sums };
        for at in (0..index.sums.len() - 1).rev() {
            let bucket = index.bucket(index.sum(at, 1).unwrap_or_default());
            index.next[at] = std::mem::replace(&mut index.first[bucket], u32::try_from(at).ok());
        }
        index
    }

    /// For each copy of `passage`, the number of words before it.
    pub fn find(&self, passage: Passage) -> impl Iterator<Item = usize> {
        let places = std::iter::successors(self.first[self.bucket(passage.first_word)], |&at| self.next[at as usize]);
        places.take(MOST_STARTS).map(|at| at as usize).filter(move |&at| {
            self.sum(at, 1) == Some(passage.first_word) && self.sum(at, passage.words) == Some(passage.sum)
        })
    }

    fn bucket(&self, word: u64) -> usize {
        (word >> 32) as usize & (self.first.len() - 1)
    }

    /// The sum of so many `words` from the place `at` on, if there are that many.
    fn sum(&self, at: usize, words: usize) -> Option<u64> {
        Some(self.sums.get(at + words)?.wrapping_sub(self.sums[at]))
    }
}

impl Passage {
    /// What `reply` says beside its code and arguments, which a terminal or an editor shows as part of its answer.
    pub fn all_of(reply: &RawReply<'_>, knowledge: &Knowledge) -> Vec<Self> {
        let mut passages = Vec::new();
        let text = Some(reply.text.trim()).filter(|text| text.len() <= LONGEST_REPLY_BYTES).unwrap_or_default();
        let json = text.trim_start_matches("```json").trim_end_matches("```");
        if let Ok(fields @ Value::Object(_)) = serde_json::from_str(json) {
            add_json(&mut passages, &fields, knowledge);
        } else {
            let code =
                ["```", "<code>", "<function", "<invoke", "<tool_call>"].iter().filter_map(|mark| text.find(mark));
            add_lines(&mut passages, &text[..code.min().unwrap_or(text.len())]);
        }
        // A catch-all tool has the model's thoughts among its arguments.
        if let [call] = &reply.calls[..]
            && call.arguments.len() <= LONGEST_REPLY_BYTES
            && call.arguments.contains("\"action\"")
            && let Ok(arguments) = serde_json::from_str(&call.arguments)
        {
            add_json(&mut passages, &arguments, knowledge);
        }
        passages.drain(..passages.len().saturating_sub(MOST_PASSAGES));
        passages
    }

    /// The words of an action that is written as text, as a list of past actions has them. One word alone may come up by chance.
    pub fn of_action(reply: &RawReply<'_>, knowledge: &Knowledge) -> Option<Self> {
        let (action, _) = reply.calls.is_empty().then(|| written::read(&reply.text, knowledge))?;
        Self::of_words(action.own_words.iter()).filter(|passage| passage.words > 1)
    }

    fn new(line: &str) -> Option<Self> {
        // A harness may drop a label such as "Thought:", or put its own.
        let unlabelled = line.split_once(": ").filter(|(label, _)| label.split(' ').count() <= 2);
        let line = unlabelled.map_or(line, |(_, rest)| rest).trim();
        if line.len() < SHORTEST_BYTES {
            return None;
        }
        Self::of_words(Tokens::new(line.as_bytes()).map(|token| token.hash))
    }

    fn of_words(mut words: impl Iterator<Item = u64>) -> Option<Self> {
        let first_word = words.next()?;
        let (sum, words) = words.fold((first_word, 1), |(sum, count), word| (sum.wrapping_add(word), count + 1));
        Some(Self { first_word, sum, words })
    }
}

fn add_lines(passages: &mut Vec<Passage>, text: &str) {
    let lines = text.lines().flat_map(|line| {
        let is_tagged = line.trim_start().starts_with('<') || line.trim_end().ends_with('>');
        line.split(move |letter| is_tagged && matches!(letter, '<' | '>'))
    });
    passages.extend(lines.filter_map(Passage::new));
}

fn add_json(passages: &mut Vec<Passage>, value: &Value, knowledge: &Knowledge) {
    let keys = &knowledge.built_in.written;
    let is_of_action =
        |key: &String| [&keys.name, &keys.arguments, &keys.commands].iter().any(|list| list.contains(key));
    match value {
        Value::String(text) => add_lines(passages, text),
        Value::Array(items) => items.iter().for_each(|item| add_json(passages, item, knowledge)),
        Value::Object(fields) => {
            for (_, value) in fields.iter().filter(|(key, _)| !is_of_action(key)) {
                add_json(passages, value, knowledge);
            }
        }
        _ => {}
    }
}
