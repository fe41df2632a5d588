//! The judge phase: reads a request, folds its history and reaches a verdict. Whatever goes wrong, it fails open.

use std::sync::Arc;
use std::time::Duration;

use super::case::Case;
use super::exchange::Exchange;
use super::history::History;
use super::identity::Identity;
use super::request_body::RequestBody;
use super::{guard, pace};
use crate::conversation::Fingerprint;
use crate::policy::{Awaiting, Bursting, Fold, MarkKind, Policy, Rules, Verdict, contain};
use crate::wire::{Api, Envelope, Head, Unreadable};

/// What the judge phase ends with.
pub enum Judged {
    Case(Box<Case>),
    /// The body could not be inspected, for this reason.
    Blind(Box<Exchange>, RequestBody, &'static str),
}

/// A request on its way to a verdict.
struct Hearing {
    exchange: Exchange,
    api: Api,
    body: RequestBody,
    /// The history that the provider holds, once it has been looked up. An unknown one is empty.
    held: Option<Fold>,
    read_at: Duration,
}

/// What reading a request gives.
enum Reading {
    Done(Box<Findings>),
    /// The history goes on from the one that the provider holds under `id`, which `may_be_new` and so still empty.
    Continues {
        scope: Fingerprint,
        id: String,
        may_be_new: bool,
    },
}

struct Findings {
    envelope: Envelope,
    policy: Arc<Policy>,
    identity: Identity,
    conversation: Fingerprint,
    fold: Arc<Fold>,
    drop_thinking: bool,
    held_by_operator: bool,
}

/// Judges the request of `exchange`.
pub async fn judge(exchange: Exchange, api: Api, body: RequestBody) -> Judged {
    let mut hearing = Box::new(Hearing { read_at: exchange.shared().now(), exchange, api, body, held: None });
    let heavy = hearing.body.is_large();
    loop {
        let reading;
        (hearing, reading) = if heavy { off_thread(hearing).await } else { hearing.read_guarded() };
        match reading {
            Ok(Reading::Done(findings)) => return Judged::Case(hearing.into_case(*findings)),
            Ok(Reading::Continues { scope, id, may_be_new }) => {
                let link = hearing.exchange.shared().store.link(scope, &id).await;
                if link.is_none() && !may_be_new {
                    hearing.exchange.shared().metrics.uninspected("chain");
                }
                hearing.held = Some(link.map(Awaiting::resume).unwrap_or_default());
            }
            Err(reason) => return Judged::Blind(Box::new(hearing.exchange), hearing.body, reason),
        }
    }
}

async fn off_thread(hearing: Box<Hearing>) -> (Box<Hearing>, Result<Reading, &'static str>) {
    match tokio::task::spawn_blocking(move || hearing.read_guarded()).await {
        Ok(done) => done,
        // Panics are caught inside, so the runtime is shutting down and will drop this exchange.
        Err(_) => std::future::pending().await,
    }
}

impl Hearing {
    fn read_guarded(mut self: Box<Self>) -> (Box<Self>, Result<Reading, &'static str>) {
        let reading = contain(|| self.read().map_err(Unreadable::label));
        (self, reading.unwrap_or(Err("panic")))
    }

    fn read(&mut self) -> Result<Reading, Unreadable> {
        let (worker, snapshot) = (Arc::clone(&self.exchange.worker), Arc::clone(&self.exchange.snapshot));
        let (shared, uri) = (&*worker.shared, self.exchange.head.uri.clone());
        let (label, target) = super::identity::split_target(&uri);
        let scope = shared.store.scope(self.exchange.credential());

        let head = Head::read(self.api, target, &self.body.plain)?;
        let history = History::read(shared, scope.and(self.api.as_str()), head, &self.body.plain)?;
        let envelope = history.request.envelope.clone();
        self.exchange.model = Some(envelope.model.clone());
        if let (Some(id), None) = (&envelope.previous, &self.held) {
            let may_be_new =
                envelope.continues_own_reply() || envelope.absorbs_replies && !history.request.has_results();
            return Ok(Reading::Continues { scope, id: id.clone(), may_be_new });
        }
        let policy = self.exchange.policy();
        let headers = &self.exchange.head.headers;
        let identity = Identity::new(scope, headers, label, envelope.session.as_deref(), &snapshot.settings.clients);

        // The conversation's id comes from the fold, so its marks can only be taken in by a second one.
        let refold = |marks| history.fold(self.held.as_ref(), snapshot.generation, Rules { policy: &policy, marks });
        let mut fold = refold(&[]);
        let conversation = identity.conversation(fold.opening);
        pace::mark_if_scheduled(shared, conversation, &fold, &policy);
        let stored = shared.store.conversation(conversation);
        let marks = stored.as_ref().map_or(&[][..], |stored| &stored.marks);
        if !marks.is_empty() {
            fold = refold(marks);
        }
        let drop_thinking = marks.iter().any(|mark| mark.kind == MarkKind::DropThinking);
        let held_by_operator = stored.as_ref().is_some_and(|stored| stored.held)
            || identity.session.as_ref().is_some_and(|session| shared.store.is_session_held(session));
        let findings = Findings { envelope, policy, identity, conversation, fold, drop_thinking, held_by_operator };
        Ok(Reading::Done(Box::new(findings)))
    }

    fn into_case(self: Box<Self>, findings: Findings) -> Box<Case> {
        let Self { exchange, api, body, read_at, .. } = *self;
        let Findings { envelope, policy, identity, conversation, fold, drop_thinking, held_by_operator } = findings;
        let side_call = fold.side_call
            || envelope.side_call
            || exchange.snapshot.settings.clients.is_side_call(&exchange.head.headers);
        let verdict = Verdict::of(&fold, &policy).filter(|_| !side_call);
        let bursting = Bursting::default();
        let mut case = Box::new(Case {
            exchange,
            api,
            body,
            envelope,
            policy,
            identity,
            conversation,
            fold,
            verdict,
            bursting,
            side_call,
            drop_thinking,
            read_at,
            acted: None,
        });
        if held_by_operator {
            case.verdict = Some(Verdict::by_operator(&case.fold));
        } else if case.envelope.continues_own_reply() {
            case.verdict = Some(Verdict::after_halt_message(&case.fold));
        } else if !side_call && case.fold.steps > 0 && contain(|| pace::weigh(&mut case)).is_none() {
            guard::count_panic(&case);
        }
        case
    }
}
