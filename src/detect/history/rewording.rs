//! Counts the turns in which the model answers one message again, in words that its earlier answers had.
//!
//! A new figure is new content. So is any answer to a few words such as "next one", by which people ask for more.

use serde::{Deserialize, Serialize};

use crate::detect::Speaker;
use crate::detect::step::{Step, Streak};

/// The most words of earlier answers that are remembered.
const MOST_WORDS: usize = 1024;
/// An answer is reworded if at most one of this many words is new.
const KNOWN_RATIO: usize = 5;
/// A message that the model is to answer, and not a request for more, has at least so many words.
const MESSAGE_WORDS: usize = 5;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rewording {
    /// From the oldest.
    known: Vec<u64>,
    streak: Streak,
}

impl Rewording {
    /// Takes in the last step of a turn, which made no call unless it `has_worked`. Gives the streak that it adds to.
    pub fn observe(&mut self, step: &Step, has_worked: bool) -> Option<Streak> {
        let (words, figures) = &step.reply.vocabulary;
        let is_new = |word: &u64| !self.known.contains(word);
        let (new, has_new_figure): (Vec<_>, _) =
            (words.iter().filter(is_new).collect(), figures.iter().any(|it| is_new(&it)));
        let is_asked_again = match step.summary.speaker {
            Speaker::Machine => true,
            Speaker::Repeated { last_said } => last_said + 2 >= step.number && step.summary.user_words >= MESSAGE_WORDS,
            Speaker::Nobody | Speaker::Human => false,
        };
        let (size, new_words) = (words.iter().count(), new.len());
        self.known.extend(new);
        self.known.drain(..self.known.len().saturating_sub(MOST_WORDS));
        if has_worked || !is_asked_again || has_new_figure || 2 * new_words > size {
            self.streak = Streak::default();
        } else if KNOWN_RATIO * new_words <= size {
            self.streak.extend(step.number);
            return Some(self.streak);
        }
        None
    }
}
