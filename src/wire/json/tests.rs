use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::*;
use crate::wire::samples::{damaged, seeded};

fn json(text: &str) -> Json<'_> {
    Json::parse(text.as_bytes()).unwrap()
}

fn values() -> impl Strategy<Value = Value> {
    let text = || r#"[a"\\/\n\x01é😀 ]{0,80}"#;
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<i16>().prop_map(|eighths| Value::from(f64::from(eighths) / 8.0)),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map(text(), inner, 0..4).prop_map(|members| members.into_iter().collect()),
        ]
    })
}

fn rebuild(value: Json<'_>) -> Value {
    if value.is_object() {
        value.members().map(|(key, value)| (key, rebuild(value))).collect()
    } else if value.is_array() {
        value.elements().map(rebuild).collect()
    } else {
        value.as_str().map_or_else(|| value.raw().parse().unwrap(), Value::from)
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn reads_what_serde_json_wrote(value in values()) {
        prop_assert_eq!(&rebuild(json(&value.to_string())), &value);
        prop_assert_eq!(&rebuild(json(&format!("{value:#}"))), &value);
    }

    #[test]
    fn agrees_with_serde_json_on_damaged_text(value in values(), changes in vec(any::<(usize, usize, bool)>(), 1..3)) {
        let bytes = damaged(&value.to_string(), &changes);
        let theirs = serde_json::from_slice::<IgnoredAny>(&bytes).map_err(|error| error.to_string());
        let inside_string = theirs.as_ref().is_err_and(|error| error.starts_with("invalid escape"));
        if !inside_string {
            prop_assert_eq!(Json::parse(&bytes).is_ok(), theirs.is_ok() && str::from_utf8(&bytes).is_ok());
        }
    }
}

#[test]
fn refuses_what_is_not_json() {
    let broken = [
        "",
        "[1,]",
        "[,1]",
        "[1 2]",
        "[}",
        "{1:2}",
        r#"{"a"}"#,
        r#"{"a":}"#,
        r#""a\""#,
        "01",
        "1.",
        "-",
        "nul",
        "{} x",
    ];
    for text in broken {
        assert_eq!(Json::parse(text.as_bytes()), Err(Malformed), "{text}");
    }
    assert_eq!(Json::parse(b"\"\xff\""), Err(Malformed));
}

#[test]
fn nesting_is_read_up_to_the_limit() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(Json::parse(nested(scan::MAX_DEPTH).as_bytes()).is_ok());
    assert_eq!(Json::parse(nested(scan::MAX_DEPTH + 1).as_bytes()), Err(Malformed));
}

#[test]
fn lone_surrogates_and_unknown_escapes_are_read_lossily() {
    assert_eq!(
        json(r#""\ud83d\ude00 \ud83d\u0041 \ude00 \ud83d""#).as_str().unwrap(),
        "😀 \u{fffd}A \u{fffd} \u{fffd}"
    );
    assert_eq!(json(r#""\é \u12 \q""#).as_str().unwrap(), r"\é \u12 \q");
}

#[test]
fn keys_are_compared_unescaped_and_null_is_absent() {
    let object = json(r#"{"\u0061": 1, "b": null, "c": [2]}"#);
    assert_eq!(object.pick(["c", "b", "a"]), [Some(json("[2]")), None, Some(json("1"))]);
}

#[test]
fn emptiness_ignores_white_space() {
    let empty = ["null", "\"\"", "[ ]", "{\n}", "\" \"", "[0]", "0"].map(|text| json(text).is_empty());
    assert_eq!(empty, [true, true, true, true, false, false, false]);
}

#[test]
fn needless_escapes_are_spelled_out_at_any_depth() {
    let cases = [
        (r#"{"\u72b6": "a \u003c b \ud83d\ude00"}"#, r#"{"状": "a < b 😀"}"#),
        (r#""{\"a\": \"\\u00e9\\ud83d\\ude00\"}""#, r#""{\"a\": \"é😀\"}""#),
        (r"\u0022 \u005c \u001b \ud83d C:\users \u12", r"\u0022 \u005c \u001b \ud83d C:\users \u12"),
    ];
    for (escaped, plain) in cases {
        let mut text = escaped.into();
        spell_out_letters(&mut text);
        assert_eq!(text, plain);
    }
}
