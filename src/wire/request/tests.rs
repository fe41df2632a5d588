use std::fmt::Write as _;
use std::process::Command;

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::Value;

use super::*;
use crate::wire::samples::{damaged, read, sample, seeded};
use crate::wire::{Framing, Keeps, ReplyForm};

fn parts<'a>(request: &Request<'a>, span: Range<usize>) -> (Item, Vec<Part<'a>>) {
    let mut parts = Vec::new();
    (request.read_item(span, &mut parts), parts)
}

fn all_parts<'a>(request: &Request<'a>) -> Vec<(Item, Vec<Part<'a>>)> {
    request.items(0).into_iter().map(|span| parts(request, span)).collect()
}

fn envelope(api: Api, fields: &str) -> Envelope {
    read(api, &format!(r#"{{"{}": [], {fields}}}"#, api.dialect().history)).envelope
}

#[test]
fn every_shape_of_item_is_read() {
    for api in Api::ALL {
        let request = read(api, sample(api));
        let mut shown = format!("{:#?}\n", request.envelope);
        for (item, parts) in all_parts(&request) {
            writeln!(shown, "{item:?}").unwrap();
            for part in parts {
                writeln!(shown, "    {part:?}").unwrap();
            }
        }
        insta::assert_snapshot!(api.as_str(), shown);
    }
}

#[test]
fn a_message_from_another_agent_is_the_clients_text() {
    let blocks =
        r#"[{"type":"input_text","text":"From /root"},{"type":"encrypted_content","encrypted_content":"gAAA"}]"#;
    let body = format!(r#"{{"input":[{{"type":"agent_message","content":{blocks}}}]}}"#);
    let texts = vec![Part::User("From /root".into()), Part::User("gAAA".into())];
    assert_eq!(all_parts(&read(Api::Responses, &body)), [(Item::Client, texts)]);
}

#[test]
fn skipping_known_items_changes_nothing() {
    for api in Api::ALL {
        let cold = read(api, sample(api));
        for known in cold.items(0).into_iter().map(|span| span.end) {
            let warm = Head::read(api, "/v1/models/m:generateContent", cold.body).unwrap().finish(known).unwrap();
            assert_eq!((&warm.envelope, warm.history()), (&cold.envelope, cold.history()));
            assert_eq!(warm.items(known), cold.items(known));
            assert_eq!(all_parts(&warm), all_parts(&cold));
        }
    }
}

#[test]
fn known_items_are_not_scanned() {
    let body = br#"{"messages":[?????,{"role":"user"}]}"#;
    assert_eq!(Head::read(Api::Chat, "", body).unwrap().finish(6).unwrap().items(6), vec![7..22; 1]);
}

#[test]
fn unreadable_bodies_name_their_cause() {
    let cases: [(&[u8], _); 8] = [
        (b"[]", Unreadable::Malformed),
        (br#"{"messages":[{}"#, Unreadable::Malformed),
        (br#"{"messages":[]} x"#, Unreadable::Malformed),
        (b"{\"messages\":[\"\xff\"]}", Unreadable::Malformed),
        (br#"{"messages":[],"m\u0065ssages":[]}"#, Unreadable::DuplicateKey("messages")),
        (br#"{"stream":true,"messages":[],"stream":false}"#, Unreadable::DuplicateKey("stream")),
        (br#"{"messages":"hi"}"#, Unreadable::NoHistory("messages")),
        (br#"{"prompt":"hi"}"#, Unreadable::NoHistory("messages")),
    ];
    for (body, cause) in cases {
        assert_eq!(Head::read(Api::Chat, "", body).and_then(|head| head.finish(0)).err(), Some(cause));
    }
}

#[test]
fn a_history_of_countless_items_is_refused() {
    let body = format!(r#"{{"messages":[{}0]}}"#, "0,".repeat(MAX_ITEMS));
    assert_eq!(Head::read(Api::Chat, "", body.as_bytes()).unwrap().finish(0).err(), Some(Unreadable::TooManyItems));
}

#[test]
fn a_history_may_be_one_string_or_object() {
    let expected = [(Item::Client, vec![Part::User("hi".into())])];
    assert_eq!(all_parts(&read(Api::Responses, r#"{"input": "hi"}"#)), expected);
    assert_eq!(all_parts(&read(Api::Gemini, r#"{"contents": {"parts": {"text": "hi"}}}"#)), expected);
}

#[test]
fn a_wrapped_gemini_request_is_read_inside_and_out() {
    let body = br#"{"request": {"contents": [], "session_id": "s", "tools": [{}]}, "model": "m", "project": "p"}"#;
    let request =
        Head::read(Api::Gemini, "/v1internal:streamGenerateContent?alt=sse", body).unwrap().finish(0).unwrap();
    let (model, session) = ("m".to_owned(), Some("s".to_owned()));
    let form = ReplyForm { stream: Some(Framing::Events), wrapped: true, ..ReplyForm::default() };
    let expected = Envelope { model, session, form, ..Envelope::default() };
    assert_eq!(request.envelope, expected);
}

#[test]
fn a_gemini_stream_is_an_array_unless_events_are_asked_for() {
    let head = Head::read(Api::Gemini, "/v1/models/m:streamGenerateContent?key=alt=sse", br#"{"contents":[]}"#);
    assert_eq!(head.unwrap().finish(0).unwrap().envelope.form.stream, Some(Framing::Array));
}

#[test]
fn a_forced_tool_is_recognised() {
    for (api, fields, forced) in [
        (Api::Chat, r#""tool_choice": "required""#, true),
        (Api::Chat, r#""tool_choice": "auto""#, false),
        (Api::Chat, r#""tool_choice": {"type": "function", "function": {"name": "f"}}"#, true),
        (Api::Chat, r#""tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "auto"}}"#, false),
        (Api::Chat, r#""function_call": {"name": "f"}"#, true),
        (Api::Responses, r#""tool_choice": {"type": "allowed_tools", "mode": "required"}"#, true),
        (Api::Responses, r#""tool_choice": "none""#, false),
        (Api::Anthropic, r#""tool_choice": {"type": "any"}"#, true),
        (Api::Anthropic, r#""tool_choice": {"type": "auto"}"#, false),
        (Api::Gemini, r#""tool_config": {"functionCallingConfig": {"mode": "ANY"}}"#, true),
    ] {
        assert_eq!(envelope(api, fields).demands.must_call, forced, "{fields}");
    }
}

#[test]
fn structured_output_is_recognised() {
    for (api, fields, structured) in [
        (Api::Chat, r#""response_format": {"type": "json_object"}"#, true),
        (Api::Chat, r#""response_format": {"type": "text"}"#, false),
        (Api::Responses, r#""text": {"format": {"type": "json_schema"}}"#, true),
        (Api::Responses, r#""text": {"verbosity": "low"}"#, false),
        (Api::Anthropic, r#""output_config": {"format": {"type": "json_schema"}}"#, true),
        (Api::Anthropic, r#""output_config": {"effort": "low"}"#, false),
        (Api::Gemini, r#""generationConfig": {"responseMimeType": "application/json"}"#, true),
    ] {
        assert_eq!(envelope(api, fields).demands.structured, structured, "{fields}");
    }
}

#[test]
fn reasoning_is_recognised() {
    for (api, fields, on) in [
        (Api::Chat, r#""reasoning_effort": "low""#, true),
        (Api::Chat, r#""reasoning_effort": "none""#, false),
        (Api::Chat, r#""reasoning": {"enabled": false}"#, false),
        (Api::Chat, r#""thinking": {"type": "enabled"}"#, true),
        (Api::Responses, r#""reasoning": {"summary": "auto"}"#, true),
        (Api::Responses, r#""reasoning": {"effort": "none"}"#, false),
        (Api::Anthropic, r#""thinking": {"type": "adaptive"}"#, true),
        (Api::Anthropic, r#""thinking": {"type": "disabled"}"#, false),
        (Api::Gemini, r#""generationConfig": {"thinkingConfig": {"thinkingLevel": "LOW"}}"#, true),
        (Api::Gemini, r#""generationConfig": {"thinkingConfig": {"thinkingBudget": 0}}"#, false),
    ] {
        assert_eq!(envelope(api, fields).demands.reasoning, on, "{fields}");
    }
}

#[test]
fn several_choices_and_background_replies_are_only_observed() {
    assert!(envelope(Api::Chat, r#""n": 2"#).observe_only);
    assert!(!envelope(Api::Chat, r#""n": 1"#).observe_only);
    assert!(envelope(Api::Responses, r#""background": true"#).observe_only);
    assert!(envelope(Api::Gemini, r#""generationConfig": {"candidateCount": 2}"#).observe_only);
}

#[test]
fn histories_that_the_provider_holds_are_recognised() {
    for (api, fields, previous, absorbs) in [
        (Api::Responses, r#""previous_response_id": "r""#, Some("r"), false),
        (Api::Responses, r#""conversation": {"id": "c"}"#, Some("c"), true),
        (Api::Responses, r#""conversation": "c""#, Some("c"), true),
        (Api::Anthropic, r#""thread": {"type": "create"}"#, None, false),
        (Api::Anthropic, r#""thread": {"type": "continue", "previous_message_id": "m"}"#, Some("m"), false),
    ] {
        let read = envelope(api, fields);
        assert_eq!(
            (read.chain.previous.as_deref(), read.chain.keeps == Keeps::Conversation, read.may_be_continued()),
            (previous, absorbs, true)
        );
        assert!(read.is_chained());
    }
}

#[test]
fn an_image_is_the_same_wherever_the_cache_marker_is() {
    let body =
        |block: &str| format!(r#"{{"messages": [{{"role": "user", "content": [{{"type": "image", {block}}}]}}]}}"#);
    let bodies = [r#""source": "a""#, r#""source": "a", "cache_control": {}"#, r#""source": "b""#].map(body);
    let [plain, marked, other] = bodies.each_ref().map(|body| all_parts(&read(Api::Anthropic, body)));
    assert_eq!(plain, marked);
    assert_ne!(plain, other);
}

#[test]
fn a_model_that_copies_a_notice_keeps_its_message() {
    let body = r#"{"input": [{"id": "msg_1", "role": "assistant", "content": "[loopfuse] Possible loop."},
                             {"role": "assistant", "content": "[loopfuse] Possible loop.\nI will look."}]}"#;
    assert!(all_parts(&read(Api::Responses, body)).iter().all(|(item, _)| *item == Item::ModelPart));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_request_is_read_exactly_when_it_is_json(api in 0..4_usize, changes in vec(any::<(usize, usize, bool)>(), 1..3)) {
        let (api, body) = (Api::ALL[api], damaged(sample(Api::ALL[api]), &changes));
        match Head::read(api, "", &body).and_then(|head| head.finish(0)) {
            Ok(request) => {
                all_parts(&request);
                prop_assert!(Json::parse(&body).is_ok());
            }
            Err(Unreadable::Malformed) => prop_assert!(Json::parse(&body).is_err()),
            Err(_) => {}
        }
    }
}

#[test]
#[ignore = "needs the recordings in LOOPFUSE_RECORDINGS"]
fn every_recorded_request_that_succeeded_is_read() {
    for api in Api::ALL.into_iter().filter(|api| *api != Api::Ollama) {
        let path = crate::recordings().join(format!("wire/{}.jsonl.xz", api.as_str()));
        let lines = Command::new("xz").arg("-dc").arg(&path).output().unwrap().stdout;
        let exchanges: Vec<Value> =
            serde_json::Deserializer::from_slice(&lines).into_iter().map(Result::unwrap).collect();
        assert!(!exchanges.is_empty(), "{}", path.display());
        for exchange in exchanges.iter().filter(|exchange| exchange["status"] == 200) {
            let [id, target, body] = ["id", "url_path", "request_body"].map(|key| exchange[key].as_str().unwrap());
            assert_eq!(Api::of_path(target), Some(api), "{id}");
            let request = Head::read(api, target, body.as_bytes()).and_then(|head| head.finish(0)).expect(id);
            let parts: Vec<_> = all_parts(&request).into_iter().flat_map(|(_, parts)| parts).collect();
            let results = parts.iter().filter(|part| matches!(part, Part::Result(_))).count();
            let calls = parts.iter().filter(|part| matches!(part, Part::Call(_))).count();
            assert!(!parts.is_empty() && !request.envelope.model.is_empty(), "{id}");
            assert!(
                calls == results || request.envelope.chain.previous.is_some(),
                "{id}: {calls} calls, {results} results"
            );
        }
    }
}
