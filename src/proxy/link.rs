//! Follows histories that the provider holds, by storing the fold under each reply's id.

use std::sync::Arc;

use super::case::Case;
use super::guard::unless_panic;
use crate::policy::Awaiting;
use crate::wire::ModelReply;

/// Stores the link for `reply`, if a later request could continue from it.
pub async fn store(case: &Case, reply: &ModelReply) {
    let envelope = &case.envelope;
    let conversation = envelope.previous.as_ref().filter(|_| envelope.absorbs_replies);
    let id = conversation.unwrap_or(&reply.id);
    if id.is_empty() || !(envelope.stored || envelope.absorbs_replies) {
        return;
    }
    let Some(state) = unless_panic(case, || Awaiting::new(Arc::clone(&case.fold), &reply.raw, &case.policy)) else {
        return;
    };
    let shared = case.shared().store.put_link(case.identity.scope, id, state, conversation.is_some());
    // A client that sent its own history will do so again, and need not wait for a link that it will not use.
    if envelope.previous.is_some() || case.fold.steps == 0 {
        shared.await;
    }
}
