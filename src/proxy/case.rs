//! A judged request: everything that the later phases need to know about it.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;

use super::exchange::Exchange;
use super::headers;
use super::identity::Identity;
use super::request_body::RequestBody;
use super::worker::Shared;
use crate::conversation::Fingerprint;
use crate::detect::{Finding, Rung};
use crate::policy::{Bursting, Fold, Mark, MarkKind, Mode, Policy, Verdict};
use crate::telemetry::Outcome;
use crate::wire::{Api, Envelope};

/// An exchange whose request was read and judged.
pub struct Case {
    pub exchange: Exchange,
    pub api: Api,
    pub body: RequestBody,
    pub envelope: Envelope,
    pub policy: Arc<Policy>,
    pub identity: Identity,
    /// The conversation's id. It is settled only from the first step on, since the first reply is part of it.
    pub conversation: Fingerprint,
    pub fold: Arc<Fold>,
    /// What is due, if anything.
    pub verdict: Option<Verdict>,
    pub bursting: Bursting,
    /// The request asks for a summary or a title, and is no step.
    pub side_call: bool,
    /// Earlier thinking blocks must be left out.
    pub drop_thinking: bool,
    /// What was done about a reply, where that says more than the verdict.
    pub acted: Option<Finding>,
    /// When the request's last byte had arrived.
    pub read_at: Duration,
}

impl Case {
    pub fn shared(&self) -> &Shared {
        self.exchange.shared()
    }

    /// Whether verdicts are acted on.
    pub fn enforces(&self) -> bool {
        self.policy.settings.mode == Mode::Enforce
    }

    /// Whether a halt is carried out. An operator's is an order, not a verdict, and holds in observe mode too.
    pub fn halts(&self) -> bool {
        self.enforces() || self.verdict.as_ref().is_some_and(Verdict::is_by_operator)
    }

    /// The finding that was acted on, if any.
    fn action(&self) -> Option<&Finding> {
        self.acted.as_ref().or(self.verdict.as_ref().map(|verdict| &verdict.finding)).filter(|_| self.enforces())
    }

    /// Tells the client what was done.
    pub fn announce(&self, headers: &mut HeaderMap) {
        if let Some(finding) = self.action() {
            headers::announce(headers, finding);
        }
    }

    /// How the request is counted when its reply is delivered.
    pub fn outcome(&self) -> Outcome {
        match self.action().map(|finding| finding.rung) {
            None => Outcome::Ok,
            Some(Rung::Warn) => Outcome::Warned,
            Some(Rung::Redirect | Rung::Halt) => Outcome::Redirected,
        }
    }

    /// Whether the reply may be changed.
    pub fn alters_reply(&self) -> bool {
        self.enforces() && !self.envelope.observe_only
    }

    /// Whether the reply may be thrown away and asked for again.
    pub fn may_ask_again(&self) -> bool {
        self.alters_reply() && !self.envelope.absorbs_replies && self.body.is_kept()
    }

    /// Stores a fact about the latest step.
    pub fn mark(&self, kind: MarkKind) {
        self.shared().store.add_mark(self.conversation, Mark { at: self.fold.history, kind });
    }

    /// Gives a note that does not follow from the history, on this request and on every later one.
    pub fn add_note(&mut self, text: String) {
        if self.enforces() && Arc::make_mut(&mut self.fold).add_note(&text) {
            self.mark(MarkKind::Note { text });
        }
    }
}
