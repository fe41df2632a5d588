//! Reads a Responses request.

use std::borrow::Cow;

use crate::conversation::{Call, MARKER, Part, ToolResult};
use crate::wire::fields::{Fields, bounded_name};
use crate::wire::json::{Cursor, Json};
use crate::wire::{Api, Chain, Demands, Envelope, Framing, Item, Keeps, ReplyForm, chat, content, target};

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

/// The most room that a `compaction_trigger` item takes, with its id and any indentation.
const TRIGGER_BYTES: usize = 256;

pub fn envelope(fields: &Fields<'_>, target: &str, history: &[u8]) -> Envelope {
    let conversation = fields.get("conversation").and_then(|it| bounded_name(&it.get("id").unwrap_or(it).as_str()?));
    let format = fields.inner("text", "format").and_then(|format| format.get("type"));
    let keeps = match (&conversation, fields.get("store").and_then(Json::as_bool).unwrap_or(true)) {
        (Some(_), _) => Keeps::Conversation,
        (None, true) => Keeps::Reply,
        (None, false) => Keeps::Nothing,
    };
    Envelope {
        model: fields.name("model").or_else(|| target::model_in(Api::Responses, target)).unwrap_or_default(),
        session: fields.gateway_session(),
        demands: Demands {
            must_call: fields.get("tool_choice").is_some_and(chat::forces_tool),
            structured: format.is_some_and(|kind| !kind.is("text")),
            reasoning: fields.has("reasoning") && !fields.inner("reasoning", "effort").is_some_and(|it| it.is("none")),
            hosted_shell: fields.is_true("stream") && fields.get("tools").is_some_and(offers_hosted_shell),
        },
        form: ReplyForm { stream: fields.is_true("stream").then_some(Framing::Events), ..ReplyForm::default() },
        chain: Chain { keeps, previous: conversation.or_else(|| fields.name("previous_response_id")) },
        observe_only: fields.is_true("background"),
        side_call: asks_for_compaction(history),
        ..Envelope::default()
    }
}

/// The trigger must be the last item, and has no content, so the end of the history shows it.
fn asks_for_compaction(history: &[u8]) -> bool {
    let end = &history[history.len().saturating_sub(TRIGGER_BYTES)..];
    let last_object = memchr::memrchr(b'{', end).and_then(|start| Cursor::new(end, start).value().ok());
    last_object.and_then(|item| item.get("type")).is_some_and(|kind| kind.is("compaction_trigger"))
}

fn offers_hosted_shell(tools: Json<'_>) -> bool {
    // Most lists of tools are long and name no container, and are not walked.
    memchr::memmem::find(tools.raw().as_bytes(), b"container").is_some() && tools.elements().any(runs_in_container)
}

/// Whether a shell tool, or a call of one, runs at the provider.
fn runs_in_container(tool_or_call: Json<'_>) -> bool {
    let environment = tool_or_call.get("environment").and_then(|environment| environment.get("type"));
    content::text(environment).starts_with("container")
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
        "" | "message" | "additional_tools" | "compaction_trigger" => Item::System,
        "compaction" => Item::Summary,
        "reasoning" => {
            let thoughts = content.filter(|content| !content.is_empty()).or_else(|| item.get("summary"));
            parts.extend(content::blocks(thoughts).filter_map(content::block_text).map(Part::Reasoning));
            Item::ModelPart
        }
        // Another agent's task or report. Where it is encrypted, it is still the same text as in that agent's call.
        "agent_message" => {
            let sealed = |block: Json<'a>| block.get("encrypted_content")?.as_str().map(Part::User);
            parts.extend(
                content::blocks(content).map(|block| sealed(block).unwrap_or_else(|| content::user_part(block))),
            );
            Item::Client
        }
        "mcp_approval_response" => Item::Client,
        kind if is_client_run(kind.strip_suffix("_call"), item) => {
            parts.push(Part::Call(call(kind, id, item)));
            if kind == "shell_call" && runs_in_container(item) { Item::Hosted } else { Item::ModelPart }
        }
        kind if is_client_run(kind.strip_suffix("_output").map(|it| it.trim_end_matches("_call")), item) => {
            parts.push(Part::Result(result(id, item)));
            Item::Client
        }
        // What the provider ran by itself belongs to the reply.
        _ => {
            parts.push(Part::FromProvider);
            Item::ModelPart
        }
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
        Some(_) => item.get("execution").is_some_and(|side| side.is("client")),
        None => false,
    }
}

/// A built-in tool has no name, so it goes by its kind: `shell_call` calls `shell`.
fn call<'a>(kind: &str, id: Cow<'a, str>, item: Json<'a>) -> Call<'a> {
    let [call_id, name, namespace, arguments @ ..] =
        item.pick(["call_id", "name", "namespace", "arguments", "input", "action", "actions", "operation"]);
    let name = name.and_then(Json::as_str).unwrap_or_else(|| Cow::Owned(kind.trim_end_matches("_call").to_owned()));
    Call {
        id: call_id.and_then(Json::as_str).unwrap_or(id),
        name: content::tool_name(namespace, name),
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
