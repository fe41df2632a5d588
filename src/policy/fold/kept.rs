//! A fold that is kept from step to step, with no history from which to build it again.

use super::{Fold, Outline};
use crate::conversation::Returned;
use crate::policy::{EventKind, Policy, StoredEvent};

impl Fold {
    /// The state of a run that has not begun, and that its front end tells from all others.
    pub fn kept() -> Self {
        Self { outline: Outline { is_kept: true, ..Outline::default() }, ..Self::default() }
    }

    /// Takes in the releases among `events` that an operator has given since the latest step was folded.
    pub fn take_releases(&mut self, events: &[StoredEvent]) {
        let known = self.ladder.releases_at(self.outline.steps);
        let is_new = |event: &&StoredEvent| {
            event.kind == EventKind::Release && self.outline.is_at(event.at) && event.round >= known
        };
        let releases: Vec<_> = events.iter().filter(is_new).collect();
        self.apply_all(&releases);
    }

    /// Takes in a `message` that answers no reply, as after a halt or an interruption. False if it is the opening or
    /// does answer one, and so must be pushed.
    pub fn interject(&mut self, message: &Returned<'_>, policy: &Policy) -> bool {
        if self.outline.steps == 0 || self.pending.is_some() {
            return false;
        }
        let speaker = self.detectors.user_turn(self.outline.steps, message, &policy.knowledge);
        self.take_turn(speaker, message, policy);
        true
    }
}
