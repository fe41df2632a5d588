//! Changes an Anthropic Messages request. No edit adds a cache marker.

use crate::wire::json::{Json, quote};
use crate::wire::{Edit, Request, content};

/// Stands in for a reply that held nothing but thinking, since empty content is refused.
const NO_REPLY: &str = "(no reply)";

/// Adds a text block after all the results: text before them is refused, and text inside one looks like an injection.
pub fn note(request: &Request<'_>, message: Json<'_>, text: &str) -> Option<Edit> {
    add_block(request.body, message.get("content")?, text)
}

/// Moves the cache marker of a `message` that is being removed into the block that `note` adds.
pub fn with_cache_marker(mut note: Edit, message: Json<'_>) -> Edit {
    let marker =
        message.get("content").and_then(|content| content.elements().find_map(|block| block.get("cache_control")));
    if let (Some(marker), Some(end)) = (marker, memchr::memrchr(b'}', &note.bytes)) {
        note.bytes.splice(end..end, format!(r#","cache_control":{}"#, marker.raw()).into_bytes());
    }
    note
}

pub fn hint(request: &Request<'_>, text: &str) -> Option<Edit> {
    match request.fields.get("system") {
        Some(system) if system.is_string() => Some(Edit::append_text(request.body, system, text)),
        Some(system) => add_block(request.body, system, text),
        // A thread already has the system prompt of its first request, hint included.
        None if request.envelope.chain.previous.is_some() => None,
        None => Some(request.set_field("system", quote(text))),
    }
}

pub fn drop_thinking(request: &Request<'_>, message: Json<'_>) -> Option<Edit> {
    let is_thinking =
        |block: &Json<'_>| block.get("type").is_some_and(|kind| kind.is("thinking") || kind.is("redacted_thinking"));
    let content = message.get("content").filter(|content| content.elements().any(|block| is_thinking(&block)))?;
    let kept: Vec<&str> = content.elements().filter(|block| !is_thinking(block)).map(Json::raw).collect();
    let kept = if kept.is_empty() { content::text_block(NO_REPLY) } else { kept.join(",") };
    Some(Edit::replace(request.body, content, format!("[{kept}]")))
}

/// A string becomes a block first, so that the model sees the same whichever form the client sends.
fn add_block(body: &[u8], content: Json<'_>, text: &str) -> Option<Edit> {
    let block = content::text_block(text);
    if content.is_array() {
        Some(Edit::push(body, content, &block))
    } else if content.is_empty() {
        Some(Edit::replace(body, content, format!("[{block}]")))
    } else {
        let blocks = || format!(r#"[{{"type":"text","text":{}}},{block}]"#, content.raw());
        content.is_string().then(|| Edit::replace(body, content, blocks()))
    }
}
