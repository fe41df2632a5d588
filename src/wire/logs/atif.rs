//! The Agent Trajectory Interchange Format, which Harbor writes: one document with a list of steps.

use super::history::{self, owned, raw};
use super::{LogReader, Logged, LoggedReply};
use crate::wire::bill::count;
use crate::wire::json::Json;
use crate::wire::{Api, Bill, Usage, content};

pub fn recognise(document: Json<'_>) -> Option<Box<dyn LogReader>> {
    document.get("schema_version")?.as_str()?.starts_with("ATIF").then(|| Box::new(AtifReader) as _)
}

struct AtifReader;

impl LogReader for AtifReader {
    fn read(&mut self, document: Json<'_>, done: &mut Vec<Logged>) {
        let session = owned(document.get("session_id"));
        let sub_agents = content::blocks(document.get("subagent_trajectories"));
        for (number, trajectory) in std::iter::once(document).chain(sub_agents).enumerate() {
            let [id, agent, steps] = trajectory.pick(["trajectory_id", "agent", "steps"]);
            let mut history = Logged::new("atif", Api::Chat);
            history.session.clone_from(&session);
            if number > 0 {
                history.sub_agent = id.map_or_else(|| number.to_string(), |id| owned(Some(id)));
            }
            let model = agent.and_then(|agent| agent.get("model_name"));
            // A continuation or a summary's sub-agent begins with copies of steps that another trajectory made.
            let is_own = |step: &Json<'_>| !step.get("is_copied_context").is_some_and(Json::is_true);
            content::blocks(steps).filter(is_own).for_each(|step| add_step(&mut history, step, model));
            history.close(done);
        }
    }
}

fn add_step(history: &mut Logged, step: Json<'_>, usual_model: Option<Json<'_>>) {
    let [source, message, reasoning, calls, observation, metrics, model, at, extra] = step.pick([
        "source",
        "message",
        "reasoning_content",
        "tool_calls",
        "observation",
        "metrics",
        "model_name",
        "timestamp",
        "extra",
    ]);
    let calls: Vec<_> = content::blocks(calls)
        .map(|call| history::chat_call(call.pick(["tool_call_id", "function_name", "arguments"])))
        .collect();
    // Some converters give each result a step of its own.
    let answered_call = extra.and_then(|extra| extra.get("tool_call_id")).filter(|_| calls.is_empty());
    match &*content::text(source) {
        "user" => _ = history.push(&history::message("user", raw(message))),
        "agent" if answered_call.is_none() => {
            let bill = Bill { model: owned(model.or(usual_model)), ..metrics.map(bill).unwrap_or_default() };
            let reply = LoggedReply { at: history::time(at), bill, ..LoggedReply::default() };
            history.push_reply(&history::chat_reply(raw(message), raw(reasoning), &calls), reply);
        }
        _ => {}
    }
    for result in content::blocks(observation.and_then(|observation| observation.get("results"))) {
        let [call_id, content] = result.pick(["source_call_id", "content"]);
        let call_id = call_id.or(answered_call);
        if call_id.is_none() && calls.is_empty() {
            history.push(&history::message("user", raw(content)));
        } else {
            history.push(&history::chat_result(call_id, content));
        }
    }
}

fn bill(metrics: Json<'_>) -> Bill {
    let [input, output, cached, cost] =
        metrics.pick(["prompt_tokens", "completion_tokens", "cached_tokens", "cost_usd"]);
    let (input, cache_read) = (count(input), count(cached));
    // The format counts cached tokens among the input, and some converters do not.
    let input = if cache_read > input { input.saturating_add(cache_read) } else { input };
    Bill {
        usage: Usage { cache_read, ..Usage::new(input, count(output)) },
        cost: history::cost(cost),
        ..Bill::default()
    }
}
