//! Reads a Chat Completions request.

use std::borrow::Cow;

use crate::conversation::{Call, Part, ToolResult};
use crate::wire::fields::Fields;
use crate::wire::json::Json;
use crate::wire::{Api, Demands, Envelope, Framing, Item, ReplyForm, content, target};

pub const KEYS: &[&str] = &[
    "model",
    "stream",
    "stream_options",
    "n",
    "temperature",
    "tools",
    "functions",
    "tool_choice",
    "function_call",
    "response_format",
    "json_schema",
    "grammar",
    "guided_json",
    "structured_outputs",
    "reasoning_effort",
    "reasoning",
    "thinking",
    "enable_thinking",
    "session_id",
    "litellm_session_id",
];

pub fn envelope(fields: &Fields<'_>, target: &str, history: &[u8]) -> Envelope {
    Envelope {
        model: fields.name("model").or_else(|| target::model_in(Api::Chat, target)).unwrap_or_default(),
        session: fields.gateway_session(),
        demands: Demands {
            must_call: ["tool_choice", "function_call"].iter().filter_map(|key| fields.get(key)).any(forces_tool),
            structured: fields.inner("response_format", "type").is_some_and(|kind| !kind.is("text"))
                || ["json_schema", "grammar", "guided_json", "structured_outputs"].iter().any(|key| fields.has(key)),
            reasoning: reasons(fields),
            hosted_shell: false,
        },
        form: ReplyForm {
            stream: fields.is_true("stream").then_some(Framing::Events),
            stream_usage: fields.inner("stream_options", "include_usage").is_some_and(Json::is_true),
            // Quotes inside text are escaped, so only a whole string can match.
            echoes_reasoning: memchr::memmem::find(history, br#""reasoning_content""#).is_some(),
            ..ReplyForm::default()
        },
        observe_only: fields.get("n").and_then(Json::as_u64).is_some_and(|choices| choices > 1),
        ..Envelope::default()
    }
}

/// Whether a `tool_choice` leaves the model no way to answer with text. Responses writes it the same way.
pub fn forces_tool(choice: Json<'_>) -> bool {
    let mode = match choice.get("type") {
        Some(kind) if kind.is("allowed_tools") => choice.get("allowed_tools").unwrap_or(choice).get("mode"),
        Some(kind) => Some(kind),
        None => Some(choice),
    };
    mode.is_some_and(|mode| !mode.is_empty() && !mode.is("auto") && !mode.is("none"))
}

/// Every host has its own switch.
fn reasons(fields: &Fields<'_>) -> bool {
    let switched_off = |settings: Json<'_>| {
        let [effort, enabled] = settings.pick(["effort", "enabled"]);
        settings.is_empty()
            || effort.is_some_and(|effort| effort.is("none"))
            || enabled.unwrap_or(settings).as_bool() == Some(false)
    };
    fields.get("reasoning_effort").is_some_and(|effort| !effort.is("none"))
        || fields.get("reasoning").is_some_and(|settings| !switched_off(settings))
        || fields.inner("thinking", "type").is_some_and(|kind| !kind.is("disabled"))
        || fields.is_true("enable_thinking")
}

pub fn read_item<'a>(message: Json<'a>, parts: &mut Vec<Part<'a>>) -> Item {
    let [role, content, calls, legacy_call, call_id, name, reasoning_content, reasoning, details, added @ ..] = message
        .pick([
            "role",
            "content",
            "tool_calls",
            "function_call",
            "tool_call_id",
            "name",
            "reasoning_content",
            "reasoning",
            "reasoning_details",
            "executed_tools",
            "annotations",
            "provider_specific_fields",
        ]);
    match &*content::text(role) {
        "user" => {
            parts.extend(content::blocks(content).map(content::user_part));
            Item::Client
        }
        "tool" | "function" => {
            let (call_id, name) = (content::text(call_id), content::text(name));
            parts.push(Part::Result(ToolResult { call_id, name, ..content::result(content) }));
            Item::Client
        }
        "assistant" => {
            // Gateways repeat the same reasoning under several keys.
            let thoughts = [reasoning_content, reasoning, details].into_iter().flatten().find(|it| !it.is_empty());
            parts.extend(content::blocks(thoughts).filter_map(content::block_text).map(Part::Reasoning));
            content::blocks(content).for_each(|block| read_block(block, parts));
            parts.extend(content::blocks(calls).filter_map(tool_call).map(Part::Call));
            parts.extend(legacy_call.and_then(|function| call(None, function)).map(Part::Call));
            parts.extend(added.into_iter().flatten().any(holds_results).then_some(Part::FromProvider));
            Item::Model
        }
        _ => Item::System,
    }
}

/// Whether a field that a provider or a gateway added is a list, or has one that is not the model's thinking.
fn holds_results(field: Json<'_>) -> bool {
    let is_list = |value: Json<'_>| value.is_array() && !value.is_empty();
    let is_thinking = |key: &str| ["thinking", "thought", "reasoning"].iter().any(|word| key.starts_with(word));
    is_list(field) || field.members().any(|(key, value)| is_list(value) && !is_thinking(&key))
}

fn read_block<'a>(block: Json<'a>, parts: &mut Vec<Part<'a>>) {
    let Some(text) = content::block_text(block) else {
        let thoughts = block.get("thinking");
        parts.extend(content::blocks(thoughts).filter_map(content::block_text).map(Part::Reasoning));
        parts.extend((block.is_object() && thoughts.is_none()).then_some(Part::FromProvider));
        return;
    };
    // Some servers leave the reasoning in the text, between tags.
    match text.trim_start().strip_prefix("<think>").and_then(|rest| rest.split_once("</think>")) {
        Some((thought, said)) => {
            parts.extend([Part::Reasoning(Cow::Owned(thought.into())), Part::Text(Cow::Owned(said.into()))]);
        }
        None => parts.push(Part::Text(text)),
    }
}

/// Some servers fill the kind that is not in use with an empty object.
pub fn tool_call(entry: Json<'_>) -> Option<Call<'_>> {
    let [id, function, custom] = entry.pick(["id", "function", "custom"]);
    [function, custom].into_iter().flatten().find_map(|kind| call(id, kind))
}

pub fn call<'a>(id: Option<Json<'a>>, function: Json<'a>) -> Option<Call<'a>> {
    let [name, arguments, input] = function.pick(["name", "arguments", "input"]);
    let name = name?.as_str().filter(|name| !name.is_empty())?;
    Some(Call { id: content::text(id), name, arguments: content::text_or_json(arguments.or(input)) })
}
