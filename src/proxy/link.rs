//! Follows histories that the provider holds, by storing the fold under each reply's id.

use std::sync::Arc;

use super::case::Case;
use super::guard::unless_panic;
use crate::policy::{Awaiting, Fold};
use crate::wire::{ModelReply, Sequel};

/// Whether a later request could continue from the reply to `case`.
pub fn is_due(case: &Case) -> bool {
    case.envelope.stored || case.envelope.absorbs_replies
}

/// Stores the link for `reply`, if one is due.
pub async fn store(case: &Case, reply: &ModelReply) {
    let envelope = &case.envelope;
    let conversation = envelope.previous.as_ref().filter(|_| envelope.absorbs_replies);
    let id = conversation.unwrap_or(&reply.id);
    if id.is_empty() || !is_due(case) {
        return;
    }
    let state = match reply.sequel {
        Sequel::None => unless_panic(case, || Awaiting::new(Arc::clone(&case.fold), &reply.raw, &case.policy)),
        Sequel::Script => Some(Fold::clone(&case.fold).into()),
        // The calls never pass the proxy, and their results must not be paired with those of an earlier reply.
        Sequel::Background => conversation.map(|_| Fold::default().into()),
    };
    let Some(state) = state else { return };
    let shared = case.shared().store.put_link(case.identity.scope, id, state, conversation.is_some());
    // A client that sent its own history will do so again, and need not wait for a link that it will not use.
    if envelope.previous.is_some() || case.fold.steps == 0 {
        shared.await;
    }
}
