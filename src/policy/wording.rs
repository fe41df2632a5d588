//! The text of notes, notices and halts.

use std::fmt::Write as _;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::verdict::Remedy;
use crate::conversation::{Call, MARKER, RawReply, spaced};
use crate::detect::Rung;

/// How every halt message begins, so that it is known when it comes back in a history.
pub const HALT_PREFIX: &str = "[loopfuse] Halted";

/// Characters quoted from a call's arguments.
const CALL_EXCERPT: usize = 160;
/// Characters quoted from the task.
const TASK_EXCERPT: usize = 300;
/// Characters kept of a tool's name.
const TOOL_NAME: usize = 64;
/// Calls quoted from one step.
const CALLS_QUOTED: usize = 3;

/// The most tools that a note names. A longer list is no advice, and is left out.
const TOOLS_NAMED: usize = 10;
/// A sentence that refers to that list, and what takes its place in a note that has none.
const CALL_A_LISTED_TOOL: &str = "Call one of those if it can help.";
const CALL_ANY_TOOL: &str = "Call another tool if it can help.";

/// Templates. Each is sent after `[loopfuse]`, and may use `{reason}`; notes also `{calls}`, `{suggestion}`, `{task}`
/// and `{tools}`, the other tools that the run has used.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Wording {
    /// The note to the model at the warn rung.
    pub warn: String,
    /// The note to the model at the redirect rung.
    pub redirect: String,
    /// The line for the human, added to a warned reply.
    pub notice: String,
    /// A halt that a human's turn releases. It follows `[loopfuse] Halted:`.
    pub halt: String,
    /// A halt that no message releases. It follows `[loopfuse] Halted:`.
    pub final_halt: String,
    /// The prevention hint. It takes no placeholders, so it never changes.
    pub hint: String,
}

impl Default for Wording {
    fn default() -> Self {
        Self {
            warn: "Note from a loop-detecting proxy: {reason} {suggestion} {tools}".into(),
            // Chosen by measurement: ordered to make a different call, a small model invents values for the same tool.
            redirect: format!("{{reason}} {{tools}} {CALL_A_LISTED_TOOL} If not, tell the user about the error."),
            notice: "Possible loop: {reason} The model has been told.".into(),
            halt: "{reason} To go on, fix the cause or suggest another approach in a new message.".into(),
            final_halt: "{reason} To go on, start a new conversation.".into(),
            hint: "If an action gives the same result twice, do not repeat it: change your approach, or report what \
                   is in the way."
                .into(),
        }
    }
}

/// What a template may mention.
#[derive(Clone, Copy, Default)]
pub struct Placeholders<'a> {
    /// The finding's sentence.
    pub reason: &'a str,
    /// The latest calls, from [`quote_calls`].
    pub calls: &'a str,
    /// The tool profile's advice.
    pub suggestion: &'a str,
    /// The start of the task, from [`quote_task`].
    pub task: &'a str,
    /// The run's other tools, from [`list_tools`].
    pub tools: &'a str,
}

impl Wording {
    /// The note to the model for `rung`.
    pub fn note(&self, rung: Rung, values: Placeholders<'_>) -> String {
        let template = if rung == Rung::Warn { &self.warn } else { &self.redirect };
        let advice = if values.tools.is_empty() { CALL_ANY_TOOL } else { CALL_A_LISTED_TOOL };
        fill(MARKER, &template.replace(CALL_A_LISTED_TOOL, advice), values)
    }

    /// The line for the human.
    pub fn notice(&self, reason: &str) -> String {
        fill(MARKER, &self.notice, Placeholders { reason, ..Placeholders::default() })
    }

    /// The final message.
    pub fn halt(&self, reason: &str, remedy: Remedy) -> String {
        let (template, advice) = match remedy {
            Remedy::AnyMessage => (&self.halt, ""),
            Remedy::NewWords => {
                (&self.halt, "The last message was sent before, so it counts as part of the loop: type something new.")
            }
            Remedy::OtherWork => (
                &self.halt,
                "It was retried too often, so these calls stay blocked: type a different task or approach.",
            ),
            Remedy::NewConversation => (&self.final_halt, ""),
            Remedy::SessionRelease => (&"{reason}".to_owned(), "To go on, have an operator release its session."),
            Remedy::NextPeriod => (&"{reason}".to_owned(), "To go on sooner, raise `owner_budget` in the config."),
            Remedy::NewSession => (&"{reason}".to_owned(), "To go on, raise the budget or start a new session."),
        };
        let reason = format!("{reason} {advice}");
        fill(
            &format!("{HALT_PREFIX}:"),
            template,
            Placeholders { reason: reason.trim_end(), ..Placeholders::default() },
        )
    }

    /// The line for the system prompt.
    pub fn hint(&self) -> String {
        fill(MARKER, &self.hint, Placeholders::default())
    }

    /// Checks that every placeholder is one that its template can be given.
    pub fn validate(&self) -> Result<(), String> {
        const NOTE: &[&str] = &["reason", "calls", "suggestion", "tools", "task"];
        let templates: [(&str, &str, &[&str]); 6] = [
            ("warn", &self.warn, NOTE),
            ("redirect", &self.redirect, NOTE),
            ("notice", &self.notice, &NOTE[..1]),
            ("halt", &self.halt, &NOTE[..1]),
            ("final_halt", &self.final_halt, &NOTE[..1]),
            ("hint", &self.hint, &[]),
        ];
        for (key, template, allowed) in templates {
            if let Some((name, _)) =
                template.split('{').skip(1).filter_map(placeholder).find(|(name, _)| !allowed.contains(name))
            {
                return Err(format!("wording.{key}: {{{name}}} is not one of its placeholders {allowed:?}"));
            }
        }
        Ok(())
    }
}

