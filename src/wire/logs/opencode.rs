//! What `opencode export` prints: one document, in which a reply holds its calls' results.

use std::time::Duration;

use super::history::{self, owned};
use super::{LogReader, Logged, LoggedReply};
use crate::conversation::Fingerprint;
use crate::wire::bill::count;
use crate::wire::json::Json;
use crate::wire::{Api, Bill, Usage, content};

pub fn recognise(document: Json<'_>) -> Option<Box<dyn LogReader>> {
    let first = document.get("messages")?.elements().next()?;
    first.pick(["info", "parts"]).iter().all(Option::is_some).then(|| Box::new(OpenCodeReader) as _)
}

struct OpenCodeReader;

impl LogReader for OpenCodeReader {
    fn read(&mut self, document: Json<'_>, done: &mut Vec<Logged>) {
        let [info, messages] = document.pick(["info", "messages"]);
        let [id, parent, folder] = info.map(|info| info.pick(["id", "parentID", "directory"])).unwrap_or_default();
        let mut history = Logged::new("opencode", Api::Chat);
        (history.session, history.sub_agent, history.folder) =
            (owned(parent.or(id)), owned(parent.and(id)), owned(folder));
        for message in content::blocks(messages) {
            let [Some(info), parts] = message.pick(["info", "parts"]) else { continue };
            let [role, is_summary] = info.pick(["role", "summary"]);
            if !role.is_some_and(|role| role.is("assistant")) {
                history.push(&history::message("user", &texts(parts, "text")));
            } else if is_summary.is_some_and(Json::is_true) {
                history.close(done);
                history.push_reply(&history::message("user", &texts(parts, "text")), reply(info));
            } else {
                add_reply(&mut history, info, parts);
            }
        }
        history.close(done);
    }
}

fn add_reply(history: &mut Logged, info: Json<'_>, parts: Option<Json<'_>>) {
    let (mut calls, mut results) = (Vec::new(), Vec::new());
    for part in of_kind(parts, "tool") {
        let [id, name, Some(state)] = part.pick(["callID", "tool", "state"]) else { continue };
        let [input, output, error] = state.pick(["input", "output", "error"]);
        calls.push(history::chat_call([id, name, input]));
        results.extend(output.or(error).map(|result| history::chat_result(id, Some(result))));
    }
    history.push_reply(&history::chat_reply(&texts(parts, "text"), &texts(parts, "reasoning"), &calls), reply(info));
    for result in results {
        history.push(&result);
    }
}

fn reply(info: Json<'_>) -> LoggedReply {
    let [id, time, model, tokens, cost] = info.pick(["id", "time", "modelID", "tokens", "cost"]);
    let [input, output, reasoning, cache] =
        tokens.map(|tokens| tokens.pick(["input", "output", "reasoning", "cache"])).unwrap_or_default();
    let [cache_read, cache_write] = cache.map(|cache| cache.pick(["read", "write"]).map(count)).unwrap_or_default();
    let input = count(input).saturating_add(cache_read).saturating_add(cache_write);
    let usage = Usage { cache_read, cache_write, ..Usage::new(input, count(output).saturating_add(count(reasoning))) };
    let created = time.and_then(|time| time.get("created"));
    LoggedReply {
        at: created.and_then(Json::as_u64).map(Duration::from_millis),
        bill: Bill { model: owned(model), usage, cost: history::cost(cost), ..Bill::default() },
        identity: id.zip(created).map(|(id, at)| Fingerprint::of(id.raw()).and(at.raw())),
        offset: 0,
    }
}

fn of_kind<'a>(parts: Option<Json<'a>>, kind: &str) -> impl Iterator<Item = Json<'a>> {
    content::blocks(parts).filter(move |part| part.get("type").is_some_and(|own| own.is(kind)))
}

/// The texts of the parts of one kind, as a JSON list.
fn texts(parts: Option<Json<'_>>, kind: &str) -> String {
    let texts: Vec<_> = of_kind(parts, kind).filter_map(|part| part.get("text")).map(Json::raw).collect();
    format!("[{}]", texts.join(","))
}
