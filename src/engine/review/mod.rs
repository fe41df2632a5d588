//! Says when a run is to be reviewed, and stores the answer for a later call to find. The front end does the asking.
//!
//! A model's first review begins with the built-in digests, and ends there if it gets one wrong.

mod ledger;

pub(super) use self::ledger::Ledger;
pub use self::ledger::Report as ReviewReport;
use self::ledger::Trust;
use super::{Engine, Judged};
use crate::conversation::{Fingerprint, Moment};
use crate::policy::review::{Answer, INSTRUCTIONS, ReviewFailure, ReviewerSettings, trial};
use crate::policy::{EventKind, Sizes, StoredEvent, excerpt};
use crate::telemetry::ReviewResult;
use crate::wire::ModelReply;

/// Characters logged of a model's name.
const MODEL_NAME: usize = 96;

/// What a review asks next.
#[derive(Clone, Copy)]
enum Stage {
    /// The built-in digest with this index.
    Trial(usize),
    Run,
    Over,
}

/// A review that is under way until it is dropped.
pub struct Review {
    /// The call at which it was due.
    call: Judged,
    /// Stands for the server and the model.
    reviewer: Fingerprint,
    stage: Stage,
}

impl Engine {
    pub fn review_report(&self) -> ReviewReport {
        self.reviews.report(|report| report.clone())
    }
}

impl Judged {
    pub fn is_review_due(&self) -> bool {
        let is_on = self.policy().settings.reviewer.is_on();
        is_on && self.fold().is_review_due() && !self.judgement.is_side_call() && self.judgement.halt().is_none()
    }

    /// Begins the review that is due, by the model at `server`, unless it has been asked for or must not be.
    pub fn review(&self, server: &str, now: Moment) -> Option<Review> {
        let (outline, ledger, settings) =
            (&self.fold().outline, &self.engine.reviews, &self.policy().settings.reviewer);
        let id = self.conversation.0.then(outline.position.0).then(self.fold().reviewed_steps(outline.steps));
        if ledger.asked.with(id, |asked| std::mem::replace(asked, true)) {
            return None;
        }
        let reviewer = Fingerprint::of(server).and(settings.model_for(&self.envelope.model));
        let session = self.who.session.as_ref().map_or(self.conversation.0, |name| self.who.ids.scope.0.and(name));
        let stage = ledger.trust.with(reviewer, |trust| match if settings.check { *trust } else { Trust::Passed } {
            _ if ledger.is_refused(reviewer.then(self.who.ids.scope.0), now) => Err(ReviewResult::Failed),
            Trust::OnTrial | Trust::Failed => Err(ReviewResult::Untrusted),
            _ if !ledger.begin(session, now, settings) => Err(ReviewResult::Capped),
            Trust::Passed => Ok(Stage::Run),
            Trust::Untried => {
                *trust = Trust::OnTrial;
                Ok(Stage::Trial(0))
            }
        });
        if let Err(result) = stage {
            self.engine.metrics.review(result);
            ledger.report(|report| report.capped += u64::from(result == ReviewResult::Capped));
        }
        stage.ok().map(|stage| Review { call: self.clone(), reviewer, stage })
    }
}

impl Review {
    /// Names the `host` that answers, which may decide the price.
    pub fn set_host(&mut self, host: &str) {
        host.clone_into(&mut self.call.answered.host);
    }

    /// The digest to ask about next, until the review is over.
    pub fn question(&self) -> Option<String> {
        match self.stage {
            Stage::Trial(index) => Some(trial::digest(index)),
            Stage::Run => Some(self.call.fold().digest()),
            Stage::Over => None,
        }
    }

    /// Takes in the `reply` to the latest question. Gives the answer, if it is about the run.
    pub fn hear(&mut self, reply: Result<ModelReply, ReviewFailure>, now: Moment) -> Option<Answer> {
        self.count_usage(&reply, now);
        let step = self.call.fold().outline.steps;
        let answer = reply.and_then(|reply| Answer::read(step, &reply.raw.text).ok_or(ReviewFailure::Nonsense));
        match (self.stage, answer) {
            (Stage::Trial(index), answer @ (Ok(_) | Err(ReviewFailure::Nonsense))) => self.mark(index, answer.ok()),
            (_, Err(failure)) => self.fail(&failure, now),
            (_, Ok(answer)) => return Some(self.store(answer, now)),
        }
        None
    }

    fn settings(&self) -> &ReviewerSettings {
        &self.call.policy().settings.reviewer
    }

    fn model(&self) -> &str {
        self.settings().model_for(&self.call.envelope.model)
    }

