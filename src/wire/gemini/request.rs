//! Reads a Gemini request, whose keys may be in camel case or snake case.

use std::borrow::Cow;

use crate::conversation::{Call, Fingerprint, Part, ToolResult};
use crate::wire::fields::Fields;
use crate::wire::json::Json;
use crate::wire::{Api, Demands, Envelope, Framing, Item, ReplyForm, content, target};

pub const KEYS: &[&str] = &[
    "model",
    "tools",
    "toolConfig",
    "tool_config",
    "generationConfig",
    "generation_config",
    "systemInstruction",
    "system_instruction",
    "cachedContent",
    "cached_content",
    "session_id",
];

pub fn envelope(fields: &Fields<'_>, target: &str, _history: &[u8]) -> Envelope {
    let path = target::path_of(target);
    let stream = path.ends_with(":streamGenerateContent");
    let wants_events = target[path.len()..].split(['?', '&']).any(|pair| matches!(pair, "alt=sse" | "%24alt=sse"));
    let config = generation_config(fields);
    let setting = |camel, snake| either(config?, camel, snake);
    Envelope {
        model: target::model_in(Api::Gemini, target).or_else(|| fields.name("model")).unwrap_or_default(),
        session: fields.name("session_id"),
        demands: Demands {
            must_call: calling_mode(fields).is_some_and(|mode| mode.eq_ignore_ascii_case("any")),
            structured: setting("responseMimeType", "response_mime_type").is_some_and(|kind| !kind.is("text/plain"))
                || setting("responseSchema", "response_schema").is_some()
                || setting("responseJsonSchema", "response_json_schema").is_some()
                || setting("responseFormat", "response_format").is_some_and(|it| it.one_or_many().any(is_structured)),
            reasoning: setting("thinkingConfig", "thinking_config").is_some_and(|thinking| {
                !thinking.is_empty()
                    && either(thinking, "thinkingBudget", "thinking_budget").and_then(Json::as_u64) != Some(0)
            }),
            hosted_shell: false,
        },
        form: ReplyForm {
            stream: stream.then_some(if wants_events { Framing::Events } else { Framing::Array }),
            ..ReplyForm::default()
        },
        observe_only: setting("candidateCount", "candidate_count").and_then(Json::as_u64).is_some_and(|n| n > 1),
        ..Envelope::default()
    }
}

/// A format may also describe sound or images. The kind of text is written as a media type or as an enum's name.
fn is_structured(format: Json<'_>) -> bool {
    let Some(text) = format.get("text") else { return false };
    let names_json = |kind: Json<'_>| kind.raw().to_ascii_lowercase().contains("json");
    text.get("schema").is_some() || either(text, "mimeType", "mime_type").is_some_and(names_json)
}

pub fn temperature<'a>(fields: &Fields<'a>) -> Option<Json<'a>> {
    generation_config(fields)?.get("temperature")
}

fn generation_config<'a>(fields: &Fields<'a>) -> Option<Json<'a>> {
    fields.get("generationConfig").or_else(|| fields.get("generation_config"))
}

fn calling_mode<'a>(fields: &Fields<'a>) -> Option<Cow<'a, str>> {
    let config = fields.get("toolConfig").or_else(|| fields.get("tool_config"))?;
    either(config, "functionCallingConfig", "function_calling_config")?.get("mode")?.as_str()
}

pub fn either<'a>(object: Json<'a>, camel: &str, snake: &str) -> Option<Json<'a>> {
    let [camel, snake] = object.pick([camel, snake]);
    camel.or(snake)
}

pub fn read_item<'a>(item: Json<'a>, parts: &mut Vec<Part<'a>>) -> Item {
    let [role, own_parts] = item.pick(["role", "parts"]);
    match &*content::text(role) {
        "model" | "assistant" => {
            let from_provider = |part: Json<'_>| {
                part.members().any(|(key, _)| !key.starts_with("thought")).then_some(Part::FromProvider)
            };
            parts
                .extend(content::blocks(own_parts).filter_map(|part| model_part(part).or_else(|| from_provider(part))));
            Item::ModelPart
        }
        "system" => Item::System,
        _ if own_parts.is_none() => Item::System,
        _ => {
            parts.extend(content::blocks(own_parts).map(client_part));
            Item::Client
        }
    }
}

pub fn model_part(part: Json<'_>) -> Option<Part<'_>> {
    let [text, thought, camel, snake] = part.pick(["text", "thought", "functionCall", "function_call"]);
    if let Some(call) = camel.or(snake) {
        let [id, name, args] = call.pick(["id", "name", "args"]);
        let arguments = Cow::Borrowed(args.map_or("{}", Json::raw));
        return Some(Part::Call(Call { id: content::text(id), name: content::text(name), arguments }));
    }
    text?.as_str().map(if thought.is_some_and(Json::is_true) { Part::Reasoning } else { Part::Text })
}

fn client_part(part: Json<'_>) -> Part<'_> {
    let Some(result) = either(part, "functionResponse", "function_response") else { return content::user_part(part) };
    let [id, name, response, files] = result.pick(["id", "name", "response", "parts"]);
    Part::Result(ToolResult {
        call_id: content::text(id),
        name: content::text(name),
        text: content::text_or_json(response.map(|response| only_string(response).unwrap_or(response))),
        media: content::blocks(files).map(content::media).reduce(Fingerprint::then),
        failed: response.and_then(|response| response.get("error")).is_some_and(|error| !error.is_empty()),
    })
}

/// A result must be an object, so clients wrap plain text in one with a single member.
fn only_string(response: Json<'_>) -> Option<Json<'_>> {
    let mut members = response.members();
    members.next().map(|(_, value)| value).filter(|value| value.is_string() && members.next().is_none())
}
