//! Reads, adds to and ends a Responses stream.

use serde_json::{Value, json};

use super::reply;
use super::synthetic::{self, MessageItem, numbered};
use crate::conversation::Part;
use crate::wire::json::{Json, quote};
use crate::wire::stream::{Announcement, COMMENT, Events, FirstCall, StreamContext, raise};
use crate::wire::transcript::{Open, Site};
use crate::wire::{Edit, Fault, Finish, Stamp, Transcript, content};

#[derive(Default)]
pub struct Items {
    /// The latest message item as it was added, and where in the text each of its parts begins.
    message: String,
    parts: Vec<usize>,
    /// The words read before the open item. If no delta has added to them when it is done, it came whole.
    words_before: usize,
    notice: Option<Notice>,
}

/// A notice item that was put into the stream.
struct Notice {
    index: u64,
    events: u64,
    item: String,
}

impl Events for Items {
    fn read(&mut self, said: &mut Transcript, event: Json<'_>, data: &[u8]) {
        let [kind, index, number, delta] = event.pick(["type", "output_index", "sequence_number", "delta"]);
        let index = index.and_then(Json::as_u64);
        said.progress.sequence = number.and_then(Json::as_u64).unwrap_or(said.progress.sequence).saturating_add(1);
        let kind = content::text(kind);
        match kind.strip_prefix("response.").unwrap_or(&kind) {
            "output_text.delta" => {
                said.add_text(delta);
            }
            "reasoning_text.delta" | "reasoning_summary_text.delta" | "reasoning.delta" => {
                said.add_reasoning(delta);
            }
            "refusal.delta" => said.progress.other_content = true,
            "content_part.added" if said.progress.open == Open::Text => {
                self.parts.push(said.text.len());
                said.kept += size_of::<usize>();
            }
            "output_item.added" => self.add_item(said, event.get("item").unwrap_or(event), index),
            "output_item.done" => self.finish_item(said, event.get("item").unwrap_or(event), index),
            "created" | "queued" => reply::read_summary(said, event.get("response").unwrap_or(event)),
            "completed" | "done" => read_last(said, event, data, Finish::Natural),
            "incomplete" => read_last(said, event, data, Finish::Stopped),
            "failed" | "error" => read_last(said, event, data, Finish::Failed),
            _ => {
                if let Some(number) = delta.and_then(|_| said.find_open_call(index)) {
                    said.add_arguments(number, delta);
                }
            }
        }
    }

    fn announce(&mut self, said: &mut Transcript, opening: &FirstCall<'_>, notice: &str, stamp: Stamp) -> Announcement {
        let Some(index) = opening.event.get("output_index").and_then(Json::as_u64) else {
            return Announcement::default();
        };
        let message = reply::notice_message(index, stamp);
        let (events, item) = (message.events(notice), message.finished(&[notice]).to_string());
        let (first, count) = (said.progress.sequence, events.len() as u64);
        said.progress.sequence = first.saturating_add(count);
        said.progress.blocks = index.saturating_add(1);
        said.items.push(item.clone());
        self.notice = Some(Notice { index, events: count, item });
        Announcement { events: numbered(events, first), edits: self.renumber(opening.event, opening.data) }
    }

    fn is_shifted(&self) -> bool {
        self.notice.is_some()
    }

    fn renumber(&self, event: Json<'_>, data: &[u8]) -> Vec<Edit> {
        let Some(notice) = &self.notice else { return Vec::new() };
        let [index, number, response] = event.pick(["output_index", "sequence_number", "response"]);
        let displaced = response.and_then(|it| it.get("output")?.elements().nth(notice.index.try_into().ok()?));
        let listed = displaced.map(|item| Edit::insert(item.range_in(data).start, format!("{},", notice.item)));
        [raise(index, data, notice.index, 1), raise(number, data, 0, notice.events), listed]
            .into_iter()
            .flatten()
            .collect()
    }

    fn end(&self, said: &Transcript, notice: Option<&str>, context: &StreamContext) -> Option<String> {
        let items = said.items.iter().map(|item| serde_json::from_str(item).ok());
        let mut output: Vec<Value> = items.collect::<Option<_>>()?;
        let mut events = match said.progress.open {
            Open::Text => self.close_message(said, notice)?,
            // Reasoning is refused later unless the item after it comes back too, and a notice item does not.
            Open::Nothing if output.last().is_none_or(|item| item["type"] != "reasoning") => {
                let message = reply::notice_message(said.progress.blocks, context.stamp);
                notice.map(|notice| message.events(notice)).unwrap_or_default()
            }
            _ => return None,
        };
        output.extend(events.last().map(|done| done["item"].clone()));
        let response = synthetic::with_usage(response(said, context, "completed", &output), said.bill.usage);
        events.push(json!({"type": "response.completed", "response": response}));
        Some(numbered(events, said.progress.sequence))
    }

    fn error(&self, said: &Transcript, fault: &Fault<'_>, context: &StreamContext) -> String {
        let message = format!("{} ({})", fault.message, fault.code);
        failure(said, json!({"code": error_code(fault.status), "message": message}), context)
    }

    fn refusal(&self, said: &Transcript, status: u16, mut error: Value, context: &StreamContext) -> String {
        if !error["code"].is_string() {
            error["code"] = error_code(status).into();
        }
        failure(said, error, context)
    }

