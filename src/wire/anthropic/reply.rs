//! Reads an Anthropic Messages reply.

use super::{request, stream};
use crate::wire::json::Json;
use crate::wire::reply::Replies;
use crate::wire::transcript::{Open, Site};
use crate::wire::{Edit, Finish, Stamp, Transcript, content};

pub const REPLIES: Replies =
    Replies { read: read_message, notice, events: || Box::new(stream::Blocks::default()), stop_sequences: |_| None };

/// Reads a whole reply, or the message with which a stream starts.
pub fn read_message(said: &mut Transcript, message: Json<'_>, data: &[u8]) -> Option<()> {
    let [id, model, blocks, usage, reason] = message.pick(["id", "model", "content", "usage", "stop_reason"]);
    said.identify(id, model);
    read_usage(said, usage);
    read_finish(said, reason);
    for block in blocks?.elements() {
        said.progress.blocks += 1;
        said.progress.other_content |= kind_of(block) == Open::Other;
        said.add_parts(request::model_part(block), &Site::of(block, blocks?, data));
    }
    Some(())
}

pub fn kind_of(block: Json<'_>) -> Open {
    match &*content::text(block.get("type")) {
        "text" => Open::Text,
        "thinking" | "redacted_thinking" => Open::Reasoning,
        "tool_use" => Open::Call,
        _ => Open::Other,
    }
}

pub fn read_usage(said: &mut Transcript, usage: Option<Json<'_>>) {
    let keys = ["output_tokens", "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
    if let Some([output, input @ ..]) = usage.map(|usage| usage.pick(keys)) {
        said.count(&input, &[output]);
    }
}

pub fn read_finish(said: &mut Transcript, reason: Option<Json<'_>>) {
    if let Some(reason) = reason {
        said.stop(if reason.is("end_turn") || reason.is("tool_use") { Finish::Natural } else { Finish::Stopped });
    }
}

fn notice(said: &Transcript, _: Json<'_>, _: &[u8], notice: &str, _: Stamp) -> Option<Edit> {
    said.before_calls(&content::text_block(&said.on_own_line(notice)))
}
