//! Asks the model with the proxy's changes, and once more where a change that the provider refuses is taken back.

use http::header::CONTENT_LENGTH;
use http::{Response, StatusCode};
use hyper::body::Incoming;

use super::forward::{self, Outgoing};
use super::unwatched::Unwatched;
use crate::policy::EventKind;
use crate::proxy::exchange::{Failure, Watchdog, body, headers};
use crate::proxy::request::{JudgedRequest, keep};
use crate::steer::rewrite::Rewritten;
use crate::steer::{Retry, Sent, UpstreamError};
use crate::telemetry::{self, Reask};
use crate::wire::{self, Head};

/// The upstream's answer.
pub enum UpstreamAnswer {
    /// A success, whose body is still to come.
    Accepted(Response<Incoming>),
    /// Anything else, which is the client's to see.
    Refused(Unwatched),
}

/// Makes the attempts of one exchange.
pub struct Asker {
    pub retry: Retry,
    pub watchdog: Watchdog,
    has_sent: bool,
}

impl Asker {
    pub async fn new(request: &mut JudgedRequest) -> Self {
        let (judgement, mut retry) = (&request.call.judgement, Retry::new(&request.call.judgement));
        retry.changes.include_usage = request.call.must_ask_for_usage();
        let may_withhold =
            judgement.enforces() && (judgement.verdict.is_some() || !judgement.bursting.calls.is_empty());
        let is_steered = may_withhold || !retry.changes.is_empty(request.call.fold(), request.call.policy());
        keep::before_sending(request, is_steered).await;
        Self { retry, watchdog: request.exchange.watchdog(), has_sent: false }
    }

    /// One attempt, and one more if a change is taken back.
    pub async fn ask(&mut self, request: &mut JudgedRequest) -> Result<UpstreamAnswer, Failure> {
        let began = telemetry::now();
        let mut reply = self.send(request).await?;
        if self.retry.changes.include_usage && matches!(reply.status().as_u16(), 400 | 422) && request.body.is_kept() {
            self.retry.changes.include_usage = false;
            request.shared().metrics.reask(Reask::Refused);
            reply = Box::pin(self.send(request)).await?;
            if reply.status().is_success() {
                request.call.usage_was_refused();
            }
        }
        let asked = if reply.status().is_success() {
            UpstreamAnswer::Accepted(reply)
        } else if request.body.is_kept() {
            Box::pin(self.take_back(request, reply.into())).await?
        } else {
            UpstreamAnswer::Refused(reply.into())
        };
        request.shared().metrics.upstream_latency[request.call.api as usize]
            .observe(telemetry::now().since(began).as_secs_f64());
        Ok(asked)
    }

    /// Sends the request once more without the change that `refusal` may be about. A note may go after its rewind.
    async fn take_back(
        &mut self,
        request: &mut JudgedRequest,
        mut refusal: Unwatched,
    ) -> Result<UpstreamAnswer, Failure> {
        let (mut events, mut server_error) = (Vec::new(), None);
        while events.iter().all(|event| *event == Some(EventKind::DropRewind)) {
            let (status, had_notes) = (refusal.reply.status().as_u16(), !request.call.fold().splices.notes.is_empty());
            let is_about_thinking = self.retry.may_be_about_thinking(&request.call.judgement, status)
                && wire::refuses_thinking(&refusal.read_error(&mut self.watchdog).await?, had_notes);
            let Some(taken_back) =
                self.retry.on_refusal(&request.call.judgement, UpstreamError { status, is_about_thinking })
            else {
                break;
            };
            events.push(taken_back.event);
            // A client may retry a 500, so that is what it gets if the later attempts fail too.
            server_error = server_error.or((status == StatusCode::INTERNAL_SERVER_ERROR).then_some(refusal));
            request.shared().metrics.reask(Reask::Refused);
            tracing::warn!(
                conversation = %request.call.conversation,
                status,
                thinking = is_about_thinking,
                "the provider refused a request; sending it once more without the change"
            );
            let reply = self.send(request).await?;
            if reply.status().is_success() {
                events.into_iter().flatten().for_each(|event| request.call.apply(event));
                return Ok(UpstreamAnswer::Accepted(reply));
            }
            refusal = reply.into();
        }
        Ok(UpstreamAnswer::Refused(server_error.unwrap_or(refusal)))
    }

    async fn send(&mut self, request: &mut JudgedRequest) -> Result<Response<Incoming>, Failure> {
        let Rewritten { body, target, sent } = self.rewrite(request).unwrap_or_default();
        self.retry.on_sent(sent);
        request.call.envelope.hides_usage = self.retry.changes.include_usage;
        request.exchange.reached.take();
        request.call.other_model =
            if sent == Sent::OtherModel { request.call.policy().settings.ladder.fallback_model.clone() } else { None };

        let mut outgoing = Outgoing::new(&request.exchange, body::full(request.body.sent.clone()));
        if let Some(body) = body {
            headers::forget_bytes(&mut outgoing.headers);
            outgoing.headers.insert(CONTENT_LENGTH, body.len().into());
            outgoing.body = body::full(request.shared().request_memory.overdraw(body));
        }
        // A gateway would answer a second attempt under the same key with the first one's reply.
        if std::mem::replace(&mut self.has_sent, true) {
            outgoing.headers.remove("idempotency-key");
        }
        headers::accept_only_known_encodings(&mut outgoing.headers);
        outgoing.target = target.as_deref();
        keep::after_sending(request);
        forward::send(&request.exchange, &mut self.watchdog, outgoing).await
    }

    fn rewrite(&self, request: &JudgedRequest) -> Option<Rewritten> {
        let (changes, fold, target) = (self.retry.changes, request.call.fold(), request.exchange.target());
        if changes.is_empty(fold, request.call.policy()) {
            return None;
        }
        request.shared().engine.unless_panic(|| {
            let read =
                Head::read(request.call.api, target, &request.body.plain).ok()?.finish(fold.splices.read_to).ok()?;
            Some(changes.apply(&read, target, fold, request.call.policy()))
        })?
    }
}
