//! Decides how long a judged request stays in memory.
//!
//! After the verdict it is needed only to ask again, for a checkpoint and by the guards. So as memory fills up it is
//! freed earlier: first when its reply begins to flow, then as soon as it is sent.

use std::sync::Arc;

use super::allowance::Level;
use super::case::Case;
use super::link;

/// Decides whether the request is kept once it is sent. One that `is_steered` has the first claim on the room.
pub async fn before_sending(case: &mut Case, is_steered: bool) {
    let memory = &case.shared().request_memory;
    let level = if is_steered || wants_checkpoint(case) { Level::ThreeQuarters } else { Level::Half };
    if memory.is_above(level) {
        memory.warn("requests are still judged, but some cannot be asked again or saved as checkpoints");
        case.shared().metrics.request_not_kept();
        case.body.keep_only_until_sent();
    }
    // A guard cannot wait for another thread, so a large request is made ready for it now.
    if !case.body.is_kept() || case.body.is_large() {
        prepare_guard(case).await;
    }
}

/// Frees a request that is not kept. The attempt that is being sent has its own reference.
pub fn after_sending(case: &mut Case) {
    if !case.body.is_kept() {
        free(case);
    }
}

/// Makes room for requests that may still be asked again, now that this one cannot be.
pub async fn once_flowing(case: &mut Case) {
    if case.shared().request_memory.is_above(Level::Quarter) && !wants_checkpoint(case) {
        prepare_guard(case).await;
        free(case);
    }
}

fn wants_checkpoint(case: &Case) -> bool {
    case.shared().store.checkpoints().is_some()
}

async fn prepare_guard(case: &mut Case) {
    if case.envelope.stream && case.policy.settings.guards.runaway.enabled {
        case.body.find_passages(&case.exchange.shared().reply_memory).await;
    }
}

fn free(case: &mut Case) {
    case.body.free();
    // Only a link would go on from this state.
    if !link::is_due(case) {
        case.fold = Arc::new(case.fold.without_detectors());
    }
}
