//! Reads an Ollama reply. Each line of a stream has the shape of a whole one.

use crate::wire::json::Json;
use crate::wire::transcript::{Open, Site};
use crate::wire::{Bill, Edit, Finish, Stamp, Transcript, Usage, bill, chat, content};

pub fn read(said: &mut Transcript, reply: Json<'_>, body: &[u8]) -> Option<()> {
    let [model, message, done, reason] = reply.pick(["model", "message", "done", "done_reason"]);
    let [thinking, text, images, calls] = message?.pick(["thinking", "content", "images", "tool_calls"]);
    said.identify(None, model);
    if said.add_reasoning(thinking) {
        said.progress.open = Open::Reasoning;
    }
    if said.add_text(text) {
        said.progress.open = Open::Text;
    }
    said.progress.other_content |= images.is_some_and(|images| !images.is_empty());
    for entry in content::blocks(calls) {
        if let Some(call) = chat::tool_call(entry) {
            said.add_call(call, Site::of(entry, calls?, body));
            said.progress.open = Open::Call;
        }
    }
    if done.is_some_and(Json::is_true) {
        // The other reasons are `length`, and `load` or `unload` for a request that asks for no words.
        said.stop(if reason.is_none_or(|reason| reason.is("stop")) { Finish::Natural } else { Finish::Stopped });
        said.count(Some(reply));
        said.end();
    }
    Some(())
}

/// The counts are fields of the reply itself.
pub fn usage(reply: Json<'_>) -> Bill {
    let [input, output] = reply.pick(["prompt_eval_count", "eval_count"]).map(bill::count);
    Bill { usage: Usage::new(input, output), ..Bill::default() }
}

pub fn notice(said: &Transcript, reply: Json<'_>, body: &[u8], notice: &str, _: Stamp) -> Option<Edit> {
    Some(chat::add_line(reply.get("message")?, body, &said.on_own_line(notice)))
}
