//! Reads an Anthropic Messages request.

use crate::conversation::{Call, Part, ToolResult};
use crate::wire::fields::{Fields, bounded_name};
use crate::wire::json::Json;
use crate::wire::{Api, Chain, Demands, Envelope, Framing, Item, Keeps, ReplyForm, content, target};

pub const KEYS: &[&str] = &[
    "model",
    "stream",
    "system",
    "temperature",
    "tools",
    "tool_choice",
    "output_config",
    "output_format",
    "thinking",
    "thread",
    "compaction",
    "metadata",
    "session_id",
    "litellm_session_id",
];

pub fn envelope(fields: &Fields<'_>, target: &str, _history: &[u8]) -> Envelope {
    let previous = fields.inner("thread", "previous_message_id").and_then(|id| bounded_name(&id.as_str()?));
    Envelope {
        model: fields.name("model").or_else(|| target::model_in(Api::Anthropic, target)).unwrap_or_default(),
        session: claude_code_session(fields).or_else(|| fields.gateway_session()),
        demands: Demands {
            must_call: fields.inner("tool_choice", "type").is_some_and(|kind| kind.is("any") || kind.is("tool")),
            structured: fields.has("output_format") || fields.inner("output_config", "format").is_some(),
            reasoning: fields.inner("thinking", "type").is_some_and(|kind| !kind.is("disabled")),
            hosted_shell: false,
        },
        form: ReplyForm { stream: fields.is_true("stream").then_some(Framing::Events), ..ReplyForm::default() },
        chain: Chain { previous, keeps: if fields.has("thread") { Keeps::Thread } else { Keeps::Nothing } },
        side_call: fields.get("compaction").is_some(),
        ..Envelope::default()
    }
}

/// Claude Code puts its session into the user id: as JSON text, or in older versions as a suffix.
fn claude_code_session(fields: &Fields<'_>) -> Option<String> {
    let user = fields.inner("metadata", "user_id")?.as_str()?;
    match Json::parse(user.as_bytes()) {
        Ok(user) => bounded_name(&user.get("session_id")?.as_str()?),
        Err(_) => bounded_name(user.rsplit_once("_session_")?.1),
    }
}

pub fn read_item<'a>(message: Json<'a>, parts: &mut Vec<Part<'a>>) -> Item {
    let [role, content] = message.pick(["role", "content"]);
    match &*content::text(role) {
        "user" => {
            parts.extend(content::blocks(content).map(client_part));
            Item::Client
        }
        "assistant" => {
            let said = content::blocks(content).filter_map(|block| model_part(block).or_else(|| from_provider(block)));
            if !content::blocks(content).any(is_made_by_script) {
                parts.extend(said);
                return Item::Model;
            }
            parts.extend(said.filter(|part| !matches!(part, Part::Call(_))));
            let Some(script) = content::blocks(content).filter_map(script).last() else { return Item::ScriptGoesOn };
            parts.push(Part::Call(script));
            Item::Script
        }
        _ => Item::System,
    }
}

/// Of the blocks that are not read, only hidden thinking and a script's calls are the model's own.
fn from_provider(block: Json<'_>) -> Option<Part<'_>> {
    (!matches!(&*content::text(block.get("type")), "redacted_thinking" | "thinking" | "tool_use"))
        .then_some(Part::FromProvider)
}

/// Whether a block is a programmatic call: one that the model's script makes, and not the model.
pub fn is_made_by_script(block: Json<'_>) -> bool {
    let [kind, caller] = block.pick(["type", "caller"]);
    is_script(caller) && kind.is_some_and(|kind| kind.is("tool_use"))
}

fn is_script(caller: Option<Json<'_>>) -> bool {
    caller.and_then(|caller| caller.get("type")).is_some_and(|kind| !kind.is("direct"))
}

/// The call with which the model starts a script.
fn script(block: Json<'_>) -> Option<Call<'_>> {
    let [kind, id, name, input, caller] = block.pick(["type", "id", "name", "input", "caller"]);
    let call = || Call { id: content::text(id), name: content::text(name), arguments: content::text_or_json(input) };
    (kind?.is("server_tool_use") && !is_script(caller)).then(call)
}

fn client_part(block: Json<'_>) -> Part<'_> {
    if !block.get("type").is_some_and(|kind| kind.is("tool_result")) {
        return content::user_part(block);
    }
    let [call_id, content, is_error] = block.pick(["tool_use_id", "content", "is_error"]);
    let (call_id, failed) = (content::text(call_id), is_error.is_some_and(Json::is_true));
    Part::Result(ToolResult { call_id, failed, ..content::result(content) })
}

/// Tools that the provider ran, their results, and the calls of a script are passed over.
pub fn model_part(block: Json<'_>) -> Option<Part<'_>> {
    let [kind, text, thinking, id, name, toolset, input, caller] =
        block.pick(["type", "text", "thinking", "id", "name", "toolset_name", "input", "caller"]);
    match &*content::text(kind) {
        "tool_use" if is_script(caller) => None,
        "tool_use" => Some(Part::Call(Call {
            id: content::text(id),
            name: content::tool_name(toolset, content::text(name)),
            arguments: content::text_or_json(input),
        })),
        "thinking" => thinking?.as_str().map(Part::Reasoning),
        _ => text.unwrap_or(block).as_str().map(Part::Text),
    }
}
