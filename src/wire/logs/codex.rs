//! Codex's rollout files: the Responses items of one thread, with events between them.

use super::history::{self, owned};
use super::{LogReader, Logged, LoggedReply};
use crate::conversation::Fingerprint;
use crate::wire::bill::count;
use crate::wire::json::Json;
use crate::wire::{Api, Bill, Usage, content};

pub fn recognise(record: Json<'_>) -> Option<Box<dyn LogReader>> {
    let [kind, payload] = record.pick(["type", "payload"]);
    let is_known = matches!(&*content::text(kind), "session_meta" | "response_item" | "event_msg" | "turn_context");
    (is_known && payload.is_some()).then(|| {
        let (model, total, has_records, origin, latest) = Default::default();
        Box::new(CodexReader {
            history: Logged::new("codex", Api::Responses),
            model,
            total,
            has_records,
            origin,
            latest,
        }) as _
    })
}

struct CodexReader {
    history: Logged,
    model: String,
    /// The thread's running total.
    total: Usage,
    /// Each call has a record of its own usage, which the running total only repeats.
    has_records: bool,
    /// The session whose lines a fork begins with, or else its own.
    origin: Fingerprint,
    /// The model's latest item, until its usage has come.
    latest: LoggedReply,
}

impl LogReader for CodexReader {
    fn read(&mut self, line: Json<'_>, done: &mut Vec<Logged>) {
        let [at, Some(kind), Some(payload)] = line.pick(["timestamp", "type", "payload"]) else { return };
        match &*content::text(Some(kind)) {
            // A fork has its parent's record after its own.
            "session_meta" if self.history.session.is_empty() => self.identify(payload),
            "turn_context" => self.model = owned(payload.get("model")),
            "response_item" => self.add_item(payload, at, done),
            "token_usage_record" => self.add_record(payload, at),
            "event_msg" if !self.has_records && payload.get("type").is_some_and(|kind| kind.is("token_count")) => {
                self.add_usage(payload, at);
            }
            "compacted" => self.compact(payload, done),
            _ => {}
        }
    }

    fn finish(&mut self, done: &mut Vec<Logged>) {
        self.history.close(done);
    }
}

impl CodexReader {
    fn identify(&mut self, meta: Json<'_>) {
        let [id, session, parent, forked_from, folder, source] =
            meta.pick(["id", "session_id", "parent_thread_id", "forked_from_id", "cwd", "source"]);
        let parent = parent.or_else(|| source?.get("subagent")?.get("thread_spawn")?.get("parent_thread_id"));
        let session = session.filter(|session| Some(*session) != id).or(parent).or(id);
        (self.history.session, self.history.folder) = (owned(session), owned(folder));
        if session != id {
            self.history.sub_agent = owned(id);
        }
        self.origin = Fingerprint::of(history::raw(if session == id { forked_from.or(id) } else { session }));
    }

    fn add_item(&mut self, item: Json<'_>, at: Option<Json<'_>>, done: &mut Vec<Logged>) {
        let [kind, role, call_id, said] = item.pick(["type", "role", "call_id", "content"]);
        let kind = content::text(kind);
        let is_models = kind.ends_with("_call") || kind == "reasoning" || role.is_some_and(|role| role.is("assistant"));
        // Codex's own bookkeeping, which no request carries.
        if kind == "ghost_snapshot" {
            return;
        }
        if is_models && self.history.is_full() {
            self.history.close(done);
        }
        if !is_models {
            return self.history.push_returned(item.raw(), history::time(at));
        }
        let (offset, identity) = (self.history.push(item.raw()), Some(self.origin.and(history::raw(call_id.or(said)))));
        self.latest = LoggedReply { offset, at: history::time(at), identity, bill: Bill::default() };
    }

    /// The event is repeated with the same total whenever the rate limits change.
    fn add_usage(&mut self, event: Json<'_>, at: Option<Json<'_>>) {
        let Some(info) = event.get("info") else { return };
        let [Some(total), last] = info.pick(["total_token_usage", "last_token_usage"]).map(|it| it.map(usage)) else {
            return;
        };
        let before = std::mem::replace(&mut self.total, total);
        if total == before {
            return;
        }
        let usage = last.unwrap_or(Usage {
            cache_read: total.cache_read.saturating_sub(before.cache_read),
            cache_write: total.cache_write.saturating_sub(before.cache_write),
            ..Usage::new(total.input.saturating_sub(before.input), total.output.saturating_sub(before.output))
        });
        self.add_call(usage, at, self.latest.identity.map(|item| item.and(total.tokens().to_le_bytes())));
    }

    /// Records also cover the calls that the running total leaves out, such as those for a compaction.
    fn add_record(&mut self, record: Json<'_>, at: Option<Json<'_>>) {
        let [Some(counts), id] = record.pick(["usage", "response_id"]) else { return };
        let is_first = !std::mem::replace(&mut self.has_records, true);
        let was_counted = is_first && self.history.replies.last().is_some_and(|last| last.bill.usage == usage(counts));
        if !was_counted {
            self.add_call(usage(counts), at, id.map(|id| self.origin.and(id.raw()).and(counts.raw())));
        }
    }

    fn add_call(&mut self, usage: Usage, at: Option<Json<'_>>, identity: Option<Fingerprint>) {
        self.history.replies.push(LoggedReply {
            offset: self.latest.offset,
            at: self.latest.at.take().or_else(|| history::time(at)),
            bill: Bill { model: self.model.clone(), usage, ..Bill::default() },
            identity,
        });
    }

    fn compact(&mut self, compaction: Json<'_>, done: &mut Vec<Logged>) {
        self.history.close(done);
        self.latest.offset = 0;
        match compaction.pick(["replacement_history", "message"]) {
            [Some(items), _] => items.elements().for_each(|item| _ = self.history.push(item.raw())),
            [None, summary] => _ = self.history.push(&history::message("user", history::raw(summary))),
        }
    }
}

pub(super) fn usage(counts: Json<'_>) -> Usage {
    let [input, output, cache_read, cache_write] =
        counts.pick(["input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens"]).map(count);
    Usage { cache_read, cache_write, ..Usage::new(input, output) }
}
