//! The model's half of a step, reduced to what detectors need.

use serde::{Deserialize, Serialize};

use super::token::{Class, Tokens};
use super::written::{self, Markup};
use super::{Action, Fingerprint, Knowledge, Passage, Prose, RawReply, Words};

/// So much of a reply is read for its vocabulary.
const VOCABULARY_BYTES: usize = 2048;

/// The digest of a reply. It holds tool names, but no other text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reply {
    /// The structured calls.
    pub calls: Vec<Action>,
    /// Where there are none: what the text asks for, should it prove to be an action.
    pub written: Option<(Action, Markup)>,
    /// The text, a written action included.
    pub text: Prose,
    pub reasoning: Prose,
    #[serde(default)]
    pub passages: Vec<Passage>,
    /// Where it has no calls: the distinct words that it opens with, and the figures among them.
    #[serde(default)]
    pub vocabulary: (Words, Words),
}

impl Reply {
    /// Its calls, or the action that it wrote as text.
    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.calls.iter().chain(self.written.iter().map(|(action, _)| action))
    }

    pub fn new(raw: &RawReply, knowledge: &Knowledge) -> Self {
        Self { passages: Passage::all_of(raw, knowledge), ..Self::without_passages(raw, knowledge) }
    }

    /// For a reply that no message follows, since only a message can retell it.
    pub fn without_passages(raw: &RawReply, knowledge: &Knowledge) -> Self {
        let calls = raw.calls.iter().map(|call| Action {
            id: Fingerprint::of(call.id.as_bytes()),
            ..Action::new(&call.name, &call.arguments, knowledge)
        });
        Self {
            calls: calls.collect(),
            written: raw.calls.is_empty().then(|| written::read(&raw.text, knowledge)),
            text: Prose::new(&raw.text),
            reasoning: Prose::new(&raw.reasoning),
            passages: Vec::new(),
            vocabulary: if raw.calls.is_empty() { vocabulary(&raw.text) } else { Default::default() },
        }
    }
}

impl RawReply<'_> {
    /// Whether it has calls, spells one out, or ends in a code block.
    pub fn acts(&self, knowledge: &Knowledge) -> bool {
        !self.calls.is_empty() || written::read(&self.text, knowledge).1 != Markup::None
    }
}

fn vocabulary(text: &str) -> (Words, Words) {
    let (mut words, mut figures) = (Words::default(), Words::default());
    for token in Tokens::new(&text.as_bytes()[..text.len().min(VOCABULARY_BYTES)]) {
        if !words.contains(token.hash) {
            words.push(token.hash);
            if token.class != Class::Word {
                figures.push(token.hash);
            }
        }
    }
    (words, figures)
}
