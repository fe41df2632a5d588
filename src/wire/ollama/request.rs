//! Reads an Ollama request.

use crate::conversation::{Fingerprint, Part};
use crate::wire::fields::Fields;
use crate::wire::json::Json;
use crate::wire::{Demands, Envelope, Framing, Item, ReplyForm, chat, content};

pub const KEYS: &[&str] = &["model", "stream", "options", "tools", "format", "think"];

pub fn envelope(fields: &Fields<'_>, _target: &str, _history: &[u8]) -> Envelope {
    // Unlike the other APIs, this one streams unless it is told not to.
    let streams = fields.get("stream").and_then(Json::as_bool).unwrap_or(true);
    Envelope {
        model: fields.name("model").unwrap_or_default(),
        demands: Demands {
            structured: fields.has("format"),
            reasoning: fields.get("think").is_some_and(|think| think.as_bool() != Some(false)),
            ..Demands::default()
        },
        form: ReplyForm { stream: streams.then_some(Framing::Lines), ..ReplyForm::default() },
        ..Envelope::default()
    }
}

/// A Chat Completions message, with Ollama's own fields for reasoning, images and a result's tool.
pub fn read_item<'a>(message: Json<'a>, parts: &mut Vec<Part<'a>>) -> Item {
    let [thinking, images, tool_name] = message.pick(["thinking", "images", "tool_name"]);
    let images = content::blocks(images).map(|image| Fingerprint::of(image.raw())).reduce(Fingerprint::then);
    let first = parts.len();
    let item = (chat::DIALECT.read_item)(message, parts);
    match (item, parts.get_mut(first)) {
        (Item::Client, Some(Part::Result(result))) => {
            result.media = images.or(result.media);
            if tool_name.is_some() {
                result.name = content::text(tool_name);
            }
        }
        (Item::Client, _) => parts.extend(images.map(Part::UserMedia)),
        (Item::Model, _) => parts.extend(thinking.and_then(Json::as_str).map(Part::Reasoning)),
        _ => {}
    }
    item
}
