//! Everything that the gate writes, byte for byte, in each API.

use std::fmt::Write as _;

use super::*;
use crate::wire::KeepAlive;

const STOP: Fault = Fault { status: 403, code: "EMERGENCY_STOP", message: "[loopfuse] Stopped." };

fn samples(api: Api) -> String {
    // Small thresholds keep the snapshots short.
    let policy = policy(|settings| {
        settings.guards.runaway.min_chars = 200;
        settings.guards.flood.call_copies = 2;
    });
    let setup = setup(api).with(|setup| (setup.policy, setup.envelope.form.stream_usage) = (policy, true));
    let warned = Script::new([Piece::Reasoning("Hm.".into()), Piece::Text("On it.".into()), Piece::Call("a".into())]);
    let runaway = |piece: fn(String) -> Piece| Script { pieces: vec![piece("ha".repeat(500))], delta: 100 }.stream(api);
    let mut keep_alive = KeepAlive::new(api, &setup.envelope, Stamp::default());
    let waited = [keep_alive.beat(), keep_alive.beat(), keep_alive.resume(Script::text("Hi").stream(api).into())];
    let failed = [keep_alive.fail(&STOP)];
    let sections = [
        ("notice in a stream", setup.clone().with_notice().run(&warned.stream(api)).output),
        ("notice in a plain body", setup.clone().with_notice().run(&warned.plain(api)).output),
        ("runaway text", setup.run(&runaway(Piece::Text)).output),
        ("runaway reasoning", setup.run(&runaway(Piece::Reasoning)).output),
        ("flood in a stream", setup.run(&Script::calls("aaa").stream(api)).output),
        ("flood in a plain body", setup.run(&Script::calls("aaa").plain(api)).output),
        ("keep-alives, then a reply", String::from_utf8(waited.concat()).unwrap()),
        ("an error after those keep-alives", String::from_utf8(failed.concat()).unwrap()),
    ];
    sections.iter().fold(String::new(), |mut all, (title, output)| {
        writeln!(all, "# {title}\n\n{}\n", output.trim_end()).unwrap();
        all
    })
}

#[test]
fn notices_cuts_and_keep_alives_have_each_apis_form() {
    for api in Api::ALL {
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(api.as_str(), samples(api));
        });
    }
}

#[test]
fn a_gemini_array_stays_an_array_however_it_ends() {
    let setup = setup(Api::Gemini).with(|setup| setup.envelope.form.stream = Some(Framing::Array)).with_notice();
    let last = |body: &[u8]| serde_json::from_slice::<Vec<serde_json::Value>>(body).unwrap().pop().unwrap();
    for script in [Script::text(&"ha".repeat(5000)), Script::calls("abababab"), Script::calls("a")] {
        let output = setup.run(&script.gemini_array()).output;
        assert_eq!(last(output.as_bytes())["candidates"][0]["finishReason"], "STOP");
    }
    let mut gate = setup.gate();
    let before_any = gate.error_event(&STOP);
    let started = gate.push(Script::text("Hi").gemini_array()[..250].to_owned().into());
    for body in [before_any.to_vec(), [&started[..], &gate.error_event(&STOP)].concat()] {
        assert_eq!(last(&body)["error"]["code"], 403);
    }
}

#[test]
fn a_wrapped_gemini_stream_is_read_and_ended_in_its_wrapper() {
    let frames = Script::text(&"ha".repeat(5000)).frames(Api::Gemini);
    let wrapped: Vec<_> =
        frames.iter().map(|it| format!("data: {{\"response\":{}}}\r\n\r\n", it[6..].trim())).collect();
    let outcome = setup(Api::Gemini).with(|setup| setup.envelope.form.wrapped = true).run(&wrapped.concat());
    assert!(outcome.passed.is_cut());
    assert!(outcome.output.trim_end().lines().last().unwrap().starts_with(r#"data: {"response":{"candidates""#));
}

#[test]
fn a_chat_role_is_sent_once_and_first_when_the_call_is_in_the_first_chunk() {
    let call = r#""tool_calls":[{"index":0,"id":"c","function":{"name":"f","arguments":"{}"}}]"#;
    let stream = format!("data: {{\"choices\":[{{\"delta\":{{\"role\":\"assistant\",{call}}}}}]}}\n\n");
    let output = setup(Api::Chat).with_notice().run(&stream).output;
    let (notice, call) = output.split_once("\n\n").unwrap();
    assert!(notice.contains(r#"{"content":"[loopfuse] Possible loop.\n","role":"assistant"}"#), "{notice}");
    assert_eq!(call, stream.replace("\"assistant\"", "null"));
}

#[test]
fn a_notice_goes_only_beside_calls_in_a_history_that_the_client_holds() {
    for api in Api::ALL {
        let (calls, text, setup) = (Script::calls("a"), Script::text("Done."), setup(api).with_notice());
        for (setup, script) in [
            (setup.clone(), &text),
            (setup.clone().with(|setup| setup.envelope.demands.structured = true), &calls),
            (setup.clone().with(|setup| setup.envelope.chain.previous = Some("r0".into())), &calls),
            (setup.clone().with(|setup| setup.envelope.observe_only = true), &calls),
        ] {
            for body in [script.stream(api), script.plain(api)] {
                assert_eq!(setup.run(&body).output, body);
            }
        }
        for body in [calls.stream(api), calls.plain(api)] {
            let outcome = setup.run(&body);
            assert_eq!(outcome.reply().raw.text, "");
            assert_eq!(outcome.reread(api).reply().raw.text.trim_end(), NOTICE);
            assert_eq!(outcome.reread(api).calls(), outcome.calls());
        }
    }
}

#[test]
fn a_response_that_the_provider_stores_keeps_its_id_after_keep_alives() {
    let mut keep_alive = KeepAlive::new(
        Api::Responses,
        &Envelope {
            chain: crate::wire::Chain { previous: None, keeps: Keeps::Reply },
            ..setup(Api::Responses).envelope
        },
        Stamp::default(),
    );
    let stream = Script::text("Hi").stream(Api::Responses);
    assert_eq!(keep_alive.beat(), ": keep-alive\n\n");
    assert_eq!(keep_alive.resume(stream.clone().into()), stream);
}

#[test]
fn a_notice_goes_into_the_message_where_a_plain_body_also_has_a_delta() {
    let body = Script::calls("a").plain(Api::Chat).replace("\"message\"", "\"delta\":{\"content\":\"\"},\"message\"");
    assert_eq!(setup(Api::Chat).with_notice().run(&body).reread(Api::Chat).reply().raw.text, NOTICE);
}

#[test]
fn an_error_is_never_the_first_event_of_a_responses_stream() {
    let setup = setup(Api::Responses).with(|setup| setup.envelope.chain.keeps = Keeps::Reply);
    let mut keep_alive = KeepAlive::new(setup.api, &setup.envelope, Stamp::default());
    let output = String::from_utf8([keep_alive.beat(), keep_alive.fail(&STOP)].concat()).unwrap();
    let events: Vec<&str> = output.lines().filter_map(|line| line.strip_prefix("event: ")).collect();
    assert_eq!(events, ["response.created", "response.failed"]);
}
