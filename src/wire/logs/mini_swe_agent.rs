//! mini-swe-agent's trajectories: one document with the messages as they were sent, each with notes of the agent's.

use std::time::Duration;

use super::history::{self, owned};
use super::{LogReader, Logged, LoggedReply};
use crate::wire::json::Json;
use crate::wire::{Api, Bill, content};

pub fn recognise(document: Json<'_>) -> Option<Box<dyn LogReader>> {
    document
        .get("trajectory_format")?
        .as_str()?
        .starts_with("mini-swe-agent")
        .then(|| Box::new(MiniSweAgentReader) as _)
}

struct MiniSweAgentReader;

impl LogReader for MiniSweAgentReader {
    fn read(&mut self, document: Json<'_>, done: &mut Vec<Logged>) {
        let messages = document.get("messages");
        // With the Responses API, a reply is kept as the whole response.
        let output =
            |message: Json<'_>| message.get("output").is_some_and(Json::is_array) && message.get("type").is_none();
        let api = if content::blocks(messages).any(output) { Api::Responses } else { Api::Chat };
        let mut history = Logged::new("mini-swe-agent", api);
        for message in content::blocks(messages) {
            if output(message) {
                let items = content::blocks(message.get("output"));
                let offset = items.map(|item| history.push(item.raw())).max().unwrap_or_default();
                history.replies.push(LoggedReply { offset, ..reply(message, api) });
            } else if message.get("role").is_some_and(|role| role.is("assistant")) {
                history.push_reply(message.raw(), reply(message, api));
            } else {
                history.push(message.raw());
            }
        }
        history.close(done);
    }
}

fn reply(message: Json<'_>, api: Api) -> LoggedReply {
    let extra = message.get("extra");
    let [response, cost, at] = extra.map(|extra| extra.pick(["response", "cost", "timestamp"])).unwrap_or_default();
    let [model, usage] = response.unwrap_or(message).pick(["model", "usage"]);
    let mut bill = Bill { model: owned(model), cost: history::cost(cost), ..Bill::default() };
    if let Some(usage) = usage {
        bill.read(api, usage);
    }
    let at = at.and_then(Json::as_f64).and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    LoggedReply { at, bill, ..LoggedReply::default() }
}
