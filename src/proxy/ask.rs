//! Asks the model, with the proxy's changes, and takes back a change that the provider refuses.

use std::sync::Arc;

use http::header::CONTENT_LENGTH;
use http::{Response, StatusCode};
use hyper::body::Incoming;

use super::case::Case;
use super::failure::Failure;
use super::forward::{self, Outgoing};
use super::relay::Unwatched;
use super::watchdog::Watchdog;
use super::{body, headers, keep};
use crate::policy::{Changes, MarkKind, Notes, Rewritten};
use crate::telemetry::Reask;
use crate::wire::{self, Head};

/// The upstream's answer.
pub enum Asked {
    /// A success, whose body is still to come.
    Accepted(Response<Incoming>),
    /// Anything else, which is the client's to see.
    Refused(Unwatched),
}

/// Makes the attempts of one exchange.
pub struct Asker {
    changes: Changes,
    /// The provider refused another temperature or model.
    odds_refused: bool,
    /// The latest attempt had another temperature or model.
    odds_changed: bool,
    has_sent: bool,
}

impl Asker {
    pub fn new(case: &Case) -> Self {
        let notes = if case.enforces() { Notes::All } else { Notes::None };
        let changes = Changes { notes, odds: 0, drop_thinking: case.drop_thinking };
        Self { changes, odds_refused: false, odds_changed: false, has_sent: false }
    }

    /// Whether the first attempt differs from the client's request.
    pub fn changes_request(&self, case: &Case) -> bool {
        !self.changes.is_empty(&case.fold, &case.policy)
    }

    /// Gives the next attempt one more temperature step and the fallback model, where they can change.
    pub fn raise_odds(&mut self) {
        self.changes.odds += u32::from(!self.odds_refused);
    }

    /// Whether the latest attempt had another temperature or model than the client asked for.
    pub fn odds_changed(&self) -> bool {
        self.odds_changed
    }

    /// One attempt, and one more without the latest change if the provider refuses that.
    pub async fn ask(&mut self, case: &mut Case, watchdog: &mut Watchdog) -> Result<Asked, Failure> {
        let (reply, changed) = self.send(case, watchdog).await?;
        if reply.status().is_success() {
            return Ok(Asked::Accepted(reply));
        }
        if !case.body.is_kept() || self.is_told_to_wait(case, reply.status()) {
            return Ok(Asked::Refused(reply.into()));
        }
        Box::pin(self.recover(case, watchdog, reply.into(), changed)).await
    }

    /// Whether `status` asks for a pause, which is the client's to take. An overloaded fallback model says nothing of
    /// the client's own, but a rate limit may cover both.
    fn is_told_to_wait(&self, case: &Case, status: StatusCode) -> bool {
        let fallback = case.policy.settings.ladder.fallback_model.as_ref();
        let asked_fallback = self.odds_changed && fallback.is_some_and(|model| *model != case.envelope.model);
        let is_overloaded = matches!(status.as_u16(), 503 | 529);
        status == StatusCode::TOO_MANY_REQUESTS || is_overloaded && !asked_fallback
    }

    async fn recover(
        &mut self,
        case: &mut Case,
        watchdog: &mut Watchdog,
        mut refusal: Unwatched,
        changed: bool,
    ) -> Result<Asked, Failure> {
        let status = refusal.reply.status();
        // In observe mode only a conversation that once had notes is rescued; all other bytes stay as they are.
        let may_have_lost_notes = case.enforces() || !case.fold.notes.is_empty();
        let thinking = status == StatusCode::BAD_REQUEST
            && may_have_lost_notes
            && !self.changes.drop_thinking
            && wire::refuses_thinking(&refusal.read_error(watchdog).await?, !case.fold.notes.is_empty());
        let fresh = self.changes.notes == Notes::All && case.fold.has_fresh_note();
        // A chat template refuses with 500, but at first sight. Later a 500 is the provider's own trouble.
        let failed = status == StatusCode::INTERNAL_SERVER_ERROR;
        let may_be_about_notes =
            matches!(status.as_u16(), 400 | 413 | 422) || failed && (fresh || case.fold.steps <= 1);
        let mark = if thinking {
            self.changes.drop_thinking = true;
            Some(MarkKind::DropThinking)
        } else if self.odds_changed {
            // Any other error will do: a fallback model may be unknown, forbidden or overloaded.
            (self.changes.odds, self.odds_refused) = (0, true);
            None
        } else if changed && self.changes.notes != Notes::None && may_be_about_notes {
            self.changes.notes = if fresh { Notes::Earlier } else { Notes::None };
            Some(if fresh { MarkKind::DropNote } else { MarkKind::DropNotes })
        } else {
            return Ok(Asked::Refused(refusal));
        };
        // A client may retry a 500, so that is what it gets if the second attempt fails too.
        let refusal = failed.then_some(refusal);
        case.shared().metrics.reask(Reask::Refused);
        tracing::warn!(conversation = %case.conversation, status = status.as_u16(), thinking, "the provider refused a request; sending it once more without the change");
        let (reply, _) = self.send(case, watchdog).await?;
        if !reply.status().is_success() {
            return Ok(Asked::Refused(refusal.unwrap_or_else(|| reply.into())));
        }
        // What the provider has now seen is what it must see on every later request.
        if let Some(mark) = mark {
            Arc::make_mut(&mut case.fold).apply(&mark);
            case.mark(mark);
        }
        Ok(Asked::Accepted(reply))
    }

    /// Sends one attempt, and says whether it differed from the client's request.
    async fn send(&mut self, case: &mut Case, watchdog: &mut Watchdog) -> Result<(Response<Incoming>, bool), Failure> {
        let Rewritten { body, target, odds_changed } = self.rewrite(case).unwrap_or_default();
        self.odds_changed = odds_changed;
        let changed = body.is_some();
        let mut outgoing = Outgoing::new(&case.exchange, body::full(case.body.sent.clone()));
        if let Some(body) = body {
            headers::forget_bytes(&mut outgoing.headers);
            outgoing.headers.insert(CONTENT_LENGTH, body.len().into());
            outgoing.body = body::full(case.shared().request_memory.overdraw(body));
        }
        // A gateway would answer a second attempt under the same key with the first one's reply.
        if std::mem::replace(&mut self.has_sent, true) {
            outgoing.headers.remove("idempotency-key");
        }
        headers::accept_only_known_encodings(&mut outgoing.headers);
        outgoing.target = target.as_deref();
        keep::after_sending(case);
        Ok((forward::send(&case.exchange, watchdog, outgoing).await?, changed))
    }

    fn rewrite(&self, case: &Case) -> Option<Rewritten> {
        if self.changes.is_empty(&case.fold, &case.policy) {
            return None;
        }
        let target = case.exchange.target();
        super::guard::unless_panic(case, || {
            let request = Head::read(case.api, target, &case.body.plain).ok()?.finish(case.fold.read_to).ok()?;
            Some(self.changes.apply(&request, target, &case.fold, &case.policy))
        })?
    }
}
