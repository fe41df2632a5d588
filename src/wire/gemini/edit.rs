//! Changes a Gemini request.

use super::request::either;
use crate::wire::json::{Json, quote};
use crate::wire::{Edit, Request};

/// The member that carries a note in a result with no text to add it to.
const NOTE_KEY: &str = "loopfuse_note";

/// Puts `text` inside the last result, since Vertex refuses a text part that follows one.
pub fn note(request: &Request<'_>, item: Json<'_>, text: &str) -> Option<Edit> {
    let body = request.body;
    let parts = item.get("parts")?;
    let results = parts.one_or_many().filter_map(|part| either(part, "functionResponse", "function_response"));
    let Some(result) = results.filter(|result| result.is_object()).last() else {
        return Some(Edit::push_or_wrap(body, parts, &text_part(text)));
    };
    let Some(response) = result.get("response") else {
        return Some(Edit::set(body, result, "response", format!(r#"{{"{NOTE_KEY}":{}}}"#, quote(text))));
    };
    let [output, error] = response.pick(["output", "error"]);
    match [output, error, Some(response)].into_iter().flatten().find(|value| value.is_string()) {
        Some(string) => Some(Edit::append_text(body, string, text)),
        None => response.is_object().then(|| Edit::set(body, response, NOTE_KEY, quote(text))),
    }
}

pub fn hint(request: &Request<'_>, text: &str) -> Option<Edit> {
    let fields = &request.fields;
    // A cache holds its own system instruction, and a second one is refused.
    if fields.has("cachedContent") || fields.has("cached_content") {
        return None;
    }
    let key = if fields.written("system_instruction").is_some() { "system_instruction" } else { "systemInstruction" };
    match fields.get(key) {
        Some(instruction) => Some(Edit::push_or_wrap(request.body, instruction.get("parts")?, &text_part(text))),
        None => Some(request.set_field(key, format!(r#"{{"parts":[{}]}}"#, text_part(text)))),
    }
}

fn text_part(text: &str) -> String {
    format!(r#"{{"text":{}}}"#, quote(text))
}
