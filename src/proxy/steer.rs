//! Decides which reply the client gets: the first, one that was asked for again, or a halt.

use std::time::Duration;

use http::Response;
use http::response::Parts;
use hyper::body::Incoming;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::ask::{Asked, Asker};
use super::attempt::{Attempt, Progress};
use super::case::Case;
use super::coding::Decoder;
use super::failure::Failure;
use super::guard::unless_panic;
use super::relay::Unwatched;
use super::watchdog::Watchdog;
use super::{keep, record};
use crate::detect::{Finding, Rung};
use crate::policy::{Facts, Hold, Passed, Verdict, vacuous_finding};
use crate::telemetry::Reask;

/// How long a held stream's connection may stay open after its last event.
const CLOSING_TIME: Duration = Duration::from_secs(1);

/// A judged exchange that is waiting for a reply to deliver.
pub struct Steering {
    pub case: Box<Case>,
    pub watchdog: Watchdog,
    /// Fires when an upstream keeps a reply that is held whole alive with blank lines. The head may then leave early.
    pub blank_lines: CancellationToken,
    asker: Asker,
    /// Replies withheld for taking up the loop again.
    withheld: u32,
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
    pub first: Progress,
}

impl Begun {
    /// Whether its bytes make sense only with the content encoding in its own head.
    pub fn is_encoded(&self) -> bool {
        self.attempt.is_verbatim() && !matches!(Decoder::of(&self.head.headers, 0), Ok(None))
    }
}

/// What becomes of a reply that ended before any of it left.
enum Ruling {
    Deliver,
    AskAgain,
    Halt(Box<Verdict>),
}

impl Steering {
    pub async fn new(mut case: Box<Case>) -> Self {
        let asker = Asker::new(&case);
        let may_withhold = case.enforces() && (case.verdict.is_some() || !case.bursting.calls.is_empty());
        let is_steered = may_withhold || asker.changes_request(&case);
        keep::before_sending(&mut case, is_steered).await;
        Self { watchdog: case.exchange.watchdog(), blank_lines: CancellationToken::new(), asker, withheld: 0, case }
    }

    /// Whether a reply might have to be withheld, and so is held to its end.
    pub fn holds_whole(&self) -> bool {
        let case = &self.case;
        let redirected = case.verdict.as_ref().is_some_and(|verdict| verdict.attempts(&case.fold, &case.policy) > 0);
        case.may_ask_again() && (redirected || !case.bursting.calls.is_empty())
    }

    /// Sends the first attempt.
    pub async fn ask(&mut self) -> Result<Response<Incoming>, Answer> {
        let began = self.case.shared().now();
        let asked = self.asker.ask(&mut self.case, &mut self.watchdog).await.map_err(Answer::Failed)?;
        self.case.shared().metrics.upstream_latency(self.case.api, self.case.shared().now().saturating_sub(began));
        match asked {
            Asked::Accepted(reply) => Ok(reply),
            Asked::Refused(refusal) => Err(Answer::Refused(refusal)),
        }
    }

    /// Starts on a reply. Only a first one is held for being vacuous, since that is asked again but once.
    pub fn start(&self, reply: Response<Incoming>, first: bool) -> (Parts, Attempt) {
        let hold = match (self.holds_whole(), first && self.checks_vacuous()) {
            (true, _) => Hold::Whole,
            (false, true) => Hold::UntilContent,
            (false, false) => Hold::No,
        };
        Attempt::new(&self.case, reply, hold)
    }

    fn checks_vacuous(&self) -> bool {
        self.case.may_ask_again() && self.case.policy.settings.guards.vacuous.enabled
    }

    /// Reads replies until there is one to deliver. Each round uses up one of a few allowed attempts.
    pub async fn settle(&mut self, (mut head, mut attempt): (Parts, Attempt), committed: bool) -> Answer {
        let mut vacuous: Option<Box<Begun>> = None;
        loop {
            if committed || self.blank_lines.is_cancelled() {
                attempt.commit();
            }
            let first = match self.begin(&mut attempt, committed).await {
                Ok(first) => first,
                Err(failure) => return Self::fall_back(vacuous, Answer::Failed(failure)),
            };
            let begun = Box::new(Begun { head, attempt, first });
            let passed = match &begun.first {
                Progress::Ended(passed) if !passed.delivered && self.case.may_ask_again() => passed,
                _ => return Answer::Reply(begun),
            };
            let ask_for_content = passed.vacuous && vacuous.is_none() && self.checks_vacuous();
            match if ask_for_content { self.vacuous() } else { self.rule(passed) } {
                Ruling::Deliver => return Answer::Reply(begun),
                Ruling::AskAgain => record::discarded(&self.case, passed.reply.as_ref()),
                Ruling::Halt(verdict) => {
                    record::discarded(&self.case, passed.reply.as_ref());
                    return Answer::Halt(verdict);
                }
            }
            if ask_for_content {
                vacuous = Some(begun);
            }
            self.asker.raise_odds();
            (head, attempt) = match Box::pin(self.ask()).await {
                Ok(reply) => self.start(reply, false),
                Err(answer) => return Self::fall_back(vacuous, answer),
            };
        }
    }

