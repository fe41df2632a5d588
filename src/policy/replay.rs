//! Judges a recorded conversation after each of its steps, as the proxy would have.

use super::fold::{Fold, Rules};
use super::steps::Steps;
use super::verdict::Verdict;
use super::{Policy, wording};
use crate::conversation::StepNumber;
use crate::detect::Rung;
use crate::wire::Request;

/// What would have happened to a conversation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Replayed {
    /// How many replies the model gave.
    pub steps: StepNumber,
    /// The number of steps seen at the first intervention.
    pub first_warning: Option<StepNumber>,
    /// The number of steps seen at the halt.
    pub halt: Option<StepNumber>,
    /// Each loop's first arrival at each rung, up to the halt.
    pub events: Vec<Event>,
    /// For each step, the bytes of history that its request carried.
    pub step_ends: Vec<usize>,
}

/// A loop's arrival at a rung.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// The number of steps seen.
    pub step: StepNumber,
    /// The detector's name.
    pub detector: String,
    /// What would have been done.
    pub rung: Rung,
    /// Why.
    pub reason: String,
    /// The loop's first step.
    pub since: StepNumber,
    /// The step's calls, shortened.
    pub calls: String,
}

/// Replays the history of `request`. Rules that need a clock or a live reply take no part.
pub fn replay(request: &Request<'_>, policy: &Policy) -> Replayed {
    let (mut replayed, mut fold, mut sent) = (Replayed::default(), Fold::default(), 0);
    let mut steps = Steps::new(request, 0);
    while let Some(step) = steps.next() {
        let calls = step.reply.as_ref().map(|reply| reply.calls.clone());
        if calls.is_some() {
            replayed.steps += 1;
            replayed.step_ends.push(sent);
        }
        sent = step.end;
        if replayed.halt.is_some() {
            continue;
        }
        let unanswered = steps.is_done() && step.anchor.is_none();
        fold.push(step, steps.is_done(), Rules { policy, marks: &[] });
        let Some(Verdict { finding, since, .. }) = Verdict::of(&fold, policy).filter(|_| !unanswered) else { continue };
        let (step, rung) = (replayed.steps, finding.rung);
        replayed.first_warning.get_or_insert(step);
        replayed.halt = (rung == Rung::Halt).then_some(step);
        if replayed.events.last().is_none_or(|last| last.since != since || last.rung < rung) {
            let calls = wording::quote_calls(&calls.unwrap_or_default());
            replayed.events.push(Event {
                step,
                detector: finding.detector,
                rung,
                reason: finding.reason,
                since,
                calls,
            });
        }
    }
    replayed
}
