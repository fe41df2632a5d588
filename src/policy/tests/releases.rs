//! Halts that stay, releases by a human or an operator, and recovery.

use super::*;
use crate::policy::verdict::Remedy;

fn make() -> Vec<Value> {
    ran("make", "error: no rule on worker-abc")
}

fn halt_message() -> Vec<Value> {
    said("[loopfuse] Halted: a loop.")
}

fn halt_event(detector: &str) -> EventKind {
    EventKind::Halt { cause: detector.to_owned().into(), reason: String::new() }
}

/// Types each message after a halt, to a model that only ever runs `make`, and gives a letter for each: `r` if it was
/// released, `b` if its calls stayed blocked, and `-` if it was refused. A halt `as_text` stays in the history.
fn typing(before: &[Vec<Value>], messages: &[&str], as_text: bool) -> String {
    let (policy, mut pieces) = (policy(json!({})), [before, &vec![make(); 8]].concat());
    let mut is_refused = false;
    let letter = |message: &&str| {
        pieces.extend((as_text && !is_refused).then(halt_message));
        pieces.push(user(message));
        let rung = rung(&fold(&pieces, &policy, &[]), &policy);
        is_refused = rung == Some(Rung::Halt);
        pieces.extend(rung.is_none().then(make));
        rung.map_or('r', |rung| if rung == Rung::Halt { '-' } else { 'b' })
    };
    messages.iter().map(letter).collect()
}

#[test]
fn words_that_were_sent_since_the_loop_began_never_release_it() {
    let asked_before = [user("Fix the build."), said("Shall I go on?"), user("continue")];
    for (before, as_text) in [&asked_before[..1], &asked_before].into_iter().flat_map(|it| [(it, true), (it, false)]) {
        assert_eq!(typing(before, &["continue", "continue", "continue", "continue", "Try clang."], as_text), "r---r");
    }
}

#[test]
fn after_three_releases_only_other_work_goes_on_and_that_three_times() {
    let messages = ["One.", "Two.", "Three.", "Four.", "Five.", "Six.", "Seven."];
    assert_eq!(typing(&[user("Fix the build.")], &messages, true), "rrrbbb-");
}

#[test]
fn each_halt_says_what_would_release_it() {
    let policy = policy(json!({"ladder": {"max_releases": 1}}));
    let remedy = |more: &[Vec<Value>]| {
        verdict(&fold(&[&repeated(make(), 8), more].concat(), &policy, &[]), &policy).unwrap().remedy
    };
    let once = [halt_message(), user("Go on."), make()];
    assert_eq!(remedy(&[]), Remedy::AnyMessage);
    assert_eq!(remedy(&once), Remedy::OtherWork);
    assert_eq!(
        remedy(&[&once[..], &[halt_message(), user("Again."), halt_message()]].concat()),
        Remedy::NewConversation
    );
    let policy = super::policy(json!({}));
    let refused = fold(&[&repeated(make(), 8), &once[..], &once[..2]].concat(), &policy, &[]);
    assert_eq!(verdict(&refused, &policy).unwrap().remedy, Remedy::NewWords);
}

#[test]
fn progress_gives_the_releases_back() {
    let policy = policy(json!({"ladder": {"max_releases": 1}}));
    let other_work =
        [halt_message(), user("Go on."), make(), halt_message(), user("Write docs."), ran("cat a", "text")];
    let pieces = [&repeated(make(), 8), &other_work[..], &vec![ran("lint", "error: no config"); 8]].concat();
    assert_eq!(verdict(&fold(&pieces, &policy, &[]), &policy).unwrap().remedy, Remedy::AnyMessage);
}

#[test]
fn detector_that_may_not_halt_does_not_halt_after_a_remark() {
    let policy = policy(json!({"detectors": {"repeat": {"max_rung": "redirect"}}}));
    let pieces = [repeated(make(), 5), vec![user("It is flaky, keep at it."), make()]].concat();
    assert_eq!(rung(&fold(&pieces, &policy, &[]), &policy), None);
}

#[test]
fn stored_halt_holds_until_its_grounds_are_gone() {
    let (pieces, default) = (repeated(make(), 5), policy(json!({})));
    let events = [fold(&pieces, &default, &[]).event(halt_event("repeat"))];
    assert_eq!(rung(&fold(&pieces, &default, &events), &default), Some(Rung::Halt));

    let mended = [&pieces[..5], &[ran("make", "Built.")]].concat();
    assert_eq!(rung(&fold(&mended, &default, &events), &default), None);
    let loosened = policy(json!({"detectors": {"repeat": {"halt": 16}}}));
    assert_eq!(rung(&fold(&pieces, &loosened, &events), &loosened), Some(Rung::Warn));
}

#[test]
fn release_outlasts_a_new_noise_pattern() {
    let pieces = repeated(make(), 8);
    let release = StoredEvent::release(fold(&pieces, &policy(json!({})), &[]).outline.position, &[]);
    let masking = policy(json!({"noise": {"patterns": ["worker-[a-z]+"]}}));
    assert_eq!(rung(&fold(&pieces, &masking, &[]), &masking), Some(Rung::Halt));
    assert_eq!(rung(&fold(&pieces, &masking, &[release]), &masking), None);
}

#[test]
fn each_release_at_one_step_lifts_the_halt_before_it_in_any_order_of_arrival() {
    let (policy, pieces, mut events) = (policy(json!({})), repeated(make(), 1), Vec::new());
    let is_halted = |events: &[StoredEvent]| {
        let reversed: Vec<_> = events.iter().rev().cloned().collect();
        [events, &reversed].map(|events| fold(&pieces, &policy, events).ladder.is_halted())
    };
    for _ in 0..3 {
        let fold = fold(&pieces, &policy, &events);
        events.push(fold.event(halt_event("burst")));
        assert_eq!(is_halted(&events), [true; 2]);
        events.push(StoredEvent::release(fold.outline.position, &events));
        assert_eq!(is_halted(&events), [false; 2]);
    }
}

#[test]
fn operators_release_starts_the_step_budget_again() {
    let policy = policy(json!({"budget": {"steps": 3}}));
    let pieces: Vec<_> =
        [user("Go.")].into_iter().chain((0..6).map(|n| ran(&format!("cat {n}"), &format!("text {n}")))).collect();
    let events = [StoredEvent::release(fold(&pieces[..4], &policy, &[]).outline.position, &[])];
    let rungs = [4, 6, 7].map(|length| rung(&fold(&pieces[..length], &policy, &events), &policy));
    assert_eq!(rungs, [None, None, Some(Rung::Halt)]);
}

#[test]
fn recovered_means_a_step_that_was_not_made_before_gained_something() {
    let policy = policy(json!({}));
    let recovers = |after: &[Vec<Value>]| {
        let pieces = [&repeated(make(), 3), after].concat();
        let folds = (5..=pieces.len()).map(|length| fold(&pieces[..length], &policy, &[]));
        folds.into_iter().any(|fold| fold.ladder.recovers_at(fold.outline.steps))
    };
    let next_round = [said("I cannot fix it."), user("continue"), make(), make()];
    assert!(!recovers(&next_round));
    assert!(recovers(&[&next_round[..], &[ran("cat Makefile", "all: build")]].concat()));
}
