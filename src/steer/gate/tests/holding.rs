//! When bytes leave, and what happens to those that cannot be read.

use super::*;

#[test]
fn a_healthy_reply_is_read_and_passes_unchanged() {
    let script = Script::new([Piece::Reasoning("Hm.".into()), Piece::Text("Où?\n".into()), Piece::Call("a".into())]);
    let bodies = Api::ALL.into_iter().flat_map(|api| [(api, script.stream(api)), (api, script.plain(api))]);
    for (api, body) in bodies.chain([(Api::Gemini, script.gemini_array())]) {
        let outcome = setup(api).run(&body);
        let (ModelReply { id, raw, bill, .. }, passed) = (outcome.reply(), &outcome.passed);
        assert_eq!(outcome.output, body);
        let given_id = if api == Api::Ollama { "" } else { "r1" };
        assert_eq!((&**id, &*raw.reasoning, &*raw.text), (given_id, "Hm.", "Où?\n"), "{body}");
        assert_eq!(
            (outcome.calls(), (bill.usage.input, bill.usage.output)),
            (vec![r#"read({"path":"a"})"#.into()], (5, 3))
        );
        assert!(
            passed.is_untouched()
                && passed.is_complete()
                && passed.reading.ended
                && !passed.is_vacuous()
                && !passed.is_cut()
        );
    }
}

#[test]
fn each_event_of_a_healthy_stream_is_the_same_buffer() {
    for api in Api::ALL {
        let mut gate = setup(api).with(|setup| setup.hold = Hold::No).gate();
        for frame in Script::calls("abcdefgh").frames(api).into_iter().map(Bytes::from) {
            assert!(!gate.has_ended());
            assert_eq!(gate.push(frame.clone()).as_ptr(), frame.as_ptr());
        }
        assert!(gate.has_ended());
        assert_eq!(gate.finish().reading.reply.unwrap().raw.calls.len(), 8);
    }
}

#[test]
fn the_first_real_content_ends_the_wait_for_it() {
    let released = |piece| setup(Api::Chat).released(&Script { pieces: vec![piece], delta: 7 }.frames(Api::Chat));
    assert_eq!(released(Piece::Text(" ... \n Yes, it is.".into())), [0, 0, 3, 4, 5, 6]);
    assert_eq!(released(Piece::Reasoning("Hm".into())), [0, 2, 3, 4]);
    assert_eq!(released(Piece::Call("a".into())), [0, 2, 3, 4, 5, 6]);
    assert_eq!(released(Piece::Text("[]".into())), [0, 0, 0, 4]);
    assert_eq!(released(Piece::Text("...".into())), [0, 0, 0, 0]);
}

#[test]
fn a_reply_held_whole_leaves_at_the_finish_or_when_released() {
    let (setup, frames) =
        (setup(Api::Chat).with(|setup| setup.hold = Hold::Whole), Script::text("Hi").frames(Api::Chat));
    let passed = setup.run(&frames.concat()).passed;
    assert_eq!((passed.delivered, passed.rest), (false, frames.concat().into()));

    let mut gate = setup.gate();
    assert_eq!((gate.push(frames[0].clone().into()).len(), gate.has_content()), (0, false));
    assert_eq!((gate.push(frames[1].clone().into()).len(), gate.has_content(), gate.holding()), (0, true, true));
    assert_eq!((gate.release(), gate.holding()), (frames[..2].concat().into(), false));
    assert_eq!(gate.push(frames[2].clone().into()), frames[2]);
}

#[test]
fn past_the_limit_what_is_held_is_released() {
    let setup = setup(Api::Chat).with(|setup| (setup.hold, setup.limit) = (Hold::Whole, 300));
    assert_eq!(setup.released(&Script::text("Hi").frames(Api::Chat)), [0, 0, 3, 4]);
    let body = Script::text(&"word ".repeat(80)).plain(Api::Chat);
    let outcome = setup.run_in_chunks(&body, &[50]);
    assert_eq!((outcome.output, outcome.passed.delivered, outcome.passed.reading.reply), (body, true, None));
}

#[test]
fn what_cannot_be_read_is_relayed() {
    let stream = Script::text("Hi").stream(Api::Chat);
    let endless = format!("data: \"{}\"\n\n{stream}", "x".repeat(2000));
    for body in
        [&format!("data: {{oops\n\n{stream}"), &endless, "<html>", "{\"error\":{}}", "{\"choices\":[", "[{}]", ""]
    {
        let outcome =
            setup(Api::Chat).with(|setup| (setup.hold, setup.limit) = (Hold::Whole, 1000)).run_in_chunks(body, &[7]);
        assert_eq!(
            (&*outcome.output, &outcome.passed.reading.reply, outcome.passed.is_untouched()),
            (body, &None, true)
        );
    }
}

#[test]
fn indexes_stay_shifted_after_a_frame_that_cannot_be_read() {
    let mut frames = Script::calls("ab").frames(Api::Anthropic);
    frames.insert(2, "data: {oops\n\n".into());
    let output = setup(Api::Anthropic).with_notice().run(&frames.concat()).output;
    assert_eq!([0, 1, 2].map(|index| output.matches(&format!("\"index\":{index}")).count()), [3, 3, 3]);
}

#[test]
fn a_truncated_stream_is_not_complete() {
    for api in Api::ALL {
        let frames = Script::text(&"word ".repeat(30)).frames(api);
        let truncated = format!("{}{}", frames[..2].concat(), &frames[2][..50]);
        let Outcome { output, passed } = setup(api).run(&truncated);
        assert_eq!(
            (output, passed.is_complete(), passed.reading.ended, passed.is_vacuous()),
            (truncated, false, false, false)
        );
    }
}

#[test]
fn observing_holds_and_changes_nothing_but_finds_the_same() {
    for api in Api::ALL {
        let observing = setup(api).with_notice().with(|setup| (setup.alter, setup.hold) = (false, Hold::Whole));
        let flood = Script::calls("abababab");
        let plain = (api != Api::Ollama).then(|| flood.plain(api));
        for body in [flood.stream(api), Script::text(&"ha".repeat(5000)).stream(api)].into_iter().chain(plain) {
            let mut gate = observing.gate();
            for chunk in body.as_bytes().chunks(97).map(Bytes::copy_from_slice) {
                assert_eq!(gate.push(chunk.clone()), chunk);
            }
            let passed = gate.finish();
            assert!(passed.is_untouched() && passed.rest.is_empty() && !passed.is_cut());
            assert_eq!((passed.findings.len(), passed.findings), (1, setup(api).run(&body).passed.findings));
        }
    }
}

#[test]
fn giving_up_at_any_byte_frees_the_reply_and_loses_none_of_it() {
    let script = Script::text("Hello");
    for (body, alter) in
        [script.stream(Api::Chat), script.plain(Api::Chat)].iter().flat_map(|it| [(it, true), (it, false)])
    {
        for at in 1..body.len() {
            let mut gate = setup(Api::Chat).with(|setup| (setup.hold, setup.alter) = (Hold::Whole, alter)).gate();
            let (first, rest) = body.as_bytes().split_at(at);
            let output =
                [gate.push(Bytes::copy_from_slice(first)), gate.give_up(), gate.push(Bytes::copy_from_slice(rest))];
            assert_eq!((output.concat(), gate.weight()), (body.clone().into_bytes(), 0), "at {at}");
        }
    }
}
