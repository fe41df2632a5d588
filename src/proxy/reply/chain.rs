//! Follows histories that the provider holds, by storing the fold under each reply's id.

use std::sync::Arc;

use crate::policy::{ChainState, Fold};
use crate::proxy::request::JudgedRequest;
use crate::wire::{Keeps, ModelReply, Sequel};

/// Stores the state at `reply`, if a later request could go on from it.
pub async fn store(request: &JudgedRequest, reply: &ModelReply) {
    let envelope = &request.envelope;
    let conversation =
        if envelope.chain.keeps == Keeps::Conversation { envelope.chain.previous.as_ref() } else { None };
    let id = conversation.unwrap_or(&reply.id);
    if id.is_empty() || !envelope.may_be_continued() {
        return;
    }
    let state = match reply.sequel {
        Sequel::None => request
            .shared()
            .unless_panic(|| ChainState::new(Arc::clone(&request.judgement.fold), &reply.raw, request.policy())),
        Sequel::Script => Some(request.fold().clone().into()),
        // The calls never pass the proxy, and their results must not be paired with those of an earlier reply.
        Sequel::Background => conversation.map(|_| Fold::default().into()),
    };
    let Some(state) = state else { return };
    let shared = request.shared().store.put_chain(request.caller.identity.scope, id, state, conversation.is_some());
    // A client that sent its own history will do so again, and need not wait for a state that it will not use.
    if envelope.chain.previous.is_some() || request.fold().outline.steps == 0 {
        shared.await;
    }
}
