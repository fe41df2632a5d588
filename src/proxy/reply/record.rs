//! The record phase: what a verdict, a halt and a reply leave in metrics, incidents, tables and checkpoints.

use super::{chain, incident, run_halt, spend};
use crate::conversation::{Call, ConversationId, StepNumber};
use crate::detect::{self, Finding, Rung, Style};
use crate::policy::{
    Activity, Cause, EventKind, GateResult, Mode, Next, OPERATOR, Opening, ReplyId, Retry, Verdict, quote_calls,
};
use crate::proxy::request::{JudgedRequest, growing};
use crate::store::{ActivityKey, Aftermath, Checkpoint, CheckpointStatus};
use crate::telemetry::{LoopEnd, Outcome, Reask, RescueGroup, RescueStage, Write};
use crate::wire::{ModelReply, RecordedHalt, Sequel};

/// Records the verdict of a request that goes to the model, or the recovery that it shows.
pub fn verdict(request: &mut JudgedRequest) {
    if let Some(verdict) = &request.judgement.verdict {
        report(request, &verdict.finding, verdict.since);
    } else if request.fold().ladder.recovers_at(request.fold().outline.steps) {
        recovery(request);
    } else {
        incident::went_on(request);
    }
    if let Some(note) = request.judgement.note_to_store() {
        request.apply(note);
    }
}

/// Records a halt that is being given to the client.
pub fn halt(request: &mut JudgedRequest, halt: &Verdict) {
    let Finding { detector, reason, .. } = &halt.finding;
    if !halt.was_given {
        // A loop that is halted again after a release has reached no new rung, but it is a new intervention.
        if !report(request, &halt.finding, halt.since) {
            announce(request, &halt.finding);
        }
        request.store(EventKind::Halt { detector: detector.clone(), reason: reason.clone() });
        checkpoint(request, request.caller.conversation, Vec::new(), Some(halt));
    }
    run_halt::tell(request, halt);
    request.book_refusal();
    request.exchange.ends_as(Outcome::Halted);
}

/// Records a reply that the client does not get, if that is `next`.
pub fn withheld(request: &mut JudgedRequest, next: &Next, reply: &ModelReply) {
    let (Next::AskAgain(cause) | Next::Halt(cause, _)) = next else { return };
    let charge = spend::withheld(request, reply);
    request.blocked_calls = matches!(cause, Cause::Burst(..)).then(|| quote_calls(&reply.raw.calls));
    report_cause(request, cause);
    if let (None, Cause::Burst(finding, _)) = (&request.judgement.verdict, cause) {
        incident::charge(request, finding, finding.since, &charge);
    }
    if let Next::AskAgain(cause) = next {
        request.shared().metrics.reask(if matches!(cause, Cause::Vacuous(_)) {
            Reask::Vacuous
        } else {
            Reask::Redirect
        });
        if let Cause::Vacuous(finding) | Cause::Burst(finding, _) = cause {
            request.judgement.acted_on = Some(finding.clone());
        }
        if let Cause::Burst(_, note) = cause {
            request.apply(note.clone());
        }
    }
}

/// Records the reply that the client gets. Its end must not leave before this is done, so that its chain goes on.
pub async fn reply(request: &mut JudgedRequest, passed: &GateResult, was_charged: bool) {
    for finding in &passed.findings {
        report(request, finding, request.fold().outline.steps + 1);
    }
    if passed.reading.panicked {
        request.shared().metrics.uninspected("panic");
    } else if passed.reading.reply.is_none() {
        request.shared().metrics.uninspected("reply");
    }
    if let Some(reply) = &passed.reading.reply {
        let charge = spend::delivered(request, passed, was_charged);
        // A reply that a guard found fault with is an incident by itself.
        if request.judgement.verdict.is_none()
            && let Some(finding) = passed.findings.first()
        {
            incident::charge(request, finding, request.fold().outline.steps + 1, &charge);
        }
        request.shared().unless_panic(|| {
            observe(request, reply, passed.is_vacuous());
            count(request, reply);
        });
        chain::store(request, reply).await;
    }
    if passed.is_cut() {
        request.exchange.ends_as(Outcome::Cut);
    }
    delivered(request);
}

