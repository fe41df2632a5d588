//! The steps that only repeat earlier ones, and which of them a rewind takes out.

use std::collections::VecDeque;
use std::ops::Range;

use crate::conversation::{Fingerprint, Knowledge, Returned, StepNumber};

/// The most repeats that are remembered. Only the latest loop's are needed.
const MOST_REPEATS: usize = 64;
/// The most distinct remarks that are remembered. A step with an older one stays in the history.
const MOST_REMARKS: usize = 8;

/// The recent steps that a rewind could take out, from the oldest.
#[derive(Clone, Debug, Default)]
pub struct Repeats {
    steps: VecDeque<Repeat>,
    /// The text that came with recent steps, beside their results.
    remarks: VecDeque<Fingerprint>,
    wrote_at: StepNumber,
    /// Where the latest step ends in the history.
    end: usize,
}

/// One step, as far as a rewind needs to know it.
pub struct Candidate {
    pub number: StepNumber,
    /// Its items, with the comma before them.
    pub span: Range<usize>,
    /// Nothing stands among them that must stay.
    pub is_removable: bool,
    /// The latest earlier step with the same calls and results, unless this one made progress all the same.
    pub copy_of: Option<StepNumber>,
    pub remark: Option<Fingerprint>,
    pub writes: bool,
    /// Where a note after the step before would go.
    pub anchor_before: Option<Range<usize>>,
}

#[derive(Clone, Debug)]
struct Repeat {
    number: StepNumber,
    span: Range<usize>,
    copy_of: StepNumber,
    /// Something was written since its copy, so it is news that the result is still the same.
    follows_write: bool,
    writes: bool,
    anchor_before: Range<usize>,
}

/// The parts of a history that the model is not shown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rewind {
    /// Repeats that lie between steps which stay, in order.
    pub inner: Vec<Range<usize>>,
    /// The repeats that the history ended with.
    pub tail: Option<Tail>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tail {
    pub span: Range<usize>,
    /// The item before them, which takes the note.
    pub anchor: Range<usize>,
}

impl Repeats {
    /// Takes in the next step.
    pub fn push(&mut self, step: Candidate) {
        // Otherwise a halt message lies between, and perhaps a human's answer to it.
        let follows_directly = std::mem::replace(&mut self.end, step.span.end) == step.span.start;
        let has_new_remark = step.remark.is_some_and(|remark| !self.remarks.contains(&remark));
        if has_new_remark {
            self.remarks.extend(step.remark);
            self.remarks.drain(..self.remarks.len().saturating_sub(MOST_REMARKS));
        } else if step.is_removable
            && follows_directly
            && let (Some(copy_of), Some(anchor_before)) = (step.copy_of, step.anchor_before)
        {
            let follows_write = self.wrote_at > copy_of;
            let Candidate { number, span, writes, .. } = step;
            self.steps.push_back(Repeat { number, span, copy_of, follows_write, writes, anchor_before });
            self.steps.drain(..self.steps.len().saturating_sub(MOST_REPEATS));
        }
        if step.writes {
            self.wrote_at = step.number;
        }
    }

    /// What cuts the loop from step `since` to the `latest` back to one lap. `same` says whether two steps are equal.
    pub fn rewind(
        &self,
        since: StepNumber,
        latest: StepNumber,
        same: impl Fn(StepNumber, StepNumber) -> bool,
    ) -> Option<Rewind> {
        let is_spare = |step: &&Repeat| step.copy_of >= since || (step.number >= since && !step.follows_write);
        let spare: Vec<_> = self.steps.iter().filter(is_spare).collect();
        let in_tail = spare.iter().rev().zip((1..=latest).rev()).take_while(|(step, number)| step.number == *number);
        let (mut inner, mut tail) = spare.split_at(spare.len() - in_tail.count());
        // Where the loop writes, the history must end as the run did, or the model would misjudge its files.
        if spare.iter().any(|step| step.writes) {
            let first = tail.iter().position(|step| same(step.number - 1, latest)).unwrap_or(tail.len());
            (inner, tail) = (&[], &tail[first..]);
        }
        let tail = tail.first().zip(tail.last());
        let tail = tail
            .map(|(first, last)| Tail { span: first.span.start..last.span.end, anchor: first.anchor_before.clone() });
        let inner: Vec<_> = inner.iter().map(|step| step.span.clone()).collect();
        (tail.is_some() || !inner.is_empty()).then_some(Rewind { inner, tail })
    }

    pub fn weight(&self) -> usize {
        self.steps.len() * size_of::<Repeat>()
    }
}

/// The hash of the user text and reminders that came with a step's results, if there are any. A client may wrap a
/// human's words in a reminder, so only figures are left out.
pub fn remark(returned: &Returned<'_>, knowledge: &Knowledge) -> Option<Fingerprint> {
    let texts = returned.results.iter().map(|result| &*result.text).chain(returned.user.iter().map(|text| &**text));
    let reminders = texts.map(|text| &text[knowledge.without_reminders(text).len()..]);
    // Without results, the user text is the result.
    let beside = returned.user.iter().skip(usize::from(returned.results.is_empty())).map(|text| &**text);
    let letters: Vec<u8> = reminders.chain(beside).flat_map(str::bytes).filter(|byte| !byte.is_ascii_digit()).collect();
    (!letters.is_empty()).then(|| Fingerprint::of(letters))
}
