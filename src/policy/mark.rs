//! Facts about a conversation that its requests do not show.

use serde::{Deserialize, Serialize};

use crate::conversation::Fingerprint;

/// A stored fact, pinned to the point in a history at which it arose. Marks hold no message text.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Mark {
    /// The hash of the history up to and including the step that the mark follows.
    pub at: Fingerprint,
    /// What happened there.
    pub kind: MarkKind,
}

/// What a [`Mark`] records.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MarkKind {
    /// A note that does not follow from the history was given, and must stay.
    Note { text: String },
    /// The conversation was halted: the latch.
    Halt { detector: String, reason: String },
    /// An operator released the halt, which counts as a human's turn.
    Release,
    /// A repeated turn came after an idle gap, so the conversation runs on a schedule.
    Scheduled,
    /// The provider refused earlier thinking blocks, so they are left out from here on.
    DropThinking,
    /// The provider refused the note after this step, so it is left out from here on.
    DropNote,
    /// The provider refused the conversation with its notes so far or the hint, so it goes on without them.
    DropNotes,
}
