//! Each conversation's activity, kept apart even where several runs have one id.

use crate::conversation::{ConversationId, Fingerprint, Position};
use crate::policy::{Activity, Fold, Opening};
use crate::store::Table;

/// How many steps back a run's activity is looked for, since other replicas may have served those between.
const STEPS_SEARCHED: usize = 16;

/// A bounded table of activities.
///
/// A conversation with random call ids has one entry. Any other shares its id with each run that began alike, so its
/// entry is filed under its position, and is carried along from step to step.
pub struct Activities(Table<Activity>);

/// Where one run's activity is filed.
#[derive(Clone, Copy, Debug, Default)]
pub struct ActivityKey(Fingerprint);

impl ActivityKey {
    /// For the run that began with `opening`, and is at `position`.
    pub fn new(conversation: ConversationId, opening: &Opening, position: Position) -> Self {
        Self(if opening.reply.is_unique() { conversation.0 } else { conversation.0.then(position.0) })
    }
}

impl Activities {
    pub fn new(capacity: usize) -> Self {
        Self(Table::new(capacity))
    }

    /// Finds the activity of the run whose request has the history of `fold`.
    pub fn follow(&self, conversation: ConversationId, fold: &Fold) -> ActivityKey {
        let key = |position| ActivityKey::new(conversation, &fold.outline.opening, position);
        let here = key(fold.outline.position);
        if !fold.outline.opening.reply.is_unique() {
            let before = || fold.timeline.steps().rev().take(STEPS_SEARCHED).map(|step| key(step.follows).0);
            let earlier = before().find_map(|key| self.0.get(key)).unwrap_or_default();
            self.with(here, |activity| *activity = earlier);
            // The step before stays, for a retry of this request.
            before().skip(1).take(1).for_each(|key| _ = self.0.remove(key));
        }
        here
    }

    /// Works on the activity at `key`, which is made if there is none.
    pub fn with<R>(&self, key: ActivityKey, work: impl FnOnce(&mut Activity) -> R) -> R {
        self.0.with(key.0, work)
    }
}
