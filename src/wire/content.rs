//! Message content as Chat, Responses and Anthropic share it: a string, or a list of typed blocks.

use std::borrow::Cow;

use super::json::{Json, quote};
use crate::conversation::{Fingerprint, Part, ToolResult};

/// A string's text, or nothing.
pub fn text(value: Option<Json<'_>>) -> Cow<'_, str> {
    value.and_then(Json::as_str).unwrap_or_default()
}

/// A string's text, or any other value as it was written.
pub fn text_or_json(value: Option<Json<'_>>) -> Cow<'_, str> {
    value.map(|value| value.as_str().unwrap_or(Cow::Borrowed(value.raw()))).unwrap_or_default()
}

/// The blocks of some content. A string is its own only block.
pub fn blocks(content: Option<Json<'_>>) -> impl Iterator<Item = Json<'_>> {
    content.into_iter().flat_map(Json::one_or_many)
}

/// The text of a block, if it is text.
pub fn block_text(block: Json<'_>) -> Option<Cow<'_, str>> {
    block.as_str().or_else(|| block.get("text")?.as_str())
}

/// A tool's name with its namespace, since two servers may each have a `search`.
pub fn tool_name<'a>(namespace: Option<Json<'a>>, name: Cow<'a, str>) -> Cow<'a, str> {
    let namespace = text(namespace);
    // OpenAI puts a tool that has no namespace into `functions`, or into one of its own name.
    let is_implied = namespace.is_empty() || namespace == "functions" || namespace == name;
    if is_implied { name } else { format!("{namespace}.{name}").into() }
}

/// A text block, as Chat and Anthropic write it.
pub fn text_block(text: &str) -> String {
    format!(r#"{{"type":"text","text":{}}}"#, quote(text))
}

/// Identifies an image or file by its content. Clients move cache markers from block to block, so those are left out.
pub fn media(block: Json<'_>) -> Fingerprint {
    let content = block.members().filter(|(key, _)| key != "cache_control");
    content.fold(Fingerprint::default(), |sum, (_, value)| sum.and(value.raw()))
}

/// Reads a block in the user's role.
pub fn user_part(block: Json<'_>) -> Part<'_> {
    block_text(block).map_or_else(|| Part::UserMedia(media(block)), Part::User)
}

/// Reads the content of a tool result. Some clients send the tool's data as it is, which then counts as text.
pub fn result(content: Option<Json<'_>>) -> ToolResult<'_> {
    let mut result = ToolResult::default();
    for block in blocks(content) {
        let [kind, text] = block.pick(["type", "text"]);
        let text = match (kind, text) {
            (Some(_), None) => {
                result.media = Some(result.media.unwrap_or_default().then(media(block)));
                continue;
            }
            (Some(_), text) => text_or_json(text),
            (None, _) => text_or_json(Some(block)),
        };
        if result.text.is_empty() {
            result.text = text;
        } else {
            result.text.to_mut().extend(["\n", &text]);
        }
    }
    result
}
