//! Tells `loopfuse run` of each halt.

use crate::config::Clients;
use crate::policy::{Verdict, is_session_halt};
use crate::proxy::request::JudgedRequest;
use crate::store::GivenHalt;

/// Adds `halt` to those of the run, if this proxy serves one.
pub fn tell(request: &JudgedRequest, halt: &Verdict) {
    let finding = &halt.finding;
    let is_of_run = is_session_halt(&finding.detector, &finding.reason);
    if !request.exchange.snapshot.settings.clients.is_one_run || (halt.was_given && !is_of_run) {
        return;
    }
    let given = GivenHalt {
        detector: finding.detector.clone(),
        reason: finding.reason.clone(),
        calls: if halt.is_loop() { request.last_tried() } else { None },
        is_sub_agent: request.caller.identity.is_sub_agent,
        resume: Clients::resume_command(&request.exchange.head.headers),
    };
    request.shared().store.run_halts.add(given, is_of_run);
}
