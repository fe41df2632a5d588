//! The model calls in single lines of a log, for following one that is still being written.

use super::history::{self, owned};
use super::{LoggedReply, codex, gemini_cli};
use crate::conversation::Fingerprint;
use crate::wire::json::Json;
use crate::wire::{Agent, Api, Bill};

/// The model call whose usage is in `line`, if any. Several lines may tell of one call, and give it one identity.
pub fn billed_in(agent: Agent, line: &[u8]) -> Option<LoggedReply> {
    let line = Json::parse(line).ok()?;
    let [kind, at] = line.pick(["type", "timestamp"]);
    let is = |wanted| kind.is_some_and(|kind| kind.is(wanted));
    let (id, bill) = match agent {
        Agent::ClaudeCode if is("assistant") => {
            let [id, model, usage] = line.get("message")?.pick(["id", "model", "usage"]);
            let mut bill = Bill { model: owned(model), ..Bill::default() };
            bill.read(Api::Anthropic, usage?);
            (id, bill)
        }
        Agent::Codex if is("token_usage_record") => {
            let [id, usage] = line.get("payload")?.pick(["response_id", "usage"]);
            (id, Bill { usage: codex::usage(usage?), ..Bill::default() })
        }
        Agent::GeminiCli if is("gemini") => {
            let [id, model, tokens] = line.pick(["id", "model", "tokens"]);
            (id, Bill { model: owned(model), usage: gemini_cli::usage(tokens?), ..Bill::default() })
        }
        _ => return None,
    };
    let identity = id.map(|id| Fingerprint::of(id.raw()));
    (bill.total().tokens() > 0).then(|| LoggedReply { offset: 0, at: history::time(at), bill, identity })
}
