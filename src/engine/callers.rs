//! What each caller's traffic has shown: whether it is an agent, and whether its steps can be seen at all.

use super::Judged;
use crate::conversation::{Moment, Position, RawReply};

/// After so many calls in a row without a step, each asked once the last was answered, loopfuse says that it is blind.
const BLIND_AFTER: u32 = 5;

#[derive(Clone, Copy, Debug, Default)]
pub struct Caller {
    /// A reply to one of its requests without a step has been an action.
    pub acts: bool,
    has_shown_steps: bool,
    /// Where its latest history ended.
    position: Position,
    calls_without_step: u32,
    /// When the latest of those was answered.
    counted_at: Moment,
}

impl Caller {
    /// Whether a call of its without a step is likely to be no new conversation.
    pub fn hides_steps(self) -> bool {
        self.acts && !self.has_shown_steps
    }
}

impl Judged {
    /// Whether the request shows no step, or none beyond the examples or the history that the last one had.
    pub(super) fn shows_no_new_step(&self) -> bool {
        self.fold().outline.steps == 0 || self.fold().outline.position == self.caller.position
    }

    fn has_no_step(&self) -> bool {
        self.following.is_some() && !self.follows_exchange() && self.shows_no_new_step()
    }

    /// Whether the caller keeps making calls in which no step can be followed, so that a loop would not be seen.
    pub fn is_blind(&self) -> bool {
        self.has_no_step() && self.caller.calls_without_step >= BLIND_AFTER
    }

    /// Takes in what this call and its `reply` show of the caller.
    pub(super) fn learn_of_caller(&self, reply: &RawReply<'_>, now: Moment) {
        let (Some(following), false) = (&self.following, self.judgement.is_side_call()) else { return };
        let has_no_step = self.has_no_step();
        let begins_to_act = !self.caller.acts && has_no_step && reply.acts(&self.policy().knowledge);
        let has_gone_blind = self.engine.callers.with(self.who.ids.agent, |caller| {
            caller.acts |= begins_to_act;
            caller.position = following.position;
            if !has_no_step {
                (caller.has_shown_steps, caller.calls_without_step) = (true, 0);
            } else if self.began >= caller.counted_at {
                (caller.calls_without_step, caller.counted_at) = (caller.calls_without_step.saturating_add(1), now);
                return caller.calls_without_step == BLIND_AFTER;
            }
            false
        });
        if self.is_blind() {
            self.engine.metrics.blind_calls.inc();
        }
        if has_gone_blind {
            tracing::warn!(
                owner = self.who.owner,
                session = self.who.session,
                user_agent = self.who.origin.user_agent,
                "no step can be followed in this caller's calls, so a loop would not be seen; a session's budget still holds"
            );
        }
    }
}
