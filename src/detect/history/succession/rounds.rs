//! An outer script that starts the same fruitless run again and again.
//!
//! A round counts if it was asked for just after the one before had ended, on the same opening, and if no other
//! conversation was seen while it ran. It is judged only once it has repeated all the steps of that one.

use std::time::Duration;

use super::{Replied, Requested};
use crate::conversation::{ConversationId, Fingerprint, Moment, StepNumber};
use crate::detect::Rung;

#[derive(Debug, Default)]
pub struct Rounds {
    running: Option<Running>,
    ended: Option<Ended>,
}

#[derive(Clone, Copy, Debug)]
struct Running {
    conversation: ConversationId,
    /// The replies that it has had.
    replies: StepNumber,
    /// It was given a note, so its last words may answer that.
    was_warned: bool,
}

/// The equal rounds that have ended.
#[derive(Clone, Copy, Debug)]
struct Ended {
    opening: Fingerprint,
    trace: Fingerprint,
    last_words: Fingerprint,
    count: u32,
    at: Moment,
    was_halted: bool,
}

impl Ended {
    fn is_followed_by(&self, first: &Requested, idle_gap: Duration) -> bool {
        first.opening == self.opening && first.at.follows_within(self.at, idle_gap)
    }
}

impl Rounds {
    /// How many rounds in a row, with this one, have had the same steps. After a halt the next round counts from its
    /// first request, or the script would go on paying for each.
    pub fn count(&mut self, asked: &Requested, idle_gap: Duration) -> u32 {
        if asked.steps == 0 {
            let halted = self.ended.filter(|ended| ended.was_halted && ended.is_followed_by(asked, idle_gap));
            return halted.map_or(0, |ended| ended.count + 1);
        }
        if !self.is_running(asked) || asked.has_stepped_in {
            *self = Self::default();
        }
        self.ended.filter(|ended| ended.trace == asked.trace).map_or(0, |ended| ended.count + 1)
    }

    /// Takes in the rung that the count has reached.
    pub fn judged(&mut self, asked: &Requested, rung: Option<Rung>) {
        if let (Some(running), Some(_)) = (&mut self.running, rung) {
            running.was_warned = true;
        }
        if let (Some(ended), Some(Rung::Halt)) = (&mut self.ended, rung) {
            (ended.was_halted, ended.at) = (true, asked.at);
        }
    }

    pub fn answered(&mut self, asked: &Requested, answered: &Replied, idle_gap: Duration) {
        match (asked.steps, answered.last_words) {
            // A conversation without a call is a title or a plain question.
            (0, Some(_)) => {}
            (0, None) => {
                let follows = |ended: &Ended| ended.is_followed_by(asked, idle_gap);
                self.ended = self.ended.filter(|ended| follows(ended) && (self.running.is_none() || ended.was_halted));
                self.running = Some(Running { conversation: answered.conversation, replies: 1, was_warned: false });
            }
            _ if !self.is_running(asked) => *self = Self::default(),
            (steps, None) => self.running = self.running.map(|running| Running { replies: steps + 1, ..running }),
            (_, Some(last_words)) => self.end(asked, last_words, answered.at),
        }
    }

    fn is_running(&self, asked: &Requested) -> bool {
        self.running.is_some_and(|running| running.conversation == asked.conversation && running.replies == asked.steps)
    }

    fn end(&mut self, asked: &Requested, last_words: Fingerprint, at: Moment) {
        let was_warned = self.running.take().is_some_and(|running| running.was_warned);
        let is_same = |ended: &Ended| ended.trace == asked.trace && (was_warned || ended.last_words == last_words);
        let count = self.ended.filter(is_same).map_or(0, |ended| ended.count) + 1;
        self.ended =
            Some(Ended { opening: asked.opening, trace: asked.trace, last_words, count, at, was_halted: false });
    }
}
