//! One call, from its verdict to its charge.

use std::sync::Arc;

use super::activities::ActivityKey;
use super::callers::Caller;
use super::follow::Following;
use super::{Engine, Reservation, Responder, Who};
use crate::conversation::{ConversationId, Moment};
use crate::policy::{EventKind, Fold, Judgement, OwnerUse, Policy};
use crate::store::Balance;
use crate::wire::{Api, Envelope};

/// A call that has its verdict.
#[derive(Clone)]
pub struct Judged {
    pub(super) engine: Arc<Engine>,
    pub who: Who,
    pub api: Api,
    pub envelope: Envelope,
    pub judgement: Judgement,
    /// When it came.
    pub began: Moment,
    /// The first reply is part of a conversation's id, so this is settled only once there is one.
    pub conversation: ConversationId,
    /// The model that the latest attempt went to, if that is not the client's.
    pub other_model: Option<String>,
    /// What the front end knows of that attempt, besides its reply.
    pub answered: Responder,
    /// It ends once a reply has been delivered and charged.
    pub reservation: Reservation,
    /// The start of the calls that the verdict is about. It is the caller's text, and so a secret from everyone else.
    pub last_tried: Option<String>,
    pub(super) activity: ActivityKey,
    /// Set where the client sends the history.
    pub(super) following: Option<Arc<Following>>,
    /// What its caller had shown before.
    pub(super) caller: Caller,
    /// What the conversation has used, where a budget needs that.
    pub(super) balance: Balance,
    /// What its owner had used when it came, where owners have a budget.
    pub(super) owner_use: Option<OwnerUse>,
}

impl Judged {
    pub fn policy(&self) -> &Policy {
        &self.judgement.policy
    }

    pub fn fold(&self) -> &Fold {
        &self.judgement.fold
    }

    /// Stores an event at the latest step, for later requests.
    pub fn store(&self, event: EventKind) {
        self.engine.store.add_event(self.conversation, self.fold().event(event), self.began);
    }

    /// The same, and makes it hold for this call too.
    pub fn apply(&mut self, event: EventKind) {
        if Arc::make_mut(&mut self.judgement.fold).apply(&event) {
            self.store(event);
        }
    }
}
