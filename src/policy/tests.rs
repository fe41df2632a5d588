//! Tests of the fold as a whole, and of the rules that take the time as an argument.

use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::{Activity, Changes, Detail, Fold, Folded, Mark, MarkKind, Notes, Policy, Rules, Verdict, replay};
use crate::detect::Rung;
use crate::wire::{Api, Head, Recorded, Request};

const MINUTE: Duration = Duration::from_mins(1);

fn policy(settings: Value) -> Policy {
    Policy::new("test", serde_json::from_value(settings).unwrap(), &[]).unwrap()
}

fn user(text: &str) -> Vec<Value> {
    vec![json!({"role": "user", "content": text})]
}

fn said(text: &str) -> Vec<Value> {
    vec![json!({"role": "assistant", "content": text})]
}

fn ran(command: &str, output: &str) -> Vec<Value> {
    let function = json!({"name": "bash", "arguments": json!({"command": command}).to_string()});
    vec![
        json!({"role": "assistant", "tool_calls": [{"id": "c", "function": function}]}),
        json!({"role": "tool", "tool_call_id": "c", "content": output}),
    ]
}

fn body(pieces: &[Vec<Value>]) -> Vec<u8> {
    json!({"messages": pieces.concat(), "model": "m"}).to_string().into_bytes()
}

fn repeated(piece: Vec<Value>, times: usize) -> Vec<Vec<Value>> {
    [vec![user("Fix the build.")], vec![piece; times]].concat()
}

fn request(body: &[u8], known: usize) -> Request<'_> {
    Head::read(Api::Chat, "/", body).unwrap().finish(known).unwrap()
}

fn fold(pieces: &[Vec<Value>], policy: &Policy, marks: &[Mark]) -> Arc<Fold> {
    Folded::onto(Fold::default(), &request(&body(pieces), 0), Rules { policy, marks }).fold
}

fn rung(fold: &Fold, policy: &Policy) -> Option<Rung> {
    Verdict::of(fold, policy).map(|verdict| verdict.finding.rung)
}

/// A conversation from so few pieces that it loops, halts and is released often.
fn conversation() -> impl Strategy<Value = Vec<Vec<Value>>> {
    let piece = prop_oneof![
        12 => Just(ran("make", "error: no rule")),
        2 => Just(ran("ls", "Makefile.in")),
        1 => (0..99).prop_map(|n| ran(&format!("cat {n}"), &format!("contents {n}"))),
        1 => (0..3_usize).prop_map(|n| user(["Go on.", "I fixed it.", "<system-reminder>Hm.</system-reminder>"][n])),
        1 => (0..3_usize).prop_map(|n| said(["I am done with all of it now.", "[loopfuse] Halted: a loop.", ""][n])),
    ];
    prop::collection::vec(piece, 1..30).prop_map(|pieces| [vec![user("Fix the build.")], pieces].concat())
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn warm_and_cold_folds_are_equal(pieces in conversation()) {
        let policy = policy(json!({}));
        let rules = Rules { policy: &policy, marks: &[] };
        let whole = |fold: &Fold| (serde_json::to_value(fold).unwrap(), fold.notes.clone(), Verdict::of(fold, &policy));
        let mut boundaries = Vec::new();
        for length in 1..=pieces.len() {
            let body = body(&pieces[..length]);
            let cold = Folded::onto(Fold::default(), &request(&body, 0), rules);
            for from in &boundaries {
                let from: &super::Boundary = from;
                if let Some(warm) = Folded::resume(from, &request(&body, from.offset), rules) {
                    prop_assert_eq!(whole(&warm.fold), whole(&cold.fold));
                }
            }
            boundaries = cold.boundaries;
        }
    }

    #[test]
    fn note_once_given_stays_as_it_is(pieces in conversation()) {
        let policy = policy(json!({}));
        let mut given = Vec::new();
        for length in 1..=pieces.len() {
            let notes = fold(&pieces[..length], &policy, &[]).notes.clone();
            prop_assert!(notes.starts_with(&given), "{:?} then {:?}", given, notes);
            given = notes;
        }
    }

    #[test]
    fn replay_halts_where_the_first_request_is_halted(steps in prop::collection::vec(0..5_usize, 1..25)) {
        let policy = policy(json!({}));
        let pieces: Vec<_> = [user("Go.")].into_iter().chain(steps.iter().map(|n| ran(["make", "ls"][n / 4], "error"))).collect();
        let first = |wanted: Rung| (1..).zip(2..=pieces.len()).find(|(_, n)| rung(&fold(&pieces[..*n], &policy, &[]), &policy) >= Some(wanted));
        let replayed = replay(&Recorded { id: None, request: request(&body(&pieces), 0), halt: None }, &policy, Detail::Verdicts);
        prop_assert_eq!(replayed.first_warning, first(Rung::Warn).map(|(step, _)| step));
        prop_assert_eq!(replayed.halt, first(Rung::Halt).map(|(step, _)| step));
    }
}

#[test]
fn notice_that_comes_back_is_no_evidence() {
    let policy = policy(json!({}));
    let mut noticed = repeated(ran("make", "error"), 4);
    noticed[4][0]["content"] = json!("[loopfuse] Possible loop: something.");
    let plain = fold(&repeated(ran("make", "error"), 4), &policy, &[]);
    assert_eq!(fold(&noticed, &policy, &[]).history, plain.history);
}

