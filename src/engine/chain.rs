//! Follows histories that the provider holds, by storing the fold under each reply's id.

use std::sync::Arc;

use super::{Input, Judged, Missing};
use crate::conversation::Moment;
use crate::policy::{ChainState, Fold};
use crate::store::{Key, StoredChain, chain_id};
use crate::telemetry::Timestamp;
use crate::wire::{Keeps, ModelReply, PendingWork};

impl Judged {
    /// The state of the history that the provider holds, if the call names one. An unknown one is empty.
    pub(super) fn chain(&self, input: &Input<'_, '_>, loaded: &[Key]) -> Result<Option<Fold>, Missing> {
        let (Some(previous), Input::History(history)) = (&self.envelope.chain.previous, input) else { return Ok(None) };
        let (store, id) = (&self.engine.store, chain_id(self.who.ids.scope, previous));
        let stored = store.tables.chains.get(id);
        // The news of another replica's reply may be slower than the client.
        if store.is_shared() && stored.as_ref().is_none_or(|chain| chain.mutable) {
            Missing::check([store.tables.chains.key(id)], loaded)?;
        }
        Ok(Some(stored.map_or_else(
            || {
                let is_unused = self.envelope.chain.keeps == Keeps::Conversation && !history.request.has_results();
                let is_first_look = loaded.iter().all(|key| key.id == id);
                if is_first_look && !is_unused && !self.envelope.continues_own_reply() {
                    self.engine.metrics.uninspected("chain");
                }
                Fold::default()
            },
            |chain| chain.state.resume(),
        )))
    }

    /// Stores the state at `reply`, if a later request could go on from it. Says whether one is likely to.
    pub(super) fn store_chain(&self, reply: &ModelReply, now: Moment) -> bool {
        let chain = &self.envelope.chain;
        let conversation = chain.previous.as_ref().filter(|_| chain.keeps == Keeps::Conversation);
        let id = conversation.unwrap_or(&reply.id);
        let state = match reply.pending_work {
            _ if id.is_empty() || !self.envelope.may_be_continued() => return false,
            PendingWork::None => ChainState::new(Arc::clone(&self.judgement.fold), &reply.raw, self.policy()),
            PendingWork::Script => self.fold().clone().into(),
            // The calls never pass the proxy, and their results must not be paired with those of an earlier reply.
            PendingWork::Background if conversation.is_some() => Fold::default().into(),
            PendingWork::Background => return false,
        };
        self.engine.store.tables.chains.edit(chain_id(self.who.ids.scope, id), |record| {
            let at = Timestamp::from(now).after(record.as_ref().map(|last| last.at).unwrap_or_default());
            *record = Some(StoredChain { state, mutable: conversation.is_some(), at });
            true
        });
        // A client that sent its own history will do so again.
        chain.previous.is_some() || self.fold().outline.steps == 0
    }
}
