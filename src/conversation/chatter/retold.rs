//! The history that a harness retells in each message.
//!
//! It lies between the first and the last line that hold the model's own words. Of that stretch, the lines that the last
//! message had are taken out, and so are those words. What is left of it is the latest action's result.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::wording;
use crate::conversation::token::Tokens;
use crate::conversation::{Fingerprint, Passage, Searchable};

/// The most lines that are remembered of the last message, and of those with the model's words.
const MOST_LINES: usize = 4096;
const MOST_ECHOES: usize = 1024;
/// So many words before a passage are only its label.
const LABEL_WORDS: usize = 2;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Retold {
    /// The last message, if it held any of the history.
    lines: Vec<Fingerprint>,
    /// The wording of the lines that have held the model's words, from the oldest.
    echoes: Vec<u64>,
    /// Those of the reply before. The line that holds one may have changed, now that it is no longer the history's last.
    passages: Vec<Passage>,
}

/// What a line is to the model's words.
enum Line {
    Other,
    /// It holds those of an earlier reply.
    OldEcho,
    /// It holds a passage of the latest reply, and this beside it.
    Echo {
        rest: String,
        is_last_copy: bool,
    },
}

impl Retold {
    pub fn weight(&self) -> usize {
        size_of_val(&self.lines[..]) + size_of_val(&self.echoes[..])
    }

    /// Whether the last message held any of the history.
    pub fn has_history(&self) -> bool {
        !self.lines.is_empty()
    }

    /// Takes the history out of `lines`, which follow a reply with these `passages`. Tells whether there was any. A
    /// message that `is_rebuilt` holds the history even without the model's words, and then any line may be part of it.
    pub fn take_out(&mut self, lines: &mut Vec<Cow<'_, str>>, passages: &[Passage], is_rebuilt: bool) -> bool {
        let kinds = self.learn_echoes(lines, passages);
        let is_echo = |kind: &Line| !matches!(kind, Line::Other);
        let mut before = BTreeMap::<Fingerprint, usize>::new();
        self.lines.drain(..).for_each(|line| *before.entry(line).or_default() += 1);
        let stretch = match kinds.iter().position(is_echo).zip(kinds.iter().rposition(is_echo)) {
            Some((first, last)) => first..last + 1,
            None if is_rebuilt => 0..lines.len(),
            None => return false,
        };
        self.lines = lines.iter().take(MOST_LINES).map(|line| Fingerprint::of(line.trim())).collect();
        let mut was_sent = |line: &str| {
            let copies = before.get_mut(&Fingerprint::of(line.trim())).filter(|copies| **copies > 0);
            copies.map(|copies| *copies -= 1).is_some()
        };
        let mut retells = is_rebuilt;
        for (index, (line, kind)) in std::mem::take(lines).into_iter().zip(kinds).enumerate() {
            let is_old = stretch.contains(&index) && was_sent(&line);
            match kind {
                Line::Echo { rest, is_last_copy } if is_last_copy || !is_old => {
                    lines.extend((!rest.is_empty()).then_some(rest.into()));
                }
                Line::Other if !is_old => lines.push(line),
                // Without any history in sight, this may be a result that quotes the model.
                Line::OldEcho if !is_old && !retells && index == stretch.end - 1 => lines.push(line),
                _ => retells = true,
            }
        }
        retells
    }

    fn learn_echo(&mut self, line: &str) {
        let wording = wording(line);
        if wording != 0 && !self.echoes.contains(&wording) {
            self.echoes.push(wording);
            self.echoes.drain(..self.echoes.len().saturating_sub(MOST_ECHOES));
        }
    }

    fn learn_echoes(&mut self, lines: &[Cow<'_, str>], passages: &[Passage]) -> Vec<Line> {
        let earlier = std::mem::replace(&mut self.passages, passages.to_vec());
        let earlier = if self.has_history() { earlier } else { Vec::new() };
        let mut found = Vec::new();
        let mut kinds = Vec::new();
        for line in lines.iter().rev() {
            let text = (!passages.is_empty() || !earlier.is_empty()).then(|| Searchable::new(line));
            let place = |passage: &Passage| Some((*passage, text.as_ref()?.find(*passage).next()?));
            let longest = passages.iter().filter_map(place).max_by_key(|(passage, _)| passage.words);
            kinds.push(if let Some((passage, at)) = longest {
                let is_last_copy = !found.contains(&passage);
                found.extend(is_last_copy.then_some(passage));
                self.learn_echo(line);
                Line::Echo { rest: without_words(line, at, passage.words), is_last_copy }
            } else if earlier.iter().any(|passage| place(passage).is_some()) {
                self.learn_echo(line);
                Line::OldEcho
            } else if !self.echoes.is_empty() && self.echoes.contains(&wording(line)) {
                Line::OldEcho
            } else {
                Line::Other
            });
        }
        kinds.reverse();
        kinds
    }
}

/// `line` without the `count` words that follow its first `skipped`, and without their label.
fn without_words(line: &str, skipped: usize, count: usize) -> String {
    let end_of = |words: usize| {
        let mut tokens = Tokens::new(line.as_bytes());
        tokens.by_ref().take(words).for_each(drop);
        line.len() - tokens.rest().len()
    };
    let before = line.get(..end_of(skipped)).filter(|before| skipped > LABEL_WORDS && wording(before) != 0);
    let after = line.get(end_of(skipped + count)..).filter(|after| after.contains(char::is_alphanumeric));
    [before, after].into_iter().flatten().collect()
}
