//! Recognises user-role text that no human wrote.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// So much of each end of a message is searched.
const EDGE_BYTES: usize = 600;

/// Patterns for user-role text, beside the built-in ones. A pattern is how the text starts; `*text` is how it ends, and
/// `*text*` is found anywhere in its first or last 600 bytes.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MessagePatterns {
    /// Reminders and nudges that the client adds. They do not count as a human's turn.
    pub machine: Vec<String>,
    /// Messages by which the client refuses to let a turn end. They count as neither a human's nor a schedule's.
    pub keep_going: Vec<String>,
    /// The result of an action that the model wrote as text.
    pub observation: Vec<String>,
    /// Requests for a summary or a title, which are never answered with halt text.
    pub side_call: Vec<String>,
    /// The text with which a compacted history opens, in place of the steps that were taken out.
    pub continuation: Vec<String>,
}

impl MessagePatterns {
    /// The built-in patterns and `own`.
    pub(super) fn with(&self, own: &Self) -> Result<Self, String> {
        let join = |key: &str, built_in: &[String], own: &[String]| match own
            .iter()
            .position(|pattern| pattern.trim_matches('*').is_empty())
        {
            Some(index) => Err(format!("messages.{key}[{index}]: this pattern would match every message")),
            None => Ok([built_in, own].concat()),
        };
        let keep_going = join("keep_going", &self.keep_going, &own.keep_going)?;
        Ok(Self {
            machine: [join("machine", &self.machine, &own.machine)?, keep_going.clone()].concat(),
            keep_going,
            observation: join("observation", &self.observation, &own.observation)?,
            side_call: join("side_call", &self.side_call, &own.side_call)?,
            continuation: join("continuation", &self.continuation, &own.continuation)?,
        })
    }
}

/// Whether any of `patterns` matches `text`.
pub fn matches(patterns: &[String], text: &str) -> bool {
    let text = text.trim();
    let head = &text[..text.floor_char_boundary(EDGE_BYTES)];
    let tail = &text[text.ceil_char_boundary(text.len().saturating_sub(EDGE_BYTES))..];
    patterns.iter().any(|pattern| match pattern.strip_prefix('*') {
        None => text.starts_with(pattern.trim_end_matches('*')),
        Some(end) => match end.strip_suffix('*') {
            None => text.ends_with(end),
            Some(inner) => holds(head, inner) || (head.len() < text.len() && holds(tail, inner)),
        },
    })
}

/// `str::contains` takes longer to prepare for a long pattern than this takes to search an edge.
fn holds(edge: &str, pattern: &str) -> bool {
    let (edge, pattern) = (edge.as_bytes(), pattern.as_bytes());
    pattern.first().is_none_or(|first| memchr::memchr_iter(*first, edge).any(|at| edge[at..].starts_with(pattern)))
}

/// `text` without the elements that open it and that a pattern names, since a human's words may follow a reminder.
pub fn after_elements<'a>(patterns: &[String], text: &'a str) -> &'a str {
    let mut text = text.trim();
    while let Some(tag) = patterns.iter().find(|tag| tag.starts_with('<') && text.starts_with(tag.as_str()))
        && let Some((_, rest)) = text.split_once(&format!("</{}", &tag[1..]))
    {
        // A pattern may leave out the tag's attributes, and so its end.
        text = rest.strip_prefix('>').unwrap_or(rest).trim_start();
    }
    text
}

/// What follows the `</` of the tag that `text` ends with.
fn closing_element(text: &str) -> Option<&str> {
    let text = Some(text.trim_ascii_end()).filter(|text| text.ends_with('>'))?;
    text[memchr::memrchr(b'<', text.as_bytes())?..].strip_prefix("</")
}

/// `text` without the elements that close it and that a pattern names, as long as something stands before them.
pub fn before_elements<'a>(patterns: &[String], mut text: &'a str) -> &'a str {
    while let Some(name) = closing_element(text)
        && let Some(tag) = patterns.iter().find(|tag| tag.strip_prefix('<') == Some(name))
        && let Some(start) = memchr::memmem::rfind(text.as_bytes(), tag.as_bytes())
        && !text[..start].trim_ascii_end().is_empty()
    {
        text = text[..start].trim_ascii_end();
    }
    text
}
