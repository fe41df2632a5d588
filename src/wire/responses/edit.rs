//! Changes a Responses request.

use crate::wire::json::{Json, quote};
use crate::wire::{Edit, Request};

/// Adds a user message after `anchor`, which is the last of its outputs, so nothing comes between a call and its output.
pub fn note(request: &Request<'_>, anchor: Json<'_>, text: &str) -> Edit {
    if anchor.is_string() {
        return Edit::append_text(request.body, anchor, text);
    }
    let content = format!(r#"[{{"type":"input_text","text":{}}}]"#, quote(text));
    Edit::insert(
        anchor.range_in(request.body).end,
        format!(r#",{{"type":"message","role":"user","content":{content}}}"#),
    )
}

pub fn hint(request: &Request<'_>, text: &str) -> Option<Edit> {
    match request.fields.get("instructions") {
        Some(old) => old.is_string().then(|| Edit::append_text(request.body, old, text)),
        None => Some(request.set_field("instructions", quote(text))),
    }
}
