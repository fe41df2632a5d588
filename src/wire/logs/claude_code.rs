//! Claude Code's log: a line for each block of a reply and each result, those of sub-agents in between.

use std::collections::VecDeque;
use std::time::Duration;

use super::history::{self, owned};
use super::{LogReader, Logged, LoggedReply};
use crate::conversation::Fingerprint;
use crate::wire::json::Json;
use crate::wire::{Api, Bill, content};

/// The most agents of one file that are followed at once. The one that has been silent longest is closed first.
const MAX_AGENTS: usize = 64;
/// How many of a sub-agent's latest lines a new line may follow on from.
const LINES_IN_REACH: usize = 64;

pub fn recognise(record: Json<'_>) -> Option<Box<dyn LogReader>> {
    let [kind, signs @ ..] = record.pick(["type", "sessionId", "isSidechain", "leafUuid", "isSnapshotUpdate"]);
    (kind.is_some() && signs.iter().any(Option::is_some)).then(|| Box::<ClaudeCodeReader>::default() as _)
}

#[derive(Default)]
struct ClaudeCodeReader {
    /// The one that spoke last comes last.
    agents: Vec<OpenHistory>,
}

struct OpenHistory {
    history: Logged,
    open: Option<OpenReply>,
    /// The ids of its latest lines, by which older logs tell sub-agents apart.
    lines: VecDeque<Fingerprint>,
}

/// A reply that may have more blocks. A call's result can be logged before the next call of the same reply.
struct OpenReply {
    id: String,
    blocks: Vec<String>,
    returned: Vec<(String, Option<Duration>)>,
    reply: LoggedReply,
}

impl LogReader for ClaudeCodeReader {
    fn read(&mut self, line: Json<'_>, done: &mut Vec<Logged>) {
        let [kind, subtype, message, at, uuid, parent, is_sidechain, agent_id, session, folder] = line.pick([
            "type",
            "subtype",
            "message",
            "timestamp",
            "uuid",
            "parentUuid",
            "isSidechain",
            "agentId",
            "sessionId",
            "cwd",
        ]);
        let kind = content::text(kind);
        if !matches!(&*kind, "user" | "assistant" | "system" | "attachment" | "progress") {
            return;
        }
        let name = match agent_id {
            _ if !is_sidechain.is_some_and(Json::is_true) => String::new(),
            Some(id) => owned(Some(id)),
            None => self.sub_agent_with(parent).unwrap_or_else(|| content::text(uuid).chars().take(8).collect()),
        };
        let agent = self.agent(name, done);
        agent.remember(uuid);
        match (&*kind, message) {
            ("assistant", Some(message)) => agent.replied(message, at, done),
            ("user", Some(message)) => agent.heard(message, history::time(at)),
            ("system", _) if subtype.is_some_and(|subtype| subtype.is("compact_boundary")) => agent.close(done),
            _ => return,
        }
        // A resumed session's file begins with lines of the earlier one.
        if session.is_some() {
            (agent.history.session, agent.history.folder) = (owned(session), owned(folder));
        }
    }

    /// Qwen Code, for one, writes such lines around messages of another API.
    fn is_foreign(&self, line: Json<'_>) -> bool {
        let [kind, message] = line.pick(["type", "message"]);
        let is_said = matches!(&*content::text(kind), "user" | "assistant");
        is_said && message.is_none_or(|message| message.get("content").is_none())
    }

    fn finish(&mut self, done: &mut Vec<Logged>) {
        self.agents.sort_by_key(|agent| !agent.history.sub_agent.is_empty());
        self.agents.drain(..).for_each(|mut agent| agent.close(done));
    }
}

impl ClaudeCodeReader {
    fn sub_agent_with(&self, line: Option<Json<'_>>) -> Option<String> {
        let line = Fingerprint::of(line?.raw());
        let mut sub_agents = self.agents.iter().filter(|agent| !agent.history.sub_agent.is_empty());
        sub_agents.rfind(|agent| agent.lines.contains(&line)).map(|agent| agent.history.sub_agent.clone())
    }

    fn agent(&mut self, name: String, done: &mut Vec<Logged>) -> &mut OpenHistory {
        let agent = if let Some(index) = self.agents.iter().rposition(|agent| agent.history.sub_agent == name) {
            self.agents.remove(index)
        } else {
            let mut history = Logged::new("claude-code", Api::Anthropic);
            history.sub_agent = name;
            OpenHistory { history, open: None, lines: VecDeque::new() }
        };
        if self.agents.len() == MAX_AGENTS {
            self.agents.remove(0).close(done);
        }
        self.agents.push_mut(agent)
    }
}

impl OpenHistory {
    fn remember(&mut self, line: Option<Json<'_>>) {
        self.lines.truncate(LINES_IN_REACH);
        self.lines.push_front(Fingerprint::of(history::raw(line)));
    }

    fn replied(&mut self, message: Json<'_>, at: Option<Json<'_>>, done: &mut Vec<Logged>) {
        let [id, model, blocks, usage] = message.pick(["id", "model", "content", "usage"]);
        // Claude Code shows errors as replies of this model, and sends none of them.
        if model.is_some_and(|model| model.is("<synthetic>")) {
            return;
        }
        let id = owned(id);
        if id.is_empty() || self.open.as_ref().is_some_and(|open| open.id != id) {
            self.end_reply();
            if self.history.is_full() {
                self.history.close(done);
            }
        }
        let open = self.open.get_or_insert_with(|| {
            let identity = at.filter(|_| !id.is_empty()).map(|at| Fingerprint::of(at.raw()).and(&*id));
            let bill = Bill { model: owned(model), ..Bill::default() };
            let reply = LoggedReply { at: history::time(at), bill, identity, offset: 0 };
            OpenReply { id, blocks: Vec::new(), returned: Vec::new(), reply }
        });
        open.blocks.extend(content::blocks(blocks).map(|block| block.raw().to_owned()));
        // Each line has the whole usage so far.
        if let Some(usage) = usage {
            open.reply.bill.read(Api::Anthropic, usage);
        }
    }

    fn heard(&mut self, message: Json<'_>, at: Option<Duration>) {
        let item = history::message("user", history::raw(message.get("content")));
        match &mut self.open {
            Some(open) => open.returned.push((item, at)),
            None => _ = self.history.push(&item),
        }
    }

    fn end_reply(&mut self) {
        let Some(OpenReply { blocks, returned, reply, .. }) = self.open.take() else { return };
        self.history.push_reply(&history::message("assistant", &format!("[{}]", blocks.join(","))), reply);
        for (item, at) in returned {
            self.history.push_returned(&item, at);
        }
    }

    fn close(&mut self, done: &mut Vec<Logged>) {
        self.end_reply();
        self.history.close(done);
    }
}
