//! What an operator has said about particular shell commands.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::profile::check_thresholds;

/// So much of a command is matched.
const MATCHED_BYTES: usize = 1024;

/// What a command does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CommandKind {
    /// Looks, and changes nothing.
    Read,
    /// Changes something.
    Edit,
    /// Waits for something else to finish.
    Wait,
}

/// A command's profile wins over its tool's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CommandProfile {
    /// What the command does.
    pub kind: Option<CommandKind>,
    /// The same command is meant to give a new result each time.
    pub advances: Option<bool>,
    /// Warn at this many equal calls and results.
    pub warn: Option<u32>,
    /// Halt when the count for `warn` reaches this. With 0 it only warns.
    pub halt: Option<u32>,
}

impl CommandProfile {
    /// This profile, with what it leaves out taken from `other`.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            kind: self.kind.or(other.kind),
            advances: self.advances.or(other.advances),
            warn: self.warn.or(other.warn),
            halt: self.halt.or(other.halt),
        }
    }
}

/// The operator's profiles, from the most specific pattern.
#[derive(Debug, Default)]
pub struct Commands(Vec<(WildMatch, CommandProfile)>);

impl Commands {
    /// An error begins with the key at fault.
    pub fn new(profiles: &BTreeMap<String, CommandProfile>) -> Result<Self, String> {
        for (pattern, profile) in profiles {
            if pattern.trim().is_empty() {
                return Err("commands: a pattern is empty".to_owned());
            }
            check_thresholds(profile.warn, profile.halt).map_err(|problem| format!("commands.{pattern}.{problem}"))?;
        }
        let mut profiles: Vec<_> = profiles.iter().collect();
        profiles.sort_by_key(|(pattern, _)| (pattern.contains(['*', '?']), usize::MAX - pattern.len()));
        let compile = |(pattern, profile): (&String, &CommandProfile)| (WildMatch::new(&spaced(pattern)), *profile);
        Ok(Self(profiles.into_iter().map(compile).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The profile of a command that may be written in any of the `forms`. For each setting the most specific wins.
    pub fn find(&self, forms: [&str; 2]) -> CommandProfile {
        let forms = forms.map(|form| spaced(&form[..form.floor_char_boundary(MATCHED_BYTES)]));
        let matching = self.0.iter().filter(|(pattern, _)| forms.iter().any(|form| pattern.matches(form)));
        matching.fold(CommandProfile::default(), |all, (_, profile)| all.or(*profile))
    }
}

/// `text` with one space between its words.
pub fn spaced(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
