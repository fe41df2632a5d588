//! What becomes of each reply and each refusal.

use super::*;
use crate::conversation::{Call, RawReply};
use crate::policy::{Bursting, Judgement, Purpose};
use crate::steer::{Hold, Next, Retry, Sent, UpstreamError, Withheld};

fn judged(settings: Value, repeats: usize) -> Judgement {
    let policy = Arc::new(policy(settings));
    let fold = fold(&repeated(ran("make", "error"), repeats), &policy, &[]);
    let (verdict, bursting) = (verdict(&fold, &policy), Bursting::default());
    Judgement {
        policy,
        fold,
        purpose: Purpose::NextStep,
        verdict,
        bursting,
        drops_thinking: false,
        is_control: false,
        acted_on: None,
    }
}

fn running(commands: &[&str]) -> RawReply<'static> {
    let call = |command| Call {
        name: "bash".into(),
        arguments: json!({"command": command}).to_string().into(),
        ..Call::default()
    };
    RawReply { calls: commands.iter().map(call).collect(), ..RawReply::default() }
}

/// A letter for what becomes of each of a series of equal replies, to attempts that were `sent` so.
fn fate(judgement: &Judgement, reply: &RawReply<'_>, sent: Sent) -> String {
    let (mut retry, mut letters) = (Retry::new(judgement), String::new());
    while letters.is_empty() || letters.ends_with('a') {
        retry.on_sent(sent);
        letters.push(match retry.on_reply(judgement, reply, reply.calls.is_empty()) {
            Next::Deliver => 'd',
            Next::AskAgain(_) => 'a',
            Next::Halt(..) => 'h',
        });
    }
    letters
}

#[test]
fn repeat_is_asked_for_again_while_that_may_help_and_then_halted() {
    let (make, capped) = (running(&["make"]), json!({"detectors": {"repeat": {"max_rung": "redirect"}}}));
    let cases = [
        (json!({}), 4, Sent::Warmer, "d"),
        (json!({}), 5, Sent::Warmer, "aah"),
        (json!({}), 5, Sent::Edited, "ah"),
        (json!({}), 7, Sent::Warmer, "h"),
        (json!({"ladder": {"blocked_attempts": 0}}), 5, Sent::Warmer, "d"),
        (capped, 5, Sent::Warmer, "aad"),
    ];
    for (settings, repeats, sent, expected) in cases {
        assert_eq!(fate(&judged(settings, repeats), &make, sent), expected, "{repeats} repeats, {sent:?}");
    }
    assert_eq!(fate(&judged(json!({}), 5), &running(&["make", "ls"]), Sent::Warmer), "d");
}

#[test]
fn vacuous_reply_is_asked_for_again_once_and_only_the_first_is_held() {
    let judgement = judged(json!({}), 1);
    assert_eq!(fate(&judgement, &running(&[]), Sent::Unchanged), "ad");
    let mut retry = Retry::new(&judgement);
    assert_eq!(retry.hold(&judgement), Hold::UntilContent);
    assert!(matches!(retry.on_reply(&judgement, &running(&[]), true), Next::AskAgain(Withheld::Vacuous(_))));
    assert_eq!((retry.hold(&judgement), retry.changes.temperature_steps), (Hold::No, 1));
}

#[test]
fn burst_is_halted_when_its_blocks_are_used_up() {
    let (mut judgement, reply) = (judged(json!({}), 2), running(&["make"]));
    judgement.bursting =
        Bursting { calls: vec![judgement.policy.knowledge.call_fingerprint(&reply.calls[0])], blocks_left: 2 };
    assert_eq!(fate(&judgement, &reply, Sent::Edited), "ah");
}

#[test]
fn refusal_takes_back_the_latest_change_that_it_can_be_about() {
    let cases = [
        (3, Sent::Unchanged, 400, None),
        (3, Sent::Edited, 400, Some(Some(EventKind::DropNote))),
        (3, Sent::Edited, 500, Some(Some(EventKind::DropNote))),
        (4, Sent::Edited, 422, Some(Some(EventKind::DropNotes))),
        (4, Sent::Edited, 500, None),
        (5, Sent::Rewound, 400, Some(Some(EventKind::DropRewind))),
        (5, Sent::Warmer, 404, Some(None)),
        (5, Sent::Warmer, 529, None),
        (5, Sent::OtherModel, 529, Some(None)),
        (5, Sent::OtherModel, 429, None),
    ];
    for (repeats, sent, status, expected) in cases {
        let judgement = judged(json!({}), repeats);
        let mut retry = Retry::new(&judgement);
        retry.on_sent(sent);
        let taken_back = retry.on_refusal(&judgement, UpstreamError { status, is_about_thinking: false });
        assert_eq!(taken_back.map(|it| it.event), expected, "{repeats} repeats, {sent:?}, {status}");
    }
}
