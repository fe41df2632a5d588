//! Reads an Anthropic Messages reply.

use super::{request, stream};
use crate::wire::json::Json;
use crate::wire::reply::Replies;
use crate::wire::transcript::{Open, Site};
use crate::wire::{Edit, Finish, Sequel, Stamp, Transcript, content};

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
            said.sequel = Sequel::Script;
            Open::Other
        }
        "tool_use" => Open::Call,
        _ => Open::Other,
    };
    said.progress.other_content |= kind == Open::Other;
    kind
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
