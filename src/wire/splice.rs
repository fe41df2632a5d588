//! Changes to a body as replacements of byte ranges, so that every other byte stays as it came.

use std::ops::Range;

use super::json::{Json, quote};

/// What stands between existing text and the text that is added to it.
const PARAGRAPH: &str = "\n\n";

/// Replaces `range` of a body with `bytes`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub range: Range<usize>,
    pub bytes: Vec<u8>,
}

/// Applies edits given in any order. Insertions at one place keep theirs. Of two that overlap, the first in the body wins.
pub fn splice(body: &[u8], edits: &[Edit]) -> Vec<u8> {
    let mut edits: Vec<&Edit> = edits.iter().collect();
    edits.sort_by_key(|edit| (edit.range.start, edit.range.end));
    let mut out = Vec::with_capacity(body.len() + edits.iter().map(|edit| edit.bytes.len()).sum::<usize>());
    let mut copied = 0;
    for edit in edits.into_iter().filter(|edit| edit.range.start <= edit.range.end && edit.range.end <= body.len()) {
        if let Some(before) = body.get(copied..edit.range.start) {
            out.extend_from_slice(before);
            out.extend_from_slice(&edit.bytes);
            copied = edit.range.end;
        }
    }
    out.extend_from_slice(&body[copied..]);
    out
}

/// Each constructor takes the body, a value that was read from it, and JSON text unless it says otherwise.
impl Edit {
    pub(super) fn insert(at: usize, json: String) -> Self {
        Self { range: at..at, bytes: json.into_bytes() }
    }

    pub(super) fn replace(body: &[u8], value: Json<'_>, json: String) -> Self {
        Self { range: value.range_in(body), bytes: json.into_bytes() }
    }

    /// Adds a last element to an array, or a last `"key":value` to an object.
    pub(super) fn push(body: &[u8], container: Json<'_>, json: &str) -> Self {
        let comma = if container.is_empty() { "" } else { "," };
        Self::insert(container.range_in(body).end - 1, format!("{comma}{json}"))
    }

    /// Adds a last element to a field that holds a list or one thing.
    pub(super) fn push_or_wrap(body: &[u8], value: Json<'_>, json: &str) -> Self {
        if value.is_array() {
            Self::push(body, value, json)
        } else {
            Self::replace(body, value, format!("[{},{json}]", value.raw()))
        }
    }

    /// Gives an object's member a value, whether it has one or not.
    pub(super) fn set(body: &[u8], object: Json<'_>, key: &str, json: String) -> Self {
        match object.members().find(|(own, _)| own == key) {
            Some((_, old)) => Self::replace(body, old, json),
            None => Self::push(body, object, &format!("{}:{json}", quote(key))),
        }
    }

    /// Adds plain `text` to a string, as a paragraph of its own.
    pub(super) fn append_text(body: &[u8], string: Json<'_>, text: &str) -> Self {
        let quoted = quote(&format!("{}{text}", if string.is_empty() { "" } else { PARAGRAPH }));
        Self::insert(string.range_in(body).end - 1, quoted[1..quoted.len() - 1].to_owned())
    }
}
