//! The fold's state: bounded, free of message text, and the same after a trip through the store.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn state_stays_small_and_holds_no_text() {
    let chat = chat().times(400, |chat, n| {
        chat.step(exchange("marker", &[("read", &json!({"path": format!("marker{n}")}), &format!("marker {n}"))]))
    });
    assert!(chat.detectors.weight() < 48 * 1024);
    let stored = serde_json::to_string(&chat.detectors).unwrap();
    assert!(stored.len() < 80 * 1024 && !stored.contains("marker"));
}

/// Pieces of every syntax that the readers know, to be joined at random.
const PIECES: &[&str] = &[
    "```",
    "```json",
    "\n",
    "\\",
    "\\n",
    "<<",
    "EOF",
    ">",
    "'",
    "\"",
    "|",
    "#",
    "é",
    "→",
    "12",
    ":",
    "0x",
    "cat a.rs",
    " ",
    "<function=",
    "<parameter=",
    "</",
    "<read>",
    "</read>",
    "{",
    "}",
    "[]",
    "Action:",
    "\u{1b}[",
    "error",
    "<system-reminder>",
];

fn text() -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(PIECES), 0..8).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn stored_state_gives_the_same_findings(
        kinds in prop::collection::vec((any::<bool>(), text(), text()), 1..12),
        order in prop::collection::vec(any::<prop::sample::Index>(), 1..24),
        stored_at in 0..24_usize,
    ) {
        let (mut kept, mut stored) = (chat(), chat());
        for (number, index) in order.iter().enumerate() {
            if number == stored_at {
                stored.detectors = serde_json::from_str(&serde_json::to_string(&stored.detectors).unwrap()).unwrap();
            }
            let (calls, said, returned) = index.get(&kinds);
            for chat in [&mut kept, &mut stored] {
                if *calls { chat.bash(said, returned) } else { chat.says(said, returned) };
            }
            prop_assert_eq!(&kept.steps[number].findings, &stored.steps[number].findings);
        }
    }
}
