//! Reads an Anthropic Messages reply.

use super::request;
use crate::wire::bill::count;
use crate::wire::json::Json;
use crate::wire::transcript::{Open, Site};
use crate::wire::{Bill, Edit, Finish, PendingWork, Stamp, Transcript, Usage, content};

/// Reads a whole reply, or the message with which a stream starts.
pub fn read_message(said: &mut Transcript, message: Json<'_>, data: &[u8]) -> Option<()> {
    let [id, model, blocks, usage, reason] = message.pick(["id", "model", "content", "usage", "stop_reason"]);
    said.identify(id, model);
    said.count(usage);
    read_finish(said, reason);
    for block in blocks?.elements() {
        said.progress.blocks += 1;
        begin_block(said, block);
        said.add_parts(request::model_part(block), &Site::of(block, blocks?, data));
    }
    Some(())
}

/// Gives a block's kind. Content that is none of text, reasoning and the model's own calls is only noted.
pub fn begin_block(said: &mut Transcript, block: Json<'_>) -> Open {
    let kind = match &*content::text(block.get("type")) {
        "text" => Open::Text,
        "thinking" | "redacted_thinking" => Open::Reasoning,
        "tool_use" if request::is_made_by_script(block) => {
            said.pending_work = PendingWork::Script;
            Open::Other
        }
        "tool_use" => Open::Call,
        _ => Open::Other,
    };
    said.progress.other_content |= kind == Open::Other;
    kind
}

pub fn read_usage(usage: Json<'_>) -> Bill {
    let pass = |pass: Json<'_>| (pass.get("model").and_then(Json::as_str).map(String::from), read_counts(pass));
    let passes = usage.get("iterations").into_iter().flat_map(Json::elements).map(pass).collect();
    let mut bill = Bill { usage: read_counts(usage), passes, ..Bill::default() };
    bill.read_tier(usage.get("speed"));
    bill
}

/// The count of input leaves out what was read from the cache or written to it.
fn read_counts(usage: Json<'_>) -> Usage {
    let keys = ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
    let [uncached, output, cache_read, cache_write] = usage.pick(keys).map(count);
    let inner = |outer, key| count(usage.get(outer).and_then(|outer| outer.get(key)));
    Usage {
        input: uncached.saturating_add(cache_read).saturating_add(cache_write),
        output,
        cache_read,
        cache_write,
        cache_write_1h: inner("cache_creation", "ephemeral_1h_input_tokens"),
        searches: inner("server_tool_use", "web_search_requests"),
    }
}

pub fn read_finish(said: &mut Transcript, reason: Option<Json<'_>>) {
    if let Some(reason) = reason {
        said.stop(if reason.is("end_turn") || reason.is("tool_use") { Finish::Natural } else { Finish::Stopped });
    }
}

pub fn notice(said: &Transcript, _: Json<'_>, _: &[u8], notice: &str, _: Stamp) -> Option<Edit> {
    said.before_calls(&content::text_block(&said.on_own_line(notice)))
}
