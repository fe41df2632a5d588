//! What a request and its reply tell the incident of their loop.

use http::HeaderMap;

use crate::conversation::{ConversationId, Fingerprint, StepNumber};
use crate::detect::{self, Finding, RECURRENCE, Rung};
use crate::policy::{BUDGET, Charge, OPERATOR, is_session_halt};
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
        session: caller.identity.session.clone(),
        parent_session: caller.identity.parent_session().map(str::to_owned),
        credential: caller.identity.scope,
        origin: origin(request.owner(), &request.exchange.head.headers),
        api: request.api,
        model: request.envelope.model.clone(),
        policy: request.policy().name.clone(),
        mode: request.policy().settings.mode,
        detector: finding.detector.clone(),
        tool: finding.tool.clone(),
        reason: finding.reason.clone(),
        excerpt: excerpt(request, finding),
        rung: finding.rung,
        since: first_step(request, finding, since),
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
    let is_about_session = [RECURRENCE, OPERATOR].contains(&finding.detector.as_str())
        || is_session_halt(&finding.detector, &finding.reason);
    if is_about_session && let Some(session) = &request.caller.identity.whole_session {
        return ConversationId(session.id);
    }
    ConversationId(request.shared().instance.and(request.exchange.began.as_nanos().to_le_bytes()))
}

/// A budget's warning and its halt belong together, and count from the conversation's start or its latest release.
fn first_step(request: &JudgedRequest, finding: &Finding, since: StepNumber) -> StepNumber {
    if finding.detector == BUDGET { request.fold().ladder.released_at() + 1 } else { since }
}

fn incident_id(request: &JudgedRequest, finding: &Finding, since: StepNumber) -> Fingerprint {
    Incident::id_of(conversation(request, finding), &finding.detector, first_step(request, finding, since))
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

/// The start of the repeated call, if the operator wants it kept and `finding` is about one.
fn excerpt(request: &JudgedRequest, finding: &Finding) -> Option<String> {
    let is_wanted = request.exchange.snapshot.settings.incidents.excerpts;
    let is_about_calls = match finding.detector.as_str() {
        BUDGET | OPERATOR => false,
        RECURRENCE => true,
        _ => request.fold().ladder.finding().is_some() || request.blocked_calls.is_some(),
    };
    if is_wanted && is_about_calls { request.last_tried() } else { None }
}

/// Adds a reply to what the loop of `finding`, which began at step `since`, has used.
pub fn charge(request: &JudgedRequest, finding: &Finding, since: StepNumber, charge: &Charge) {
    let cost = (!charge.is_unpriced).then(|| f64::from(charge.cost));
    let (shared, verdict) = (request.shared(), request.judgement.verdict.as_ref());
    // Only observe mode asks the model in spite of a halt.
    let is_past_halt = verdict.is_some_and(|verdict| verdict.finding.rung == Rung::Halt);
    // Work within a budget is no waste.
    if finding.detector == BUDGET && !is_past_halt {
        return;
    }
    let avoidable_cost = if is_past_halt { cost } else { None };
    if let Some(dollars) = avoidable_cost {
        shared.metrics.avoidable_cost(request.owner(), dollars);
    }
    let spend = Spend { tokens: Some(charge.usage.tokens()), cost, avoidable_cost, estimated: charge.is_estimate };
    shared.store.charge(incident_id(request, finding, since), spend);
}

/// Tells the latest loop's incident of a request that has no verdict, and shows no recovery either.
pub fn went_on(request: &JudgedRequest) {
    let (outline, Some(latest)) = (&request.fold().outline, request.fold().ladder.latest()) else { return };
    let has_moved_on = outline.steps > latest.until || outline.turn_began == outline.steps;
    if has_moved_on && !request.judgement.is_side_call() {
        let has_ended = latest.progress_at.is_none() && outline.steps >= latest.until + STEPS_TO_END;
        close(request, if has_ended { Aftermath::GaveUp } else { Aftermath::WentOn });
    }
}

/// Tells the conversation's incidents that the model has finished its turn, unless their loop ended in progress.
pub fn finished(request: &JudgedRequest) {
    let (fold, store) = (request.fold(), &request.shared().store);
    if fold.ladder.latest().is_some_and(|latest| latest.progress_at.is_none()) {
        close(request, Aftermath::GaveUp);
    }
    // The history shows neither of these.
    let of_budget = Incident::id_of(request.caller.conversation, BUDGET, fold.ladder.released_at() + 1);
    let recurrence = request.judgement.verdict.as_ref().filter(|verdict| verdict.finding.detector == RECURRENCE);
    let of_recurrence = recurrence.map(|verdict| incident_id(request, &verdict.finding, verdict.since));
    for id in of_recurrence.into_iter().chain([of_budget]) {
        store.close(id, fold.outline.steps, Aftermath::GaveUp);
    }
}

/// Tells the latest loop's incident what has come of it. True if this makes it a recovered one.
pub fn close(request: &JudgedRequest, after: Aftermath) -> bool {
    let (fold, store, conversation) = (request.fold(), &request.shared().store, request.caller.conversation);
    let Some(latest) = fold.ladder.latest() else { return false };
    // Of a halt that was only stored, the history does not show where its cause began.
    let is_stored = !detect::reads_history(&latest.finding.detector);
    let halted = if is_stored { store.halted_incident(conversation) } else { None };
    let id = halted.unwrap_or_else(|| Incident::id_of(conversation, &latest.finding.detector, latest.since));
    store.close(id, fold.outline.steps, after)
}
