//! Conversations from a small builder, through the fold as a whole.

mod releases;
mod retry;
mod verdicts;

use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::{Activity, EventKind, Fold, FoldInputs, Folded, Policy, Situation, StoredEvent, Verdict, decide};
use crate::detect::Rung;
use crate::steer::rewrite::{Changes, Notes};
use crate::wire::{Api, Head, Request};

const MINUTE: Duration = Duration::from_mins(1);

pub(super) fn policy(settings: Value) -> Policy {
    Policy::new("test", serde_json::from_value(settings).unwrap(), &[]).unwrap()
}

fn user(text: &str) -> Vec<Value> {
    vec![json!({"role": "user", "content": text})]
}

fn said(text: &str) -> Vec<Value> {
    vec![json!({"role": "assistant", "content": text})]
}

pub(super) fn ran(command: &str, output: &str) -> Vec<Value> {
    let function = json!({"name": "bash", "arguments": json!({"command": command}).to_string()});
    vec![
        json!({"role": "assistant", "tool_calls": [{"id": "c", "function": function}]}),
        json!({"role": "tool", "tool_call_id": "c", "content": output}),
    ]
}

fn body(pieces: &[Vec<Value>]) -> Vec<u8> {
    json!({"messages": pieces.concat(), "model": "m"}).to_string().into_bytes()
}

pub(super) fn repeated(piece: Vec<Value>, times: usize) -> Vec<Vec<Value>> {
    [vec![user("Fix the build.")], vec![piece; times]].concat()
}

fn request(body: &[u8], known: usize) -> Request<'_> {
    Head::read(Api::Chat, "/", body).unwrap().finish(known).unwrap()
}

pub(super) fn fold(pieces: &[Vec<Value>], policy: &Policy, events: &[StoredEvent]) -> Arc<Fold> {
    Folded::onto(Fold::default(), &request(&body(pieces), 0), FoldInputs { policy, events }).fold
}

fn verdict(fold: &Fold, policy: &Policy) -> Option<Verdict> {
    decide(Situation::of(fold, &Activity::default()), policy)
}

fn rung(fold: &Fold, policy: &Policy) -> Option<Rung> {
    verdict(fold, policy).map(|verdict| verdict.finding.rung)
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
        let inputs = FoldInputs { policy: &policy, events: &[] };
        let whole = |fold: &Fold| (serde_json::to_value(fold).unwrap(), fold.splices.notes.clone(), verdict(fold, &policy));
        let mut boundaries = Vec::new();
        for length in 1..=pieces.len() {
            let body = body(&pieces[..length]);
            let cold = Folded::onto(Fold::default(), &request(&body, 0), inputs);
            for from in &boundaries {
                let from: &super::Boundary = from;
                if let Some(warm) = Folded::resume(from, &request(&body, from.offset), inputs) {
                    prop_assert_eq!(whole(&warm.fold), whole(&cold.fold));
                }
            }
            boundaries = cold.boundaries;
        }
    }

    #[test]
    fn note_that_the_model_has_answered_stays_as_it_is(pieces in conversation()) {
        let policy = policy(json!({"ladder": {"rewind": "warn"}}));
        let mut answered = Vec::new();
        for length in 1..=pieces.len() {
            let fold = fold(&pieces[..length], &policy, &[]);
            prop_assert!(fold.splices.notes.starts_with(&answered), "{:?} then {:?}", answered, fold.splices.notes);
            answered = fold.splices.notes.iter().filter(|note| note.step < fold.outline.steps).cloned().collect();
        }
    }

    #[test]
    fn rewind_takes_out_only_whole_calls_that_have_a_copy(pieces in conversation()) {
        let policy = policy(json!({"ladder": {"rewind": "warn"}, "wording": {"warn": "", "redirect": ""}}));
        let (sent, fold) = (body(&pieces), fold(&pieces, &policy, &[]));
        let rewritten = Changes::with(Notes::All).apply(&request(&sent, 0), "/", &fold, &policy).body;
        let shown = String::from_utf8(rewritten.unwrap_or(sent)).unwrap().replace(r"\n\n[loopfuse]", "");
        let shown = serde_json::from_str::<Value>(&shown).unwrap()["messages"].take();
        let (mut kept, mut met) = (&shown.as_array().unwrap()[..], Vec::new());
        for piece in &pieces {
            match kept.strip_prefix(&piece[..]) {
                Some(rest) => kept = rest,
                None => prop_assert!(piece.len() == 2 && met.contains(&piece), "{:?} is gone from {}", piece, shown),
            }
            met.push(piece);
        }
        prop_assert!(kept.is_empty());
    }

}

#[test]
fn notice_that_comes_back_is_no_evidence() {
    let policy = policy(json!({}));
    let beside = |text: &str| {
        let step = |offset: usize| {
            let mut step = ran(&format!("grep -A {offset} main a.rs"), "fn main() {}");
            step[0]["content"] = json!(text);
            step
        };
        rung(&fold(&[vec![user("Go.")], (1..=4).map(step).collect()].concat(), &policy, &[]), &policy)
    };
    assert_eq!(beside("Possible loop: the same call gave the same result."), Some(Rung::Warn));
    assert_eq!(beside("[loopfuse] Possible loop: the same call gave the same result."), None);
}

#[test]
fn notes_say_what_repeated_but_quote_neither_the_call_nor_its_output() {
    let policy = policy(json!({}));
    let pieces = repeated(ran("make", "SECRET output"), 5);
    let fold = fold(&pieces, &policy, &[]);
    let changes = Changes::with(Notes::All);
    let rewritten = changes.apply(&request(&body(&pieces), 0), "/", &fold, &policy).body.unwrap();
    let messages = serde_json::from_slice::<Value>(&rewritten).unwrap()["messages"].clone();
    insta::assert_snapshot!(format!(
        "{}\n---\n{}",
        fold.splices.notes[0].text,
        messages[2]["content"].as_str().unwrap()
    ));
    assert!(fold.splices.notes.iter().all(|note| !note.text.contains("SECRET") && !note.text.contains("make")));
}

#[test]
fn stored_form_holds_no_text_and_goes_on_alike() {
    let policy = policy(json!({}));
    let pieces = [vec![user("MARKER task")], vec![ran("MARKER command", "MARKER output"); 4]].concat();
    let stored = serde_json::to_string(&*fold(&pieces, &policy, &[])).unwrap();
    assert!(!stored.contains("MARKER"), "{stored}");
    let more = body(&pieces[4..]);
    let resumed = Folded::onto(
        serde_json::from_str(&stored).unwrap(),
        &request(&more, 0),
        FoldInputs { policy: &policy, events: &[] },
    );
    assert_eq!(rung(&resumed.fold, &policy), Some(Rung::Redirect));
}

#[test]
fn stored_form_whose_detectors_cannot_be_read_keeps_all_else() {
    let policy = policy(json!({}));
    let fold = fold(&repeated(ran("make", "error"), 8), &policy, &[]);
    let mut stored = serde_json::to_value(&*fold).unwrap();
    stored["detectors"] = json!({"memory": "of another build"});
    let read: Fold = serde_json::from_value(stored).unwrap();
    assert_eq!((read.outline.position, verdict(&read, &policy)), (fold.outline.position, verdict(&fold, &policy)));
}

#[test]
fn setting_that_cannot_work_is_named() {
    let settings = serde_json::from_value(json!({"burst": {"calls": 1}})).unwrap();
    assert_eq!(Policy::new("test", settings, &[]).unwrap_err(), "burst.calls: must be between 2 and 64");
}
