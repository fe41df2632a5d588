//! The changes that the proxy makes to a request, as splices into the client's own bytes.

use super::fold::Fold;
use super::{Policy, Sent};
use crate::wire::{self, Edit, Request};

/// Which of a conversation's notes a request carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notes {
    /// None, and no hint: the client's own request.
    None,
    /// Those that the provider has seen before.
    Earlier,
    /// Also the one after the latest step.
    All,
}

/// How one attempt differs from the client's request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Changes {
    /// The notes to put in.
    pub notes: Notes,
    /// How many temperature steps to add. Above 0 the fallback model is used too.
    pub sampling_steps: u32,
    /// Leave out earlier thinking blocks.
    pub drop_thinking: bool,
}

/// A changed request.
#[derive(Default)]
pub struct Rewritten {
    /// The new body, where it differs.
    pub body: Option<Vec<u8>>,
    /// The new path and query, where the model is named there.
    pub target: Option<String>,
    pub sent: Sent,
}

impl Changes {
    /// Whether the request goes out exactly as the client sent it, which is known without reading it again.
    pub fn is_empty(self, fold: &Fold, policy: &Policy) -> bool {
        let nothing_to_add =
            fold.splices.notes.is_empty() && fold.splices.own_items.is_empty() && !has_hint(fold, policy);
        self.sampling_steps == 0 && !self.drop_thinking && (self.notes == Notes::None || nothing_to_add)
    }

    /// Applies the changes to `request`, which was sent to `target`.
    pub fn apply(self, request: &Request<'_>, target: &str, fold: &Fold, policy: &Policy) -> Rewritten {
        let ladder = &policy.settings.ladder;
        let mut edits = self.note_edits(request, fold, policy);
        if self.drop_thinking {
            edits.extend(request.drop_thinking());
        }
        let (mut sent, mut new_target) = (if edits.is_empty() { Sent::Unchanged } else { Sent::Edited }, None);
        let warmer_by = ladder.temperature_step * f64::from(self.sampling_steps);
        if warmer_by > 0.0
            && let Some(edit) = request.temperature(warmer_by)
        {
            edits.push(edit);
            sent = Sent::Warmer;
        }
        if let Some(model) = ladder.fallback_model.as_deref()
            && self.sampling_steps > 0
            && model != request.envelope.model
        {
            let edit = request.model(model);
            new_target = wire::target_with_model(request.api, target, model);
            if edit.is_some() || new_target.is_some() {
                sent = Sent::OtherModel;
            }
            edits.extend(edit);
        }
        Rewritten { body: (!edits.is_empty()).then(|| wire::splice(request.body, &edits)), target: new_target, sent }
    }

    fn note_edits(self, request: &Request<'_>, fold: &Fold, policy: &Policy) -> Vec<Edit> {
        if self.notes == Notes::None {
            return Vec::new();
        }
        let notes = fold.splices.notes.iter().filter(|note| self.notes == Notes::All || note.step < fold.outline.steps);
        let mut edits: Vec<_> = notes.filter_map(|note| request.note(note.anchor.clone(), &note.text)).collect();
        edits.extend(fold.splices.own_items.iter().map(|item| request.drop_item(item.clone())));
        if has_hint(fold, policy) {
            edits.extend(request.hint(&policy.settings.wording.hint()));
        }
        edits
    }
}

fn has_hint(fold: &Fold, policy: &Policy) -> bool {
    policy.settings.ladder.prevention_hint && !fold.splices.hint_refused
}
