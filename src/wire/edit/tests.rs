use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::wire::samples::{read, sample, seeded};
use crate::wire::{Api, Item, splice};

fn apply(request: &Request<'_>, edits: impl IntoIterator<Item = Edit>) -> String {
    String::from_utf8(splice(request.body, &edits.into_iter().collect::<Vec<_>>())).unwrap()
}

fn spans_of(request: &Request<'_>, kind: Item) -> Vec<Range<usize>> {
    request.items(0).into_iter().filter(|span| request.read_item(span.clone(), &mut Vec::new()) == kind).collect()
}

/// The body after one edit.
fn edited(api: Api, body: &Value, edit: impl Fn(&Request<'_>) -> Option<Edit>) -> Option<Value> {
    let body = body.to_string();
    let request = read(api, &body);
    edit(&request).map(|edit| apply(&request, [edit]).parse().unwrap())
}

fn noted(api: Api, history: &Value) -> Value {
    let key = api.dialect().history;
    edited(api, &json!({key: history}), |request| request.note(request.items(0).pop()?, "N")).unwrap()[key].take()
}

#[test]
fn all_edits_together_change_only_their_own_places() {
    for api in Api::ALL {
        let request = read(api, sample(api));
        let notes = spans_of(&request, Item::Client).into_iter().map(|span| request.note(span, "NOTE").unwrap());
        let dropped = spans_of(&request, Item::Own).into_iter().map(|span| request.drop_item(span));
        let others = [request.hint("HINT"), request.temperature(0.3), request.model("other")].into_iter().flatten();
        let body = apply(&request, notes.chain(dropped).chain(others).chain(request.drop_thinking()));
        body.parse::<Value>().unwrap();
        insta::assert_snapshot!(api.as_str(), body);
    }
}

#[test]
fn a_note_reads_the_same_in_string_and_block_form() {
    let user = |content: Value| json!([{"role": "user", "content": content}]);
    let block = |text: &str| json!({"type": "text", "text": text});
    for content in [json!("a"), json!([block("a")])] {
        assert_eq!(noted(Api::Anthropic, &user(content)), user(json!([block("a"), block("N")])));
    }
    assert_eq!(noted(Api::Chat, &user(json!("a"))), user(json!("a\n\nN")));
    assert_eq!(noted(Api::Chat, &user(json!([block("a")]))), user(json!([block("a\n\nN")])));
}

#[test]
fn a_note_finds_a_place_in_empty_content() {
    assert_eq!(noted(Api::Chat, &json!([{"role": "tool"}])), json!([{"role": "tool", "content": "N"}]));
    assert_eq!(noted(Api::Anthropic, &json!([{"content": ""}])), json!([{"content": [{"type": "text", "text": "N"}]}]));
    assert_eq!(noted(Api::Responses, &json!("a")), json!("a\n\nN"));
    let result = |result: Value| json!([{"parts": [{"functionResponse": result}]}]);
    for empty in [json!({}), json!({"response": {}})] {
        assert_eq!(noted(Api::Gemini, &result(empty)), result(json!({"response": {"loopfuse_note": "N"}})));
    }
}

#[test]
fn a_hint_makes_a_system_prompt_where_there_is_none() {
    let hinted = |api, body: Value| edited(api, &body, |request| request.hint("H"));
    assert_eq!(
        hinted(Api::Chat, json!({"messages": [{"role": "user"}]})),
        Some(json!({"messages": [{"role": "system", "content": "H"}, {"role": "user"}]}))
    );
    assert_eq!(
        hinted(Api::Responses, json!({"input": "a", "instructions": null})),
        Some(json!({"input": "a", "instructions": "H"}))
    );
    assert_eq!(hinted(Api::Anthropic, json!({"messages": []})), Some(json!({"messages": [], "system": "H"})));
    assert_eq!(
        hinted(Api::Gemini, json!({"request": {"contents": []}})),
        Some(json!({"request": {"contents": [], "systemInstruction": {"parts": [{"text": "H"}]}}}))
    );
}

#[test]
fn no_hint_is_added_where_the_provider_holds_the_system_prompt() {
    let hinted = |api, body: Value| edited(api, &body, |request| request.hint("H"));
    assert_eq!(hinted(Api::Anthropic, json!({"messages": [], "thread": {"previous_message_id": "m"}})), None);
    assert_eq!(hinted(Api::Gemini, json!({"contents": [], "cachedContent": "c"})), None);
}

#[test]
fn the_temperature_rises_only_where_it_may() {
    let raised =
        |api, body: Value| edited(api, &body, |request| request.temperature(0.3)).map(|it| it["temperature"].clone());
    assert_eq!(raised(Api::Chat, json!({"messages": [], "temperature": 0.6})), Some(json!(0.9)));
    assert_eq!(raised(Api::Chat, json!({"messages": [], "temperature": 1.9})), Some(json!(2.0)));
    assert_eq!(raised(Api::Anthropic, json!({"messages": [], "temperature": 0.9})), Some(json!(1.0)));
    assert_eq!(raised(Api::Anthropic, json!({"messages": [], "temperature": 1})), None);
    assert_eq!(raised(Api::Chat, json!({"messages": []})), None);
    assert_eq!(raised(Api::Chat, json!({"messages": [], "temperature": 0, "reasoning_effort": "low"})), None);
}

#[test]
fn only_a_refusal_of_earlier_thinking_is_taken_for_one() {
    assert!(refuses_thinking(b"messages.1.content.0: this block is bound to a different conversation", false));
    assert!(refuses_thinking(b"Invalid `signature` in `thinking` block", true));
    assert!(!refuses_thinking(b"Invalid `signature` in `thinking` block", false));
    assert!(!refuses_thinking(b"`temperature` may only be 1 when thinking is enabled", true));
}

#[test]
fn insertions_at_one_place_keep_their_order() {
    let edit = |range, text: &str| Edit { range, bytes: text.into() };
    assert_eq!(splice(b"abcd", &[edit(3..4, ""), edit(1..2, "B"), edit(1..1, "x"), edit(1..1, "y")]), b"axyBc");
}

#[test]
fn an_edit_that_overlaps_or_overshoots_is_left_out() {
    let edit = |range, text: &str| Edit { range, bytes: text.into() };
    assert_eq!(splice(b"abcd", &[edit(1..3, "x"), edit(0..2, "y"), edit(3..9, "z")]), b"ycd");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_note_arrives_whole_and_changes_nothing_else(api in 0..4_usize, which: usize, text in "(?s).{0,30}") {
        let request = read(Api::ALL[api], sample(Api::ALL[api]));
        let anchors = spans_of(&request, Item::Client);
        let note = |text: &str| {
            apply(&request, request.note(anchors[which % anchors.len()].clone(), text))
        };
        let (body, quoted) = (note(&text), quote(&text));
        prop_assert!(body.parse::<Value>().is_ok());
        prop_assert_eq!(&body, &note("NOTE").replace("NOTE", &quoted[1..quoted.len() - 1]));
        let mut rest = body.bytes();
        let null_may_go = sample(Api::ALL[api]).replace("null", "");
        prop_assert!(null_may_go.bytes().all(|byte| rest.any(|kept| kept == byte)));
    }

    #[test]
    fn dropping_notices_leaves_the_other_items(is_notice in vec(any::<bool>(), 0..6), pretty: bool) {
        let notice = json!({"type": "item_reference", "id": "msg_loopfuse1"});
        let item = |(index, &is_notice)| if is_notice { notice.clone() } else { json!({"role": "user", "content": index}) };
        let mut items: Vec<Value> = is_notice.iter().enumerate().map(item).collect();
        let body = if pretty { format!("{:#}", json!({"input": items})) } else { json!({"input": items}).to_string() };
        let request = read(Api::Responses, &body);
        let dropped = apply(&request, spans_of(&request, Item::Own).into_iter().map(|span| request.drop_item(span)));
        items.retain(|item| *item != notice);
        prop_assert_eq!(dropped.parse::<Value>().unwrap(), json!({"input": items}));
    }
}
