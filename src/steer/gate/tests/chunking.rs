//! Properties that hold however the network divides a reply.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn piece() -> impl Strategy<Value = Piece> {
    prop_oneof![
        1 => "[ .a\"\\\\\n}é😀]{0,30}".prop_map(Piece::Text),
        1 => "[a-z ]{1,30}".prop_map(Piece::Reasoning),
        1 => Just(Piece::Text("né ".repeat(1500))),
        12 => "[ab]".prop_map(Piece::Call),
    ]
}

/// A plan, and a reply in one of its API's forms.
fn attempt() -> impl Strategy<Value = (Api, Hold, bool, String)> {
    let hold = prop::sample::select(&[Hold::No, Hold::UntilContent, Hold::Whole][..]);
    let reply = (prop::sample::select(&Api::ALL[..]), prop::collection::vec(piece(), 0..14), 9..200usize, 0..4);
    (reply, hold, any::<bool>()).prop_map(|((api, pieces, delta, form), hold, notice)| {
        let script = Script { pieces, delta };
        let body = match form {
            0 => script.plain(api),
            1 if api == Api::Gemini => script.gemini_array(),
            2 => script.stream(api).replace('\n', "\r\n"),
            _ => script.stream(api),
        };
        (api, hold, notice, format!("\n{body}"))
    })
}

fn plan(api: Api, hold: Hold, notice: bool) -> Setup {
    setup(api).with(|setup| (setup.hold, setup.notice) = (hold, notice.then(|| NOTICE.into())))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_chunking_gives_the_same_output_and_findings(
        (api, hold, notice, body) in attempt(),
        sizes in prop::collection::vec(1..300usize, 1..6),
    ) {
        let setup = plan(api, hold, notice);
        let (whole, chunked) = (setup.run(&body), setup.run_in_chunks(&body, &sizes));
        prop_assert_eq!(whole.passed.is_untouched(), whole.output == body);
        prop_assert_eq!(whole.reread(api).calls(), whole.calls());
        prop_assert!(whole.reread(api).passed.reading.ended);
        prop_assert_eq!(whole.output, chunked.output);
        prop_assert_eq!(whole.passed.findings, chunked.passed.findings);
        prop_assert_eq!(whole.passed.reading.reply, chunked.passed.reading.reply);
    }

    #[test]
    fn lines_lost_or_out_of_order_never_break_the_gate(
        (api, hold, notice, body) in attempt(),
        moves in prop::collection::vec(any::<[prop::sample::Index; 2]>(), 1..12),
    ) {
        let mut frames: Vec<&str> = body.split_inclusive("\n\n").flat_map(|it| it.split_inclusive("\n,")).collect();
        for [from, to] in moves {
            let (from, to) = (from.index(frames.len()), to.index(frames.len()));
            frames[to] = frames[from];
        }
        let body = frames.concat();
        let outcome = plan(api, hold, notice).run_in_chunks(&body, &[61]);
        prop_assert_eq!(outcome.passed.is_untouched(), outcome.output == body);
    }
}

#[test]
fn an_indented_first_line_is_no_event_wherever_the_first_chunk_ends() {
    let body = format!("  {}", Script::text("Hi").frames(Api::Chat)[1]);
    let observing = setup(Api::Chat).with(|setup| setup.alter = false);
    for size in [2, usize::MAX] {
        let outcome = observing.run_in_chunks(&body, &[size]);
        assert_eq!(
            (&outcome.output, outcome.passed.reading.reply.map(|reply| reply.raw.text).unwrap_or_default()),
            (&body, "".into())
        );
    }
}

#[test]
fn a_cut_in_a_last_event_that_lacks_its_blank_line_begins_a_new_event() {
    let frames = Script { delta: 5000, ..Script::text(&"ha".repeat(2500)) }.frames(Api::Chat);
    let outcome = setup(Api::Chat).run(frames[..2].concat().trim_end());
    assert!(outcome.passed.is_cut() && outcome.output.starts_with(&frames[..2].concat()), "{}", outcome.output);
}

#[test]
fn the_rest_of_an_oversized_frame_is_not_taken_for_a_frame() {
    let frames = Script::calls("a").frames(Api::Anthropic);
    let oversized = format!(": {}\n{}", "x".repeat(1300), frames[2]);
    let small = setup(Api::Anthropic).with_notice().with(|setup| setup.limit = 1000);
    let body = frames[..2].concat() + &oversized;
    assert!(small.run_in_chunks(&body, &[100]).output.ends_with(&oversized));
}
