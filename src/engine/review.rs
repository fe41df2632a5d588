//! Says when a run is to be reviewed, and stores the answer for a later call to find. The front end does the asking.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::{Engine, Judged};
use crate::conversation::{ConversationId, Fingerprint, Moment, Position, StepNumber};
use crate::egress::{ReviewFailure, Reviewed};
use crate::policy::review::Answer;
use crate::policy::{EventKind, Policy, StoredEvent};
use crate::store::Table;
use crate::telemetry::ReviewResult;

/// The most reviews under way at one time, which bounds what a slow reviewer ties up.
const MAX_UNDER_WAY: usize = 32;
const HOUR: Duration = Duration::from_hours(1);

/// The reviews that this process has asked for, so that none is asked twice or beyond a cap.
pub(super) struct Reviews {
    asked: Table<bool>,
    of_sessions: Table<u32>,
    /// Its one entry is the start of the present hour, and the reviews since.
    of_hour: Table<(Moment, u32)>,
    under_way: AtomicUsize,
}

impl Reviews {
    /// Remembers at most `capacity` reviews and sessions.
    pub fn new(capacity: usize) -> Self {
        let (asked, of_sessions) = (Table::new(capacity), Table::new(capacity));
        Self { asked, of_sessions, of_hour: Table::new(1), under_way: AtomicUsize::new(0) }
    }

    /// Counts one more review of `session`, unless that would pass a cap.
    fn take(&self, session: Fingerprint, now: Moment, policy: &Policy) -> bool {
        let settings = &policy.settings.reviewer;
        self.of_hour.with(Fingerprint::default(), |(began, of_hour)| {
            if now.since(*began) >= HOUR {
                (*began, *of_hour) = (now, 0);
            }
            let has_room = *of_hour < settings.max_per_hour
                && self.of_sessions.get(session).unwrap_or(0) < settings.max_per_session
                && self.under_way.load(Ordering::Relaxed) < MAX_UNDER_WAY;
            if has_room {
                *of_hour += 1;
                self.of_sessions.with(session, |count| *count += 1);
                self.under_way.fetch_add(1, Ordering::Relaxed);
            }
            has_room
        })
    }
}

/// A review that is under way until it is dropped.
pub struct Review {
    engine: Arc<Engine>,
    pub policy: Arc<Policy>,
    pub step: StepNumber,
    pub digest: String,
    conversation: ConversationId,
    at: Position,
    about: Fingerprint,
}

/// A review was due, and would have passed a cap.
pub struct Capped;

impl Judged {
    /// The review that is due at this call, if any.
    pub fn review(&self, now: Moment) -> Option<Result<Review, Capped>> {
        let (fold, reviews) = (self.fold(), &self.engine.reviews);
        if !self.policy().settings.reviewer.is_on() || self.judgement.is_side_call() || self.judgement.halt().is_some()
        {
            return None;
        }
        let (digest, step, at) = (fold.digest_to_review()?, fold.outline.steps, fold.outline.position);
        let (conversation, about) = (self.conversation, fold.reviewed_steps(step));
        if reviews.asked.with(conversation.0.then(at.0).then(about), |asked| std::mem::replace(asked, true)) {
            return None;
        }
        let session = self.who.session.as_ref().map_or(conversation.0, |name| self.who.ids.scope.0.and(name));
        if !reviews.take(session, now, self.policy()) {
            self.engine.metrics.review(ReviewResult::Capped, 0, 0);
            return Some(Err(Capped));
        }
        let (engine, policy) = (Arc::clone(&self.engine), Arc::clone(&self.judgement.policy));
        Some(Ok(Review { engine, policy, step, digest, conversation, at, about }))
    }
}

impl Review {
    /// Takes in what came of it.
    pub fn finish(self, reviewed: &Reviewed, now: Moment) {
        let result = match &reviewed.answer {
            Ok(answer) if self.policy.settings.reviewer.means_stuck(answer.percent) => ReviewResult::Stuck,
            Ok(_) => ReviewResult::Healthy,
            Err(ReviewFailure::Timeout) => ReviewResult::Timeout,
            Err(ReviewFailure::Nonsense) => ReviewResult::Nonsense,
            Err(ReviewFailure::Status(_) | ReviewFailure::Transport(_)) => ReviewResult::Failed,
        };
        match &reviewed.answer {
            Ok(answer) => {
                let kind = EventKind::AnswerReceived(Answer { about: self.about, ..answer.clone() });
                self.engine.store.add_event(self.conversation, StoredEvent { at: self.at, kind, round: 0 }, now);
            }
            Err(cause) => {
                tracing::warn!(conversation = %self.conversation, step = self.step, %cause, "the reviewer gave no answer");
            }
        }
        self.engine.metrics.review(result, reviewed.input_tokens, reviewed.output_tokens);
    }
}

impl Drop for Review {
    fn drop(&mut self) {
        self.engine.reviews.under_way.fetch_sub(1, Ordering::Relaxed);
    }
}