    /// An empty answer is still better than an error that the client would not have had without the proxy.
    fn fall_back(vacuous: Option<Box<Begun>>, answer: Answer) -> Answer {
        vacuous.filter(|_| !matches!(answer, Answer::Failed(Failure::Stopped))).map_or(answer, Answer::Reply)
    }

    /// Reads until there are bytes for the client, or the reply is over.
    async fn begin(&mut self, attempt: &mut Attempt, committed: bool) -> Result<Progress, Failure> {
        // A stream that waits for content gets no keep-alives, so it must not wait long.
        let patience = self.case.exchange.snapshot.settings.server.keep_alive;
        let mut deadline = (committed && !self.holds_whole()).then(|| Instant::now() + patience);
        loop {
            let read = attempt.read(&self.case, &mut self.watchdog);
            let progress = match deadline {
                None => read.await?,
                Some(at) => match timeout_at(at, read).await {
                    Ok(progress) => progress?,
                    Err(_) => return attempt.give_up_holding(&self.case),
                },
            };
            match progress {
                Progress::More(bytes) if bytes.is_empty() && attempt.has_ended() => {
                    let closing = Instant::now() + CLOSING_TIME;
                    deadline = Some(deadline.map_or(closing, |at| at.min(closing)));
                }
                Progress::More(bytes) if bytes.is_empty() && attempt.is_blank() => {
                    attempt.commit();
                    self.blank_lines.cancel();
                }
                Progress::More(bytes) if bytes.is_empty() => {}
                progress => return Ok(progress),
            }
        }
    }

    fn vacuous(&mut self) -> Ruling {
        let finding = vacuous_finding(&self.case.fold);
        record::announce(&self.case, &finding);
        self.case.shared().metrics.reask(Reask::Vacuous);
        self.case.acted = Some(finding);
        Ruling::AskAgain
    }

    fn rule(&mut self, passed: &Passed) -> Ruling {
        let Some(reply) = passed.reply.as_ref().filter(|_| self.holds_whole()) else { return Ruling::Deliver };
        let case = &self.case;
        let evidence = unless_panic(case, || {
            let repeat = case.verdict.clone().filter(|verdict| verdict.blocks(&reply.raw, &case.fold, &case.policy));
            (repeat, case.bursting.finding(&reply.raw, &case.fold, &case.policy))
        });
        let ruling = match evidence.unwrap_or_default() {
            (Some(verdict), _) => self.block_repeat(verdict),
            (_, Some(finding)) => self.block_burst(finding),
            _ => Ruling::Deliver,
        };
        if matches!(ruling, Ruling::AskAgain) {
            self.case.shared().metrics.reask(Reask::Redirect);
        }
        ruling
    }

    fn block_repeat(&mut self, verdict: Verdict) -> Ruling {
        self.withheld += 1;
        // The very same request a third time would only cost more.
        let hopeless = self.withheld > 1 && !self.asker.odds_changed();
        if !hopeless && self.withheld < verdict.attempts(&self.case.fold, &self.case.policy) {
            return Ruling::AskAgain;
        }
        verdict.after_withheld(self.withheld).map_or(Ruling::Deliver, |halt| Ruling::Halt(Box::new(halt)))
    }

    fn block_burst(&mut self, finding: Finding) -> Ruling {
        let case = &mut self.case;
        case.shared().activity.with(case.conversation, |seen| seen.blocked(&case.fold));
        case.bursting.blocks_left = case.bursting.blocks_left.saturating_sub(1);
        record::finding(case, &finding, finding.since);
        if case.bursting.blocks_left == 0 {
            let reason = format!(
                "{} It was blocked {} times in this turn.",
                finding.reason, case.policy.settings.burst.halt_after
            );
            return Ruling::Halt(Box::new(Verdict::on(finding).halted(reason)));
        }
        case.add_note(
            case.policy.settings.wording.note(Rung::Redirect, Facts { reason: &finding.reason, ..Facts::default() }),
        );
        case.acted = Some(finding);
        Ruling::AskAgain
    }
}
