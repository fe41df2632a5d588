//! Tells a reply that says nothing from a short one.
//!
//! These are never vacuous:
//!
//! - Letters of any script, digits, emoji and symbols.
//! - Structured output, and JSON such as `[]`.
//! - Images, audio, refusals, safety blocks, and tools that the provider ran.
//! - A reply that is paused or queued, or was ended by a token limit or a stop sequence. Chat Completions and Gemini do
//!   not say when a stop sequence was met, so there every request that sets one is exempt.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::wire::json::Json;

/// Words and phrases with which a question asks for a quantity.
const QUANTITY_WORDS: &str = "how many|how much|how long|how old|how far|how often|how big|how large|how tall|how high|\
    when|number|count|sum|total|average|amount|quantity|percent|percentage|year|age|size|length|price|cost|score|rate|\
    rating|population|calculate|compute|plus|minus|times|divided|digit|integer|port|version|id|code";

/// The longest text that can be a bare number.
const MAX_NUMBER_BYTES: usize = 64;

/// The guard against vacuous answers.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct VacuousSettings {
    /// Turn the guard on.
    pub enabled: bool,
    /// A bare number is vacuous too, when the question has no digit and asks for no quantity in English.
    pub bare_number: bool,
}

impl Default for VacuousSettings {
    fn default() -> Self {
        Self { enabled: true, bare_number: false }
    }
}

impl VacuousSettings {
    /// Whether a text that has been without content so far, and has just gained `added`, may still turn out vacuous.
    pub fn says_nothing_yet(&self, text: &str, added: &str) -> bool {
        let in_number = self.bare_number && text.len() <= MAX_NUMBER_BYTES;
        added.chars().all(|c| is_filler(c) || in_number && c.is_ascii_digit())
    }

    /// Whether the whole text of a finished reply is vacuous. `question` gives the user's last words.
    pub fn is_vacuous(&self, text: &str, question: impl FnOnce() -> Option<String>) -> bool {
        if text.chars().all(is_filler) {
            // `[]`, `{}` and `""` are answers to whoever asked for JSON in the prompt alone.
            return Json::parse(text.trim().trim_matches('`').as_bytes()).is_err();
        }
        self.bare_number && is_number(text) && question().is_some_and(|question| !may_want_number(&question))
    }
}

/// White space and punctuation. Symbols such as `+`, `>` and `$` can be answers.
fn is_filler(c: char) -> bool {
    c.is_whitespace()
        || c.is_ascii_punctuation() && !"$+<=>^".contains(c)
        || "¡«·»¿،؛؟।॥、。！（），．：；？\u{feff}".contains(c)
        || matches!(c, '\u{200b}'..='\u{2027}' | '\u{3008}'..='\u{3011}')
}

fn is_number(text: &str) -> bool {
    text.len() <= MAX_NUMBER_BYTES
        && text.trim_matches(is_filler).chars().all(|c| c.is_ascii_digit() || matches!(c, '.' | ','))
}

fn may_want_number(question: &str) -> bool {
    let words: String =
        question.chars().map(|c| if c.is_alphanumeric() { c.to_ascii_lowercase() } else { ' ' }).collect();
    let words = format!(" {words} ");
    words.chars().any(char::is_numeric) || QUANTITY_WORDS.split('|').any(|word| words.contains(&format!(" {word} ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn white_space_and_punctuation_are_vacuous() {
        for text in ["", " \n\t", ".", "...", "…", "?!", "- - -", "。", "\u{200b}", "```\n```", "[", "**"] {
            assert!(VacuousSettings::default().is_vacuous(text, || None), "{text:?}");
        }
    }

    #[test]
    fn json_emoji_symbols_and_any_script_are_answers() {
        for text in ["[]", " {} ", "\"\"", "[[], []]", "```\n[]\n```", "👍", "✓", "‼️", ">", "是", "ن", "a", "0"]
        {
            assert!(!VacuousSettings::default().is_vacuous(text, || Some("Why?".into())), "{text:?}");
        }
    }

    #[test]
    fn a_bare_number_is_vacuous_only_where_no_number_was_asked_for() {
        let settings = VacuousSettings { bare_number: true, ..VacuousSettings::default() };
        let vacuous = |text, question: &str| settings.is_vacuous(text, || Some(question.into()));
        assert!(vacuous("42", "Summarise the country's history."));
        assert!(vacuous(" -1,000.5.\n", "Explain monads"));
        assert!(!vacuous("42", "How many moons are there?"));
        assert!(!vacuous("42", "What is 6 x 7?"));
        assert!(!vacuous("42 moons", "Explain monads"));
        assert!(!settings.is_vacuous("42", || None));
    }
}
