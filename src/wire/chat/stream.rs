//! Reads, adds to and ends a Chat Completions stream.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::{reply, synthetic};
use crate::conversation::Call;
use crate::wire::json::Json;
use crate::wire::stream::{Announcement, Events, FirstCall, StreamContext};
use crate::wire::synthetic::event_stream;
use crate::wire::transcript::{Open, Site};
use crate::wire::{Edit, Finish, Stamp, Transcript, content};

pub struct ChatStream;

impl Events for ChatStream {
    fn read(&mut self, said: &mut Transcript, chunk: Json<'_>, data: &[u8]) {
        let [id, model, created, choices, usage, tier, groq, error] =
            chunk.pick(["id", "model", "created", "choices", "usage", "service_tier", "x_groq", "error"]);
        if said.id.is_empty() {
            said.identify(id, model);
            said.created = created.and_then(Json::as_u64).unwrap_or_default();
        }
        said.count(usage.or_else(|| groq?.get("usage")));
        if tier.is_some_and(|tier| !tier.is(&said.bill.tier)) {
            said.bill.read_tier(tier);
        }
        for choice in content::blocks(choices) {
            let [index, delta, message, finish, usage] =
                choice.pick(["index", "delta", "message", "finish_reason", "usage"]);
            // Moonshot puts it here.
            said.count(usage);
            if index.and_then(Json::as_u64).unwrap_or(0) == 0 {
                read_choice(said, delta.or(message), finish, data);
            }
        }
        if error.is_some_and(|error| !error.is_empty()) {
            said.stop(Finish::Failed);
        }
    }

    fn is_only_usage(&self, chunk: Json<'_>) -> bool {
        let [usage, choices, error] = chunk.pick(["usage", "choices", "error"]);
        usage.is_some_and(Json::is_object) && choices.is_none_or(Json::is_empty) && error.is_none()
    }

    fn announce(&mut self, said: &mut Transcript, opening: &FirstCall<'_>, notice: &str, _: Stamp) -> Announcement {
        let Some(delta) = reply::message_of(opening.event) else { return Announcement::default() };
        let [role, text] = delta.pick(["role", "content"]);
        if text.is_some_and(|text| !text.is_empty()) {
            let edit = reply::add_line(delta, opening.data, &format!("\n{notice}\n"));
            return Announcement { events: String::new(), edits: vec![edit] };
        }
        // Some clients need the role in the first chunk, and others join two roles into one word: so it moves.
        let moved = role.filter(|_| !said.progress.role_sent).map(|it| Edit::replace(opening.data, it, "null".into()));
        let events = event_stream([text_chunk(said, &format!("{}\n", said.on_own_line(notice)))]);
        said.progress.role_sent = true;
        Announcement { events, edits: moved.into_iter().collect() }
    }

    fn end(&self, said: &Transcript, notice: Option<&str>, context: &StreamContext) -> Option<String> {
        let mut chunks = Vec::new();
        if said.finish().is_none() {
            if said.progress.open == Open::Reasoning || said.open_call().is_some_and(|call| !seems_whole(call)) {
                return None;
            }
            chunks.extend(notice.map(|notice| text_chunk(said, &said.on_own_line(notice))));
            let reason = if said.call_count() > 0 { "tool_calls" } else { "stop" };
            chunks.push(chunk(said, &[json!({"index": 0, "delta": {}, "finish_reason": reason})]));
        }
        chunks.extend(
            context.envelope.form.stream_usage.then(|| synthetic::with_usage(chunk(said, &[]), said.bill.usage)),
        );
        Some(event_stream(chunks) + synthetic::DONE)
    }
}

fn read_choice(said: &mut Transcript, delta: Option<Json<'_>>, finish: Option<Json<'_>>, data: &[u8]) {
    let [calls, legacy_call] = delta.map_or([None; 2], |delta| reply::read_message(said, delta));
    for (entry, calls) in content::blocks(calls).zip(calls.into_iter().cycle()) {
        let [index, id, function, custom] = entry.pick(["index", "id", "function", "custom"]);
        // Some servers fill the kind that is not in use with empty strings.
        let kind = [function, custom].into_iter().flatten().find(|kind| kind.members().any(|(_, it)| !it.is_empty()));
        read_call(said, index.and_then(Json::as_u64), content::text(id), kind, Site::of(entry, calls, data));
    }
    if legacy_call.is_some() {
        read_call(said, None, Cow::Borrowed(""), legacy_call, Site::default());
    }
    if let Some(finish) = finish.and_then(reply::read_finish) {
        said.close_calls();
        said.stop(finish);
    }
}

fn read_call(said: &mut Transcript, index: Option<u64>, id: Cow<'_, str>, function: Option<Json<'_>>, site: Site) {
    let [name, arguments, input] = function.map_or([None; 3], |it| it.pick(["name", "arguments", "input"]));
    let (name, arguments) = (content::text(name), arguments.or(input));
    let continued = said.find_call(index).filter(|&number| {
        let open = &said.calls[number].call;
        let named_afresh = || index.is_none() && id.is_empty() || starts_over(open, arguments);
        (id.is_empty() || id == open.id) && (name.is_empty() || !named_afresh())
    });
    let number = match continued {
        Some(number) => number,
        None if id.is_empty() && name.is_empty() => return,
        None => {
            if said.open_call().is_some_and(seems_whole) {
                said.close_calls();
            }
            said.begin_call(Call { id, ..Call::default() }, index, site);
            said.call_count() - 1
        }
    };
    said.name_call(number, &name);
    said.add_arguments(number, arguments);
    said.progress.open = Open::Call;
}

/// Where calls share their index and id, a second one shows by a new object after a complete one.
fn starts_over(open: &Call<'_>, arguments: Option<Json<'_>>) -> bool {
    seems_whole(open)
        && content::text_or_json(arguments).starts_with('{')
        && Json::parse(open.arguments.as_bytes()).is_ok()
}

/// No event says that a call is complete. An object must be closed; free text may end anywhere.
fn seems_whole(call: &Call<'_>) -> bool {
    let arguments = call.arguments.trim_end();
    arguments.ends_with('}') || !arguments.is_empty() && !arguments.starts_with('{')
}

fn text_chunk(said: &Transcript, text: &str) -> Value {
    let mut delta = json!({"content": text});
    if !said.progress.role_sent {
        delta["role"] = "assistant".into();
    }
    chunk(said, &[json!({"index": 0, "delta": delta, "finish_reason": null})])
}

fn chunk(said: &Transcript, choices: &[Value]) -> Value {
    let object = "chat.completion.chunk";
    json!({"id": said.id, "object": object, "created": said.created, "model": said.model, "choices": choices})
}
