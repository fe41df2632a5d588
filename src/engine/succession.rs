//! Shows each call and reply of a named session to the detector of loops across its conversations.

use super::Judged;
use crate::conversation::{Call, ConversationId, Fingerprint, Moment, Position, RawReply};
use crate::detect::{Finding, Replied, Requested, Role};
use crate::policy::Purpose;
use crate::wire::json::Json;

/// Longer arguments are a file's text, and no task.
const MAX_ARGUMENT_BYTES: usize = 32 << 10;
/// The most texts that are taken from one reply.
const MAX_TEXTS: usize = 8;

impl Judged {
    /// The session that is watched, if there is one.
    pub(super) fn watched_session(&self) -> Option<Fingerprint> {
        let is_watched =
            self.policy().settings.detectors.recurrence.enabled && self.judgement.purpose != Purpose::Unread;
        self.who.ids.session.filter(|_| is_watched)
    }

    /// Where the detector's memory of the session is. An operator's release moves it, so that every replica starts afresh.
    fn session_key(&self) -> Option<Fingerprint> {
        let session = self.watched_session()?;
        let release = self.engine.store.next_release(ConversationId(session), Position::default());
        Some(session.then(self.who.given_name).and(release.round.to_le_bytes()))
    }

    pub(super) fn as_requested(&self) -> Requested {
        let (fold, outline, is_side_call) = (self.fold(), &self.fold().outline, self.judgement.is_side_call());
        Requested {
            conversation: self.conversation,
            agent: self.who.agent_of_session(&outline.opening),
            role: if self.who.is_sub_agent { Role::SubAgent } else { Role::Main },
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
            at: self.began,
        }
    }

    /// What the session's other conversations say of this call.
    pub(super) fn succession(&self) -> Option<Finding> {
        let (key, settings) = (self.session_key()?, &self.policy().settings);
        let asked = self.as_requested();
        self.engine
            .successions
            .with(key, |state| state.asked(&asked, &settings.detectors.recurrence, settings.ladder.idle_gap))
    }

    /// Shows the `reply` that the client gets to what it `asked`.
    pub(super) fn show_to_session(&self, asked: Option<&Requested>, reply: &RawReply<'_>, now: Moment) {
        let Some((key, asked)) = self.session_key().zip(asked) else { return };
        let answered = Replied {
            conversation: self.conversation,
            last_words: reply.calls.is_empty().then(|| Fingerprint::of(reply.text.trim())),
            texts: reply.calls.iter().flat_map(texts).take(MAX_TEXTS).collect(),
            at: now,
        };
        self.engine
            .successions
            .with(key, |state| state.answered(asked, &answered, self.policy().settings.ladder.idle_gap));
    }
}

fn texts<'a>(call: &'a Call<'_>) -> impl Iterator<Item = Fingerprint> + 'a {
    let is_short = call.arguments.len() <= MAX_ARGUMENT_BYTES;
    let arguments = is_short.then(|| Json::parse(call.arguments.as_bytes()).ok()).flatten();
    arguments.into_iter().flat_map(Json::members).filter_map(|(_, value)| Some(Fingerprint::of(&*value.as_str()?)))
}
