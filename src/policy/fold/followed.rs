//! Folds a request's latest step onto the state of its run, where the request does not show the earlier ones as they were.

use super::{Fold, FoldInputs, Note};
use crate::conversation::{MARKER, RawReply};
use crate::policy::steps::{RawStep, Steps};
use crate::policy::{EventKind, StoredEvent};
use crate::wire::Request;

impl Fold {
    /// The state after the last step of `request`. Where that is one rebuilt message, it answers the `unshown` reply.
    pub fn followed_by(
        mut self,
        request: &Request<'_>,
        unshown: Option<&RawReply<'static>>,
        inputs: FoldInputs<'_>,
    ) -> Self {
        let mut steps: Vec<_> = Steps::new(request, 0).collect();
        if let (Some(reply), Some(step)) = (unshown, steps.last_mut()) {
            (step.reply, step.returned.is_rebuilt) = (Some(reply.clone()), true);
        }
        let new = steps.split_off(steps.iter().rposition(is_answered_reply).unwrap_or(0));
        let notes = std::mem::take(&mut self.splices.notes);
        self.splices = self.splices.without_places();
        self.splices.add_own_items(steps.iter().flat_map(|step| step.own.clone()).collect());

        // A note stays with its step, for as long as the request has that. Examples before a rebuilt message are no steps.
        let anchors: Vec<_> = steps
            .iter()
            .rev()
            .filter(|step| unshown.is_none() && is_answered_reply(step))
            .map(|step| &step.anchor)
            .collect();
        let moved = |note: &Note| {
            let anchor = (*anchors.get(self.outline.steps.checked_sub(note.step)? as usize)?).clone()?;
            Some(Note { anchor, rewind: None, ..note.clone() })
        };
        self.splices.notes = notes.iter().filter_map(moved).collect();

        // An operator may have singled the run out by a step that it had passed already.
        let has_passed = |event: &StoredEvent| {
            self.outline.is_at(event.at) || self.timeline.steps().any(|step| step.follows == event.at)
        };
        let is_singled_out = inputs.events.iter().any(|event| event.kind == EventKind::SingledOut && has_passed(event));
        self.outline.is_singled_out |= is_singled_out;

        let count = new.len();
        for (index, step) in new.into_iter().enumerate() {
            self.push(step, index + 1 == count, inputs);
        }
        // The model must not lose sight of a warning that still holds.
        if let (Some(_), [], Some(note), Some(anchor)) =
            (self.ladder.finding(), &self.splices.notes[..], notes.last(), self.splices.anchor.clone())
        {
            self.splices.notes.push(Note { anchor, rewind: None, ..note.clone() });
        }
        self
    }

    /// This state of a halted run for a further request, unless an operator has released it.
    pub fn still_halted(&self, events: &[StoredEvent]) -> Option<Self> {
        let mut fold = Self { splices: self.splices.clone().without_places(), ..self.clone() };
        for event in events.iter().filter(|event| self.outline.is_at(event.at)) {
            match event.kind {
                EventKind::Release => return None,
                EventKind::Halt { .. } => _ = fold.apply(&event.kind),
                _ => {}
            }
        }
        Some(fold)
    }

    /// Starts every count afresh, for a step that may not be of a piece with the earlier ones.
    pub fn forget_counts(&mut self) {
        self.detectors.restart();
    }
}

/// Whether the model, and not the proxy, gave the reply, and something came back.
fn is_answered_reply(step: &RawStep<'_>) -> bool {
    let is_halt = |reply: &RawReply<'_>| reply.calls.is_empty() && reply.text.trim_start().starts_with(MARKER);
    step.anchor.is_some() && step.reply.as_ref().is_some_and(|reply| !is_halt(reply))
}