    /// Only a review with the caller's key is charged to the run. A provider bills one that was given up, too.
    fn count_usage(&mut self, reply: &Result<ModelReply, ReviewFailure>, now: Moment) {
        let is_billed = matches!(reply, Ok(_) | Err(ReviewFailure::Timeout | ReviewFailure::Nonsense));
        let reply = reply.as_ref().ok();
        let charge = (is_billed && self.settings().use_caller).then(|| {
            let request = INSTRUCTIONS.len() + self.question().unwrap_or_default().len();
            let model = self.model().to_owned();
            self.call.settle_review(&model, reply, Sizes { request, reply: 0 }, now)
        });
        let usage = charge.map(|charge| charge.usage).or(reply.map(|reply| reply.bill.total())).unwrap_or_default();
        self.call.engine.metrics.review_tokens(usage);
        self.call.engine.reviews.report(|report| {
            report.usage.input = report.usage.input.saturating_add(usage.input);
            report.usage.output = report.usage.output.saturating_add(usage.output);
            if let Some(charge) = charge {
                *report.cost.get_or_insert_default() += charge.cost;
            }
        });
    }

    /// Marks the `answer` to trial `index`.
    fn mark(&mut self, index: usize, answer: Option<Answer>) {
        self.call.engine.reviews.report(|report| report.trials += 1);
        let fault = match answer.map(|answer| self.settings().means_stuck(answer.percent)) {
            Some(says_stuck) if says_stuck == trial::is_stuck(index) => None,
            Some(true) => Some("it took a healthy run for a stuck one"),
            Some(false) => Some("it took a stuck run for a healthy one"),
            None => Some("its reply is not the JSON that was asked for"),
        };
        if let Some(fault) = fault {
            self.call.engine.reviews.tell(format!(
                "the reviewer {:?} failed its check, since {fault}. It is not asked again, and warnings stand alone; \
                 name a stronger one in reviewer.model",
                excerpt(self.model(), MODEL_NAME)
            ));
            self.call.engine.metrics.review(ReviewResult::Untrusted);
            self.end_trial(Trust::Failed, Stage::Over);
        } else if index + 1 < trial::TRIALS {
            self.stage = Stage::Trial(index + 1);
        } else {
            self.end_trial(Trust::Passed, Stage::Run);
        }
    }

    /// Goes on to `next`. If the model was on trial, its standing is `trust` from now on.
    fn end_trial(&mut self, trust: Trust, next: Stage) {
        if let Stage::Trial(_) = std::mem::replace(&mut self.stage, next) {
            self.call.engine.reviews.trust.with(self.reviewer, |standing| *standing = trust);
        }
    }

    fn fail(&mut self, failure: &ReviewFailure, now: Moment) {
        self.end_trial(Trust::Untried, Stage::Over);
        let (ledger, caller) = (&self.call.engine.reviews, self.reviewer.then(self.call.who.ids.scope.0));
        if !self.settings().use_caller || !matches!(failure, ReviewFailure::Status(400..500)) {
            let (conversation, step) = (self.call.conversation, self.call.fold().outline.steps);
            tracing::warn!(%conversation, step, cause = %failure, "the reviewer gave no answer");
        } else if !ledger.is_refused(caller, now) {
            ledger.refuse(caller, now);
            ledger.tell(format!(
                "the provider refused a review: {failure}. This caller goes without reviews for an hour"
            ));
        }
        ledger.report(|report| {
            report.failed += 1;
            report.failures_in_a_row += 1;
            report.last_failure = failure.to_string();
        });
        self.call.engine.metrics.review(match failure {
            ReviewFailure::Timeout => ReviewResult::Timeout,
            ReviewFailure::Nonsense => ReviewResult::Nonsense,
            ReviewFailure::Status(_) | ReviewFailure::Transport(_) => ReviewResult::Failed,
        });
    }

    fn store(&mut self, answer: Answer, now: Moment) -> Answer {
        self.stage = Stage::Over;
        let (engine, fold) = (&self.call.engine, self.call.fold());
        let answer = Answer { about: fold.reviewed_steps(answer.step), ..answer };
        let event =
            StoredEvent { at: fold.outline.position, kind: EventKind::AnswerReceived(answer.clone()), round: 0 };
        engine.store.add_event(self.call.conversation, event, now);
        engine.reviews.report(|report| (report.answered, report.failures_in_a_row) = (report.answered + 1, 0));
        let is_stuck = self.settings().means_stuck(answer.percent);
        engine.metrics.review(if is_stuck { ReviewResult::Stuck } else { ReviewResult::Healthy });
        answer
    }
}

impl Drop for Review {
    fn drop(&mut self) {
        self.end_trial(Trust::Untried, Stage::Over);
        self.call.engine.reviews.end();
    }
}
