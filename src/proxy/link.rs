//! Follows histories that the provider holds, by storing the fold under each reply's id.

use serde::{Deserialize, Serialize};

use super::case::Case;
use super::guard::unless_panic;
use crate::policy::Fold;
use crate::wire::ModelReply;

/// The stored format. A link of another version is as good as unknown, and its conversation starts afresh.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Link {
    version: u32,
    fold: Fold,
}

/// The state that a stored link holds.
pub fn fold_of(link: &[u8]) -> Option<Fold> {
    serde_json::from_slice(link).ok().filter(|link: &Link| link.version == VERSION).map(|link| link.fold)
}

/// Stores the link for `reply`, if a later request could continue from it.
pub async fn store(case: &Case, reply: &ModelReply) {
    let envelope = &case.envelope;
    let conversation = envelope.previous.as_ref().filter(|_| envelope.absorbs_replies);
    let id = conversation.unwrap_or(&reply.id);
    if id.is_empty() || !(envelope.stored || envelope.absorbs_replies) {
        return;
    }
    let Some(fold) = unless_panic(case, || case.fold.awaiting(&reply.raw, &case.policy)) else { return };
    let Ok(value) = serde_json::to_vec(&Link { version: VERSION, fold }) else { return };
    let shared = case.shared().store.put_link(case.identity.scope, id, &value, conversation.is_some());
    // A client that sent its own history will do so again, and need not wait for a link that it will not use.
    if envelope.previous.is_some() || case.fold.steps == 0 {
        shared.await;
    }
}