/// Records that the client has all of the reply.
pub fn delivered(request: &mut JudgedRequest) {
    request.exchange.ends_as(match request.judgement.action().map(|finding| finding.rung) {
        None => Outcome::Ok,
        Some(Rung::Warn) => Outcome::Warned,
        Some(Rung::Redirect | Rung::Halt) => Outcome::Redirected,
    });
}

/// In observe mode, reports what would have been done about `reply`.
fn observe(request: &JudgedRequest, reply: &ModelReply, is_vacuous: bool) {
    let judgement = &request.judgement;
    if judgement.enforces() || !request.envelope.allows_asking_again() {
        return;
    }
    match Retry::new(judgement).on_reply(judgement, &reply.raw, is_vacuous) {
        Next::Deliver => {}
        Next::AskAgain(cause) => report_cause(request, &cause),
        Next::Halt(cause, halt) => {
            report_cause(request, &cause);
            report(request, &halt.finding, halt.since);
        }
    }
}

fn report_cause(request: &JudgedRequest, cause: &Cause) {
    match cause {
        // The request's own verdict has been reported.
        Cause::Repeat => {}
        Cause::Vacuous(finding) => announce(request, finding),
        Cause::Burst(finding, _) => {
            let activities = &request.shared().activities;
            activities.with(request.caller.activity, |activity| activity.recent_calls.blocked(request.fold()));
            report(request, finding, finding.since);
        }
    }
}

/// Files `finding` under the incident that began at step `since`. True if its rung is new there.
fn report(request: &JudgedRequest, finding: &Finding, since: StepNumber) -> bool {
    let shared = request.shared();
    let is_new =
        shared.unless_panic(|| shared.store.report(incident::describe(request, finding, since))).unwrap_or_default();
    if is_new {
        announce(request, finding);
    }
    is_new
}

/// Counts and logs one intervention.
fn announce(request: &JudgedRequest, finding: &Finding) {
    let metrics = &request.shared().metrics;
    // An operator's halt is carried out in observe mode too.
    let mode = if finding.detector == OPERATOR { Mode::Enforce } else { request.policy().settings.mode };
    metrics.detection(&finding.detector, finding.rung, mode, finding.tool.as_deref());
    metrics.owner_detection(request.owner(), finding.rung, mode);
    if finding.rung == Rung::Halt {
        metrics.loop_ended(LoopEnd::Halted, mode);
    }
    match finding.rung {
        _ if !detect::reads_history(&finding.detector) => {}
        Rung::Warn => count_rescue(request, RescueStage::Began),
        Rung::Redirect => {}
        Rung::Halt => count_rescue(request, RescueStage::Halted),
    }
    tracing::warn!(
        action = finding.rung.as_str(),
        detector = finding.detector,
        mode = mode.as_str(),
        policy = request.policy().name,
        owner = request.owner(),
        conversation = %request.caller.conversation,
        session = request.caller.identity.session,
        step = request.fold().outline.steps,
        reason = finding.reason,
        "loop detected"
    );
}

/// Closes the latest loop's incident, if progress has been made since.
fn recovery(request: &JudgedRequest) {
    let (fold, shared) = (request.fold(), request.shared());
    if let Some(latest) = fold.ladder.latest().filter(|latest| latest.progress_at.is_some())
        && incident::close(request, Aftermath::Progress)
    {
        shared.metrics.loop_ended(LoopEnd::Recovered, request.policy().settings.mode);
        if detect::reads_history(&latest.finding.detector) {
            count_rescue(request, RescueStage::Recovered);
        }
    }
}

