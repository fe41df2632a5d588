//! Weighs what a request does not show: elapsed time, tokens, and the histories that came before a reset.

use super::case::Case;
use super::worker::Shared;
use crate::conversation::Fingerprint;
use crate::detect::{Finding, Recurrence, Rung, Sighting, Style};
use crate::policy::{Facts, Fold, Mark, MarkKind, Policy, Verdict};

/// What one agent has done across resets of its history.
#[derive(Default)]
pub struct Lineage {
    recurrence: Recurrence,
    /// The text that its first history opened with.
    first_opening: Option<Fingerprint>,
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
    let (fold, settings) = (&*case.fold, &case.policy.settings.detectors.recurrence);
    let latest = fold.trail.steps().next_back().filter(|_| settings.enabled)?;
    case.shared().lineages.with(case.identity.lineage(fold.opening), |lineage| {
        // With no session to go by, a history that opens like the first is another run of the task, not a reset.
        let rerun = case.identity.session.is_none()
            && *lineage.first_opening.get_or_insert(fold.opening.text) == fold.opening.text;
        if (rerun && fold.steps == 1) || fold.turn_began == fold.steps || fold.style == Some(Style::Finished) {
            lineage.recurrence = Recurrence::default();
        }
        let seen = Sighting { history: case.conversation, number: latest.number, step: latest.fingerprint };
        Some((lineage.recurrence.observe(seen, settings)?, lineage.recurrence.is_first_to_count()))
    })
}
