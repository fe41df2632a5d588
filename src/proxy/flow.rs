//! The reply that the client gets, from its first bytes to its end.

use bytes::Bytes;

use super::attempt::{Attempt, Progress};
use super::case::Case;
use super::failure::Failure;
use super::watchdog::Watchdog;
use super::{guard, keep, record, relay, respond};
use crate::detect::{Finding, Rung};
use crate::policy::{self, Passed};
use crate::telemetry::Outcome;

/// A reply that can no longer be withheld.
pub struct Flow {
    pub case: Box<Case>,
    watchdog: Watchdog,
    /// Absent once the body is over, which closes the upstream at once.
    attempt: Option<Attempt>,
    /// What was read while the reply could still be withheld.
    first: Option<Progress>,
}

impl Flow {
    pub async fn new(mut case: Box<Case>, watchdog: Watchdog, mut attempt: Attempt, first: Progress) -> Self {
        if !attempt.is_over() && case.body.is_kept() {
            keep::once_flowing(&mut case).await;
            attempt.set_request(case.body.prompt());
        }
        Self { case, watchdog, attempt: Some(attempt), first: Some(first) }
    }

    /// The next bytes for the client. They are read only when it asks, which is what gives back-pressure.
    pub async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        while let Some(attempt) = &mut self.attempt {
            let progress = match self.first.take() {
                Some(first) => Ok(first),
                None => attempt.read(&self.case, &mut self.watchdog).await,
            };
            if attempt.is_over() && progress.is_ok() {
                self.attempt = None;
            }
            let bytes = match progress {
                Ok(Progress::More(bytes)) => bytes,
                Ok(Progress::Ended(passed)) => Box::pin(self.end(*passed)).await,
                Ok(Progress::Closed) => Bytes::new(),
                Err(failure) => return Box::pin(self.break_off(failure)).await.map(Some),
            };
            if self.attempt.is_none() {
                self.case.exchange.count(self.case.outcome());
            }
            if !bytes.is_empty() {
                return Ok(Some(bytes));
            }
        }
        Ok(None)
    }

    /// Records the reply before its last bytes leave: a client may hang up on them, and send its next request at once.
    async fn end(&mut self, passed: Passed) -> Bytes {
        let case = &mut self.case;
        for finding in &passed.findings {
            record::finding(case, finding, case.fold.steps + 1);
        }
        if passed.panicked {
            guard::count_panic(case);
        }
        match &passed.reply {
            Some(reply) => {
                if !case.enforces() {
                    guard::unless_panic(case, || observe(case, &passed));
                }
                record::reply(case, reply).await;
            }
            None if passed.panicked => {}
            None => case.shared().metrics.uninspected("reply"),
        }
        case.exchange.count(if passed.cut { Outcome::Cut } else { case.outcome() });
        passed.rest
    }

    /// The emergency stop ends a stream with an error event where it can; any other failure aborts the body.
    async fn break_off(&mut self, failure: Failure) -> Result<Bytes, Failure> {
        let attempt = self.attempt.take().filter(|_| matches!(failure, Failure::Stopped) && self.case.envelope.stream);
        match attempt.and_then(|attempt| respond::with_fault(&failure, |fault| attempt.error_event(fault))) {
            Some(event) => {
                self.case.exchange.fail(&failure);
                Ok(event)
            }
            None => Err(relay::abort(&mut self.case.exchange, failure).await),
        }
    }
}

/// Counts what would have been asked again, had the verdicts been enforced.
fn observe(case: &Case, passed: &Passed) {
    if passed.vacuous && case.policy.settings.guards.vacuous.enabled {
        record::announce(case, &policy::vacuous_finding(&case.fold));
    }
    if let Some(burst) =
        passed.reply.as_ref().and_then(|reply| case.bursting.finding(&reply.raw, &case.fold, &case.policy))
    {
        case.shared().activity.with(case.conversation, |seen| seen.blocked(&case.fold));
        let rung = if case.bursting.blocks_left <= 1 { Rung::Halt } else { Rung::Redirect };
        record::finding(case, &Finding { rung, ..burst.clone() }, burst.since);
    }
}
