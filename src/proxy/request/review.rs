//! Has a suspect run reviewed, beside its traffic. The answer is stored for a later request to find.

use std::sync::Arc;

use super::judged::JudgedRequest;
use crate::egress::{ReviewFailure, Reviewed};
use crate::policy::review::{Answer, ReviewerSettings};
use crate::policy::{EventKind, StoredEvent};
use crate::store::Admission;
use crate::telemetry::ReviewResult;

/// Starts the review that is due at `request`, if any. The request does not wait for it.
pub fn start(request: &JudgedRequest) {
    let (judgement, caller) = (&request.judgement, &request.caller);
    let settings = &judgement.policy.settings.reviewer;
    if !settings.is_on() || judgement.is_side_call() || judgement.halt().is_some() {
        return;
    }
    let Some(digest) = judgement.fold.digest_to_review() else { return };
    let (conversation, at, step) = (caller.conversation, judgement.fold.outline.position, judgement.fold.outline.steps);
    let session = caller.identity.session.as_ref().map_or(conversation.0, |name| caller.identity.scope.0.and(name));
    let shared = request.shared();
    let about = judgement.fold.reviewed_steps(step);
    let permit = match shared.reviews.admit(conversation.0.then(at.0).then(about), session, shared.now(), settings) {
        Admission::Granted(permit) => permit,
        Admission::AlreadyAsked => return,
        Admission::Capped => return shared.metrics.review(ReviewResult::Capped, 0, 0),
    };
    let (worker, policy) = (Arc::clone(&request.exchange.worker), Arc::clone(&judgement.policy));
    tokio::spawn(async move {
        let settings = &policy.settings.reviewer;
        let reviewed = worker.reviewer.review(settings, step, &digest).await;
        let result = result_of(&reviewed, settings);
        match reviewed.answer {
            Ok(answer) => {
                worker.shared.store.add_event(
                    conversation,
                    StoredEvent { at, kind: EventKind::AnswerReceived(Answer { about, ..answer }), round: 0 },
                );
            }
            Err(cause) => tracing::warn!(%conversation, step, %cause, "the reviewer gave no answer"),
        }
        worker.shared.metrics.review(result, reviewed.input_tokens, reviewed.output_tokens);
        drop(permit);
    });
}

fn result_of(reviewed: &Reviewed, settings: &ReviewerSettings) -> ReviewResult {
    match &reviewed.answer {
        Ok(answer) if settings.means_stuck(answer.percent) => ReviewResult::Stuck,
        Ok(_) => ReviewResult::Healthy,
        Err(ReviewFailure::Timeout) => ReviewResult::Timeout,
        Err(ReviewFailure::Nonsense) => ReviewResult::Nonsense,
        Err(ReviewFailure::Status(_) | ReviewFailure::Transport(_)) => ReviewResult::Failed,
    }
}
