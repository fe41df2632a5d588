//! The record phase: tells the engine of a halt or a reply, and saves the checkpoint.

use crate::conversation::Call;
use crate::detect::Rung;
use crate::policy::Verdict;
use crate::proxy::request::{JudgedRequest, record_halt};
use crate::steer::GateResult;
use crate::store::{Checkpoint, CheckpointStatus, CheckpointSummary};
use crate::telemetry::{self, Outcome, Timestamp, Write, clip_name};
use crate::wire::RecordedHalt;

/// Records a halt that is being given to the client.
pub fn halt(request: &mut JudgedRequest, halt: &Verdict) {
    record_halt(&mut request.exchange, &request.call, halt);
    if !halt.was_given {
        checkpoint(request, &[], Some(halt));
    }
}

/// Records the reply that the client gets. Its end must not leave before this is done, so that its chain goes on.
pub async fn reply(request: &mut JudgedRequest, passed: &GateResult, was_charged: bool) {
    let must_be_shared = request.call.replied(passed, was_charged, request.body.sizes(0), telemetry::now());
    if let Some(reply) = passed.reading.reply.as_ref().filter(|_| !request.call.judgement.is_side_call()) {
        checkpoint(request, &reply.raw.calls, request.call.judgement.verdict.as_ref());
    }
    if must_be_shared {
        request.exchange.worker.shared.store.shared().await;
    }
    if passed.is_cut() {
        request.exchange.ends_as(Outcome::Cut);
    }
    delivered(request);
}

/// Records that the client has all of the reply.
pub fn delivered(request: &mut JudgedRequest) {
    request.exchange.ends_as(match request.call.judgement.action().map(|finding| finding.rung) {
        None => Outcome::Ok,
        Some(Rung::Warn) => Outcome::Warned,
        Some(Rung::Redirect | Rung::Halt) => Outcome::Redirected,
    });
}

fn checkpoint(request: &JudgedRequest, pending: &[Call<'static>], verdict: Option<&Verdict>) {
    let Some(checkpoints) = request.shared().store.checkpoints() else { return };
    if !request.body.is_kept() {
        return request.shared().metrics.checkpoint(Write::Dropped);
    }
    let (call, target, finding) = (&request.call, request.exchange.target(), verdict.map(|verdict| &verdict.finding));
    let summary = CheckpointSummary {
        session: call.who.session.as_deref().map(|name| clip_name(name).to_owned()),
        api: call.api,
        step: call.fold().outline.steps,
        saved_at: Timestamp::now(),
        path: target.split_once('?').map_or(target, |(path, _)| path).to_owned(),
        pending_calls: pending.to_vec(),
        status: match finding.map(|finding| finding.rung) {
            None => CheckpointStatus::Running,
            Some(Rung::Warn) => CheckpointStatus::Warned,
            Some(Rung::Redirect) => CheckpointStatus::Redirected,
            Some(Rung::Halt) => CheckpointStatus::Halted,
        },
        halt: finding.filter(|finding| finding.rung == Rung::Halt).map(|finding| RecordedHalt {
            detector: Some(finding.cause.name().to_owned()),
            reason: Some(finding.reason.clone()),
        }),
        loop_since: verdict.map(|verdict| verdict.since),
    };
    checkpoints.save(Checkpoint { id: call.conversation, summary, request: request.body.plain.clone() });
}
