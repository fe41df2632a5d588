//! Gemini CLI's chats: one document, or JSON Lines in which a later line replaces the message with its id.

use ahash::AHashMap;

use super::history::{self, MAX_HISTORY_BYTES, owned, raw};
use super::{LogReader, Logged, LoggedReply};
use crate::conversation::Fingerprint;
use crate::wire::bill::count;
use crate::wire::json::Json;
use crate::wire::{Api, Bill, Usage, content};

pub fn recognise(record: Json<'_>) -> Option<Box<dyn LogReader>> {
    let [session, project, start] = record.pick(["sessionId", "projectHash", "startTime"]);
    (session.is_some() && project.or(start).is_some()).then(|| Box::<GeminiCliReader>::default() as _)
}

#[derive(Default)]
struct GeminiCliReader {
    session: String,
    is_sub_agent: bool,
    messages: Vec<String>,
    /// Where each id is in `messages`.
    places: AHashMap<String, usize>,
    bytes: usize,
}

impl LogReader for GeminiCliReader {
    fn read(&mut self, record: Json<'_>, done: &mut Vec<Logged>) {
        let [id, session, messages, set, rewind_to, patch] =
            record.pick(["id", "sessionId", "messages", "$set", "$rewindTo", "$patch"]);
        if session.is_some() {
            self.session = owned(session);
            self.is_sub_agent = record.get("kind").is_some_and(|kind| kind.is("subagent"));
        }
        if let Some(messages) = messages.or_else(|| set?.get("messages")) {
            self.replace_all(messages, done);
        } else if let Some(&from) = rewind_to.and_then(|id| self.places.get(id.raw())) {
            // These steps were taken and paid for all the same.
            self.close_from(from, "rewound", done);
        } else if let Some(removed) = patch.and_then(|patch| patch.get("removeIds")) {
            self.compact(removed, done);
        } else if id.is_some() && patch.is_none() {
            self.put(record, done);
        }
    }

    fn finish(&mut self, done: &mut Vec<Logged>) {
        self.close_from(0, "", done);
    }
}

impl GeminiCliReader {
    fn put(&mut self, message: Json<'_>, done: &mut Vec<Logged>) {
        let id = message.get("id").map(Json::raw);
        if let Some(&place) = id.and_then(|id| self.places.get(id)) {
            self.bytes -= std::mem::replace(&mut self.messages[place], message.raw().to_owned()).len();
        } else {
            if self.bytes > MAX_HISTORY_BYTES {
                self.close_from(0, "", done);
            }
            self.places.extend(id.map(|id| (id.to_owned(), self.messages.len())));
            self.messages.push(message.raw().to_owned());
        }
        self.bytes += message.raw().len();
    }

    /// A list that lacks some message of the present history is what a compaction left.
    fn replace_all(&mut self, messages: Json<'_>, done: &mut Vec<Logged>) {
        let kept = messages.elements().filter(|message| self.places.contains_key(raw(message.get("id")))).count();
        if kept < self.messages.len() {
            self.close_from(0, "", done);
        }
        messages.elements().for_each(|message| self.put(message, done));
    }

    /// Removing most of a history is a compaction. The next history has the messages after the last that is removed.
    fn compact(&mut self, removed: Json<'_>, done: &mut Vec<Logged>) {
        let places: Vec<_> = removed.elements().filter_map(|id| self.places.get(id.raw()).copied()).collect();
        let Some(&last) = places.iter().max().filter(|_| places.len() > self.messages.len() / 2) else { return };
        let kept = self.take_from(last + 1);
        self.close_from(0, "", done);
        kept.iter().flat_map(|message| Json::parse(message.as_bytes())).for_each(|message| self.put(message, done));
    }

    fn take_from(&mut self, from: usize) -> Vec<String> {
        let taken = self.messages.split_off(from);
        for message in taken.iter().flat_map(|message| Json::parse(message.as_bytes())) {
            self.bytes -= message.raw().len();
            self.places.remove(raw(message.get("id")));
        }
        taken
    }

    fn close_from(&mut self, from: usize, branch: &str, done: &mut Vec<Logged>) {
        let mut history = Logged::new("gemini-cli", Api::Gemini);
        (history.session, history.sub_agent) = (self.session.clone(), branch.to_owned());
        history.is_filed_under_parent = self.is_sub_agent;
        let mut has_results = false;
        for text in self.take_from(from) {
            let Ok(message) = Json::parse(text.as_bytes()) else { continue };
            match &*content::text(message.get("type")) {
                "gemini" | "model" => has_results = add_reply(&mut history, message),
                // Newer versions log each result twice: with its call, and as a message.
                "user" => add_item(&mut history, "user", &parts(message, has_results.then_some("functionResponse"))),
                _ => {}
            }
        }
        history.close(done);
    }
}

/// Adds a reply and the results that were logged with it. Gives whether there were any.
fn add_reply(history: &mut Logged, message: Json<'_>) -> bool {
    let [id, at, model, tokens, calls] = message.pick(["id", "timestamp", "model", "tokens", "toolCalls"]);
    let (mut said, mut results) = (parts(message, calls.map(|_| "functionCall")), Vec::new());
    for call in content::blocks(calls) {
        let [id, name, arguments, result] = call.pick(["id", "name", "args", "result"]);
        said.push(format!(r#"{{"functionCall":{{"id":{},"name":{},"args":{}}}}}"#, raw(id), raw(name), raw(arguments)));
        results.extend(content::blocks(result).map(|part| part.raw().to_owned()));
    }
    let usage = tokens.map(usage).unwrap_or_default();
    let reply = LoggedReply {
        at: history::time(at),
        bill: Bill { model: owned(model), usage, ..Bill::default() },
        identity: id.zip(at).map(|(id, at)| Fingerprint::of(id.raw()).and(at.raw())),
        offset: 0,
    };
    history.push_reply(&item("model", &said), reply);
    add_item(history, "user", &results);
    !results.is_empty()
}

pub(super) fn usage(tokens: Json<'_>) -> Usage {
    let [input, tool, output, thoughts, cache_read] =
        tokens.pick(["input", "tool", "output", "thoughts", "cached"]).map(count);
    Usage { cache_read, ..Usage::new(input.saturating_add(tool), output.saturating_add(thoughts)) }
}

/// A message's own parts, but for those with the key `without`. A string is a text part.
fn parts(message: Json<'_>, without: Option<&str>) -> Vec<String> {
    let [content, parts] = message.pick(["content", "parts"]);
    let is_kept = |part: &Json<'_>| !part.is_empty() && without.is_none_or(|key| part.get(key).is_none());
    let written = |part: Json<'_>| {
        if part.is_string() { format!(r#"{{"text":{}}}"#, part.raw()) } else { part.raw().to_owned() }
    };
    content::blocks(content.or(parts)).filter(is_kept).map(written).collect()
}

fn add_item(history: &mut Logged, role: &str, parts: &[String]) {
    if !parts.is_empty() {
        history.push(&item(role, parts));
    }
}

fn item(role: &str, parts: &[String]) -> String {
    format!(r#"{{"role":"{role}","parts":[{}]}}"#, parts.join(","))
}
