//! Edits a JSON file that a person keeps. Its order, layout and comments stay as they are.

use regex::bytes::{Captures, Regex};
use serde_json::Value;

use crate::wire::json::{Json, quote};

/// A string, a comment, or a byte order mark.
const STRING_OR_COMMENT: &str = r#"(?s-u)"(?:[^"\\]|\\.)*"|//[^\n]*|/\*.*?\*/|\A\xEF\xBB\xBF"#;

/// `text` with spaces in place of its comments.
pub fn without_comments(text: &str) -> Vec<u8> {
    let blank = |found: &Captures<'_>| if found[0][0] == b'"' { found[0].to_vec() } else { vec![b' '; found[0].len()] };
    Regex::new(STRING_OR_COMMENT).map(|it| it.replace_all(text.as_bytes(), blank).into_owned()).unwrap_or_default()
}

/// Adds `item` to the list at `path`, which is made if there is none.
pub fn push(text: &mut String, path: &[&str], item: Value) -> Result<(), String> {
    let plain = without_comments(text);
    let (mut container, mut depth) = (Json::parse(&plain).map_err(|error| error.to_string())?, 0);
    while let Some((_, inner)) = container.members().find(|(key, _)| Some(&&**key) == path.get(depth)) {
        (container, depth) = (inner, depth + 1);
    }
    let pretty = |value: Value| format!("{value:#}");
    let child = match path[depth..].split_first() {
        None if container.is_array() => pretty(item),
        Some((key, inner)) if container.is_object() => {
            let value = inner.iter().rev().fold(Value::from([item]), |value, key| Value::from_iter([(*key, value)]));
            format!("{}: {}", quote(key), pretty(value))
        }
        _ if depth == 0 => return Err("it does not hold an object".to_owned()),
        _ => return Err(format!("`{}` has the wrong type", path[..depth].join("."))),
    };
    let line = format!("{}{}", if text.contains('\r') { "\r\n" } else { "\n" }, "  ".repeat(depth));
    let child = format!("\n{child}").replace('\n', &format!("{line}  "));
    match children(container).last() {
        Some(last) => text.insert_str(last.range_in(&plain).end, &format!(",{child}")),
        None => text.insert_str(container.range_in(&plain).start + 1, &format!("{child}{line}")),
    }
    Ok(())
}

/// Removes `child` from `container`, both of which were read from `plain`, which is `text` without comments.
pub fn remove(text: &mut String, plain: &[u8], container: Json<'_>, child: Json<'_>) {
    let (inside, end) = (container.range_in(plain), child.range_in(plain).end);
    let ends = children(container).into_iter().map(|other| other.range_in(plain).end);
    let range = match (ends.filter(|other| *other < end).max(), memchr::memchr(b',', &plain[end..inside.end])) {
        (Some(end_before), _) => end_before..end,
        (None, Some(comma)) => inside.start + 1..end + comma + 1,
        (None, None) => inside.start + 1..inside.end - 1,
    };
    text.replace_range(range, "");
}

/// The values in an object or a list.
pub fn children(container: Json<'_>) -> Vec<Json<'_>> {
    container.members().map(|(_, value)| value).chain(container.elements()).collect()
}
