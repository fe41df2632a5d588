//! Reads, adds to and ends an Anthropic Messages stream.

use std::borrow::Cow;

use serde_json::json;

use super::{reply, request, synthetic};
use crate::conversation::{Call, Part};
use crate::wire::json::Json;
use crate::wire::stream::{Announcement, Events, FirstCall, StreamContext, raise};
use crate::wire::synthetic::event_stream;
use crate::wire::transcript::{Open, Site};
use crate::wire::{Edit, Finish, Stamp, Transcript, content};

#[derive(Default)]
pub struct Blocks {
    /// The input in the open call's first event, which stands unless JSON text follows.
    first_input: String,
    /// The index that the notice took.
    notice: Option<u64>,
}

impl Events for Blocks {
    fn read(&mut self, said: &mut Transcript, event: Json<'_>, data: &[u8]) {
        let [kind, index, delta] = event.pick(["type", "index", "delta"]);
        let index = index.and_then(Json::as_u64);
        match &*content::text(kind) {
            "message_start" => {
                event.get("message").and_then(|message| reply::read_message(said, message, data));
            }
            "content_block_start" => {
                said.progress.blocks = index.unwrap_or(said.progress.blocks).saturating_add(1);
                self.start_block(said, event.get("content_block").unwrap_or(event), index);
            }
            "content_block_delta" => read_delta(said, delta.unwrap_or(event), index),
            "content_block_stop" => self.stop_block(said, index),
            "message_delta" => {
                said.count(event.get("usage"));
                reply::read_finish(said, delta.and_then(|delta| delta.get("stop_reason")));
            }
            "message_stop" => said.end(),
            "error" => said.stop(Finish::Failed),
            _ => {}
        }
    }

    fn announce(&mut self, said: &mut Transcript, opening: &FirstCall<'_>, notice: &str, _: Stamp) -> Announcement {
        let Some(index) = opening.event.get("index").and_then(Json::as_u64) else { return Announcement::default() };
        self.notice = Some(index);
        said.progress.blocks = index.saturating_add(1);
        let events = event_stream(synthetic::text_block(index, &said.on_own_line(notice)));
        Announcement { events, edits: self.renumber(opening.event, opening.data) }
    }

    fn is_shifted(&self) -> bool {
        self.notice.is_some()
    }

    fn renumber(&self, event: Json<'_>, data: &[u8]) -> Vec<Edit> {
        self.notice.and_then(|from| raise(event.get("index"), data, from, 1)).into_iter().collect()
    }

    fn end(&self, said: &Transcript, notice: Option<&str>, _: &StreamContext) -> Option<String> {
        let line = notice.map(|notice| said.on_own_line(notice));
        let block = match (said.progress.open, line) {
            (Open::Text, line) => {
                let [_, delta, stop] = synthetic::text_block(said.progress.blocks - 1, line.as_deref().unwrap_or(""));
                line.map(|_| delta).into_iter().chain([stop]).collect()
            }
            (Open::Nothing, Some(line)) if said.call_count() == 0 => {
                synthetic::text_block(said.progress.blocks, &line).into()
            }
            // Results must follow their calls directly, so no text goes after one.
            (Open::Nothing, _) => Vec::new(),
            _ => return None,
        };
        let reason = if said.call_count() > 0 { "tool_use" } else { "end_turn" };
        Some(event_stream(block.into_iter().chain(synthetic::message_end(reason, said.bill.usage.output))))
    }

    fn beat(&self, _: u64, _: &StreamContext) -> String {
        event_stream([json!({"type": "ping"})])
    }
}

impl Blocks {
    fn start_block(&mut self, said: &mut Transcript, block: Json<'_>, index: Option<u64>) {
        said.progress.open = reply::begin_block(said, block);
        match request::model_part(block) {
            Some(Part::Call(Call { id, name, arguments })) => {
                self.first_input = arguments.into_owned();
                said.begin_call(Call { id, name, arguments: Cow::Borrowed("") }, index, Site::default());
            }
            part => said.add_parts(part, &Site::default()),
        }
    }

    fn stop_block(&mut self, said: &mut Transcript, index: Option<u64>) {
        said.progress.open = Open::Nothing;
        let Some(number) = said.find_open_call(index) else { return };
        if said.calls[number].call.arguments.is_empty() {
            said.set_arguments(number, std::mem::take(&mut self.first_input));
        }
        said.close_calls_to(number);
    }
}

fn read_delta(said: &mut Transcript, delta: Json<'_>, index: Option<u64>) {
    let [text, thinking, arguments] = delta.pick(["text", "thinking", "partial_json"]);
    said.add_text(text);
    said.add_reasoning(thinking);
    if let Some(number) = arguments.and_then(|_| said.find_open_call(index)) {
        said.add_arguments(number, arguments);
    }
}
