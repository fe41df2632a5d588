//! Reads a Responses reply.

use super::request::{self, NOTICE_ID};
use super::synthetic::MessageItem;
use crate::conversation::Part;
use crate::wire::json::Json;
use crate::wire::transcript::{Open, Site};
use crate::wire::{Bill, Edit, Finish, Item, PendingWork, Stamp, Transcript, bill, content};

pub fn read(said: &mut Transcript, response: Json<'_>, body: &[u8]) -> Option<()> {
    read_output(said, response.get("output")?, body);
    read_summary(said, response);
    let status = content::text(response.get("status"));
    if matches!(&*status, "queued" | "in_progress") {
        said.pending_work = PendingWork::Background;
    }
    said.stop(match &*status {
        "completed" | "complete" | "" => Finish::Natural,
        "failed" => Finish::Failed,
        _ => Finish::Stopped,
    });
    Some(())
}

pub fn read_output(said: &mut Transcript, output: Json<'_>, data: &[u8]) {
    for item in output.elements() {
        let (_, parts) = read_item(said, item);
        said.add_parts(parts, &Site::of(item, output, data));
    }
}

/// Reads what a response object says besides its output and status.
pub fn read_summary(said: &mut Transcript, response: Json<'_>) {
    let [id, model, created, usage, tier, output] =
        response.pick(["id", "model", "created_at", "usage", "service_tier", "output"]);
    said.bill.read_tier(tier);
    let searches = content::blocks(output).filter(|item| is_search(*item)).count() as u64;
    said.bill.usage.searches = said.bill.usage.searches.max(searches);
    said.identify(id, model);
    said.created = created.and_then(Json::as_u64).unwrap_or(said.created);
    said.count(usage);
}

/// Whether `item` is a search that has a fee. Opening a page that was found has none.
pub fn is_search(item: Json<'_>) -> bool {
    item.get("type").is_some_and(|kind| kind.is("web_search_call"))
        && item.get("action").and_then(|action| action.get("type")).is_none_or(|action| action.is("search"))
}

pub fn read_usage(usage: Json<'_>) -> Bill {
    bill::read_openai(usage, ["input_tokens", "output_tokens", "input_tokens_details"])
}

/// An item's kind and parts. Content that is none of text, reasoning and calls is only noted.
pub fn read_item<'a>(said: &mut Transcript, item: Json<'a>) -> (Open, Vec<Part<'a>>) {
    let mut parts = Vec::new();
    let [kind, blocks] = item.pick(["type", "content"]);
    let kind = match &*content::text(kind) {
        "message" => {
            let texts = content::blocks(blocks).map(content::block_text);
            for text in texts {
                said.progress.other_content |= text.is_none();
                parts.extend(text.map(Part::Text));
            }
            Open::Text
        }
        kind => {
            let is_hosted = request::read_item(item, &mut parts) == Item::Hosted;
            if is_hosted || kind == "shell_call" && said.hosted_shell {
                parts.clear();
            }
            match parts.first() {
                Some(Part::Call(_)) => Open::Call,
                _ if kind == "reasoning" => Open::Reasoning,
                _ => Open::Other,
            }
        }
    };
    said.progress.other_content |= kind == Open::Other;
    (kind, parts)
}

/// The message item for a notice. Its id tells it apart when the client sends it back.
pub fn notice_message(index: u64, stamp: Stamp) -> MessageItem {
    MessageItem::new(&format!("{NOTICE_ID}{:016x}{index:x}", stamp.id), index)
}

pub fn notice(said: &Transcript, _: Json<'_>, _: &[u8], notice: &str, stamp: Stamp) -> Option<Edit> {
    said.before_calls(&notice_message(0, stamp).finished(&[notice]).to_string())
}
