//! Plays a recorded conversation to the engine, step by step, and keeps the verdicts.

mod suggestion;

use std::sync::Arc;

use super::hooked::NOT_RUN;
use super::{Engine, Input, Judged, NextStep, Who};
use crate::conversation::{Moment, RawReply, StepNumber};
use crate::detect::{Averages, Cause, Count, Finding, NO_CALL, NO_RESULT, Rule, Rung};
use crate::policy::review::Answer;
use crate::policy::{HALT_PREFIX, Policy, RawStep, Steps, Verdict, quote_calls, quote_reply};
use crate::wire::{Recorded, RecordedHalt};

/// How much of a replay is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Detail {
    #[default]
    Verdicts,
    /// Also the reason for each step, and a suggestion at a halt.
    Explained,
}

/// What would have happened to a conversation.
#[derive(Clone, Debug, Default)]
pub struct Replayed {
    /// How many replies the model gave.
    pub steps: StepNumber,
    /// The number of steps seen at the first intervention.
    pub first_warning: Option<StepNumber>,
    /// The number of steps seen at the halt.
    pub halt: Option<StepNumber>,
    /// Each loop's first arrival at each rung, up to the halt.
    pub interventions: Vec<Intervention>,
    /// For each step, the bytes of history that its request carried.
    pub step_ends: Vec<usize>,
    /// What the reviewer answered.
    pub reviews: Vec<Answer>,
    /// Every step, if they are to be explained.
    pub trace: Vec<TracedStep>,
    /// The TOML that would have let a halted run go on, if it is to be explained.
    pub suggestion: Option<String>,
}

/// A loop's arrival at a rung.
#[derive(Clone, Debug)]
pub struct Intervention {
    /// The number of steps seen.
    pub step: StepNumber,
    pub finding: Finding,
    /// The loop's first step.
    pub since: StepNumber,
    /// The step's calls, shortened.
    pub calls: String,
}

/// Why a step did or did not count.
#[derive(Clone, Debug)]
pub struct TracedStep {
    pub step: StepNumber,
    /// Its calls or, where it has none, its text; shortened.
    pub action: String,
    /// The shell command by which a profile would name its first call.
    pub command: Option<String>,
    pub rule: &'static Rule,
    pub counts: Vec<Count>,
    /// The screen's score, in percent.
    pub score: u8,
    /// What that was made from, unless the screen passed the step over.
    pub averages: Option<Vec<Averages>>,
}

/// Whose conversation is replayed, and how.
pub struct Replay<'a> {
    pub engine: &'a Arc<Engine>,
    pub who: &'a Who,
    pub policy: &'a Arc<Policy>,
    pub detail: Detail,
}

