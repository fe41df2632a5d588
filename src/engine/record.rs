//! What a verdict leaves in the store, the metrics and the log.

use super::Judged;
use crate::conversation::{Moment, StepNumber};
use crate::detect::{Cause, Finding, Rung};
use crate::policy::{EventKind, Mode, Verdict};
use crate::store::AfterLoop;
use crate::telemetry::{LoopEnd, RescueGroup, RescueStage};

impl Judged {
    /// The call goes to the model. Records its verdict or the recovery that it shows, and adds the note that is due.
    pub fn admit(&mut self) {
        self.explain(self.judgement.verdict.as_ref());
        let (verdict, ladder) = (self.judgement.verdict.as_ref(), &self.fold().ladder);
        // A budget's verdict takes the place of a loop's, whose incident must still follow the run.
        if !verdict.is_some_and(Verdict::is_loop) {
            match (verdict, ladder.finding(), ladder.latest()) {
                (Some(_), Some(finding), Some(latest)) => _ = self.report(finding, latest.since, self.began),
                _ if ladder.recovers_at(self.fold().outline.steps) => self.recover(self.began),
                _ => self.went_on(),
            }
        }
        if let Some(verdict) = verdict {
            self.report(&verdict.finding, verdict.since, self.began);
        }
        if let Some(note) = self.judgement.note_to_store(self.owner_use.as_ref().map(|owner| &owner.term)) {
            self.apply(note);
        }
    }

    /// The client is being given `halt`.
    pub fn halt(&self, halt: &Verdict, now: Moment) {
        self.explain(Some(halt));
        if halt.is_loop() && halt.finding.cause != Cause::Operator {
            self.keep_halted();
        }
        if !halt.was_given {
            // Runs that began alike may share an incident, but each halt is an intervention.
            if !self.report(&halt.finding, halt.since, now) {
                self.announce(&halt.finding);
            }
            self.store(EventKind::Halt { cause: halt.finding.cause.clone(), reason: halt.finding.reason.clone() });
        }
        self.book_refusal();
    }

    /// Files `finding` under the incident that began at step `since`. True if it is a new event there.
    pub(super) fn report(&self, finding: &Finding, since: StepNumber, now: Moment) -> bool {
        let is_new = self.engine.unless_panic(|| self.file(finding, since, now)) == Some(true);
        if is_new {
            self.announce(finding);
        }
        is_new
    }

    fn explain(&self, verdict: Option<&Verdict>) {
        if let Some(explain) = self.engine.on_verdict.get() {
            explain(self, verdict);
        }
    }

    /// Counts and logs one intervention.
    pub(super) fn announce(&self, finding: &Finding) {
        let (metrics, owner) = (&self.engine.metrics, self.who.owner.as_deref());
        // An operator's halt is carried out in observe mode too.
        let mode = if finding.cause == Cause::Operator { Mode::Enforce } else { self.policy().settings.mode };
        metrics.detection(finding, owner, mode);
        match finding.rung {
            Rung::Warn => self.count_rescue(&finding.cause, RescueStage::Began),
            Rung::Redirect => {}
            Rung::Halt => {
                metrics.loop_ended(LoopEnd::Halted, mode);
                self.count_rescue(&finding.cause, RescueStage::Halted);
            }
        }
        tracing::warn!(
            action = finding.rung.as_str(),
            detector = finding.cause.name(),
            mode = mode.as_str(),
            policy = self.policy().name,
            owner,
            conversation = %self.conversation,
            session = self.who.session,
            step = self.fold().outline.steps,
            reason = finding.reason,
            "loop detected"
        );
    }

    /// Closes the latest loop's incident, if progress has been made since.
    pub(super) fn recover(&self, now: Moment) {
        if let Some(latest) = self.fold().ladder.latest().filter(|latest| latest.progress_at.is_some())
            && self.close_incident(AfterLoop::Progress, now)
        {
            self.engine.metrics.loop_ended(LoopEnd::Recovered, self.policy().settings.mode);
            self.count_rescue(&latest.finding.cause, RescueStage::Recovered);
        }
    }

    fn count_rescue(&self, cause: &Cause, stage: RescueStage) {
        if self.judgement.enforces() && cause.is_in_history() {
            let group = if self.judgement.is_control { RescueGroup::Control } else { RescueGroup::Treated };
            self.engine.metrics.rescue(group, stage);
        }
    }
}
