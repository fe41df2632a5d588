//! What is known about tools, by name.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::token::word;

/// Longer tool names are cut, since they are kept and shown.
pub(super) const NAME_BYTES: usize = 96;

/// What a call does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Looks, and changes nothing.
    Read,
    /// Changes something: a file, a record, a mailbox.
    Edit,
    /// Runs a command, which is searched for reads, edits and waits.
    Shell,
    /// Waits for something else to finish.
    Wait,
    /// Nothing is known.
    #[default]
    Other,
}

/// What a tool's profile leaves out keeps its built-in value.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolProfile {
    /// What the tool does.
    pub kind: Option<Kind>,
    /// The argument that names the real operation, for a tool that has several.
    pub operation: Option<String>,
    /// The only arguments that identify a call.
    pub identity: Option<Vec<String>>,
    /// Arguments that do not identify a call, such as a description. This replaces the built-in list.
    pub ignore: Option<Vec<String>>,
    /// The argument that names the file.
    pub target: Option<String>,
    /// The same call is meant to give a new result each time, as with a next page. Unless `halt` is set too, even an
    /// equal result counts as progress.
    pub advances: Option<bool>,
    /// The result is a screenshot, so an empty one means that the client removed it.
    pub shows_screen: Option<bool>,
    /// Text in a result that marks a failure which reading again and a different call can mend.
    pub recoverable: Option<Vec<String>>,
    /// One sentence of advice for the note.
    pub suggestion: Option<String>,
    /// Warn at this many equal calls and results.
    pub warn: Option<u32>,
    /// Halt when the count for `warn` reaches this. With 0 it only warns.
    pub halt: Option<u32>,
    /// Halt at this many calls of the tool in one turn, whatever they bring.
    pub max_per_turn: Option<u32>,
}

/// A built-in profile and the tools that it is for.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BuiltInProfile {
    #[serde(default)]
    names: Vec<String>,
    /// For tools that no profile names: the first word of the name that any profile lists decides.
    #[serde(default)]
    verbs: Vec<String>,
    profile: ToolProfile,
}

/// The built-in profiles and the operator's.
#[derive(Debug)]
pub struct Tools {
    names: BTreeMap<u64, &'static ToolProfile>,
    verbs: BTreeMap<u64, &'static ToolProfile>,
    /// From the most specific pattern.
    own: Vec<(WildMatch, ToolProfile)>,
}

impl Tools {
    pub fn new(built_in: &'static [BuiltInProfile], own: &BTreeMap<String, ToolProfile>) -> Result<Self, String> {
        for (name, profile) in own {
            check(profile).map_err(|problem| format!("tools.{name}.{problem}"))?;
        }
        let mut own: Vec<_> = own.iter().collect();
        own.sort_by_key(|(name, _)| (name.contains(['*', '?']), usize::MAX - name.len()));
        let index = |keys: fn(&BuiltInProfile) -> &Vec<String>| {
            built_in.iter().flat_map(|entry| keys(entry).iter().map(|key| (word(key), &entry.profile))).collect()
        };
        Ok(Self {
            names: index(|entry| &entry.names),
            verbs: index(|entry| &entry.verbs),
            own: own.into_iter().map(|(name, own)| (WildMatch::new_case_insensitive(name), own.clone())).collect(),
        })
    }

    /// The profiles that apply to the tool `name`.
    pub fn find(&self, name: &str) -> Tool<'_> {
        let bare = bare_name(name);
        let built_in = self.names.get(&word(bare)).or_else(|| name_words(bare).find_map(|verb| self.verbs.get(&verb)));
        Tool { built_in: built_in.copied(), ..self.find_own(name) }
    }

    /// The operator's profiles alone, which are the only ones to set limits.
    pub fn find_own(&self, name: &str) -> Tool<'_> {
        let fits = |pattern: &WildMatch| {
            pattern.matches(name) || name.rsplit_once('.').is_some_and(|(_, bare)| pattern.matches(bare))
        };
        let own = self.own.iter().filter(|(pattern, _)| fits(pattern)).map(|(_, profile)| profile).collect();
        Tool { own, built_in: None }
    }
}

fn check(profile: &ToolProfile) -> Result<(), &'static str> {
    if profile.max_per_turn == Some(0) {
        return Err("max_per_turn: must be 1 or more");
    }
    check_thresholds(profile.warn, profile.halt)
}

/// Checks a profile's own thresholds. An error begins with the key at fault.
pub fn check_thresholds(warn: Option<u32>, halt: Option<u32>) -> Result<(), &'static str> {
    match (warn, halt) {
        (Some(0 | 1), _) => Err("warn: must be 2 or more"),
        (_, Some(1)) => Err("halt: must be 2 or more, or 0 for never"),
        (Some(warn), Some(halt)) if halt != 0 && halt < warn => Err("halt: must not be below warn"),
        _ => Ok(()),
    }
}

/// The profiles of one tool. For each setting, the most specific profile that has it wins.
pub struct Tool<'a> {
    own: Vec<&'a ToolProfile>,
    built_in: Option<&'a ToolProfile>,
}

impl<'a> Tool<'a> {
    pub fn get<T>(&self, setting: impl Fn(&'a ToolProfile) -> Option<T>) -> Option<T> {
        self.own.iter().copied().chain(self.built_in).find_map(setting)
    }

    /// Whether the argument `key` is part of a call's identity. `remarks` are not, unless a profile has its own list.
    pub fn identifies(&self, key: &str, remarks: &[String]) -> bool {
        let lists = |keys: &[String]| keys.iter().any(|listed| listed == key);
        match self.get(|profile| profile.identity.as_ref()) {
            Some(identity) => lists(identity),
            None => !lists(self.get(|profile| profile.ignore.as_deref()).unwrap_or(remarks)),
        }
    }

    pub fn is_recoverable(&self, result: &str) -> bool {
        self.get(|profile| profile.recoverable.as_ref()).is_some_and(|all| all.iter().any(|text| result.contains(text)))
    }
}

/// Whether the `pattern` of a profile can match the name of a tool. No API allows spaces or brackets in one.
pub fn can_name_a_tool(pattern: &str) -> bool {
    !pattern.is_empty()
        && !pattern.starts_with("./")
        && !pattern.contains([' ', '(', ')', '[', ']', '|', '^', '$', ','])
}

/// A tool's name as it may be stored and reported. A garbled call has its arguments in the name, and they are secret.
pub fn reportable_name(name: &str) -> &str {
    let is_name =
        name.chars().all(|letter| letter.is_alphanumeric() || "_-.:/".contains(letter)) && !name.contains("//");
    if is_name { &name[..name.floor_char_boundary(NAME_BYTES)] } else { "(garbled)" }
}

/// A tool's name without its server or namespace.
pub fn bare_name(name: &str) -> &str {
    let follows_separator = |&at: &usize| matches!(name.as_bytes()[..at], [.., b'.' | b'/' | b':'] | [.., b'_', b'_']);
    &name[(0..=name.len()).rfind(follows_separator).unwrap_or(0)..]
}

/// The hashes of the words in a `snake_case`, `kebab-case` or `camelCase` name.
pub fn name_words(name: &str) -> impl Iterator<Item = u64> {
    name.as_bytes()
        .split(|byte| !byte.is_ascii_alphanumeric())
        .flat_map(|part| part.chunk_by(|left, right| !(left.is_ascii_lowercase() && right.is_ascii_uppercase())))
        .map(word)
}
