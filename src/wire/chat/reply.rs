//! Reads a Chat Completions reply, and the parts that its stream has in common with it.

use super::request;
use crate::wire::json::{Json, quote};
use crate::wire::transcript::{Open, Site};
use crate::wire::{Bill, Edit, Finish, Stamp, Transcript, bill, content};

pub fn read(said: &mut Transcript, reply: Json<'_>, body: &[u8]) -> Option<()> {
    let [id, model, choices, usage, tier] = reply.pick(["id", "model", "choices", "usage", "service_tier"]);
    let [message, finish] = choices?.elements().next()?.pick(["message", "finish_reason"]);
    said.identify(id, model);
    said.count(usage);
    said.bill.read_tier(tier);
    let [calls, legacy_call] = read_message(said, message?);
    for entry in content::blocks(calls) {
        if let Some(call) = request::tool_call(entry) {
            said.add_call(call, Site::of(entry, calls?, body));
        }
    }
    if let Some(call) = legacy_call.and_then(|function| request::call(None, function)) {
        said.add_call(call, Site::default());
    }
    said.stop(finish.and_then(read_finish).unwrap_or(Finish::Natural));
    Some(())
}

/// Reads all of a message or delta but its calls, which it gives: `tool_calls` and the legacy `function_call`.
pub fn read_message<'a>(said: &mut Transcript, message: Json<'a>) -> [Option<Json<'a>>; 2] {
    let (mut calls, mut text, mut thoughts) = ([None; 2], None, None);
    for (key, value) in message.members().filter(|(_, value)| !value.is_empty()) {
        match &*key {
            "role" => said.progress.role_sent = true,
            "content" => text = Some(value),
            // Gateways repeat the same reasoning under several keys.
            "reasoning_content" | "reasoning" => thoughts = Some(value),
            "reasoning_details" => thoughts = thoughts.or(Some(value)),
            "tool_calls" => calls[0] = Some(value),
            "function_call" => calls[1] = Some(value),
            "refusal" | "images" | "executed_tools" => said.progress.other_content = true,
            // Some servers fill this with empty strings.
            "audio" => said.progress.other_content |= value.members().any(|(_, it)| it.is_string() && !it.is_empty()),
            _ => {}
        }
    }
    read_thoughts(said, thoughts);
    for block in content::blocks(text) {
        let [text, thoughts] = if block.is_string() { [Some(block), None] } else { block.pick(["text", "thinking"]) };
        said.progress.other_content |= text.or(thoughts).is_none();
        read_thoughts(said, thoughts);
        if said.add_text(text) {
            said.progress.open = Open::Text;
        }
    }
    calls
}

fn read_thoughts(said: &mut Transcript, thoughts: Option<Json<'_>>) {
    for block in content::blocks(thoughts) {
        if said.add_reasoning(block.get("text").or_else(|| block.get("summary")).or(Some(block))) {
            said.progress.open = Open::Reasoning;
        }
    }
}

pub fn read_usage(usage: Json<'_>) -> Bill {
    bill::read_openai(usage, ["prompt_tokens", "completion_tokens", "prompt_tokens_details"])
}

pub fn read_finish(reason: Json<'_>) -> Option<Finish> {
    match &*reason.as_str()? {
        "" => None,
        "stop" | "eos" | "tool_calls" | "function_call" => Some(Finish::Natural),
        "error" => Some(Finish::Failed),
        _ => Some(Finish::Stopped),
    }
}

/// The first choice's message or delta, whichever has the calls. Some servers send both.
pub fn message_of(reply: Json<'_>) -> Option<Json<'_>> {
    let has_calls = |message: &Json<'_>| message.pick(["tool_calls", "function_call"]).iter().any(Option::is_some);
    reply.get("choices")?.elements().next()?.pick(["delta", "message"]).into_iter().flatten().find(has_calls)
}

pub fn notice(said: &Transcript, reply: Json<'_>, body: &[u8], notice: &str, _: Stamp) -> Option<Edit> {
    Some(add_line(message_of(reply)?, body, &said.on_own_line(notice)))
}

/// Adds text to the end of a message's content, in the form that the content has.
pub fn add_line(message: Json<'_>, data: &[u8], line: &str) -> Edit {
    match message.get("content") {
        Some(blocks) if blocks.is_array() => Edit::push(data, blocks, &content::text_block(line)),
        Some(text) if text.is_string() => {
            let quoted = quote(line);
            Edit::insert(text.range_in(data).end - 1, quoted[1..quoted.len() - 1].to_owned())
        }
        _ => Edit::set(data, message, "content", quote(line)),
    }
}
