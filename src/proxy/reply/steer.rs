//! Reads replies, and asks again, until there is an answer for the client.

use std::time::Duration;

use http::response::Parts;
use scopeguard::{ScopeGuard, guard};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::attempt::{Attempt, Piece};
use super::meter;
use crate::engine::Received;
use crate::policy::Verdict;
use crate::proxy::exchange::{Decoder, Failure};
use crate::proxy::request::JudgedRequest;
use crate::proxy::upstream::{Asker, Unwatched, UpstreamAnswer};
use crate::steer::{Hold, Next, Withheld};
use crate::telemetry;

/// How long a held stream's connection may stay open after its last event.
const CLOSING_TIME: Duration = Duration::from_secs(1);

/// A judged exchange that is waiting for a reply to deliver.
pub struct Steering {
    pub request: Box<JudgedRequest>,
    pub asker: Asker,
    /// Fires when an upstream keeps a reply that is held whole alive with blank lines. The head may then leave early.
    pub blank_lines: CancellationToken,
}

/// What the client gets.
pub enum Answer {
    Reply(Box<Begun>),
    Refused(Unwatched),
    Halt(Box<Verdict>),
    Failed(Failure),
}

/// A reply that has been read up to its first bytes for the client, or to its end.
pub struct Begun {
    pub head: Parts,
    pub attempt: Attempt,
    pub first: Piece,
}

/// Whose head the client gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HeadFrom {
    /// That of the reply which is delivered.
    Reply,
    /// One that leaves before that reply is known, and so promises decoded bytes.
    Proxy,
}

impl Begun {
    /// Whether its bytes make sense only with the content encoding in its own head.
    pub fn is_encoded(&self) -> bool {
        self.attempt.is_verbatim() && !matches!(Decoder::of(&self.head.headers, 0), Ok(None))
    }
}

impl Steering {
    pub async fn new(mut request: Box<JudgedRequest>) -> Self {
        Self { asker: Asker::new(&mut request).await, blank_lines: CancellationToken::new(), request }
    }

    /// How long the next reply is kept from the client.
    pub fn hold(&self) -> Hold {
        if self.request.may_ask_again() { self.asker.retry.hold(&self.request.call.judgement) } else { Hold::No }
    }

    /// Sends an attempt, and starts on its reply.
    pub async fn ask(&mut self) -> Result<(Parts, Attempt), Answer> {
        // A client that leaves drops this future, and the provider bills the call all the same.
        let mut unanswered = guard(&mut *self.request, |request| {
            if request.exchange.reached.get().is_some() {
                request.call.answered = meter::answered(&request.exchange, None);
                request.settle(Received::Lost(None), 0);
            }
        });
        let asked = self.asker.ask(&mut unanswered).await;
        if asked.as_ref().is_err_and(Failure::gave_up_waiting) {
            drop(unanswered);
        } else {
            ScopeGuard::into_inner(unanswered);
        }
        match asked.map_err(Answer::Failed)? {
            UpstreamAnswer::Accepted(reply) => {
                self.request.call.answered = meter::answered(&self.request.exchange, Some(reply.headers()));
                Ok(Attempt::new(&self.request, reply, self.hold()))
            }
            UpstreamAnswer::Refused(refusal) => Err(Answer::Refused(refusal)),
        }
    }

    /// Reads replies, from the given one on, until there is an answer.
    pub async fn settle(&mut self, (mut head, mut attempt): (Parts, Attempt), head_from: HeadFrom) -> Answer {
        let mut vacuous: Option<Box<Begun>> = None;
        loop {
            if head_from == HeadFrom::Proxy || self.blank_lines.is_cancelled() {
                attempt.commit();
            }
            let mut begun = match self.begin_or_charge(&mut attempt, head_from).await {
                Ok(first) => Box::new(Begun { head, attempt, first }),
                Err(failure) => return fall_back(vacuous, Answer::Failed(failure)),
            };
            match self.next(&begun.first) {
                Next::Deliver => {
                    if let Some(event) = self.asker.retry.on_delivery(&self.request.call.judgement) {
                        self.request.call.store(event);
                    }
                    return Answer::Reply(begun);
                }
                Next::Halt(_, verdict) => return Answer::Halt(verdict),
                Next::AskAgain(Withheld::Vacuous(_)) => {
                    begun.attempt.is_charged = true;
                    vacuous = Some(begun);
                }
                Next::AskAgain(_) => drop(begun),
            }
            (head, attempt) = match Box::pin(self.ask()).await {
                Ok(started) => started,
                Err(answer) => return fall_back(vacuous, answer),
            };
        }
    }

    /// What becomes of a reply whose `first` piece has been read.
    fn next(&mut self, first: &Piece) -> Next {
        let (request, retry) = (&mut *self.request, &mut self.asker.retry);
        let Piece::Last(passed) = first else { return Next::Deliver };
        let Some(reply) = passed.reading.reply.as_ref() else { return Next::Deliver };
        if passed.delivered || !request.may_ask_again() {
            return Next::Deliver;
        }
        let next = request
            .shared()
            .engine
            .unless_panic(|| retry.on_reply(&request.call.judgement, &reply.raw, passed.is_vacuous()));
        let next = next.unwrap_or(Next::Deliver);
        request.call.withheld(&next, reply, request.body.sizes(0), telemetry::now());
        next
    }

    /// Begins on a reply, and charges what has come of it if it breaks off or the client leaves.
    async fn begin_or_charge(&mut self, attempt: &mut Attempt, head_from: HeadFrom) -> Result<Piece, Failure> {
        let mut unfinished = guard((self, attempt), |(steering, attempt)| {
            steering.request.settle(Received::Lost(attempt.abandon().as_ref()), attempt.received);
        });
        let (steering, attempt) = &mut *unfinished;
        let first = steering.begin(attempt, head_from).await?;
        ScopeGuard::into_inner(unfinished);
        Ok(first)
    }

    /// Reads until there are bytes for the client, or the reply is over.
    async fn begin(&mut self, attempt: &mut Attempt, head_from: HeadFrom) -> Result<Piece, Failure> {
        // A stream that waits for content gets no keep-alives, so it must not wait long.
        let waits_for_content = head_from == HeadFrom::Proxy && self.hold() != Hold::Whole;
        let patience = self.request.exchange.snapshot.settings.server.keep_alive;
        let mut deadline = waits_for_content.then(|| Instant::now() + patience);
        loop {
            let read = attempt.read(&self.request, &mut self.asker.watchdog);
            let piece = match deadline {
                None => read.await?,
                Some(at) => match timeout_at(at, read).await {
                    Ok(piece) => piece?,
                    Err(_) => return attempt.give_up_holding(&self.request),
                },
            };
            if !matches!(&piece, Piece::More(bytes) if bytes.is_empty()) {
                return Ok(piece);
            }
            if attempt.has_ended() {
                let closing = Instant::now() + CLOSING_TIME;
                deadline = Some(deadline.map_or(closing, |at| at.min(closing)));
            } else if attempt.is_blank() {
                attempt.commit();
                self.blank_lines.cancel();
            }
        }
    }
}

/// An empty answer is still better than an error that the client would not have had without the proxy.
fn fall_back(vacuous: Option<Box<Begun>>, answer: Answer) -> Answer {
    match (vacuous, answer) {
        (None, answer) | (_, answer @ Answer::Failed(Failure::Stopped)) => answer,
        (Some(vacuous), _) => Answer::Reply(vacuous),
    }
}