/// The name and the text after it, where `after_brace` continues a `{name}`.
fn placeholder(after_brace: &str) -> Option<(&str, &str)> {
    after_brace.split_once('}').filter(|(name, _)| !name.is_empty() && name.bytes().all(|b| b.is_ascii_lowercase()))
}

/// Fills `template` in one pass, so that a quoted brace stays text, and folds the result onto one line.
fn fill(prefix: &str, template: &str, values: Placeholders<'_>) -> String {
    let mut pieces = template.split('{');
    let mut text = format!("{prefix} {}", pieces.next().unwrap_or_default());
    for piece in pieces {
        let _ = match placeholder(piece) {
            Some(("reason", rest)) => write!(text, "{}{rest}", values.reason),
            Some(("suggestion", rest)) => write!(text, "{}{rest}", values.suggestion),
            Some(("calls", rest)) if !values.calls.is_empty() => write!(text, "Last tried: {}.{rest}", values.calls),
            Some(("task", rest)) if !values.task.is_empty() => write!(text, "The task was: \"{}\"{rest}", values.task),
            Some(("tools", rest)) if !values.tools.is_empty() => write!(text, "Other tools: {}.{rest}", values.tools),
            Some((_, rest)) => write!(text, "{rest}"),
            None => write!(text, "{{{piece}"),
        };
    }
    spaced(&text)
}

/// Those of `names` that look like a tool's name, once each, if they are few.
pub fn list_tools<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let is_plain = |name: &&str| name.chars().all(|letter| letter.is_alphanumeric() || "_-.".contains(letter));
    let names = Vec::from_iter(names.filter(is_plain).collect::<std::collections::BTreeSet<_>>());
    if names.len() > TOOLS_NAMED { String::new() } else { names.join(", ") }
}

/// A step's calls, shortened. Arguments are put in one form, since clients may write them anew on each request and a
/// note must keep its bytes.
pub fn quote_calls(calls: &[Call<'_>]) -> String {
    let quote = |call: &Call<'_>| {
        let parsed = serde_json::from_str::<serde_json::Value>(&call.arguments).map(|mut value| {
            value.sort_all_objects();
            value.to_string()
        });
        let arguments = parsed.as_deref().unwrap_or(&call.arguments);
        format!("{}({})", tool_name(&call.name), excerpt(arguments, CALL_EXCERPT))
    };
    let mut quoted: Vec<_> = calls.iter().take(CALLS_QUOTED).map(quote).collect();
    if calls.len() > CALLS_QUOTED {
        quoted.push(format!("and {} more", calls.len() - CALLS_QUOTED));
    }
    quoted.join(", ")
}

/// A reply's calls or, where it has none, the end of its text, which is where a written action stands.
pub fn quote_reply(reply: &RawReply<'_>) -> String {
    if !reply.calls.is_empty() {
        return quote_calls(&reply.calls);
    }
    let is_content = |line: &&str| line.contains(char::is_alphanumeric) && !line.starts_with("</");
    excerpt(reply.text.lines().map(str::trim).rfind(is_content).unwrap_or_default(), CALL_EXCERPT)
}

/// The start of a task.
pub fn quote_task(task: &str) -> String {
    excerpt(task.trim(), TASK_EXCERPT)
}

/// A duration as the config writes it.
pub fn spell(duration: Duration) -> String {
    humantime::format_duration(duration).to_string()
}

/// A tool's name at a length fit for a sentence.
pub fn tool_name(name: &str) -> String {
    excerpt(name, TOOL_NAME)
}

/// At most `limit` characters of `text`, with an ellipsis where it goes on.
pub fn excerpt(text: &str, limit: usize) -> String {
    text.char_indices().nth(limit).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(arguments: &str) -> Call<'_> {
        Call { name: "bash".into(), arguments: arguments.into(), ..Call::default() }
    }

    #[test]
    fn quoted_text_is_never_read_as_a_placeholder() {
        let wording = Wording { warn: "{calls} {\"a\": 1} {task}".into(), ..Wording::default() };
        let note =
            wording.note(Rung::Warn, Placeholders { calls: "f({reason})", reason: "no", ..Placeholders::default() });
        assert_eq!(note, "[loopfuse] Last tried: f({reason}). {\"a\": 1}");
    }

    #[test]
    fn calls_are_quoted_alike_however_the_client_writes_them() {
        assert_eq!(quote_calls(&[call("{\"b\": 1, \"a\": \"\\u0078\"}")]), r#"bash({"a":"x","b":1})"#);
        assert_eq!(quote_calls(&vec![call("ls"); 5]), "bash(ls), bash(ls), bash(ls), and 2 more");
    }

    #[test]
    fn misspelt_placeholder_is_named() {
        let wording = Wording { halt: "{reasons}".into(), ..Wording::default() };
        assert_eq!(
            wording.validate().unwrap_err(),
            "wording.halt: {reasons} is not one of its placeholders [\"reason\"]"
        );
        assert_eq!(Wording::default().validate(), Ok(()));
    }

    #[test]
    fn excerpt_ends_on_a_character() {
        assert_eq!(excerpt("äöü", 2), "äö…");
        assert_eq!(excerpt("äö", 2), "äö");
    }
}
