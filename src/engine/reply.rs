//! What a reply, withheld or delivered, tells the engine.

use super::activities::ActivityKey;
use super::{Judged, Received};
use crate::conversation::{Moment, RawReply};
use crate::detect::Style;
use crate::policy::{Activity, Charge, Opening, ReplyId, Sizes, quote_calls};
use crate::steer::{GateResult, Next, Retry, Withheld};
use crate::telemetry::Reask;
use crate::wire::{ModelReply, PendingWork};

impl Judged {
    /// Takes in a reply that the client does not get, if that is `next`.
    pub fn withheld(&mut self, next: &Next, reply: &ModelReply, sizes: Sizes, now: Moment) {
        let (Next::AskAgain(why) | Next::Halt(why, _)) = next else { return };
        let charge = self.settle(Received::Withheld(reply), sizes, now);
        if matches!(why, Withheld::Burst(..)) {
            self.last_tried = Some(quote_calls(&reply.raw.calls));
        }
        self.report_withheld(why, now);
        if let (None, Withheld::Burst(finding, _)) = (&self.judgement.verdict, why) {
            self.charge_incident(finding, finding.since, &charge);
        }
        if let Next::AskAgain(why) = next {
            self.engine.metrics.reask(if matches!(why, Withheld::Vacuous(_)) {
                Reask::Vacuous
            } else {
                Reask::Redirect
            });
            if let Withheld::Vacuous(finding) | Withheld::Burst(finding, _) = why {
                self.judgement.acted_on = Some(finding.clone());
            }
            if let Withheld::Burst(_, note) = why {
                self.apply(note.clone());
            }
        }
    }

    /// Takes in the reply that the client gets. One that `was_charged` when it was withheld is only counted as a step.
    ///
    /// Says whether the client's next call is likely to need what this has stored, on whichever replica.
    pub fn replied(&mut self, passed: &GateResult, was_charged: bool, sizes: Sizes, now: Moment) -> bool {
        let (engine, step) = (self.engine.clone(), self.fold().outline.steps + 1);
        for finding in &passed.findings {
            self.report(finding, step, now);
        }
        if passed.reading.panicked {
            engine.metrics.uninspected("panic");
        } else if passed.reading.reply.is_none() {
            engine.metrics.uninspected("reply");
        }
        let Some(reply) = &passed.reading.reply else { return false };
        let received = Received::Delivered { reply: Some(reply), is_whole: passed.is_complete() && !passed.is_cut() };
        if was_charged {
            self.book_charge(&Charge::default(), received, now);
        } else {
            let charge = self.settle(received, sizes, now);
            match (&self.judgement.verdict, passed.findings.first()) {
                // A reply that a guard found fault with is an incident by itself.
                (None, Some(finding)) => self.charge_incident(finding, step, &charge),
                (None, None) => self.keep_charge(charge),
                (Some(_), _) => {}
            }
        }
        let follow = || {
            self.observe(reply, passed.is_vacuous(), now);
            self.follow_reply(&reply.raw, reply.pending_work == PendingWork::None, now);
            self.store_chain(reply, now)
        };
        engine.unless_panic(follow) == Some(true)
    }

    /// In observe mode, reports what would have been done about `reply`.
    fn observe(&self, reply: &ModelReply, is_vacuous: bool, now: Moment) {
        if self.judgement.enforces() || !self.envelope.allows_asking_again() {
            return;
        }
        match Retry::new(&self.judgement).on_reply(&self.judgement, &reply.raw, is_vacuous) {
            Next::Deliver => {}
            Next::AskAgain(why) => self.report_withheld(&why, now),
            Next::Halt(why, halt) => {
                self.report_withheld(&why, now);
                self.report(&halt.finding, halt.since, now);
            }
        }
    }

    pub(super) fn report_withheld(&self, why: &Withheld, now: Moment) {
        match why {
            // The call's own verdict has been reported.
            Withheld::Repeat => {}
            Withheld::Vacuous(finding) => self.announce(finding),
            Withheld::Burst(finding, _) => {
                self.engine.activities.with(self.activity, |activity| activity.recent_calls.blocked(self.fold()));
                self.report(finding, finding.since, now);
            }
        }
    }

    /// Takes a delivered reply into the tables. It `is_all` if no script or background work goes on behind it.
    pub(super) fn follow_reply(&mut self, reply: &RawReply<'_>, is_all: bool, now: Moment) {
        let asked = self.watched_session().map(|_| self.as_requested());
        let outline = &self.judgement.fold.outline;
        if outline.steps == 0 {
            let opening = Opening { reply: ReplyId::of(reply), ..outline.opening };
            self.conversation = self.who.conversation(&opening);
            self.activity = ActivityKey::new(self.conversation, &opening, outline.position);
        }
        self.file_exchange(reply, now);
        self.learn_of_caller(reply, now);
        self.show_to_session(asked.as_ref(), reply, now);
        if self.judgement.is_side_call() {
            return;
        }
        if outline.steps > 0 || Activity::needed_from_start(self.policy()) {
            self.count_calls(reply, now);
        }
        // A final answer to a tool's result is a task done: no later request will show that its loop is over.
        if reply.calls.is_empty() && is_all && outline.style == Some(Style::Calls) {
            self.recover(now);
            self.finished(now);
        }
    }

    fn count_calls(&self, reply: &RawReply<'_>, now: Moment) {
        let (outline, policy) = (&self.fold().outline, self.policy());
        let calls: Vec<_> = reply.calls.iter().map(|call| policy.knowledge.call_fingerprint(call)).collect();
        self.engine.activities.with(self.activity, |activity| {
            activity.replied(now, outline.steps + 1);
            if policy.settings.burst.enabled {
                activity.recent_calls.replied(now, outline.steps + 1, &calls);
            }
        });
        if outline.steps > 0 && policy.settings.detectors.recurrence.enabled {
            let agent = self.who.agent_of_session(&outline.opening);
            self.engine.recurrences.with(agent, |recurrence| recurrence.replied(self.conversation, &calls));
        }
    }
}
