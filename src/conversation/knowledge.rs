//! Knowledge of particular agents: the data in `config/agents.toml` and the operator's additions, compiled.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use figment::Figment;
use figment::providers::{Format, Toml};
use serde::Deserialize;

use super::commands::{CommandProfile, Commands};
use super::content::Content;
use super::messages::{self, MessagePatterns};
use super::noise::{Noise, NoiseSettings, NotQuantities};
use super::outcome::{Cue, ResultPhrases};
use super::phrases::{Phrases, Terms};
use super::profile::{BuiltInProfile, ToolProfile, Tools};
use super::shell::{Programs, Shell};
use super::terminal::Prompts;
use super::token::{Class, Tokens, mix};
use super::{Action, Call, Fingerprint, MARKER, Returned};

/// So many bytes tell one task from another.
const TASK_BYTES: usize = 4096;

static BUILT_IN: LazyLock<Result<BuiltIn, String>> = LazyLock::new(|| {
    let text = include_str!("../../config/agents.toml");
    Figment::from(Toml::string(text)).extract().map_err(|error| format!("built-in agent data: {error}"))
});

/// The built-in data. The file explains each list.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BuiltIn {
    suggestion: String,
    advancing: Vec<String>,

    pub terminal: Prompts,
    tools: Vec<BuiltInProfile>,
    pub arguments: ArgumentNames,
    pub written: WrittenKeys,
    programs: Programs,
    noise: NoiseSettings,
    not_quantities: NotQuantities,
    results: ResultPhrases,
    messages: MessagePatterns,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ArgumentNames {
    pub command: Vec<String>,
    pub operation: Vec<String>,
    pub file: Vec<String>,
    pub search: Vec<String>,
    pub content: Vec<String>,
    pub remark: Vec<String>,
    cursor: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenKeys {
    pub name: Vec<String>,
    pub arguments: Vec<String>,
    pub commands: Vec<String>,
    pub notes: Vec<String>,
}

/// Tool profiles, noise masks and the patterns of machine-made messages.
#[derive(Debug)]
pub struct Knowledge {
    pub tools: Tools,
    pub(super) built_in: &'static BuiltIn,
    pub(super) advancing: Terms,
    pub(super) cursors: Terms,
    pub(super) shell: Shell,
    pub(super) noise: Noise,
    pub(super) results: Phrases<Cue>,
    messages: MessagePatterns,
}

impl Knowledge {
    /// Compiles the built-in data with the operator's, sharing the regular expressions of the `others`. An error begins with the key at fault.
    pub fn new(
        tools: &BTreeMap<String, ToolProfile>,
        noise: &NoiseSettings,
        results: &ResultPhrases,
        messages: &MessagePatterns,
        others: &[&Self],
    ) -> Result<Self, String> {
        let others: Vec<_> = others.iter().map(|other| &other.noise).collect();
        let built_in = BUILT_IN.as_ref()?;
        Ok(Self {
            tools: Tools::new(&built_in.tools, tools)?,
            built_in,
            advancing: Terms::new(&built_in.advancing),
            cursors: Terms::new(&built_in.arguments.cursor),
            shell: Shell::new(&built_in.programs),
            noise: Noise::new(&built_in.noise, noise, &built_in.not_quantities, &others)?,
            results: ResultPhrases::compile([results, &built_in.results]),
            messages: built_in.messages.with(messages)?,
        })
    }

    /// Adds the operator's profiles of shell commands. An error begins with the key at fault.
    pub fn with_commands(mut self, commands: &BTreeMap<String, CommandProfile>) -> Result<Self, String> {
        self.shell.own = Commands::new(commands)?;
        Ok(self)
    }

    /// The command by which a profile would name `call`, if it runs any.
    pub fn main_command(&self, call: &Call) -> Option<String> {
        Action::main_command(&call.name, &call.arguments, self)
    }

    /// Whether `line` has a phrase of failure and, if so, whether one heads it.
    pub fn names_failure(&self, line: &str) -> Option<bool> {
        let mut found = None;
        self.results
            .find(line.as_bytes(), |cue, hit| found = found.max((cue == Cue::Failed).then_some(hit.is_heading)));
        found
    }

    /// Whether the user-role text that was `returned` holds the client's refusal to let a turn end.
    pub fn says_keep_going(&self, returned: &Returned<'_>) -> bool {
        returned.user.iter().any(|text| messages::matches(&self.messages.keep_going, text))
    }

    /// User-role text without its time stamp and counters, if it has any.
    pub fn without_counters(&self, text: &str) -> Option<Fingerprint> {
        self.noise.without_counters(text)
    }

    /// The hash of the start of a `task`, without any time of day in it.
    pub fn without_times(task: &str) -> Fingerprint {
        let tokens = Tokens::new(&task.as_bytes()[..task.len().min(TASK_BYTES)]);
        let timeless = tokens.filter(|token| token.class != Class::Volatile && !token.bytes.contains(&b':'));
        Fingerprint(timeless.fold(0, |hash, token| mix(hash, token.hash)))
    }

    /// Whether a block of user-role text is known not to come from a human.
    pub fn is_machine(&self, text: &str) -> bool {
        self.human_part(text).is_none()
    }

    /// What a human may have written in a block of user-role text.
    pub fn human_part<'a>(&self, text: &'a str) -> Option<&'a str> {
        let text = messages::after_elements(&self.messages.machine, text);
        let machine = text.is_empty()
            || text.starts_with(MARKER)
            || messages::matches(&self.messages.machine, text)
            || self.is_observation(text)
            || self.is_side_call(text);
        (!machine).then_some(text)
    }

    /// A result without the reminders that the client put after it, unless they are all of it.
    pub fn without_reminders<'a>(&self, text: &'a str) -> &'a str {
        messages::before_elements(&self.messages.machine, text)
    }

    /// Whether user-role text is the result of an action that was written as text.
    pub fn is_observation(&self, text: &str) -> bool {
        messages::matches(&self.messages.observation, text)
    }

    /// Whether a request's last user text asks for a summary or a title.
    pub fn is_side_call(&self, text: &str) -> bool {
        messages::matches(&self.messages.side_call, text)
    }

    /// Whether user-role text stands for an earlier history, which was compacted.
    pub fn is_continuation(&self, text: &str) -> bool {
        messages::matches(&self.messages.continuation, messages::after_elements(&self.messages.machine, text))
    }

    /// One sentence of advice for a model that loops on `tool`.
    pub fn suggestion(&self, tool: &str) -> &str {
        self.tools.find(tool).get(|profile| profile.suggestion.as_deref()).unwrap_or(&self.built_in.suggestion)
    }

    /// A call's identity: its tool and its arguments as canonical JSON, without those that its profile ignores.
    pub fn call_fingerprint(&self, call: &Call) -> Fingerprint {
        #[cfg(test)]
        super::tripwire::pass();
        Action::identity(&call.name, &call.arguments, self)
    }

    /// The digest of user-role text, with its volatile parts masked.
    pub fn content(&self, text: &str, media: Option<Fingerprint>) -> Content {
        Content::new(text, media, false, &self.noise)
    }
}
