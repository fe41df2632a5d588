//! A hook's events through their reader, a fold that is stored between them, and the answer. The input is a JSON array
//! of events and of lines of the agent's log.

use crate::conversation::{RawReply, Returned};
use crate::policy::{Fold, FoldInputs, RawStep};
use crate::wire::json::Json;
use crate::wire::{Agent, Happening, HookAnswer, billed_in};
use crate::{Input, POLICY, is_json};

const AGENTS: [Agent; 3] = [Agent::ClaudeCode, Agent::Codex, Agent::GeminiCli];
const TEXT: &str = "A \"note\"\\\n";

pub fn check(input: &Input<'_>) {
    let agent = AGENTS[usize::from(input.mode) % AGENTS.len()];
    let Ok(events) = Json::parse(input.body) else { return };
    let mut fold = Fold::kept();
    for text in events.elements().map(|event| event.raw().as_bytes()) {
        billed_in(agent, text);
        let Ok(Some(event)) = agent.read(text) else { continue };
        take_in(&mut fold, &event.happening);
        let stored = serde_json::to_string(&fold).expect("a fold can be stored");
        fold = serde_json::from_str(&stored).expect("a stored fold can be read");

        let [note, notice, denial, halt] = [0, 1, 2, 3].map(|switch| input.is_on(switch).then(|| TEXT.to_owned()));
        let answer = event.written(HookAnswer { note, notice, denial, halt });
        assert!(answer.is_empty() || is_json(answer.as_bytes()), "the answer is not JSON: {answer}");
    }
}

fn take_in(fold: &mut Fold, happening: &Happening<'_>) {
    let mut step = RawStep::default();
    step.anchor = Some(0..0);
    match happening {
        Happening::Message(text) => {
            step.returned = Returned { user: vec![text.clone()], ..Returned::default() };
            if fold.interject(&step.returned, &POLICY) {
                return;
            }
        }
        Happening::Results(all) => {
            let (calls, results) = all.iter().cloned().unzip();
            (step.reply, step.returned.results) = (Some(RawReply { calls, ..RawReply::default() }), results);
        }
        Happening::Call(_) | Happening::End(_) => return,
    }
    fold.push(step, false, FoldInputs { policy: &POLICY, events: &[] });
}
