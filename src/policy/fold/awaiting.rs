//! A fold that waits for the next request of a history which the provider holds.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Fold, Pending};
use crate::conversation::RawReply;
use crate::policy::Policy;

/// The state at a reply whose history the provider holds. It is stored as the fold that it [resumes](Self::resume) to.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Fold", from = "Fold")]
pub struct Awaiting {
    before: Arc<Fold>,
    reply: Option<Pending>,
}

impl Awaiting {
    /// The provider has answered the history of `before` with `reply`.
    pub fn new(before: Arc<Fold>, reply: &RawReply<'_>, policy: &Policy) -> Self {
        Self { before, reply: Some(Pending::new(reply, policy)) }
    }

    /// Roughly the bytes that this keeps in memory.
    pub fn weight(&self) -> usize {
        self.before.weight() + self.reply.as_ref().map_or(0, |pending| size_of_val(&pending.reply.calls[..]))
    }

    /// The state to go on from, without the places that only the earlier request had.
    pub fn resume(self) -> Fold {
        let (anchor, read_to, notes, own_items) = Default::default();
        Fold { pending: self.reply, anchor, read_to, notes, own_items, ..Arc::unwrap_or_clone(self.before) }
    }
}

impl From<Awaiting> for Fold {
    fn from(awaiting: Awaiting) -> Self {
        awaiting.resume()
    }
}

impl From<Fold> for Awaiting {
    fn from(mut fold: Fold) -> Self {
        Self { reply: fold.pending.take(), before: Arc::new(fold) }
    }
}
