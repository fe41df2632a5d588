//! What an agent's log adds to a history: when each reply came, and the histories before the last compaction.

use std::time::Duration;

use crate::conversation::{ConversationId, Fingerprint};
use crate::detect::{Recurrence, Sighting, Style};
use crate::policy::fold::Fold;
use crate::policy::steps::RawStep;
use crate::policy::{Activity, Policy, Situation, Verdict, decide};
use crate::wire::LoggedReply;

/// Follows one agent through its histories. The default has no times, and so stands still.
#[derive(Default)]
pub struct Clock {
    /// The offset and the time of each reply in the present history.
    times: Vec<(usize, Duration)>,
    now: Duration,
    histories: u64,
    activity: Activity,
    recurrence: Recurrence,
}

impl Clock {
    /// Moves on to the agent's next history, which has these `replies`.
    pub fn begin(&mut self, replies: &[LoggedReply]) {
        self.times = replies.iter().filter_map(|reply| Some((reply.offset, reply.at?))).collect();
        self.histories += 1;
        self.activity = Activity::default();
    }

    /// Moves to the request after `step`, which is about to be folded. A log has only the time of that request's reply.
    pub(super) fn advance(&mut self, step: &RawStep<'_>, fold: &mut Fold, policy: &Policy) {
        let next = self.times.partition_point(|(offset, _)| *offset < step.end);
        let before = self.now;
        self.now = self.times.get(next).map_or(before, |(_, at)| *at);
        let Some(reply) = &step.reply else { return };
        let is_kept_going = policy.knowledge.says_keep_going(&step.returned);
        let ends_turn = reply.calls.is_empty() && !step.returned.user.is_empty() && !is_kept_going;
        if ends_turn && !self.times.is_empty() && self.now.saturating_sub(before) >= policy.settings.ladder.idle_gap {
            fold.ladder.schedule();
        }
        if fold.outline.steps > 0 && self.histories > 0 {
            let calls: Vec<_> = reply.calls.iter().map(|call| policy.knowledge.call_fingerprint(call)).collect();
            self.recurrence.replied(self.history(), &calls);
        }
    }

    /// The verdict on the present request.
    pub(super) fn verdict(&mut self, fold: &Fold, policy: &Policy) -> Option<Verdict> {
        let (outline, settings) = (&fold.outline, &policy.settings.detectors.recurrence);
        let counts = outline.turn_began != outline.steps && outline.style != Some(Style::Finished);
        self.recurrence.observe(Sighting {
            history: self.history(),
            is_continuation: outline.opening.is_continuation,
            number: outline.steps,
            step: fold.timeline.steps().next_back().filter(|_| counts).map(|step| step.fingerprint),
            at: self.now,
        });
        let recurrence = self.recurrence.finding(settings).filter(|_| settings.enabled);
        self.activity.requested(self.now, fold);
        let situation = Situation::of(fold, &self.activity);
        decide(Situation { now: self.now, recurrence: recurrence.as_ref(), ..situation }, policy)
    }

    fn history(&self) -> ConversationId {
        ConversationId(Fingerprint(self.histories))
    }
}
