//! The three guards, through every API.

use super::*;

fn endless() -> String {
    "I will try once more. ".repeat(1000)
}

#[test]
fn a_reply_of_punctuation_is_vacuous_and_still_held() {
    for api in Api::ALL {
        for script in [Script::text(" ... "), Script::new([])] {
            for body in [script.stream(api), script.plain(api)] {
                let passed = setup(api).run(&body).passed;
                assert_eq!((passed.is_vacuous(), passed.delivered, passed.rest), (true, false, body.into()));
            }
        }
    }
}

#[test]
fn a_blank_reply_with_a_reason_is_not_vacuous() {
    let cases = [
        (Api::Chat, "\"stop\"", "\"length\""),
        (Api::Chat, "\"stop\"", "\"content_filter\""),
        (Api::Chat, "\"content\"", "\"refusal\""),
        (Api::Chat, "\"content\":\".\"", r#""images":[{"type":"image_url"}]"#),
        (Api::Chat, "\"content\":\".\"", r#""audio":{"data":"AAAA"}"#),
        (Api::Responses, "completed", "incomplete"),
        (Api::Responses, "completed", "queued"),
        (Api::Responses, "\"message\"", "\"image_generation_call\""),
        (Api::Responses, "\"text\":\".\"", "\"refusal\":\"No\""),
        (Api::Anthropic, "end_turn", "max_tokens"),
        (Api::Anthropic, "end_turn", "stop_sequence"),
        (Api::Anthropic, "end_turn", "pause_turn"),
        (Api::Anthropic, "end_turn", "refusal"),
        (Api::Anthropic, "\"type\":\"text\"", "\"type\":\"server_tool_use\""),
        (Api::Ollama, "\"stop\"", "\"length\""),
        (Api::Ollama, "\"stop\"", "\"load\""),
        (Api::Gemini, "STOP", "SAFETY"),
        (Api::Gemini, "STOP", "MAX_TOKENS"),
        (Api::Gemini, "\"text\":\".\"", r#""inlineData":{"data":"AAAA"}"#),
    ];
    for (api, old, new) in cases {
        for body in [Script::text(".").stream(api), Script::text(".").plain(api)] {
            let passed = setup(api).run(&body.replace(old, new)).passed;
            assert!(passed.reading.reply.is_some() && !passed.is_vacuous(), "{new} in {body}");
        }
    }
}

#[test]
fn a_blank_reply_is_not_vacuous_where_the_request_explains_it() {
    for setup in [
        setup(Api::Chat).with(|setup| setup.envelope.demands.structured = true),
        setup(Api::Chat).with(|setup| setup.request = r#"{"stop":["END"]}"#.into()),
        setup(Api::Gemini).with(|setup| setup.request = r#"{"generationConfig":{"stopSequences":["END"]}}"#.into()),
        setup(Api::Chat).with(|setup| setup.policy = policy(|it| it.guards.vacuous.enabled = false)),
    ] {
        let passed = setup.run(&Script::text(".").stream(setup.api)).passed;
        assert!(!passed.is_vacuous() && passed.delivered);
    }
}

#[test]
fn a_bare_number_is_judged_by_the_question() {
    let policy = policy(|settings| settings.guards.vacuous.bare_number = true);
    for (question, vacuous) in [("Explain monads.", true), ("How many are there?", false)] {
        let request = format!(r#"{{"messages":[{{"role":"user","content":"{question}"}}]}}"#);
        let setup = setup(Api::Chat).with(|setup| (setup.policy, setup.request) = (Arc::clone(&policy), request));
        let passed = setup.run(&Script::text("42").stream(Api::Chat)).passed;
        assert_eq!((passed.is_vacuous(), passed.delivered), (vacuous, !vacuous));
    }
}

#[test]
fn runaway_text_ends_validly_with_a_notice() {
    for api in Api::ALL {
        let outcome = setup(api).run(&Script::text(&endless()).stream(api));
        let notice = "\n[loopfuse] This reply was cut short. The reply's text kept repeating the same passage.";
        assert_eq!(outcome.detectors(), ["runaway"]);
        assert_eq!(outcome.reply().raw.text, endless()[..3200]);
        let read = outcome.reread(api);
        assert_eq!(read.reply().raw.text, format!("{}{notice}", &endless()[..3200]));
        assert!(
            outcome.passed.is_cut()
                && outcome.passed.is_complete()
                && read.passed.is_complete()
                && read.passed.reading.ended
        );
    }
}

#[test]
fn a_runaway_ends_with_an_error_where_text_would_not_do() {
    for api in Api::ALL {
        let text = Script::text(&endless());
        let mut cases = vec![
            (setup(api), Script::new([Piece::Reasoning(endless())]).stream(api)),
            (setup(api).with(|setup| setup.envelope.demands.structured = true), text.stream(api)),
            (setup(api).with(|setup| setup.envelope.chain.previous = Some("r0".into())), text.stream(api)),
        ];
        let streams_arguments = !matches!(api, Api::Gemini | Api::Ollama);
        cases.extend(streams_arguments.then(|| (setup(api), Script::new([Piece::Call(endless())]).stream(api))));
        for (setup, stream) in cases {
            let outcome = setup.run(&stream);
            assert!(outcome.output.trim_end().lines().last().unwrap().contains("loop_detected"));
            for passed in [&outcome.passed, &outcome.reread(api).passed] {
                assert!(passed.reading.ended && !passed.is_complete());
            }
        }
    }
}

#[test]
fn a_runaway_call_that_is_still_held_is_dropped_whole() {
    for api in [Api::Chat, Api::Responses, Api::Anthropic] {
        let stream = Script::new([Piece::Call("a".into()), Piece::Call(endless())]).stream(api);
        let read = setup(api).with(|setup| setup.hold = Hold::Whole).run(&stream).reread(api);
        assert_eq!((read.calls(), read.passed.is_complete()), (vec![r#"read({"path":"a"})"#.into()], true));
    }
}

#[test]
fn text_copied_from_the_request_is_not_cut() {
    let stream = Script::text(&endless()).stream(Api::Chat);
    let setup = setup(Api::Chat).with(|setup| setup.request = format!(r#"{{"input":"{}"}}"#, endless()));
    assert!(setup.run(&stream).passed.is_untouched());
}

#[test]
fn a_flood_is_cut_at_a_call_boundary() {
    for api in Api::ALL {
        for (calls, kept) in [("abcabcabcabc", 6), ("ababab", 4), ("xaaaaaaaaaaaa", 10)] {
            for body in [Script::calls(calls).stream(api), Script::calls(calls).plain(api)] {
                let outcome = setup(api).with_notice().run(&body);
                let read = outcome.reread(api);
                assert_eq!((outcome.detectors(), outcome.passed.is_cut()), (vec!["flood"], true));
                assert_eq!(read.calls(), setup(api).run(&Script::calls(&calls[..kept]).plain(api)).calls());
                assert_eq!(outcome.calls(), read.calls());
                assert!(read.passed.is_complete() && read.passed.reading.ended, "{}", outcome.output);
            }
        }
    }
}

#[test]
fn a_flood_within_one_frame_is_cut_inside_it() {
    let plain = |api| Script::calls("abababab").plain(api);
    for (api, stream) in [
        (Api::Chat, format!("data: {}\n\ndata: [DONE]\n\n", plain(Api::Chat).replace("\"message\"", "\"delta\""))),
        (Api::Gemini, format!("data: {}\n\n", plain(Api::Gemini))),
        (Api::Ollama, format!("{}\n", plain(Api::Ollama))),
        (Api::Gemini, format!("[{}]", plain(Api::Gemini))),
    ] {
        let read = setup(api).run(&stream).reread(api);
        assert_eq!((read.calls().len(), read.passed.reading.ended), (4, true));
        assert!(read.reply().raw.text.starts_with("[loopfuse] This reply was cut short."));
    }
}

#[test]
fn key_order_and_spacing_do_not_hide_a_copy() {
    let stream =
        Script::calls("ababab").stream(Api::Chat).replace(r#"{\"path\":\"a\"}"#, r#"{\"n\":1,\"path\":\"a\"}"#);
    let (head, tail) = stream.rsplit_once(r#"\"n\":1,\"path\":\"a\""#).unwrap();
    assert_eq!(setup(Api::Chat).run(&format!(r#"{head} \"path\": \"a\", \"n\": 1{tail}"#)).calls().len(), 4);
}

#[test]
fn a_call_is_held_only_while_it_could_be_a_copy_too_many() {
    let released = |calls| setup(Api::Chat).released(&Script::calls(calls).frames(Api::Chat))[8..].to_vec();
    assert_eq!(released("ababc"), [9, 9, 11, 12, 13]);
    assert_eq!(released("ababac"), [9, 9, 9, 9, 13, 14, 15]);
    assert_eq!(released("ababa"), [9, 9, 9, 12, 13]);
}

#[test]
fn a_few_equal_calls_and_any_number_of_distinct_ones_pass() {
    let distinct: String = ('\u{4e00}'..).take(2000).collect();
    for api in Api::ALL {
        for script in [Script::calls("aaaaaaaaa"), Script::calls("abcabcab"), Script::calls(&distinct)] {
            for body in [script.stream(api), script.plain(api)] {
                let outcome = setup(api).run(&body);
                assert!(outcome.output == body && outcome.passed.findings.is_empty());
            }
        }
    }
}

#[test]
fn a_flood_in_a_history_that_the_provider_holds_is_never_shortened() {
    let setup = setup(Api::Responses).with(|setup| setup.envelope.chain.previous = Some("r0".into()));
    let flood = Script::calls("ababab");
    let (streamed, plain) = (setup.run(&flood.stream(setup.api)), setup.run(&flood.plain(setup.api)));
    assert!(streamed.output.contains("response.failed") && !streamed.passed.is_complete());
    assert_eq!((plain.detectors(), plain.passed.is_untouched()), (vec!["flood"], true));
}

#[test]
fn a_flood_in_the_first_reply_of_a_thread_is_not_shortened() {
    let setup = setup(Api::Anthropic).with(|setup| setup.envelope.chain.keeps = Keeps::Thread);
    let plain = setup.run(&Script::calls("ababab").plain(setup.api));
    assert_eq!((plain.detectors(), plain.passed.is_untouched()), (vec!["flood"], true));
}

#[test]
fn a_guard_that_is_off_does_nothing() {
    let policy = policy(|settings| (settings.guards.flood.enabled, settings.guards.runaway.enabled) = (false, false));
    let setup = setup(Api::Chat).with(|setup| setup.policy = policy);
    for script in [Script::calls("abababab"), Script::text(&endless())] {
        let passed = setup.run(&script.stream(Api::Chat)).passed;
        assert!(passed.is_untouched() && passed.findings.is_empty());
    }
}

#[test]
fn nothing_after_the_last_event_is_cut() {
    let twice = Script::calls("aaaaaa").stream(Api::Anthropic).repeat(2);
    assert!(setup(Api::Anthropic).run(&twice).passed.is_untouched());
}
