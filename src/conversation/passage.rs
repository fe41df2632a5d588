//! The passages of a reply, by which its words are known again where a harness retells them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::token::Tokens;
use super::{Knowledge, RawReply};

/// A shorter passage may come up by chance.
const SHORTEST_BYTES: usize = 16;
/// The most passages that are kept of a reply. They are its last, which harnesses retell sooner than its first thoughts.
const MOST_PASSAGES: usize = 24;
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

/// A text as the running sums of its words' hashes, in which a passage of any length is found in one pass.
#[derive(Clone, Debug)]
pub struct Searchable(Vec<u64>);

impl Searchable {
    pub fn new(text: &str) -> Self {
        let sums = Tokens::new(text.as_bytes()).scan(0_u64, |sum, token| {
            *sum = sum.wrapping_add(token.hash);
            Some(*sum)
        });
        Self(std::iter::once(0).chain(sums).collect())
    }

    /// For each copy of `passage`, the number of words before it.
    pub fn find(&self, passage: Passage) -> impl Iterator<Item = usize> {
        let is_copy = move |sums: &[u64]| {
            sums[1].wrapping_sub(sums[0]) == passage.first_word
                && sums[passage.words].wrapping_sub(sums[0]) == passage.sum
        };
        self.0.windows(passage.words + 1).enumerate().filter(move |(_, sums)| is_copy(sums)).map(|(at, _)| at)
    }
}

impl Passage {
    /// What `reply` says beside its code and arguments, which a terminal or an editor shows as part of its answer.
    pub(super) fn all_of(reply: &RawReply<'_>, knowledge: &Knowledge) -> Vec<Self> {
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

    fn new(line: &str) -> Option<Self> {
        // A harness may drop a label such as "Thought:", or put its own.
        let unlabelled = line.split_once(": ").filter(|(label, _)| label.split(' ').count() <= 2);
        let line = unlabelled.map_or(line, |(_, rest)| rest).trim();
        if line.len() < SHORTEST_BYTES {
            return None;
        }
        let Searchable(sums) = Searchable::new(line);
        Some(Self { first_word: *sums.get(1)?, sum: *sums.last()?, words: sums.len() - 1 })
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
