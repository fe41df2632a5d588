//! The verdict, in virtual time.

use super::*;
use crate::conversation::Fingerprint;
use crate::detect::Finding;
use crate::policy::{Order, Purpose};

/// The detector and rung of a verdict.
fn said_by(verdict: Option<Verdict>) -> Option<(String, Rung)> {
    verdict.map(|verdict| (verdict.finding.detector, verdict.finding.rung))
}

fn at(now: Duration, fold: &Fold, activity: &mut Activity, policy: &Policy) -> Option<Verdict> {
    activity.requested(now, fold);
    decide(Situation { now, ..Situation::of(fold, activity) }, policy)
}

#[test]
fn unchanged_poll_is_halted_after_thirty_minutes() {
    let policy = policy(json!({}));
    let waiting = fold(&repeated(ran("sleep 60; kubectl get job build", "Running"), 25), &policy, &[]);
    let mut activity = Activity::default();
    let rungs = [5, 34, 35].map(|minutes| at(MINUTE * minutes, &waiting, &mut activity, &policy).unwrap().finding.rung);
    assert_eq!(rungs, [Rung::Warn, Rung::Warn, Rung::Halt]);
}

#[test]
fn time_budget_runs_from_the_first_request_and_again_from_each_release() {
    let policy = policy(json!({"budget": {"time": "1h"}}));
    let pieces = repeated(ran("ls", "a"), 1);
    let mut activity = Activity::default();
    activity.replied(MINUTE * 10, MINUTE * 12, 1);
    let mut events = Vec::new();
    for start in [10, 70, 130] {
        let fold = fold(&pieces, &policy, &events);
        assert_eq!(
            [start, start + 59].map(|minutes| at(MINUTE * minutes, &fold, &mut activity, &policy)),
            [None, None]
        );
        let halt = at(MINUTE * (start + 60), &fold, &mut activity, &policy).unwrap();
        assert_eq!(halt.finding.reason, "The conversation has used its budget of 1h.");
        events.push(StoredEvent::release(fold.outline.position, &events));
    }
}

#[test]
fn run_that_matches_another_reply_for_reply_does_not_get_its_time() {
    let policy = policy(json!({"budget": {"time": "5m"}}));
    let fold = fold(&repeated(ran("ls", "a"), 1), &policy, &[]);
    let began_at = |minutes| {
        let mut activity = Activity::default();
        activity.replied(MINUTE * minutes, MINUTE * 5, 1);
        activity
    };
    let verdict = |own: Activity, earlier, now| {
        let mut activity = own;
        activity.continue_from(earlier, MINUTE * now);
        at(MINUTE * now, &fold, &mut activity, &policy).is_some()
    };
    assert!(verdict(Activity::default(), began_at(0), 6));
    assert!(!verdict(began_at(4), began_at(0), 6), "a younger run has been here");
    assert!(!verdict(Activity::default(), began_at(0), 15), "the earlier run went silent");
}

#[test]
fn an_order_comes_first_then_a_side_call_then_a_budget_then_the_graver_finding() {
    let (policy, activity) = (policy(json!({"budget": {"steps": 4}})), Activity::default());
    let [warned, spent] = [3, 4].map(|steps| fold(&repeated(ran("make", "error"), steps), &policy, &[]));
    let recurrence = |rung| Finding::new("recurrence", rung, 1, String::new());
    let (warning, halt) = (recurrence(Rung::Warn), recurrence(Rung::Halt));
    let side_call = Situation { purpose: Purpose::SideCall, ..Situation::of(&spent, &activity) };
    let cases = [
        (Situation { order: Order::Halt, ..side_call }, Some(("operator", Rung::Halt))),
        (side_call, None),
        (Situation { recurrence: Some(&halt), ..Situation::of(&spent, &activity) }, Some(("budget", Rung::Halt))),
        (Situation { recurrence: Some(&halt), ..Situation::of(&warned, &activity) }, Some(("recurrence", Rung::Halt))),
        (Situation { recurrence: Some(&warning), ..Situation::of(&warned, &activity) }, Some(("repeat", Rung::Warn))),
    ];
    for (situation, expected) in cases {
        assert_eq!(said_by(decide(situation, &policy)), expected.map(|(detector, rung)| (detector.to_owned(), rung)));
    }
}

#[test]
fn burst_counts_only_calls_within_its_span_and_no_retries() {
    let policy = policy(json!({"burst": {"enabled": true}}));
    let fold = fold(&repeated(ran("ls", "a"), 2), &policy, &[]);
    let (call, at) = (Fingerprint(7), Duration::from_secs);
    let mut recent = Activity::default().recent_calls;
    recent.replied(at(0), 1, &[call]);
    recent.replied(at(1), 1, &[call]);
    assert_eq!(recent.bursting(at(2), &fold, &policy).calls, []);
    recent.replied(at(10), 2, &[call]);
    assert_eq!(recent.bursting(at(30), &fold, &policy).calls, [call]);
    assert_eq!(recent.bursting(at(31), &fold, &policy).calls, []);
}

#[test]
fn repeated_turn_is_scheduled_only_after_an_idle_gap() {
    let policy = policy(json!({}));
    let fold = fold(&repeated([said("Nothing new has come in."), user("Check again.")].concat(), 2), &policy, &[]);
    assert!(fold.repeats_turn());
    let mut activity = Activity::default();
    activity.replied(Duration::ZERO, MINUTE, 2);
    let scheduled = [19, 20].map(|gap| activity.newly_scheduled(MINUTE + Duration::from_secs(gap), &fold, &policy));
    assert_eq!(scheduled, [false, true]);
}
