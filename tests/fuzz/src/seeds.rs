//! The inputs that a corpus starts from, made of the unit tests' samples and reply builder.

#[allow(dead_code)]
#[path = "../../../src/steer/gate/tests/script.rs"]
mod script;

use std::path::PathBuf;

use serde_json::Value;

use self::script::{Piece, Script};
use crate::wire::Api;
use crate::{Target, pages, reply, request};

/// Writes the seeds of `target` into the folder that `FUZZ_SEEDS` names, if it names one.
pub fn write(target: Target) {
    let Some(folder) = std::env::var_os("FUZZ_SEEDS").map(PathBuf::from) else { return };
    let seeds: Vec<Vec<u8>> = match target {
        Target::Framing => replies(Api::Gemini).chain(replies(Api::Anthropic)).collect(),
        Target::Splicer => Api::ALL.into_iter().flat_map(requests).collect(),
        Target::Logs => include_str!("logs.jsonl").lines().map(|log| seed(0, 0, log)).collect(),
        Target::Hook => include_str!("hook.jsonl").lines().zip(0..).map(|(run, agent)| seed(agent, 7, run)).collect(),
        Target::Pages => browsing().collect(),
        Target::Usage => Api::ALL.into_iter().flat_map(replies).collect(),
        Target::Reader(api) => requests(api).chain(replies(api)).collect(),
    };
    for (number, seed) in seeds.iter().enumerate() {
        std::fs::write(folder.join(format!("seed-{number}")), seed).expect("the corpus folder can be written");
    }
}

/// The sample, and for each of its steps a loop that repeats it.
fn requests(api: Api) -> impl Iterator<Item = Vec<u8>> {
    let (sample, key) = match api {
        Api::Chat => (include_str!("../../../src/wire/samples/chat.json"), "messages"),
        Api::Responses => (include_str!("../../../src/wire/samples/responses.json"), "input"),
        Api::Anthropic => (include_str!("../../../src/wire/samples/anthropic.json"), "messages"),
        Api::Ollama => (include_str!("../../../src/wire/samples/ollama.json"), "messages"),
        Api::Gemini => (include_str!("../../../src/wire/samples/gemini.json"), "contents"),
    };
    let request: Value = serde_json::from_str(sample).expect("the sample is JSON");
    let items = request[key].as_array().expect("the sample has a history");
    let looping = |step: &[Value]| {
        let mut request = request.clone();
        request[key] = step.iter().cycle().take(step.len() * 5).cloned().collect();
        request.to_string()
    };
    let bodies: Vec<String> = items.windows(2).map(looping).chain([sample.to_owned()]).collect();
    bodies.into_iter().map(|body| seed(request::MODE, u8::MAX, &body))
}

fn replies(api: Api) -> impl Iterator<Item = Vec<u8>> {
    let (thought, runaway) = (Piece::Reasoning("Hm.".into()), "é again ".repeat(60));
    let scripts = [
        Script::text(" "),
        Script::new([thought, Piece::Text("On it.".into()), Piece::Call("a".into())]),
        Script::calls("aaaa"),
        Script::calls("ababa"),
        Script { delta: 200, ..Script::text(&runaway) },
        Script { delta: 200, ..Script::new([Piece::Reasoning(runaway.clone())]) },
        Script { delta: 200, ..Script::new([Piece::Call(runaway)]) },
    ];
    let forms = move |script: Script| {
        let other = if api == Api::Gemini { script.gemini_array() } else { script.stream(api).replace('\n', "\r\n") };
        [script.plain(api), script.stream(api), other]
    };
    scripts.into_iter().flat_map(forms).zip(0..).map(|(body, mode)| seed(mode / 3, 1 << reply::NOTICE, &body))
}

/// A click on a page that stays the same, in each way of writing a call as text, with and without a rebuilt message.
fn browsing() -> impl Iterator<Item = Vec<u8>> {
    let replies = [
        r#"{"memory": "The form has still not been sent", "action": [{"click": {"index": 7}}]}"#,
        "Thought: The form has still not been sent\nAction: click\nAction Input: 7",
        "The form has still not been sent\n```python\nclick(7)\n```",
        "The form has still not been sent\n<function=click><parameter=index>7</parameter></function>",
    ];
    let page = |step| format!("Step {step} of 9\nThe form has still not been sent\n[7]<button>Envoyé</button>\n$4.50");
    let run = move |reply: &str| (1..7).map(page).collect::<Vec<_>>().join(&["", reply, ""].join(pages::SEPARATOR));
    replies.into_iter().map(run).flat_map(|run| [0, 1].map(|switches| seed(0, switches, &run)))
}

fn seed(mode: u8, switches: u8, body: &str) -> Vec<u8> {
    [&[mode, switches, 6, 90], body.as_bytes()].concat()
}
