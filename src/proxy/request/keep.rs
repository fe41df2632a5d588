//! Decides how long a judged request stays in memory.
//!
//! After the verdict it is needed only to ask again, for a checkpoint and by the guards. So as memory fills up it is
//! freed earlier: first when its reply begins to flow, then as soon as it is sent.
//!
//! Five eighths of `limits.buffered_bytes` are for requests, and the rest for replies. Once the requests' part is a
//! quarter full, a request is freed when its reply begins. At half, a healthy one is freed when it is sent. At three
//! quarters, so is one with notes or a checkpoint: no reply is withheld then, and a loop is halted by its count.

use std::sync::Arc;

use super::judged::JudgedRequest;
use crate::proxy::exchange::Level;

/// Decides whether the request is kept once it is sent. One that `is_steered` has the first claim on the room.
pub async fn before_sending(request: &mut JudgedRequest, is_steered: bool) {
    let memory = &request.shared().request_memory;
    let level = if is_steered || wants_checkpoint(request) { Level::ThreeQuarters } else { Level::Half };
    if memory.is_above(level) {
        memory.warn("requests are still judged, but some cannot be asked again or saved as checkpoints");
        request.shared().metrics.not_kept.inc();
        request.body.keep_only_until_sent();
    }
    // A guard cannot wait for another thread, so a large request is made ready for it now.
    if !request.body.is_kept() || request.body.is_large() {
        prepare_guard(request).await;
    }
}

/// Frees a request that is not kept. The attempt that is being sent has its own reference.
pub fn after_sending(request: &mut JudgedRequest) {
    if !request.body.is_kept() {
        free(request);
    }
}

/// Makes room for requests that may still be asked again, now that this one cannot be.
pub async fn once_flowing(request: &mut JudgedRequest) {
    if request.shared().request_memory.is_above(Level::Quarter) && !wants_checkpoint(request) {
        prepare_guard(request).await;
        free(request);
    }
}

fn wants_checkpoint(request: &JudgedRequest) -> bool {
    request.shared().store.checkpoints().is_some()
}

async fn prepare_guard(request: &mut JudgedRequest) {
    if request.call.envelope.is_stream() && request.call.policy().settings.guards.runaway.enabled {
        request.body.find_passages(&request.exchange.shared().reply_memory).await;
    }
}

fn free(request: &mut JudgedRequest) {
    request.body.free();
    // Only a chain would go on from this state.
    if !request.call.envelope.may_be_continued() {
        request.call.judgement.fold = Arc::new(request.call.judgement.fold.without_detectors());
    }
}
