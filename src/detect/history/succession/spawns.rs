//! A chain of sub-agents that each meet the same wall and start the next.
//!
//! A conversation is another's child if its task is, word for word, an argument of a call that the other made before
//! it began. Each call has one child, so siblings never count against each other.

use std::collections::VecDeque;

use super::{Replied, Requested};
use crate::conversation::{ConversationId, Fingerprint, Moment};
use crate::detect::history::recurrence::push_bounded;

/// How many arguments, and how many children, are remembered.
const KEPT: usize = 16;

#[derive(Debug, Default)]
pub struct Spawns {
    /// The latest arguments that may become a task, and when each was written.
    offered: VecDeque<(Fingerprint, Moment, Parent)>,
    children: VecDeque<(ConversationId, Parent)>,
}

/// A conversation at the moment of a call.
#[derive(Clone, Copy, Debug)]
struct Parent {
    trace: Fingerprint,
    /// How many in its line, itself included, had that trace.
    count: u32,
}

impl Spawns {
    /// How many agents in this one's line, itself included, have had the same steps.
    pub fn count(&self, asked: &Requested) -> u32 {
        let parent = self.children.iter().rev().find(|(child, _)| *child == asked.conversation);
        match parent {
            Some((_, parent)) if parent.trace == asked.trace && !asked.has_stepped_in => parent.count + 1,
            _ => 1,
        }
    }

    pub fn answered(&mut self, asked: &Requested, answered: &Replied) {
        if asked.steps > 0 {
            let parent = Parent { trace: asked.trace, count: self.count(asked) };
            for text in &answered.texts {
                push_bounded(&mut self.offered, (*text, answered.at, parent), KEPT);
            }
            return;
        }
        // Without random call ids, an unrelated run may have had this id.
        self.children.retain(|(child, _)| *child != answered.conversation);
        let call = self.offered.iter().position(|(text, at, _)| *text == asked.task && *at <= asked.at);
        if let Some((_, _, parent)) = call.and_then(|index| self.offered.remove(index)) {
            push_bounded(&mut self.children, (answered.conversation, parent), KEPT);
        }
    }
}
