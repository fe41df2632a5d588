//! Scratchpad: an agent keeps its history inside one message, which grows only by lines that it already had, and the
//! model's replies repeat too.
//!
//! No request shows the replies as steps, so the state is kept for each set of distinct lines. A count belongs to one
//! length of the message. So retries, samples and other runs of the task add nothing to it.

use std::time::Duration;

use super::Settings;
use super::thresholds::Thresholds;
use crate::conversation::{Fingerprint, GrowingMessage, Moment, RepliedAction};
use crate::detect::{Cause, Finding};

/// The most lengths that are remembered: more than a poll's budget.
const MOST_LENGTHS: usize = 256;
/// The most different replies that are remembered.
const MOST_ACTIONS: usize = 8;

/// The replies to messages that have one set of distinct lines.
#[derive(Clone, Debug, Default)]
pub struct Scratchpad {
    /// From the shortest message.
    lengths: Vec<Length>,
    actions: Vec<Fingerprint>,
    waits: bool,
    is_spared: bool,
    replied_at: Moment,
}

#[derive(Clone, Copy, Debug)]
struct Length {
    lines: usize,
    /// The steps in a row, up to the reply to a message of this length, that brought nothing new.
    repeats: u32,
}

impl Scratchpad {
    /// How many steps with the same lines and replies have led to `message`.
    pub fn count(&self, message: &GrowingMessage) -> u32 {
        1 + self.lengths.iter().rfind(|length| length.lines < message.lines).map_or(0, |length| length.repeats)
    }

    /// Takes in a request. One that comes after `idle_gap` of silence is on a schedule, and starts the count again.
    pub fn asked(&mut self, now: Moment, idle_gap: Duration) {
        if now.since(self.replied_at) >= idle_gap {
            *self = Self::default();
        }
    }

    /// Takes in the reply to `message`.
    pub fn replied(&mut self, now: Moment, message: &GrowingMessage, asked: RepliedAction) {
        (self.replied_at, self.is_spared) = (now, asked.is_spared);
        let is_known = self.actions.contains(&asked.action);
        let is_new = !is_known && !self.actions.is_empty();
        let length = Length { lines: message.lines, repeats: if is_new { 0 } else { self.count(message) } };
        if !is_known && self.actions.len() < MOST_ACTIONS {
            self.actions.push(asked.action);
        }
        self.waits |= asked.waits;
        match self.lengths.binary_search_by_key(&message.lines, |length| length.lines) {
            Ok(index) => self.lengths[index] = length,
            Err(index) if self.lengths.len() < MOST_LENGTHS => self.lengths.insert(index, length),
            Err(_) => {}
        }
    }

    /// The finding for a request with `message`. A wait has the budget of a poll.
    pub fn finding(&self, message: &GrowingMessage, settings: &Settings) -> Option<Finding> {
        let (own, poll, count) = (&settings.scratchpad, &settings.poll, self.count(message));
        let (warn, halt) = if self.waits || message.waits { (poll.warn, poll.halt) } else { (own.warn, own.halt) };
        let rung = Thresholds::new(warn, if own.halt == 0 || self.is_spared { 0 } else { halt }).rung(count)?;
        let reason = format!("The history in the prompt has grown by the same lines and replies for {count} steps.");
        Some(Finding::new(Cause::Scratchpad, rung, 1, reason).capped(own.max_rung).without_redirect())
    }
}
