//! Weighs what a request does not show: elapsed time, tokens, and the histories that came before a reset.

use std::time::Duration;

use super::case::Case;
use super::worker::Shared;
use crate::conversation::Fingerprint;
use crate::detect::{Finding, Recurrence, Rung, Sighting, Style};
use crate::policy::{Facts, Fold, Mark, MarkKind, Policy, Verdict};

/// A history that begins after so long a silence is a new run, as of a scheduled job. No compaction takes as long.
const NEW_RUN_AFTER: Duration = Duration::from_mins(10);

/// What one agent has done across resets of its history.
#[derive(Default)]
pub struct Lineage {
    recurrence: Recurrence,
    /// The text that its first history opened with.
    first_opening: Option<Fingerprint>,
    seen_at: Duration,
}

/// Marks a conversation whose repeated turn comes after an idle gap.
pub fn mark_if_scheduled(shared: &Shared, conversation: Fingerprint, fold: &Fold, policy: &Policy) {
    let now = shared.now();
    if fold.repeats_turn() && shared.activity.with(conversation, |seen| seen.newly_scheduled(now, fold, policy)) {
        shared.store.add_mark(conversation, Mark { at: fold.history, kind: MarkKind::Scheduled });
    }
}

/// Raises the verdict of `case` where time, tokens or recurrence call for more than its history does.
pub fn weigh(case: &mut Case) {
    let (now, fold, policy) = (case.shared().now(), &*case.fold, &*case.policy);
    let (overrun, bursting) = case.shared().activity.with(case.conversation, |seen| {
        (seen.overrun(now, fold, policy), policy.settings.burst.enabled.then(|| seen.bursting(now, fold, policy)))
    });
    case.bursting = bursting.unwrap_or_default();
    let rung = |verdict: &Option<Verdict>| verdict.as_ref().map(|verdict| verdict.finding.rung);
    if rung(&overrun) > rung(&case.verdict) {
        case.verdict = overrun;
    }
    if let Some((finding, first)) = recurrence(case).filter(|(finding, _)| Some(finding.rung) > rung(&case.verdict)) {
        if first && finding.rung == Rung::Warn {
            let facts =
                Facts { reason: &finding.reason, suggestion: case.policy.knowledge.suggestion(""), ..Facts::default() };
            case.add_note(case.policy.settings.wording.note(Rung::Warn, facts));
        }
        case.verdict = Some(Verdict::on(finding));
    }
}

/// The recurrence finding, and whether it is the first in this history.
fn recurrence(case: &Case) -> Option<(Finding, bool)> {
    let (fold, mut settings) = (&*case.fold, case.policy.settings.detectors.recurrence.clone());
    let latest = fold.trail.steps().next_back().filter(|_| settings.enabled)?;
    // A label is shared by all runs of a deployment, and different tasks may well begin alike.
    if case.identity.session.is_some() && !case.identity.names_run {
        settings.halt = settings.halt.saturating_mul(2);
    }
    case.shared().lineages.with(case.identity.lineage(fold.opening), |lineage| {
        // Unless the client names the run, a history that opens like the first is another run of the task, not a reset.
        let rerun =
            !case.identity.names_run && *lineage.first_opening.get_or_insert(fold.opening.text) == fold.opening.text;
        let rested = case.read_at.saturating_sub(std::mem::replace(&mut lineage.seen_at, case.read_at)) > NEW_RUN_AFTER;
        let new_run = fold.steps == 1 && (rerun || rested);
        if new_run || fold.turn_began == fold.steps || fold.style == Some(Style::Finished) {
            lineage.recurrence = Recurrence::default();
        }
        let seen = Sighting { history: case.conversation, number: latest.number, step: latest.fingerprint };
        Some((lineage.recurrence.observe(seen, &settings)?, lineage.recurrence.is_first_to_count()))
    })
}

/// Tells the recurrence detector of the `calls` in a reply.
pub fn replied(case: &Case, calls: &[Fingerprint]) {
    if !calls.is_empty() && case.fold.steps > 0 && case.policy.settings.detectors.recurrence.enabled {
        // Parallel calls have no order.
        let calls = Fingerprint(calls.iter().map(|call| call.0).fold(0, u64::wrapping_add));
        let lineage = case.identity.lineage(case.fold.opening);
        case.shared().lineages.with(lineage, |lineage| lineage.recurrence.replied(case.conversation, calls));
    }
}
