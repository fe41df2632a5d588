//! A request that was read and judged.

use std::sync::Arc;

use super::body::RequestBody;
use super::growing::Growing;
use super::identity::Identity;
use crate::conversation::ConversationId;
use crate::detect::Style;
use crate::policy::{EventKind, Fold, Judgement, Policy, quote_calls};
use crate::proxy::exchange::{Exchange, Shared};
use crate::store::{ActivityKey, Balance};
use crate::wire::{self, Api, Envelope};

/// An exchange whose request was read and judged.
pub struct JudgedRequest {
    pub exchange: Exchange,
    pub api: Api,
    pub body: RequestBody,
    pub envelope: Envelope,
    pub caller: Caller,
    pub judgement: Judgement,
    /// The model that the latest attempt went to, if that is not the client's.
    pub other_model: Option<String>,
    /// The start of the calls that were blocked as a burst, which no history shows.
    pub blocked_calls: Option<String>,
}

/// Whose request it is. The first reply is part of a conversation's id, so these are settled only from the first step.
#[derive(Clone)]
pub struct Caller {
    pub identity: Identity,
    pub conversation: ConversationId,
    pub activity: ActivityKey,
    /// Set where its history may be inside one message.
    pub growing: Option<Growing>,
    /// What the conversation has used, where a budget needs that.
    pub balance: Balance,
}

impl JudgedRequest {
    pub fn shared(&self) -> &Shared {
        self.exchange.shared()
    }

    pub fn policy(&self) -> &Policy {
        &self.judgement.policy
    }

    /// The team or person that pays.
    pub fn owner(&self) -> Option<&str> {
        self.exchange.snapshot.owner(self.policy(), &self.exchange.head.headers)
    }

    pub fn fold(&self) -> &Fold {
        &self.judgement.fold
    }

    /// The model that the latest attempt went to.
    pub fn model_asked(&self) -> &str {
        self.other_model.as_deref().unwrap_or(&self.envelope.model)
    }

    /// The start of the calls that the model made last. It is the caller's text, and so a secret from everyone else.
    pub fn last_tried(&self) -> Option<String> {
        self.shared().unless_panic(|| self.find_last_tried()).flatten()
    }

    fn find_last_tried(&self) -> Option<String> {
        let fold = self.fold();
        let has_finding = fold.timeline.steps().next_back().is_some_and(|step| step.rung.is_some());
        let calls = if self.blocked_calls.is_some() {
            self.blocked_calls.clone()
        } else if has_finding {
            Some(fold.splices.last_calls.to_string())
        } else if fold.outline.style == Some(Style::Calls) {
            wire::last_calls(self.api, &self.body.plain).map(|calls| quote_calls(&calls))
        } else {
            None
        };
        calls.filter(|calls| !calls.is_empty())
    }

    /// Whether the reply may be changed.
    pub fn alters_reply(&self) -> bool {
        self.judgement.enforces() && !self.envelope.observe_only
    }

    /// Whether the reply may be thrown away and asked for again.
    pub fn may_ask_again(&self) -> bool {
        self.judgement.enforces() && self.envelope.allows_asking_again() && self.body.is_kept()
    }

    /// Stores an event at the latest step, for later requests.
    pub fn store(&self, event: EventKind) {
        self.shared().store.add_event(self.caller.conversation, self.fold().event(event));
    }

    /// The same, and makes it hold for this request too.
    pub fn apply(&mut self, event: EventKind) {
        if Arc::make_mut(&mut self.judgement.fold).apply(&event) {
            self.store(event);
        }
    }
}
