//! The verdict, in virtual time.

use super::*;
use crate::conversation::Fingerprint;
use crate::detect::{Cause, Finding};
use crate::policy::{Order, Purpose};
use crate::policy::{Spending, Used};

/// The detector and rung of a verdict.
fn said_by(verdict: Option<Verdict>) -> Option<(String, Rung)> {
    verdict.map(|verdict| (verdict.finding.cause.name().to_owned(), verdict.finding.rung))
}

fn at(now: Duration, fold: &Fold, activity: &mut Activity, policy: &Policy) -> Option<Verdict> {
    let now = now.into();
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
fn each_limit_warns_at_four_fifths_and_halts_when_it_is_reached() {
    let limits = [
        (json!({"steps": 10}), "10 steps"),
        (json!({"tokens": 1000}), "1000 tokens"),
        (json!({"cost": 0.1}), "$0.10"),
        (json!({"time": "10m"}), "10m"),
        (json!({"conversations": 9}), "9 conversations"),
    ];
    for (limit, spelt) in limits {
        let (policy, activity) = (policy(json!({"session_budget": limit})), Activity::default());
        let fold = fold(&repeated(ran("ls", "a"), 1), &policy, &[]);
        let verdicts = [7, 8, 9, 10].map(|tenths: u32| {
            let cost = (f64::from(tenths) / 100.0).into();
            let tokens = u64::from(tenths) * 100;
            let used =
                Used { steps: tenths, tokens, cost, time: MINUTE * tenths, conversations: tenths, ..Used::default() };
            let spending = Spending { session: Some(used), may_warn: tenths != 9, ..Spending::default() };
            decide(Situation { spending, ..Situation::of(&fold, &activity) }, &policy).map(|verdict| verdict.finding)
        });
        let [None, Some(warning), None, Some(halt)] = verdicts else { panic!("{spelt}: {verdicts:?}") };
        assert_eq!((warning.rung, halt.rung), (Rung::Warn, Rung::Halt));
        let spent = "It has spent $0.10 and 1000 tokens on 10 steps in 10m.";
        assert_eq!(halt.reason, format!("The session has used its budget of {spelt}. {spent}"));
    }
}

#[test]
fn an_order_comes_first_then_a_budget_then_a_side_call_then_the_graver_finding() {
    let (policy, activity) = (policy(json!({"budget": {"steps": 4}})), Activity::default());
    let [warned, spent] = [3, 4].map(|steps| fold(&repeated(ran("make", "error"), steps), &policy, &[]));
    let recurrence = |rung| Finding::new(Cause::Recurrence, rung, 1, String::new());
    let (warning, halt) = (recurrence(Rung::Warn), recurrence(Rung::Halt));
    let side_call = Situation { purpose: Purpose::SideCall, ..Situation::of(&spent, &activity) };
    let cases = [
        (Situation { order: Order::Halt, ..side_call }, Some(("operator", Rung::Halt))),
        (side_call, Some(("budget", Rung::Halt))),
        (Situation { purpose: Purpose::SideCall, ..Situation::of(&warned, &activity) }, None),
        (Situation { recurrence: Some(&halt), ..Situation::of(&spent, &activity) }, Some(("budget", Rung::Halt))),
        (Situation { recurrence: Some(&halt), ..Situation::of(&warned, &activity) }, Some(("recurrence", Rung::Halt))),
        (Situation { recurrence: Some(&warning), ..Situation::of(&warned, &activity) }, Some(("repeat", Rung::Warn))),
    ];
    for (situation, expected) in cases {
        assert_eq!(said_by(decide(situation, &policy)), expected.map(|(detector, rung)| (detector.to_owned(), rung)));
    }
}

#[test]
fn a_loops_note_comes_before_the_one_to_wrap_up() {
    let (policy, activity) = (policy(json!({"budget": {"steps": 7}})), Activity::default());
    let redirected = fold(&repeated(ran("make", "error"), 6), &policy, &[]);
    let spending = Spending { may_warn: true, ..Spending::default() };
    let verdict = decide(Situation { spending, ..Situation::of(&redirected, &activity) }, &policy);
    assert_eq!(said_by(verdict), Some(("repeat".to_owned(), Rung::Redirect)));
}

#[test]
fn burst_counts_only_calls_within_its_span_and_no_retries() {
    let policy = policy(json!({"burst": {"enabled": true}}));
    let fold = fold(&repeated(ran("ls", "a"), 2), &policy, &[]);
    let (call, at) = (Fingerprint(7), |seconds| Duration::from_secs(seconds).into());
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
    activity.replied(MINUTE.into(), 2);
    let scheduled =
        [19, 20].map(|gap| activity.newly_scheduled((MINUTE + Duration::from_secs(gap)).into(), &fold, &policy));
    assert_eq!(scheduled, [false, true]);
}
