//! The splicer, and the scanner whose spans it is given: both agree with a slow and obvious way to do the same.

use serde_json::Value;

use crate::wire::json::{Json, quote};
use crate::wire::{Edit, splice};
use crate::{Input, is_json};

/// Below the depth at which serde_json refuses to build a tree.
const MAX_DEPTH: usize = 100;

pub fn check(input: &Input<'_>) {
    check_any_edits(input.body);
    let text = String::from_utf8_lossy(input.body);
    assert_eq!(serde_json::from_str::<String>(&quote(&text)).expect("a quoted text is a JSON string"), text);

    let (ours, theirs) = (Json::parse(input.body), serde_json::from_slice::<Value>(input.body));
    assert!(ours.is_ok() || theirs.is_err(), "valid JSON was refused");
    let Ok(json) = ours else { return };
    let mut strings = Vec::new();
    let Some(tree) = tree(json, &mut strings, 0) else { return };
    if let Ok(theirs) = theirs {
        assert_eq!(tree, theirs);
    }
    // The inside of a string is not checked, so only with each written anew must the whole be valid.
    let requote = |string: &Json<'_>| {
        let bytes = quote(&string.as_str().unwrap_or_default()).into_bytes();
        Edit { range: string.range_in(input.body), bytes }
    };
    let spliced = splice(input.body, &strings.iter().rev().map(requote).collect::<Vec<_>>());
    if let Ok(respelled) = serde_json::from_slice::<Value>(&spliced) {
        assert_eq!(respelled, tree);
    }
    assert!(is_json(&spliced) || !is_json(input.body));
}

/// Edits of any kind: reversed, out of range, overlapping.
fn check_any_edits(body: &[u8]) {
    let edit = |bytes: &[u8]| Edit { range: bytes[0].into()..bytes[1].into(), bytes: bytes[2..].to_vec() };
    let edits: Vec<Edit> = body.chunks_exact(4).take(16).map(edit).collect();

    let mut kept: Vec<&Edit> = Vec::new();
    let mut sorted: Vec<&Edit> = edits.iter().filter(|edit| body.get(edit.range.clone()).is_some()).collect();
    sorted.sort_by_key(|edit| (edit.range.start, edit.range.end));
    for edit in sorted {
        if kept.last().is_none_or(|last| last.range.end <= edit.range.start) {
            kept.push(edit);
        }
    }
    let mut expected = body.to_vec();
    for edit in kept.iter().rev() {
        expected.splice(edit.range.clone(), edit.bytes.iter().copied());
    }
    assert_eq!(splice(body, &edits), expected);
}

/// What the scanner makes of `json`, with the string values that it met. `None` if too deep, or for a number too large.
fn tree<'a>(json: Json<'a>, strings: &mut Vec<Json<'a>>, depth: usize) -> Option<Value> {
    if depth > MAX_DEPTH {
        None
    } else if json.is_array() {
        json.elements().map(|element| tree(element, strings, depth + 1)).collect()
    } else if json.is_object() {
        json.members().map(|(key, value)| Some((key, tree(value, strings, depth + 1)?))).collect()
    } else if json.is_string() {
        strings.push(json);
        json.as_str().map(Value::from)
    } else {
        serde_json::from_str(json.raw()).ok()
    }
}
