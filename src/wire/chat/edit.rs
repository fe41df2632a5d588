//! Changes a Chat Completions request.

use crate::wire::json::{Json, quote};
use crate::wire::{Edit, Request, content};

/// Adds `text` to a message's own content: many chat templates refuse a late system message or two user turns in a row.
pub fn note(request: &Request<'_>, message: Json<'_>, text: &str) -> Option<Edit> {
    let body = request.body;
    let Some(content) = message.get("content") else {
        return message.is_object().then(|| Edit::set(body, message, "content", quote(text)));
    };
    let last_text = content.one_or_many().last().map(|block| block.get("text").unwrap_or(block));
    match last_text.filter(|last| last.is_string()) {
        Some(string) => Some(Edit::append_text(body, string, text)),
        None => content.is_array().then(|| Edit::push(body, content, &content::text_block(text))),
    }
}

pub fn hint(request: &Request<'_>, text: &str) -> Option<Edit> {
    let first = request.listed().next()?;
    if first.get("role").is_some_and(|role| role.is("system") || role.is("developer")) {
        return note(request, first, text);
    }
    Some(Edit::insert(request.history.start + 1, format!(r#"{{"role":"system","content":{}}},"#, quote(text))))
}

/// Gateways carry Claude's signed thinking in a list of their own.
pub fn drop_thinking(request: &Request<'_>, message: Json<'_>) -> Option<Edit> {
    let signed = message.pick(["thinking_blocks", "reasoning_details"]).into_iter().flatten().find(|it| !it.is_empty());
    signed.map(|blocks| Edit::replace(request.body, blocks, "[]".to_owned()))
}
