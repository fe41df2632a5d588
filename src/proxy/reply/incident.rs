//! What a request and its reply tell the incident of their loop.

use http::HeaderMap;

use crate::conversation::{ConversationId, StepNumber};
use crate::detect::{Finding, RECURRENCE, Rung};
use crate::policy::{Charge, is_session_halt};
use crate::proxy::request::JudgedRequest;
use crate::store::Aftermath;
use crate::telemetry::{Incident, Origin, Report, Spend, TimelineStep};

/// The headers in which clients and load balancers number a request. The first one present counts.
const REQUEST_ID_HEADERS: [&str; 4] = ["x-request-id", "x-client-request-id", "x-correlation-id", "x-amzn-trace-id"];
/// Steps with neither a finding nor progress, after which the model has left the loop.
const STEPS_TO_END: StepNumber = 3;

/// The report that files `finding` under the loop that began at step `since`.
pub fn describe(request: &JudgedRequest, finding: &Finding, since: StepNumber) -> Report {
    let (outline, caller) = (&request.fold().outline, &request.caller);
    let timeline = request.fold().timeline.steps().map(|step| TimelineStep {
        step: step.number,
        fingerprint: step.fingerprint,
        tool: step.tool.as_deref().map(str::to_owned),
        progress: step.progress,
        reason: step.reason.as_deref().map(str::to_owned),
        action: step.rung.max((step.number == outline.steps).then_some(finding.rung)),
    });
    Report {
        conversation: conversation(request, finding),
        session: caller.identity.session_in_report(finding),
        credential: caller.identity.scope,
        origin: origin(request.owner(), &request.exchange.head.headers),
        api: request.api,
        model: request.envelope.model.clone(),
        policy: request.policy().name.clone(),
        mode: request.policy().settings.mode,
        detector: finding.detector.clone(),
        tool: finding.tool.clone(),
        reason: finding.reason.clone(),
        excerpt: excerpt(request),
        rung: finding.rung,
        since,
        step: outline.steps,
        history: outline.position,
        timeline: timeline.collect(),
    }
}

/// Until its first reply a conversation has no id of its own, and unrelated ones would share an incident. Those that
/// their session's state turns away share one, or a script that keeps starting them would flood the list.
fn conversation(request: &JudgedRequest, finding: &Finding) -> ConversationId {
    if request.fold().outline.steps > 0 {
        return request.caller.conversation;
    }
    let is_about_session = finding.detector == RECURRENCE || is_session_halt(&finding.detector, &finding.reason);
    if is_about_session && let Some(job) = &request.caller.identity.job {
        return ConversationId(job.id);
    }
    ConversationId(request.shared().instance.and(request.exchange.began.as_nanos().to_le_bytes()))
}

fn origin(owner: Option<&str>, headers: &HeaderMap) -> Origin {
    let header = |name: &str| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
    Origin {
        owner: owner.map(str::to_owned),
        user_agent: header("user-agent"),
        request_id: REQUEST_ID_HEADERS.into_iter().find_map(header),
        // W3C Trace Context: a version, the trace's id, the parent's id and flags.
        trace_id: header("traceparent").and_then(|parent| parent.split('-').nth(1).map(str::to_owned)),
    }
}

/// The start of the repeated call, if the operator wants it kept and the history shows a loop now.
fn excerpt(request: &JudgedRequest) -> Option<String> {
    let (fold, is_wanted) = (request.fold(), request.exchange.snapshot.settings.incidents.excerpts);
    let calls = &fold.splices.last_calls;
    (is_wanted && fold.ladder.finding().is_some() && !calls.is_empty()).then(|| calls.to_string())
}

/// Adds a reply to what the loop of `finding`, which began at step `since`, has used.
pub fn charge(request: &JudgedRequest, finding: &Finding, since: StepNumber, charge: &Charge) {
    let cost = (!charge.is_unpriced).then(|| f64::from(charge.cost));
    let (shared, verdict) = (request.shared(), request.judgement.verdict.as_ref());
    // Only observe mode asks the model in spite of a halt.
    let is_past_halt = verdict.is_some_and(|verdict| verdict.finding.rung == Rung::Halt);
    let avoidable_cost = if is_past_halt { cost } else { None };
    if let Some(dollars) = avoidable_cost {
        shared.metrics.avoidable_cost(request.owner(), dollars);
    }
    let spend = Spend { tokens: Some(charge.usage.tokens()), cost, avoidable_cost, estimated: charge.is_estimate };
    shared.store.charge(Incident::id_of(conversation(request, finding), since), spend);
}

/// Tells the latest loop's incident of a request that has no verdict, and shows no recovery either.
pub fn went_on(request: &JudgedRequest) {
    let (outline, Some(latest)) = (&request.fold().outline, request.fold().ladder.latest()) else { return };
    let has_moved_on = outline.steps > latest.until || outline.turn_began == outline.steps;
    if has_moved_on && !request.judgement.is_side_call() {
        let has_ended = latest.progress_at.is_none() && outline.steps >= latest.until + STEPS_TO_END;
        close(request, latest.since, if has_ended { Aftermath::GaveUp } else { Aftermath::WentOn });
    }
}

/// Tells it that the model has finished its turn, if that was without progress.
pub fn finished(request: &JudgedRequest) {
    if let Some(latest) = request.fold().ladder.latest().filter(|latest| latest.progress_at.is_none()) {
        close(request, latest.since, Aftermath::GaveUp);
    }
}

/// True if this makes the loop that began at `since` a recovered one.
pub fn close(request: &JudgedRequest, since: StepNumber, after: Aftermath) -> bool {
    let id = Incident::id_of(request.caller.conversation, since);
    request.shared().store.close(id, request.fold().outline.steps, after)
}
