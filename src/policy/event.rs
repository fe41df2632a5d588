//! Stored events: what happened to a conversation that its requests do not show.

use serde::{Deserialize, Serialize};

use super::review::Answer;
use crate::conversation::Position;
use crate::detect::Cause;

/// An event, pinned to the step after which it happened. It holds no message text, but for a reviewer's advice.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StoredEvent {
    pub at: Position,
    pub kind: EventKind,
    /// Counts from 0 the releases at this position. A release lifts the halts of its own round and of earlier ones, so
    /// the order in which a replica learns of them does not matter.
    #[serde(default)]
    pub round: u32,
}

/// What a [`StoredEvent`] records.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    /// A note that does not follow from the history was given, and must stay.
    Note { text: String },
    /// The same for the note that tells the model to wrap up.
    BudgetNote { text: String },
    /// The same for a note on the owner's budget, in the period that has this name.
    OwnerNote { text: String, term: String },
    /// The client was given a halt.
    Halt {
        #[serde(rename = "detector")]
        cause: Cause,
        reason: String,
    },
    /// An operator released the halt, which counts as a human's turn.
    Release,
    /// An operator's halt means the run that passed here. This tells it from other runs with the same id.
    SingledOut,
    /// A repeated turn came after an idle gap, so the conversation runs on a schedule.
    Scheduled,
    /// The fallback model gave the reply that follows this step, after the client's own had repeated itself.
    Fallback,
    /// The provider refused the history with the repeats up to this step left out, so they stay in.
    DropRewind,
    /// The reviewer has answered about the steps up to here.
    AnswerReceived(Answer),
    /// Such an answer takes effect here.
    AnswerApplied(Answer),
    /// A repeated call blocked for long, so it is a wait.
    Blocked,
    /// The provider refused earlier thinking blocks, so they are left out from here on.
    DropThinking,
    /// The provider refused the note after this step, so it is left out from here on.
    DropNote,
    /// The provider refused the conversation with its notes so far or the hint, so it goes on without them.
    DropNotes,
}

impl StoredEvent {
    /// The release that lifts every halt at `at` among `events`.
    pub fn release(at: Position, events: &[Self]) -> Self {
        let rounds = events.iter().filter(|event| event.at == at);
        let round = rounds.map(|event| event.round + u32::from(event.kind == EventKind::Release)).max();
        Self { at, kind: EventKind::Release, round: round.unwrap_or(0) }
    }
}
