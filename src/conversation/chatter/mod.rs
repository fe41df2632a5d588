//! Tells what the world answered from what the harness says around it.
//!
//! Four things change at every step while saying nothing: the history that is `retold` with the model's own words in it,
//! the numbers of a page's `elements`, step `counters`, and nudges. Each is learnt from the run itself.

mod counters;
mod elements;
mod retold;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use self::counters::Counters;
use self::elements::Elements;
use self::retold::Retold;
use super::token::{Class, Tokens, mix};
use super::{Action, Fingerprint, Knowledge, Reply, StepNumber};

/// So much of the end of a text is searched for chatter. What stands before that is kept as it is.
const READ_BYTES: usize = 256 * 1024;
/// A nudge has at least so many words, and its message at most so many bytes.
const NUDGE_WORDS: usize = 5;
const NUDGE_BYTES: usize = 2048;
/// The shortest value in an address that is taken for a generated one.
const TOKEN_BYTES: usize = 24;
/// The most nudges that are remembered.
const MOST_NUDGES: usize = 16;

/// What a run has shown of its harness. It is bounded and holds no text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Chatter {
    retold: Retold,
    elements: Elements,
    counters: Counters,
    /// The fewest blocks of user text that a step has had.
    fewest_blocks: Option<usize>,
    /// The wording of the lines in further blocks, from the oldest.
    nudges: Vec<u64>,
    /// The wording of the latest message's first line, and of the latest that two messages in a row have had.
    last_opening: u64,
    usual_opening: Option<u64>,
}

/// The step whose answer is being read.
#[derive(Clone, Copy)]
pub struct Asked<'a> {
    pub number: StepNumber,
    pub reply: &'a Reply,
    /// Equal for steps that made the same calls.
    pub calls: Fingerprint,
    pub knowledge: &'a Knowledge,
}

/// What the world answered.
pub struct Answer {
    pub text: String,
    /// It shows where the agent is, as a page does, and so is not the output of one command.
    pub is_page: bool,
}

impl Chatter {
    /// Roughly the bytes that this holds.
    pub fn weight(&self) -> usize {
        self.retold.weight() + self.elements.weight() + self.counters.weight()
    }

    /// `action`, known by the elements of the latest page that it points at, since their numbers may shift.
    pub fn resolve<'a>(&self, action: &'a Action) -> Cow<'a, Action> {
        action.pointing_at(|number| self.elements.identity(number))
    }

    /// Whether the first line of `text` is the one with which the harness opens its messages.
    pub fn opens_as_usual(&self, text: &str) -> bool {
        self.usual_opening.is_some_and(|usual| usual == opening(text))
    }

    /// Reads the `blocks` of user text that answer a step. They may be known to hold the whole history, if `is_rebuilt`.
    pub fn read_message(&mut self, blocks: &[Cow<'_, str>], is_rebuilt: bool, asked: Asked<'_>) -> Answer {
        let text = self.without_nudges(blocks, is_rebuilt || self.retold.has_history()).join("\n");
        let opening = opening(&text);
        if std::mem::replace(&mut self.last_opening, opening) == opening && opening != 0 {
            self.usual_opening = Some(opening);
        }
        let (unread, mut lines) = split(&text);
        let has_elements = self.elements.take_numbers(&mut lines);
        let retells = self.retold.take_out(&mut lines, &asked.reply.passages, is_rebuilt);
        self.finish(unread, lines, has_elements || retells, asked)
    }

    /// Reads the result of a step's only call.
    pub fn read_result(&mut self, text: &str, action: &Action, asked: Asked<'_>) -> Answer {
        let (unread, mut lines) = split(text);
        let may_be_a_page = action.typed.is_none() && action.target.is_none();
        let is_page = may_be_a_page && self.elements.take_numbers(&mut lines);
        self.finish(unread, lines, is_page, asked)
    }

    fn finish(&mut self, unread: &str, mut lines: Vec<Cow<'_, str>>, is_page: bool, asked: Asked<'_>) -> Answer {
        self.counters.take_out(&mut lines, is_page, asked);
        if is_page {
            lines.iter_mut().for_each(take_out_tokens);
        }
        let mut text = lines.join("\n");
        text.insert_str(0, unread);
        Answer { text, is_page }
    }

    /// A nudge is a sentence in a message that the harness has begun to add. It counts once, since it may be a human's,
    /// unless the harness `writes_all` that the model is sent.
    fn without_nudges<'a>(&mut self, blocks: &'a [Cow<'_, str>], writes_all: bool) -> Vec<&'a str> {
        let usual = blocks.len().min(self.fewest_blocks.unwrap_or(usize::MAX)).max(1);
        self.fewest_blocks = Some(usual);
        let longest = (0..blocks.len()).max_by_key(|&index| blocks[index].len()).unwrap_or(0);
        let mut kept = Vec::new();
        for (index, block) in blocks.iter().enumerate() {
            if index >= usual && index > longest && block.len() <= NUDGE_BYTES {
                let is_sentence = |line: &str| Tokens::new(line.as_bytes()).count() >= NUDGE_WORDS;
                let mut is_nudge = |line: &str| is_sentence(line) && (writes_all || self.learn_nudge(line));
                kept.extend(block.lines().filter(|line| !line.trim().is_empty() && !is_nudge(line)));
            } else {
                kept.push(&**block);
            }
        }
        kept
    }

    /// Tells whether `line` is a known nudge.
    fn learn_nudge(&mut self, line: &str) -> bool {
        let wording = wording(line);
        let is_known = self.nudges.contains(&wording);
        if !is_known {
            self.nudges.push(wording);
            self.nudges.drain(..self.nudges.len().saturating_sub(MOST_NUDGES));
        }
        is_known
    }
}

/// The start of `text` that is not read, and the lines of the rest.
fn split(text: &str) -> (&str, Vec<Cow<'_, str>>) {
    let (unread, read) = text.split_at(text.ceil_char_boundary(text.len().saturating_sub(READ_BYTES)));
    // Several times faster than `str::split`, on which each result would otherwise spend much of its time.
    let (ends, mut start) = (memchr::memchr_iter(b'\n', read.as_bytes()).chain([read.len()]), 0);
    (unread, ends.map(|end| Cow::Borrowed(&read[std::mem::replace(&mut start, end + 1)..end])).collect())
}

/// Takes the long generated values out of an address. A site makes them anew at each visit.
fn take_out_tokens(line: &mut Cow<'_, str>) {
    let Some((address, query)) = line.split_once('?').filter(|(address, _)| address.contains("://")) else { return };
    let is_generated = |parameter: &&str| {
        let value = parameter.split_once('=').map_or("", |(_, value)| value);
        let is_one_word = !value.contains([' ', '+']) && !value.contains("%20");
        value.len() >= TOKEN_BYTES && is_one_word && value.contains(|letter: char| letter.is_ascii_digit())
    };
    let kept: Vec<_> = query.split('&').filter(|parameter| !is_generated(parameter)).collect();
    *line = format!("{address}?{}", kept.join("&")).into();
}

fn opening(text: &str) -> u64 {
    wording(text.trim_start().lines().next().unwrap_or_default())
}

/// The hash of a line's words, without figures, punctuation and marks such as the x in `[x]`.
pub(super) fn wording(line: &str) -> u64 {
    let words = Tokens::new(line.as_bytes()).filter(|token| token.class == Class::Word && token.bytes.len() > 1);
    words.fold(0, |hash, word| mix(hash, word.hash))
}
