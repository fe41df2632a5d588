//! Reads a Responses request.

use std::borrow::Cow;

use crate::conversation::{Call, MARKER, Part, ToolResult};
use crate::wire::fields::{Fields, bounded_name};
use crate::wire::json::Json;
use crate::wire::{Api, Envelope, Item, chat, content, target};

pub const KEYS: &[&str] = &[
    "model",
    "stream",
    "background",
    "store",
    "previous_response_id",
    "conversation",
    "instructions",
    "temperature",
    "tools",
    "tool_choice",
    "text",
    "reasoning",
    "session_id",
    "litellm_session_id",
];

/// How the id of a notice item begins.
pub const NOTICE_ID: &str = "msg_loopfuse";
/// How the id of a halt message begins.
pub const HALT_ID: &str = "msg_halt";

pub fn envelope(fields: &Fields<'_>, target: &str, history: &[u8]) -> Envelope {
    let conversation = fields.get("conversation").and_then(|it| bounded_name(&it.get("id").unwrap_or(it).as_str()?));
    let format = fields.inner("text", "format").and_then(|format| format.get("type"));
    Envelope {
        model: fields.name("model").or_else(|| target::model_in(Api::Responses, target)).unwrap_or_default(),
        stream: fields.is_true("stream"),
        // Codex lists its tools in an item. Quotes inside text are escaped, so only a whole string can match.
        has_tools: fields.has("tools") || memchr::memmem::find(history, br#""additional_tools""#).is_some(),
        forces_tool: fields.get("tool_choice").is_some_and(chat::forces_tool),
        structured: format.is_some_and(|kind| !kind.is("text")),
        observe_only: fields.is_true("background"),
        reasoning: fields.has("reasoning") && !fields.inner("reasoning", "effort").is_some_and(|it| it.is("none")),
        absorbs_replies: conversation.is_some(),
        previous: conversation.or_else(|| fields.name("previous_response_id")),
        stored: fields.get("store").and_then(Json::as_bool).unwrap_or(true),
        session: fields.gateway_session(),
        ..Envelope::default()
    }
}

pub fn read_item<'a>(item: Json<'a>, parts: &mut Vec<Part<'a>>) -> Item {
    if let Some(text) = item.as_str() {
        parts.push(Part::User(text));
        return Item::Client;
    }
    let [kind, id, role, content] = item.pick(["type", "id", "role", "content"]);
    let id = content::text(id);
    match &*content::text(kind) {
        "" | "message" if role.is_some() => read_message(&content::text(role), &id, content, parts),
        "" | "item_reference" if !id.is_empty() => read_reference(id, parts),
        "" | "message" | "additional_tools" | "compaction" => Item::System,
        "reasoning" => {
            let thoughts = content.filter(|content| !content.is_empty()).or_else(|| item.get("summary"));
            parts.extend(content::blocks(thoughts).filter_map(content::block_text).map(Part::Reasoning));
            Item::ModelPart
        }
        "mcp_approval_response" => Item::Client,
        kind if is_client_run(kind.strip_suffix("_call"), item) => {
            parts.push(Part::Call(call(kind, id, item)));
            Item::ModelPart
        }
        kind if is_client_run(kind.strip_suffix("_output").map(|it| it.trim_end_matches("_call")), item) => {
            parts.push(Part::Result(result(id, item)));
            Item::Client
        }
        // What the provider ran by itself belongs to the reply.
        _ => Item::ModelPart,
    }
}

fn read_message<'a>(role: &str, id: &str, content: Option<Json<'a>>, parts: &mut Vec<Part<'a>>) -> Item {
    match role {
        "user" => {
            parts.extend(content::blocks(content).map(content::user_part));
            Item::Client
        }
        "assistant" => {
            let before = parts.len();
            parts.extend(content::blocks(content).filter_map(content::block_text).map(Part::Text));
            if matches!(&parts[before..], [Part::Text(text)] if is_notice(id, text)) {
                parts.truncate(before);
                return Item::Own;
            }
            Item::ModelPart
        }
        _ => Item::System,
    }
}

/// A message with the provider's id, or with more than the notice's one line, holds words of the model's own.
fn is_notice(id: &str, text: &str) -> bool {
    let text = text.trim();
    text.strip_prefix(MARKER).is_some_and(|rest| !rest.starts_with(" Halted"))
        && (id.starts_with(NOTICE_ID) || id.is_empty() && !text.contains('\n'))
}

/// Only the provider knows what a reference says. Its id stands in, so that two of them never look alike.
fn read_reference<'a>(id: Cow<'a, str>, parts: &mut Vec<Part<'a>>) -> Item {
    if id.starts_with(NOTICE_ID) || id.starts_with(HALT_ID) {
        return Item::Own;
    }
    parts.push(Part::Text(id));
    Item::ModelPart
}

fn is_client_run(tool: Option<&str>, item: Json<'_>) -> bool {
    match tool {
        Some("function" | "custom_tool" | "local_shell" | "shell" | "computer" | "apply_patch") => true,
        Some("tool_search") => item.get("execution").is_some_and(|side| side.is("client")),
        _ => false,
    }
}

/// A built-in tool has no name, so it goes by its kind: `shell_call` calls `shell`.
fn call<'a>(kind: &str, id: Cow<'a, str>, item: Json<'a>) -> Call<'a> {
    let [call_id, name, arguments @ ..] =
        item.pick(["call_id", "name", "arguments", "input", "action", "actions", "operation"]);
    Call {
        id: call_id.and_then(Json::as_str).unwrap_or(id),
        name: name.and_then(Json::as_str).unwrap_or_else(|| Cow::Owned(kind.trim_end_matches("_call").to_owned())),
        arguments: content::text_or_json(arguments.into_iter().flatten().next()),
    }
}

fn result<'a>(id: Cow<'a, str>, item: Json<'a>) -> ToolResult<'a> {
    let [call_id, output, tools, status] = item.pick(["call_id", "output", "tools", "status"]);
    ToolResult {
        call_id: call_id.and_then(Json::as_str).unwrap_or(id),
        failed: status.is_some_and(|status| status.is("failed")),
        ..content::result(output.or(tools))
    }
}
