//! What a request itself shows of its run's latest steps, by which it is known to follow an earlier request.

use std::collections::VecDeque;

use super::{Fold, ReplyId};
use crate::conversation::{Fingerprint, Knowledge, RawReply, Reply, Returned, StepNumber};

/// So many steps are compared.
const STEPS: usize = 8;
/// So many equal steps show one run, even where the task has dropped out of the history.
const CONVINCING_STEPS: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct Shown {
    /// The task, without any time of day.
    task: Fingerprint,
    opening: Fingerprint,
    count: StepNumber,
    /// From the oldest.
    latest: VecDeque<ShownStep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct ShownStep {
    reply: Fingerprint,
    is_unique: bool,
    returned: Fingerprint,
    /// The pages and images that came back.
    attachments: usize,
}

/// How a history goes on from an earlier request's. Of two, the lesser is the likelier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Continues {
    /// It has all of that one, so it can be judged by itself.
    Whole,
    /// It has one more step, but an earlier page or image is gone, or the opening has another time in it.
    Changed,
    /// Its oldest steps have dropped out.
    Slid,
}

/// What a reply is known by when it comes back: its random ids, or else what it does. Clients may drop what it says.
pub fn reply_key(raw: &RawReply<'_>, knowledge: &Knowledge) -> Fingerprint {
    let id = ReplyId::of(raw);
    if id.is_unique() { id.call_ids } else { actions(&Reply::without_passages(raw, knowledge)) }
}

fn actions(reply: &Reply) -> Fingerprint {
    Fingerprint::of_unordered(reply.actions().map(|action| action.call))
}

impl Shown {
    pub(super) fn push(&mut self, id: ReplyId, reply: &Reply, returned: &Returned<'_>, knowledge: &Knowledge) {
        let texts = returned.results.iter().map(|result| &result.text).chain(&returned.user);
        let images = returned.results.iter().map(|result| result.media).chain([returned.media]).flatten();
        let pages = returned.user.iter().filter(|text| !knowledge.is_machine(text));
        self.count += 1;
        self.latest.push_back(ShownStep {
            reply: if id.is_unique() { id.call_ids } else { actions(reply) },
            is_unique: id.is_unique(),
            returned: texts.fold(Fingerprint::default(), |hash, text| hash.and(&**text)),
            attachments: images.count() + pages.count(),
        });
        self.latest.drain(..self.latest.len().saturating_sub(STEPS));
    }

    pub(super) fn open(&mut self, opening: Fingerprint, task: Fingerprint) {
        (self.opening, self.task) = (opening, task);
    }

    /// The [key](reply_key) of the latest reply.
    pub fn last_reply(&self) -> Option<Fingerprint> {
        self.latest.back().map(|step| step.reply)
    }
}

impl Fold {
    /// How this history goes on from a request that showed `earlier`, was judged as `run`, and got this one's last reply.
    /// Among equal steps, one more cannot be told from a retry, unless the run `has_slid` before.
    pub fn continues(&self, earlier: &Shown, run: &Self, has_slid: bool) -> Option<Continues> {
        let (own, last) = (&self.shown, self.shown.latest.back()?);
        let overlap = || own.latest.iter().rev().skip(1).zip(earlier.latest.iter().rev());
        let was_trimmed = |(now, then): (&ShownStep, &ShownStep)| now.attachments < then.attachments;
        if self.timeline.steps().next_back()?.follows == run.outline.position && !overlap().take(1).any(was_trimmed) {
            return Some(Continues::Whole);
        }
        // A compacted history is a conversation of its own.
        if self.outline.opening.is_continuation && own.opening != earlier.opening {
            return None;
        }
        let grows = own.count > earlier.count;
        let is_proven = last.is_unique || {
            let agrees = |(now, then): (&ShownStep, &ShownStep)| {
                now.reply == then.reply && (now.returned == then.returned || was_trimmed((now, then)))
            };
            let has_same_start = own.task == earlier.task && (earlier.count..=earlier.count + 1).contains(&own.count);
            let has_long_overlap = !grows && overlap().count() >= CONVINCING_STEPS;
            let has_moved =
                grows || has_slid || own.latest.iter().rev().zip(earlier.latest.iter().rev()).any(|(a, b)| a != b);
            own.count > 1 && overlap().all(agrees) && (has_same_start || has_long_overlap) && has_moved
        };
        is_proven.then_some(if grows { Continues::Changed } else { Continues::Slid })
    }
}
