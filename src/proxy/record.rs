//! The record phase: metrics, incidents, the latch, links and checkpoints.

use super::case::Case;
use super::guard::unless_panic;
use super::{link, pace};
use crate::conversation::{Call, Fingerprint, StepNumber};
use crate::detect::{Finding, Rung, Style};
use crate::policy::{self, Activity, MarkKind, Opening, Verdict};
use crate::store::{Checkpoint, CheckpointStatus};
use crate::telemetry::{LoopEnd, Outcome, Report, Spent, TimelineStep, Write};
use crate::wire::{ModelReply, RecordedHalt, Sequel, Usage};

/// Records the verdict that a request was given, or the recovery that it shows.
pub fn verdict(case: &Case) {
    match &case.verdict {
        Some(verdict) if verdict.finding.rung != Rung::Halt || !case.enforces() => {
            finding(case, &verdict.finding, verdict.since);
        }
        None if case.fold.ladder.recovers_at(case.fold.steps) => recovery(case),
        _ => {}
    }
}

/// Records a halt that is being given to the client, and latches it.
pub fn halt(case: &mut Case, verdict: &Verdict) {
    let Finding { detector, reason, .. } = &verdict.finding;
    if !verdict.repeated {
        // A loop that is halted again after a release has reached no new rung, but it is a new intervention.
        if !finding(case, &verdict.finding, verdict.since) {
            announce(case, &verdict.finding);
        }
        case.mark(MarkKind::Halt { detector: detector.clone(), reason: reason.clone() });
        checkpoint(case, case.conversation, Vec::new(), Some(verdict));
    }
    case.exchange.count(Outcome::Halted);
}

/// Files `finding` under the incident that began at step `since`. True if its rung is new there.
pub fn finding(case: &Case, finding: &Finding, since: StepNumber) -> bool {
    unless_panic(case, || file(case, finding, since)).unwrap_or_default()
}

fn file(case: &Case, finding: &Finding, since: StepNumber) -> bool {
    let (fold, mode) = (&case.fold, case.policy.settings.mode);
    let timeline = fold.trail.steps().map(|step| TimelineStep {
        step: step.number,
        fingerprint: step.fingerprint,
        tool: step.tool.as_deref().map(str::to_owned),
        progress: step.progress,
        reason: step.reason.as_deref().map(str::to_owned),
        action: step.rung.max((step.number == fold.steps).then_some(finding.rung)),
    });
    let new = case.shared().store.report(Report {
        // Until its first reply a conversation has no id of its own, and unrelated ones would share an incident.
        conversation: if fold.steps == 0 { Fingerprint(case.shared().stamp().id) } else { case.conversation },
        session: case.identity.session.clone(),
        credential: case.identity.scope,
        api: case.api,
        model: case.envelope.model.clone(),
        policy: case.policy.name.clone(),
        mode,
        detector: finding.detector.clone(),
        tool: finding.tool.clone(),
        reason: finding.reason.clone(),
        rung: finding.rung,
        since,
        step: fold.steps,
        history: fold.history,
        timeline: timeline.collect(),
    });
    if new {
        announce(case, finding);
    }
    new
}

/// Counts and logs one intervention.
pub fn announce(case: &Case, finding: &Finding) {
    let (metrics, mode) = (&case.shared().metrics, case.policy.settings.mode);
    metrics.detection(&finding.detector, finding.rung, mode, finding.tool.as_deref());
    if finding.rung == Rung::Halt {
        metrics.loop_ended(LoopEnd::Halted, mode);
    }
    tracing::warn!(
        action = finding.rung.as_str(),
        detector = finding.detector,
        mode = mode.as_str(),
        policy = case.policy.name,
        conversation = %case.conversation,
        session = case.identity.session,
        step = case.fold.steps,
        reason = finding.reason,
        "loop detected"
    );
}

