//! The state of a history that the provider holds, between one reply and the next request.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Fold, ReadReply};
use crate::conversation::RawReply;
use crate::policy::{Policy, wording};

/// The state at a reply whose history the provider holds. It is stored as the fold that it [resumes](Self::resume) to.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Fold", from = "Fold")]
pub struct ChainState {
    before: Arc<Fold>,
    reply: Option<ReadReply>,
    /// The start of the reply's calls, in a conversation that is in a loop. It is not stored.
    quoted_calls: Option<Arc<str>>,
}

impl ChainState {
    /// The provider has answered the history of `before` with `reply`.
    pub fn new(before: Arc<Fold>, reply: &RawReply<'_>, policy: &Policy) -> Self {
        let quoted_calls = before.ladder.finding().map(|_| wording::quote_calls(&reply.calls).into());
        Self { before, reply: Some(ReadReply::new(reply, policy)), quoted_calls }
    }

    /// Roughly the bytes that this keeps in memory.
    pub fn weight(&self) -> usize {
        self.before.weight() + self.reply.as_ref().map_or(0, |pending| size_of_val(&pending.reply.calls[..]))
    }

    /// The state to go on from.
    pub fn resume(self) -> Fold {
        let before = Arc::unwrap_or_clone(self.before);
        let mut splices = before.splices.without_places();
        splices.last_calls = self.quoted_calls.unwrap_or_default();
        Fold { pending: self.reply, splices, ..before }
    }
}

impl From<ChainState> for Fold {
    fn from(state: ChainState) -> Self {
        state.resume()
    }
}

impl From<Fold> for ChainState {
    fn from(mut fold: Fold) -> Self {
        Self { reply: fold.pending.take(), before: Arc::new(fold), quoted_calls: None }
    }
}
