//! A summary of a summary: the history is so full that each compaction is followed by the next.
//!
//! A compaction counts if the same agent asked for it after the last was answered, on a history that opens with a
//! summary and has no step, or only the one that the last had too.

use super::{Replied, Requested};
use crate::conversation::{Fingerprint, Moment};
use crate::detect::history::recurrence::NEW_WORK_AFTER;

#[derive(Debug, Default)]
pub struct Summaries(Option<Latest>);

#[derive(Clone, Copy, Debug)]
struct Latest {
    agent: Fingerprint,
    /// The steps of the history that was summarised.
    trace: Fingerprint,
    count: u32,
    at: Moment,
}

impl Summaries {
    /// How many summaries in a row were summarised before this request.
    pub fn count(&self, asked: &Requested) -> u32 {
        let Some(latest) = self.0.filter(|latest| latest.agent == asked.agent) else { return 0 };
        let follows = asked.at.follows_within(latest.at, NEW_WORK_AFTER);
        let is_same = asked.trace == latest.trace;
        if follows && is_same && is_bare_summary(asked) { latest.count } else { 0 }
    }

    pub fn answered(&mut self, asked: &Requested, answered: &Replied) {
        let is_ours = self.0.is_some_and(|latest| latest.agent == asked.agent);
        if asked.is_side_call && is_bare_summary(asked) {
            let count = self.count(asked) + 1;
            self.0 = Some(Latest { agent: asked.agent, trace: asked.trace, count, at: answered.at });
        } else if is_ours && !asked.is_side_call && (!is_bare_summary(asked) || answered.last_words.is_some()) {
            self.0 = None;
        }
    }
}

fn is_bare_summary(asked: &Requested) -> bool {
    asked.is_continuation && asked.steps <= 1 && !asked.has_stepped_in
}