    fn beat(&self, number: u64, context: &StreamContext) -> String {
        if !self.beats_begin_reply(context) {
            return COMMENT.into();
        }
        let kind = if number == 0 { "response.created" } else { "response.in_progress" };
        let response = synthetic::response(&context.envelope, context.stamp, "in_progress", &[]);
        numbered([json!({"type": kind, "response": response})], number)
    }

    /// Codex's timer counts only events. Those name the response, and the SDKs insist on one id throughout, so the real
    /// id is lost: which will do only where the provider stores nothing under it.
    fn beats_begin_reply(&self, context: &StreamContext) -> bool {
        !context.envelope.may_be_continued()
    }

    fn after_beats(&self, event: Json<'_>, data: &[u8], beats: u64, context: &StreamContext) -> Option<Vec<Edit>> {
        let [kind, number, response] = event.pick(["type", "sequence_number", "response"]);
        // The reply's own first event is dropped, and a lone error has none before it.
        let by = if number.and_then(Json::as_u64) == Some(0) { beats } else { beats - 1 };
        let id = response.and_then(|response| response.get("id"));
        let renamed = id.map(|id| Edit::replace(data, id, quote(&synthetic::response_id(context.stamp))));
        (content::text(kind) != "response.created")
            .then(|| raise(number, data, 0, by).into_iter().chain(renamed).collect())
    }
}

impl Items {
    fn add_item(&mut self, said: &mut Transcript, item: Json<'_>, index: Option<u64>) {
        let (kind, mut parts) = reply::read_item(said, item);
        said.progress.open = kind;
        said.progress.blocks = index.unwrap_or(said.progress.blocks).saturating_add(1);
        self.words_before = said.text.len() + said.reasoning.len();
        if kind == Open::Text {
            item.raw().clone_into(&mut self.message);
            self.parts.clear();
        } else if let Some(Part::Call(call)) = parts.pop() {
            said.begin_call(call, index, Site::default());
        }
    }

    fn finish_item(&mut self, said: &mut Transcript, item: Json<'_>, index: Option<u64>) {
        let (kind, mut parts) = reply::read_item(said, item);
        if let (Open::Call, Some(number)) = (kind, said.find_open_call(index)) {
            if let Some(Part::Call(call)) = parts.pop() {
                said.set_call(number, call);
            }
            said.close_calls_to(number);
        } else if kind == Open::Call
            || self.words_before == said.text.len() + said.reasoning.len() && is_latest(said, index)
        {
            said.add_parts(parts, &Site::default());
        }
        if is_latest(said, index) {
            said.progress.open = Open::Nothing;
            said.progress.blocks = index.map_or(said.progress.blocks, |index| index.saturating_add(1));
            self.words_before = said.text.len() + said.reasoning.len();
        }
        said.bill.usage.searches += u64::from(kind == Open::Other && reply::is_search(item));
        said.kept += item.raw().len();
        said.items.push(item.raw().to_owned());
    }

    /// The events that close the open message with the text so far and the notice.
    fn close_message(&self, said: &Transcript, notice: Option<&str>) -> Option<Vec<Value>> {
        let message = MessageItem { item: serde_json::from_str(&self.message).ok()?, index: said.progress.blocks - 1 };
        let line = notice.map(|notice| said.on_own_line(notice)).unwrap_or_default();
        let text = format!("{}{line}", said.text);
        let ends = self.parts.iter().skip(1).copied().chain([text.len()]);
        let parts: Vec<&str> =
            self.parts.iter().zip(ends).map(|(&start, end)| text.get(start..end)).collect::<Option<_>>()?;
        (!parts.is_empty()).then(|| message.closing(&parts, &line))
    }
}

/// Codex tries again after any code but `invalid_prompt`.
fn error_code(status: u16) -> &'static str {
    match status {
        429 => "rate_limit_exceeded",
        500.. => "server_error",
        _ => "invalid_prompt",
    }
}

/// The events that end a stream with `error`.
fn failure(said: &Transcript, error: Value, context: &StreamContext) -> String {
    // The SDKs' stream helpers lose an error that is a stream's first event.
    let created = (said.progress.sequence == 0)
        .then(|| json!({"type": "response.created", "response": response(said, context, "in_progress", &[])}));
    let mut response = response(said, context, "failed", &[]);
    response["error"] = error;
    let failed = json!({"type": "response.failed", "response": response});
    numbered(created.into_iter().chain([failed]), said.progress.sequence)
}

/// Some servers finish an item only after they have added the next.
fn is_latest(said: &Transcript, index: Option<u64>) -> bool {
    index.is_none_or(|index| index.saturating_add(1) >= said.progress.blocks)
}

/// Items are taken from their own events where there are any, since some servers list none here.
fn read_last(said: &mut Transcript, event: Json<'_>, data: &[u8], finish: Finish) {
    let response = event.get("response").unwrap_or(event);
    reply::read_summary(said, response);
    if let Some(output) = response.get("output").filter(|_| said.progress.blocks == 0 && said.text.is_empty()) {
        reply::read_output(said, output, data);
    }
    said.stop(finish);
    said.end();
}

/// A response object that goes by the stream's own id and model, where it has told them.
fn response(said: &Transcript, context: &StreamContext, status: &str, output: &[Value]) -> Value {
    let mut response = synthetic::response(&context.envelope, context.stamp, status, output);
    if !said.id.is_empty() {
        response["id"] = said.id.as_str().into();
        response["model"] = said.model.as_str().into();
        response["created_at"] = said.created.into();
    }
    response
}