fn count_rescue(request: &JudgedRequest, stage: RescueStage) {
    if request.judgement.enforces() {
        let group = if request.judgement.is_control { RescueGroup::Control } else { RescueGroup::Treated };
        request.shared().metrics.rescue(group, stage);
    }
}

/// Takes a delivered reply into the tables and the checkpoints.
fn count(request: &JudgedRequest, reply: &ModelReply) {
    let (outline, verdict) = (&request.fold().outline, request.judgement.verdict.as_ref());
    let (mut conversation, mut activity) = (request.caller.conversation, request.caller.activity);
    if outline.steps == 0 {
        let opening = Opening { reply: ReplyId::of(&reply.raw), ..outline.opening };
        conversation = request.caller.identity.conversation(&opening);
        activity = ActivityKey::new(conversation, &opening, outline.position);
    }
    if outline.steps == 0 || request.caller.growing.is_some() {
        growing::replied(
            request.shared(),
            &request.caller.identity,
            request.caller.growing.as_ref(),
            &reply.raw,
            request.policy(),
        );
    }
    request.show_to_session(conversation, reply);
    if !request.judgement.is_side_call() {
        if outline.steps > 0 || Activity::needed_from_start(request.policy()) {
            count_calls(request, activity, reply);
        }
        // A final answer to a tool's result is a task done: no later request will show that its loop is over.
        let is_final = reply.raw.calls.is_empty() && reply.sequel == Sequel::None;
        if is_final && outline.style == Some(Style::Calls) {
            recovery(request);
            incident::finished(request);
        }
        if request.shared().store.checkpoints().is_some() {
            checkpoint(request, conversation, reply.raw.calls.clone(), verdict);
        }
    }
}

fn count_calls(request: &JudgedRequest, activity: ActivityKey, reply: &ModelReply) {
    let (shared, outline, policy) = (request.shared(), &request.fold().outline, request.policy());
    let calls: Vec<_> = reply.raw.calls.iter().map(|call| policy.knowledge.call_fingerprint(call)).collect();
    let (now, step) = (shared.now(), outline.steps + 1);
    shared.activities.with(activity, |activity| {
        activity.replied(now, step);
        if policy.settings.burst.enabled {
            activity.recent_calls.replied(now, step, &calls);
        }
    });
    if outline.steps > 0 && policy.settings.detectors.recurrence.enabled {
        let agent = request.caller.identity.agent_of_session(&outline.opening);
        shared.recurrences.with(agent, |recurrence| recurrence.replied(request.caller.conversation, &calls));
    }
}

fn checkpoint(
    request: &JudgedRequest,
    conversation: ConversationId,
    pending: Vec<Call<'static>>,
    verdict: Option<&Verdict>,
) {
    let Some(checkpoints) = request.shared().store.checkpoints() else { return };
    if !request.body.is_kept() {
        return request.shared().metrics.checkpoint(Write::Dropped);
    }
    let (target, finding) = (request.exchange.target(), verdict.map(|verdict| &verdict.finding));
    checkpoints.save(Checkpoint {
        conversation,
        session: request.caller.identity.session.clone(),
        api: request.api,
        step: request.fold().outline.steps,
        request: request.body.plain.clone(),
        target: target.split_once('?').map_or(target, |(path, _)| path).to_owned(),
        pending,
        status: match finding.map(|finding| finding.rung) {
            None => CheckpointStatus::Running,
            Some(Rung::Warn) => CheckpointStatus::Warned,
            Some(Rung::Redirect) => CheckpointStatus::Redirected,
            Some(Rung::Halt) => CheckpointStatus::Halted,
        },
        halt: finding.filter(|finding| finding.rung == Rung::Halt).map(|finding| RecordedHalt {
            detector: Some(finding.detector.clone()),
            reason: Some(finding.reason.clone()),
        }),
        loop_since: verdict.map(|verdict| verdict.since),
    });
}