impl Replay<'_> {
    /// Rules that need a live reply take no part, unless the recording shows that one halted. `review` has each call up
    /// to the halt reviewed, if that is due.
    pub fn play(&self, recorded: &Recorded<'_>, mut review: impl FnMut(&Judged) -> Option<Answer>) -> Replayed {
        let (mut replayed, mut steps) = (Replayed::default(), Steps::new(&recorded.request, 0));
        let (mut call, mut latest, mut sent) = (None::<Box<Judged>>, None::<RawReply<'_>>, 0);
        while let Some(step) = steps.next() {
            let (replied_at, returned_at) = recorded.times(sent..step.end);
            if let Some(call) = call.as_ref().filter(|call| was_denied(&step, call)) {
                if step.returned.results.iter().any(|result| result.text.contains(HALT_PREFIX)) {
                    replayed.add_given_halt(&RecordedHalt::default(), call, latest.as_ref());
                }
                continue;
            }
            if let (Some(call), Some(reply)) = (&mut call, &step.reply) {
                // An agent's log holds the halt's message, but not the withheld replies that brought it about.
                if call.fold().is_halt_message(reply) {
                    replayed.add_given_halt(&RecordedHalt::default(), call, latest.as_ref());
                } else {
                    call.follow_reply(reply, true, replied_at);
                }
            }
            if step.reply.is_some() {
                latest.clone_from(&step.reply);
                replayed.steps += 1;
                replayed.step_ends.push(sent);
            }
            sent = step.end;
            let is_answered = !steps.is_done() || step.anchor.is_some();
            call = self.judge(recorded, call.as_deref(), step, steps.is_done(), returned_at, &mut replayed);
            let (Some(call), Some(reply), true) = (&mut call, &latest, is_answered) else { continue };
            if let Some(verdict) = call.judgement.verdict.clone() {
                replayed.add(verdict, || quote_calls(&reply.calls));
            }
            if replayed.halt.is_none() {
                call.admit();
                replayed.reviews.extend(if steps.is_done() { None } else { review(call) });
            }
        }
        if let (Some(halt), Some(call)) = (&recorded.halt, &call) {
            replayed.add_given_halt(halt, call, latest.as_ref());
        }
        if replayed.halt.is_some() && self.detail == Detail::Explained {
            replayed.suggestion = suggestion::to_go_on(&replayed, self.policy);
        }
        replayed
    }

    /// Judges the call that follows `step`, which answers the call `before`, and adds the step to the trace.
    fn judge(
        &self,
        recorded: &Recorded<'_>,
        before: Option<&Judged>,
        step: RawStep<'_>,
        is_last: bool,
        now: Moment,
        replayed: &mut Replayed,
    ) -> Option<Box<Judged>> {
        let before = Arc::clone(before.map_or(&self.engine.no_steps, |call| &call.judgement.fold));
        let (api, model) = (recorded.request.api, &recorded.request.envelope.model);
        let mut next = NextStep { api, model, before, step, is_last, explanation: None };
        // Nothing is missing from a store that is all in memory.
        let call = self.engine.judge(self.who.clone(), self.policy, Input::Step(&mut next), now, &[]).ok();
        if let (Detail::Explained, Some(reply)) = (self.detail, &next.step.reply) {
            let unjudged = if reply.calls.is_empty() { &NO_CALL } else { &NO_RESULT };
            let (score, averages) = call.as_ref().map(|call| call.fold().screening()).unwrap_or_default();
            let averages = averages.filter(|_| next.explanation.is_some()).map(<[_]>::to_vec);
            let (rule, counts) = next.explanation.unwrap_or((unjudged, Vec::new()));
            let command = reply.calls.first().and_then(|call| self.policy.knowledge.main_command(call));
            replayed.trace.push(TracedStep {
                step: replayed.steps,
                action: quote_reply(reply),
                command,
                rule,
                counts,
                score,
                averages,
            });
        }
        call
    }
}

/// Whether the hook denied the calls of `step`, which follows `call`. Like a withheld reply, it is then no step.
fn was_denied(step: &RawStep<'_>, call: &Judged) -> bool {
    let results = &step.returned.results;
    let is_redirected = call.judgement.verdict.as_ref().is_some_and(|verdict| verdict.finding.may_halt_early());
    let is_denial = |text: &str| text.contains(HALT_PREFIX) || text.contains(NOT_RUN);
    is_redirected && !results.is_empty() && results.iter().all(|result| is_denial(&result.text))
}

impl Replayed {
    /// Takes in the `halt` that a recording shows at `call`, which withheld replies, time or an order brought about. A
    /// detector's halt is void if the policy no longer comes near it.
    fn add_given_halt(&mut self, halt: &RecordedHalt, call: &Judged, latest: Option<&RawReply<'_>>) {
        let verdict = match halt.detector.clone().map(Cause::from).filter(|cause| !cause.is_in_history()) {
            Some(cause) => {
                let reason = halt.reason.clone().unwrap_or_default();
                Some(Verdict::on(Finding::new(cause, Rung::Halt, call.fold().outline.steps, reason)))
            }
            None => call.judgement.verdict.clone().filter(|verdict| verdict.finding.may_halt_early()).map(|verdict| {
                let tried_again = || format!("{} The model tried it again.", verdict.finding.reason);
                verdict.clone().halted(halt.reason.clone().unwrap_or_else(tried_again))
            }),
        };
        if let Some(verdict) = verdict {
            self.add(verdict, || latest.map(|reply| quote_calls(&reply.calls)).unwrap_or_default());
        }
    }

    /// Takes in the verdict after the latest step. Nothing follows a halt, and a budget's note is about no loop.
    fn add(&mut self, verdict: Verdict, calls: impl FnOnce() -> String) {
        if self.halt.is_some() || (!verdict.is_loop() && verdict.finding.rung < Rung::Halt) {
            return;
        }
        let Verdict { finding, since, .. } = verdict;
        self.first_warning.get_or_insert(self.steps);
        self.halt = (finding.rung == Rung::Halt).then_some(self.steps);
        if self.interventions.last().is_none_or(|last| last.since != since || last.finding.rung < finding.rung) {
            self.interventions.push(Intervention { step: self.steps, finding, since, calls: calls() });
        }
    }
}