fn recovery(case: &Case) {
    let Some(latest) = case.fold.ladder.latest() else { return };
    if case.shared().store.recovered(case.conversation, latest.since, case.fold.steps) {
        case.shared().metrics.loop_ended(LoopEnd::Recovered, case.policy.settings.mode);
    }
}

/// Records a reply that the client does not get.
pub fn discarded(case: &Case, reply: Option<&ModelReply>) {
    tokens(case, case.conversation, reply.map(|reply| reply.usage).unwrap_or_default(), Spent::Discarded);
}

/// Records the reply that the client gets. Its end must not leave before this is done, so that its link is there.
pub async fn reply(case: &Case, reply: &ModelReply) {
    unless_panic(case, || delivered(case, reply));
    link::store(case, reply).await;
}

fn delivered(case: &Case, reply: &ModelReply) {
    let (fold, shared) = (&*case.fold, case.shared());
    let conversation = match fold.steps {
        0 => case.identity.conversation(Opening { reply: policy::identity(&reply.raw), ..fold.opening }),
        _ => case.conversation,
    };
    if !case.side_call {
        if fold.steps > 0 || Activity::needed_from_start(&case.policy) {
            let calls = reply.raw.calls.iter().map(|call| case.policy.knowledge.call_fingerprint(call));
            let (calls, now) = (calls.collect::<Vec<_>>(), shared.now());
            pace::replied(case, &calls);
            shared.activity.with(conversation, |seen| {
                seen.forget_other_run(fold.steps + 1, &reply.raw);
                let watched = if case.policy.settings.burst.enabled { &calls[..] } else { &[] };
                seen.replied(case.exchange.began, now, fold.steps + 1, watched);
            });
        }
        // A final answer to a tool's result is a task done: no later request will show that its loop is over.
        let is_final = reply.raw.calls.is_empty() && reply.sequel == Sequel::None;
        if is_final && fold.style == Some(Style::Calls) && fold.turn_began < fold.steps {
            recovery(case);
            shared.lineages.remove(case.identity.lineage(fold.opening));
        }
        if shared.store.checkpoints().is_some() {
            checkpoint(case, conversation, reply.raw.calls.clone(), case.verdict.as_ref());
        }
    }
    tokens(case, conversation, reply.usage, if case.verdict.is_some() { Spent::InLoop } else { Spent::Healthy });
}

fn tokens(case: &Case, conversation: Fingerprint, usage: Usage, spent: Spent) {
    case.shared().metrics.tokens(case.api, &case.envelope.model, usage, spent);
    if case.policy.settings.budget.tokens.is_some() {
        case.shared().activity.with(conversation, |seen| seen.spent(usage.input.saturating_add(usage.output)));
    }
}

fn checkpoint(case: &Case, conversation: Fingerprint, pending: Vec<Call<'static>>, verdict: Option<&Verdict>) {
    let Some(checkpoints) = case.shared().store.checkpoints() else { return };
    if !case.body.is_kept() {
        return case.shared().metrics.checkpoint(Write::Dropped);
    }
    let target = case.exchange.target();
    checkpoints.save(Checkpoint {
        conversation,
        session: case.identity.session.clone(),
        api: case.api,
        step: case.fold.steps,
        request: case.body.plain.clone(),
        target: target.split_once('?').map_or(target, |(path, _)| path).to_owned(),
        pending,
        status: match verdict.map(|verdict| verdict.finding.rung) {
            None => CheckpointStatus::Running,
            Some(Rung::Warn) => CheckpointStatus::Warned,
            Some(Rung::Redirect) => CheckpointStatus::Redirected,
            Some(Rung::Halt) => CheckpointStatus::Halted,
        },
        halt: verdict.filter(|verdict| verdict.finding.rung == Rung::Halt).map(|verdict| RecordedHalt {
            detector: Some(verdict.finding.detector.clone()),
            reason: Some(verdict.finding.reason.clone()),
        }),
        loop_since: verdict.map(|verdict| verdict.since),
    });
}
