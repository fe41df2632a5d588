//! Judges a recorded conversation after each of its steps, as the proxy would have.

mod clock;
mod suggestion;

pub use self::clock::Clock;
use super::fold::{Fold, FoldInputs};
use super::review::Answer;
use super::steps::Steps;
use super::verdict::Verdict;
use super::{Activity, Policy, Situation, decide, wording};
use crate::conversation::{RawReply, StepNumber};
use crate::detect::{Count, Finding, NO_CALL, NO_RESULT, Rule, Rung};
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
}

/// Replays a recording. Rules that need a live reply take no part, unless it shows that one halted. Each
/// step at which a review is due is put to `reviewer`, with its digest.
pub fn replay(
    recorded: &Recorded<'_>,
    policy: &Policy,
    detail: Detail,
    clock: &mut Clock,
    mut reviewer: impl FnMut(StepNumber, &str) -> Option<Answer>,
) -> Replayed {
    let (mut replayed, mut fold, mut sent) = (Replayed::default(), Fold::default(), 0);
    let mut steps = Steps::new(&recorded.request, 0);
    let mut latest = None;
    while let Some(step) = steps.next() {
        let is_reply = step.reply.is_some();
        // An agent's log holds the halt's message, but not the withheld replies that brought it about.
        if step.reply.as_ref().is_some_and(|reply| fold.is_halt_message(reply)) {
            replayed.add_given_halt(&RecordedHalt::default(), &fold, latest.as_ref(), policy);
        }
        if is_reply {
            latest.clone_from(&step.reply);
            replayed.steps += 1;
            replayed.step_ends.push(sent);
        }
        sent = step.end;
        let is_unanswered = steps.is_done() && step.anchor.is_none();
        clock.advance(&step, &mut fold, policy);
        let observed = fold.push(step, steps.is_done(), FoldInputs { policy, events: &[] });
        let is_step = observed.is_some();
        let Some(reply) = latest.as_ref() else { continue };
        if is_reply && detail == Detail::Explained {
            let unjudged = if reply.calls.is_empty() { &NO_CALL } else { &NO_RESULT };
            let (rule, counts) = observed.unwrap_or((unjudged, Vec::new()));
            let command = reply.calls.first().and_then(|call| policy.knowledge.main_command(call));
            replayed.trace.push(TracedStep {
                step: replayed.steps,
                action: wording::quote_reply(reply),
                command,
                rule,
                counts,
            });
        }
        if !is_unanswered && let Some(verdict) = clock.verdict(&fold, policy) {
            replayed.add(verdict, || wording::quote_calls(&reply.calls));
        }
        let may_matter = is_step && replayed.halt.is_none() && !steps.is_done();
        if may_matter && let Some(digest) = fold.digest_to_review() {
            fold.review.next_answer = reviewer(fold.outline.steps, &digest);
            replayed.reviews.extend(fold.review.next_answer.clone());
        }
    }
    if let Some(halt) = &recorded.halt {
        replayed.add_given_halt(halt, &fold, latest.as_ref(), policy);
    }
    if replayed.halt.is_some() && detail == Detail::Explained {
        replayed.suggestion = suggestion::to_go_on(&replayed, policy);
    }
    replayed
}

fn verdict(fold: &Fold, policy: &Policy) -> Option<Verdict> {
    decide(Situation::of(fold, &Activity::default()), policy)
}

/// The halt that a recording shows, which withheld replies, time or an order brought about. A detector's halt is
/// void if `policy` no longer comes near it.
fn given_halt(halt: &RecordedHalt, fold: &Fold, policy: &Policy) -> Option<Verdict> {
    let reason = halt.reason.as_deref();
    if let Some(detector) = halt.detector.as_deref().filter(|detector| !crate::detect::reads_history(detector)) {
        let reason = reason.unwrap_or_default().to_owned();
        return Some(Verdict::on(Finding::new(detector, Rung::Halt, fold.outline.steps, reason)));
    }
    let verdict = verdict(fold, policy).filter(|verdict| verdict.finding.may_halt_early())?;
    let reason = reason.map_or_else(|| format!("{} The model tried it again.", verdict.finding.reason), str::to_owned);
    Some(verdict.halted(reason))
}

impl Replayed {
    /// Takes in a `halt` that was given after the `latest` reply.
    fn add_given_halt(&mut self, halt: &RecordedHalt, fold: &Fold, latest: Option<&RawReply<'_>>, policy: &Policy) {
        if let Some(verdict) = given_halt(halt, fold, policy) {
            self.add(verdict, || latest.map(|reply| wording::quote_calls(&reply.calls)).unwrap_or_default());
        }
    }

    /// Takes in the verdict after the latest step. Nothing follows a halt.
    fn add(&mut self, Verdict { finding, since, .. }: Verdict, calls: impl FnOnce() -> String) {
        if self.halt.is_some() {
            return;
        }
        self.first_warning.get_or_insert(self.steps);
        self.halt = (finding.rung == Rung::Halt).then_some(self.steps);
        if self.interventions.last().is_none_or(|last| last.since != since || last.finding.rung < finding.rung) {
            self.interventions.push(Intervention { step: self.steps, finding, since, calls: calls() });
        }
    }
}
