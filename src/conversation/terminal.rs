//! Reads the foot of a terminal's screen, which tells whether a shell is there to answer.

use memchr::memmem;
use serde::Deserialize;

use super::token::{mix, word};
use super::words::Words;

/// So many of a script's last lines are looked for on the screen.
const TYPED_LINES: usize = 8;
/// So much of the end of a result is taken for the screen.
const SCREEN_BYTES: usize = 4096;
/// With fewer lines, a result that ends in its command may be a tool's receipt.
const SCREEN_LINES: usize = 8;
/// A line of this length or more may have been wrapped at the edge of the screen.
const NARROWEST_SCREEN: usize = 80;

/// A wrapped line may have lost so many spaces at its end.
const TRIMMED_SPACES: usize = 4;

/// The prompts of a terminal that takes no commands.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prompts {
    unfinished: Vec<String>,
    questions: Vec<String>,
}

/// How a result ends, taken as a screen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Screen {
    /// In output, or it is no screen.
    #[default]
    Output,
    /// In a prompt, so nothing is running.
    Prompt,
    /// In what was typed, as in an editor too.
    Echo,
    /// In an open quote, or in a question such as for a password. No shell has taken the input.
    Unanswered,
}

/// How each of the last lines of `script` begins. The text of a here-document and the end of a block are left out,
/// since real output may end in them too.
pub fn typed_lines(script: &str) -> Words {
    let mut lines = Words::default();
    let document = memmem::find(script.as_bytes(), b"<<").and_then(|at| Some(at + script[at..].find('\n')?));
    let commands = script[..document.unwrap_or(script.len())].lines().rev().take(TYPED_LINES);
    commands.filter(|line| !matches!(line.trim(), "done" | "}")).filter_map(opening).for_each(|hash| lines.push(hash));
    lines
}

/// The hash of a line's first two words, up to a `;`: some clients type a command of their own after it.
fn opening(line: &str) -> Option<u64> {
    let start = &line[..line.floor_char_boundary(NARROWEST_SCREEN)];
    start.split(';').next()?.split_ascii_whitespace().take(2).map(word).reduce(mix)
}

/// Whether `line` is as wide as the last lines of `screen` get, but for spaces that were trimmed, and so goes on below.
fn is_full(line: &str, screen: &str) -> bool {
    screen.lines().rev().take(SCREEN_LINES).all(|other| other.len() <= line.len() + TRIMMED_SPACES)
}

impl Prompts {
    /// Reads the end of `result`, after the lines `typed`.
    pub fn read(&self, result: &str, typed: &Words) -> Screen {
        let screen = result[result.ceil_char_boundary(result.len().saturating_sub(SCREEN_BYTES))..].trim_end();
        let mut lines = screen.lines().rev().peekable();
        let Some(&last) = lines.peek() else { return Screen::Output };
        let ends_with =
            |end: &String| last.as_bytes()[last.len().saturating_sub(end.len())..].eq_ignore_ascii_case(end.as_bytes());
        if self.questions.iter().any(ends_with) {
            return Screen::Unanswered;
        }
        let is_unfinished = lines.next_if(|last| self.unfinished.iter().any(|prompt| prompt == last)).is_some();
        let mut line = lines.next().unwrap_or_default();
        while let Some(above) = lines.next_if(|above| above.len() >= NARROWEST_SCREEN && is_full(above, screen)) {
            line = above;
        }
        let continued = self.unfinished.iter().find_map(|prompt| line.strip_prefix(prompt.as_str()));
        let is_typed = opening(continued.unwrap_or(line)).is_some_and(|hash| typed.contains(hash));
        let is_swallowed = is_unfinished && (is_typed || continued.is_some());
        if is_swallowed {
            Screen::Unanswered
        } else if is_typed && screen.lines().nth(SCREEN_LINES - 1).is_some() {
            Screen::Echo
        } else if is_unfinished || (last.ends_with(['$', '#']) && last.contains(['@', '~', '/', '-'])) {
            Screen::Prompt
        } else {
            Screen::Output
        }
    }
}
