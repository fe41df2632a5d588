//! Conversations, from a small builder, through every history detector at once.

mod commands;
mod disguised;
mod healthy;
mod lookalikes;
mod loops;
mod outcomes;
mod pages;
mod proof;
mod rules;
mod screen;
mod settings;
mod state;
mod turns;
mod written;

use figment::Figment;
use figment::providers::{Format, Toml};
use serde_json::{Value, json};

use super::fold::Observed;
use super::{Detectors, Finding, Rung, Settings, Speaker, Style};
use crate::conversation::{Call, Fingerprint, Knowledge, RawReply, Reply, Returned, ToolResult};

/// The steps of the first warning, redirect and halt.
type Ladder = [Option<usize>; 3];

/// Adds the steps of one round, given its number.
type Round = fn(&mut Chat, usize) -> &mut Chat;

const QUIET: Ladder = [None; 3];
const PLAINEST: Ladder = [Some(3), Some(5), Some(8)];

/// A conversation that is judged as it is written.
struct Chat {
    settings: Settings,
    knowledge: Knowledge,
    detectors: Detectors,
    steps: Vec<Observed>,
}

fn chat() -> Chat {
    configured("").unwrap()
}

fn configured(toml: &str) -> Result<Chat, String> {
    fn section<T: Default + serde::de::DeserializeOwned>(config: &Figment, key: &str) -> T {
        if config.contains(key) { config.extract_inner(key).unwrap() } else { T::default() }
    }
    let config = Figment::from(Toml::string(toml));
    let settings: Settings = section(&config, "detectors");
    settings.check()?;
    let (tools, noise) = (section(&config, "tools"), section(&config, "noise"));
    let knowledge = Knowledge::new(&tools, &noise, &section(&config, "results"), &section(&config, "messages"), &[])?
        .with_commands(&section(&config, "commands"))?;
    Ok(Chat { settings, knowledge, detectors: Detectors::default(), steps: Vec::new() })
}

/// One call and its result.
type Exchange<'a> = (&'a str, &'a Value, &'a str);

fn exchange(text: &str, calls: &[Exchange]) -> (RawReply<'static>, Returned<'static>) {
    let (mut reply, mut returned) =
        (RawReply { text: text.to_owned().into(), ..RawReply::default() }, Returned::default());
    for (index, &(name, arguments, result)) in calls.iter().enumerate() {
        let id = || format!("call_{index}").into();
        reply.calls.push(Call { id: id(), name: name.to_owned().into(), arguments: arguments.to_string().into() });
        returned.results.push(ToolResult { call_id: id(), text: result.to_owned().into(), ..ToolResult::default() });
    }
    (reply, returned)
}

impl Chat {
    fn step(&mut self, (reply, returned): (RawReply, Returned)) -> &mut Self {
        let number = u32::try_from(self.steps.len() + 1).unwrap();
        let reply = Reply::new(&reply, &self.knowledge);
        self.steps.push(self.detectors.observe(number, &reply, &returned, &self.settings, &self.knowledge));
        self
    }

    fn call(&mut self, name: &str, arguments: &Value, result: &str) -> &mut Self {
        self.step(exchange("", &[(name, arguments, result)]))
    }

    fn bash(&mut self, command: &str, result: &str) -> &mut Self {
        self.call("bash", &json!({ "command": command }), result)
    }

    /// A reply without structured calls, and the user text after it.
    fn says(&mut self, text: &str, user: &str) -> &mut Self {
        self.step((exchange(text, &[]).0, Returned { user: vec![user.into()], ..Returned::default() }))
    }

    /// Runs `round` with 1 to `rounds`.
    fn times(mut self, rounds: usize, round: impl Fn(&mut Self, usize) -> &mut Self) -> Self {
        for number in 1..=rounds {
            round(&mut self, number);
        }
        self
    }

    fn ladder(&self) -> Ladder {
        let first = |rung| self.steps.iter().position(|step| step.findings.first().is_some_and(|it| it.rung == rung));
        Rung::ALL.map(|rung| first(rung).map(|index| index + 1))
    }

    /// The gravest finding at step `number`.
    fn finding(&self, number: usize) -> &Finding {
        &self.steps[number - 1].findings[0]
    }

    /// The step of the halt and the detector behind it.
    fn halt(&self) -> Option<(usize, &str)> {
        self.ladder()[2].map(|number| (number, self.finding(number).cause.name()))
    }
}

/// A made-up word, different for each number.
fn word(number: usize) -> String {
    let letter = |digit: u8| char::from(b'g' + digit - b'0');
    (number * 7919 + 10_000).to_string().bytes().map(letter).collect()
}

/// Numbered lines of a made-up file.
fn listing(lines: std::ops::Range<usize>) -> String {
    lines
        .map(|line| format!("{line:6}\tlet {} = {}(self, other, context);\n", word(line), word(line + 1)))
        .collect::<Vec<_>>()
        .concat()
}