#[test]
fn notes_say_what_repeated_and_what_the_task_was_but_quote_no_output() {
    let policy = policy(json!({}));
    let pieces = repeated(ran("make", "SECRET output"), 5);
    let fold = fold(&pieces, &policy, &[]);
    let changes = Changes { notes: Notes::All, odds: 0, drop_thinking: false };
    let rewritten = changes.apply(&request(&body(&pieces), 0), "/", &fold, &policy).body.unwrap();
    let messages = serde_json::from_slice::<Value>(&rewritten).unwrap()["messages"].clone();
    insta::assert_snapshot!(format!(
        "{}\n---\n{}",
        messages[6]["content"].as_str().unwrap(),
        messages[10]["content"].as_str().unwrap()
    ));
    assert!(fold.notes.iter().all(|note| !note.text.contains("SECRET")));
}

#[test]
fn stored_form_holds_no_text_and_goes_on_alike() {
    let policy = policy(json!({}));
    let pieces = [vec![user("MARKER task")], vec![ran("MARKER command", "MARKER output"); 4]].concat();
    let stored = serde_json::to_string(&*fold(&pieces, &policy, &[])).unwrap();
    assert!(!stored.contains("MARKER"), "{stored}");
    let more = body(&pieces[4..]);
    let resumed =
        Folded::onto(serde_json::from_str(&stored).unwrap(), &request(&more, 0), Rules { policy: &policy, marks: &[] });
    assert_eq!(rung(&resumed.fold, &policy), Some(Rung::Redirect));
}

#[test]
fn operators_release_lifts_a_latch_and_starts_the_step_budget_again() {
    let policy = policy(json!({"budget": {"steps": 3}}));
    let pieces: Vec<_> =
        [user("Go.")].into_iter().chain((0..6).map(|n| ran(&format!("cat {n}"), &format!("text {n}")))).collect();
    let at = fold(&pieces[..4], &policy, &[]).history;
    let halt = MarkKind::Halt { detector: "budget".into(), reason: String::new() };
    let marks = [halt, MarkKind::Release].map(|kind| Mark { at, kind });
    let rungs = [4, 6, 7].map(|length| rung(&fold(&pieces[..length], &policy, &marks), &policy));
    assert_eq!(rungs, [None, None, Some(Rung::Halt)]);
}

#[test]
fn unchanged_poll_is_halted_after_thirty_minutes() {
    let policy = policy(json!({}));
    let waiting = fold(&repeated(ran("sleep 60; kubectl get job build", "Running"), 25), &policy, &[]);
    assert_eq!(rung(&waiting, &policy), Some(Rung::Warn));
    let mut activity = Activity::default();
    let overrun =
        [5, 34, 35].map(|minutes| activity.overrun(MINUTE * minutes, &waiting, &policy).map(|v| v.finding.rung));
    assert_eq!(overrun, [None, None, Some(Rung::Halt)]);
}

#[test]
fn time_budget_runs_from_the_first_request() {
    let policy = policy(json!({"budget": {"time": "1h"}}));
    let fold = fold(&repeated(ran("ls", "a"), 1), &policy, &[]);
    let mut activity = Activity::default();
    activity.replied(MINUTE * 10, MINUTE * 12, 1, &[]);
    assert_eq!(activity.overrun(MINUTE * 69, &fold, &policy), None);
    let reason = activity.overrun(MINUTE * 70, &fold, &policy).unwrap().finding.reason;
    assert_eq!(reason, "The conversation has used its budget of 1h.");
}

#[test]
fn burst_counts_only_calls_within_its_span_and_no_retries() {
    let policy = policy(json!({"burst": {"enabled": true}}));
    let fold = fold(&repeated(ran("ls", "a"), 2), &policy, &[]);
    let (call, at) = (crate::conversation::Fingerprint(7), Duration::from_secs);
    let mut activity = Activity::default();
    activity.replied(at(0), at(0), 1, &[call]);
    activity.replied(at(1), at(1), 1, &[call]);
    assert_eq!(activity.bursting(at(2), &fold, &policy).calls, []);
    activity.replied(at(10), at(10), 2, &[call]);
    assert_eq!(activity.bursting(at(30), &fold, &policy).calls, [call]);
    assert_eq!(activity.bursting(at(31), &fold, &policy).calls, []);
}

#[test]
fn repeated_turn_is_scheduled_only_after_an_idle_gap() {
    let policy = policy(json!({}));
    let fold = fold(&repeated([said("Nothing new has come in."), user("Check again.")].concat(), 2), &policy, &[]);
    assert!(fold.repeats_turn());
    let mut activity = Activity::default();
    activity.replied(Duration::ZERO, MINUTE, 2, &[]);
    let scheduled = [19, 20].map(|gap| activity.newly_scheduled(MINUTE + Duration::from_secs(gap), &fold, &policy));
    assert_eq!(scheduled, [false, true]);
}

#[test]
fn setting_that_cannot_work_is_named() {
    let settings = serde_json::from_value(json!({"burst": {"calls": 1}})).unwrap();
    assert_eq!(Policy::new("test", settings, &[]).unwrap_err(), "burst.calls: must be between 2 and 64");
}

#[test]
fn words_last_said_before_the_loop_release_it_once() {
    let policy = policy(json!({}));
    let (make, halt) = (ran("make", "error: no rule"), said("[loopfuse] Halted: a loop."));
    let before = vec![user("Fix the build."), said("Shall I go on?"), user("continue")];
    let released = [before, vec![make.clone(); 8], vec![halt.clone(), user("continue")]].concat();
    assert_eq!(rung(&fold(&released, &policy, &[]), &policy), None);
    let again = [released, vec![make, halt, user("continue")]].concat();
    assert_eq!(rung(&fold(&again, &policy, &[]), &policy), Some(Rung::Halt));
}
