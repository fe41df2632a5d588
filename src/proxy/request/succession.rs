//! Shows each request and reply of a named session to the detector of loops across its conversations.

use std::time::Duration;

use super::identity::Identity;
use super::judged::{Caller, JudgedRequest};
use crate::conversation::{Call, ConversationId, Fingerprint};
use crate::detect::{Finding, Replied, Requested, Role};
use crate::policy::{Fold, Policy};
use crate::proxy::exchange::Shared;
use crate::wire::ModelReply;
use crate::wire::json::Json;

/// Longer arguments are a file's text, and no task.
const MAX_ARGUMENT_BYTES: usize = 32 << 10;
/// The most texts that are taken from one reply.
const MAX_TEXTS: usize = 8;

/// The session that is watched, if there is one.
pub fn watched(caller: &Identity, policy: &Policy) -> Option<Fingerprint> {
    caller.whole_session.as_ref().filter(|_| policy.settings.detectors.recurrence.enabled).map(|session| session.id)
}

/// Where the detector's memory of `session` is. An operator's release moves it, so that every replica starts afresh.
fn memory_key(shared: &Shared, session: Fingerprint) -> Fingerprint {
    session.and(shared.store.next_release_of(session).round.to_le_bytes())
}

fn describe(caller: &Caller, fold: &Fold, is_side_call: bool, at: Duration) -> Requested {
    let outline = &fold.outline;
    Requested {
        conversation: caller.conversation,
        agent: caller.identity.agent_of_session(&outline.opening),
        role: if caller.identity.is_sub_agent { Role::SubAgent } else { Role::Main },
        task: outline.opening.task,
        opening: outline.opening.text,
        is_continuation: outline.opening.is_continuation,
        is_side_call,
        steps: outline.steps,
        trace: fold
            .timeline
            .steps()
            .fold(Fingerprint(outline.steps.into()), |trace, step| trace.then(step.fingerprint)),
        // The request for a summary reads like a human's.
        has_stepped_in: (outline.turn_began > 0 && !is_side_call) || fold.ladder.operator_release.is_some(),
        at,
    }
}

/// What the session's other conversations say of a request that came `at` this time.
pub fn finding(
    shared: &Shared,
    caller: &Caller,
    fold: &Fold,
    policy: &Policy,
    is_side_call: bool,
    at: Duration,
) -> Option<Finding> {
    let (session, settings) = (watched(&caller.identity, policy)?, &policy.settings);
    let asked = describe(caller, fold, is_side_call, at);
    shared.successions.with(memory_key(shared, session), |state| {
        state.asked(&asked, &settings.detectors.recurrence, settings.ladder.idle_gap)
    })
}

impl JudgedRequest {
    /// Shows the `reply` that the client gets in `conversation`.
    pub fn show_to_session(&self, conversation: ConversationId, reply: &ModelReply) {
        let Some(session) = watched(&self.caller.identity, self.policy()) else { return };
        let asked = describe(&self.caller, self.fold(), self.judgement.is_side_call(), self.exchange.began);
        let answered = Replied {
            conversation,
            last_words: reply.raw.calls.is_empty().then(|| Fingerprint::of(reply.raw.text.trim())),
            texts: reply.raw.calls.iter().flat_map(texts).take(MAX_TEXTS).collect(),
            at: self.shared().now(),
        };
        let idle_gap = self.policy().settings.ladder.idle_gap;
        self.shared()
            .successions
            .with(memory_key(self.shared(), session), |state| state.answered(&asked, &answered, idle_gap));
    }
}

fn texts<'a>(call: &'a Call<'_>) -> impl Iterator<Item = Fingerprint> + 'a {
    let is_short = call.arguments.len() <= MAX_ARGUMENT_BYTES;
    let arguments = is_short.then(|| Json::parse(call.arguments.as_bytes()).ok()).flatten();
    arguments.into_iter().flat_map(Json::members).filter_map(|(_, value)| Some(Fingerprint::of(&*value.as_str()?)))
}
