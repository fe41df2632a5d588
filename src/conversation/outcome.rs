//! What a result says about its call: that it failed, is still running, or was left out.
//!
//! A call has failed if the API flags it, or its result has an exit code or a phrase of failure. An edit that reports
//! success first has not failed ("Edit applied. Linter errors: …"), and a word that labels a decimal or an empty value
//! is no phrase of failure (`error: 0.25`).

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::content::Content;
use super::phrases::{Hit, Phrases};
use super::profile::{bare_name, name_words};
use super::token::{Class, Tokens, ends, word};
use super::{Action, Effect, Kind, Knowledge, Sample, Screen, ToolResult, Words};

/// Verdicts stand at the start or the end of a result; what lies between is content.
const EDGE_BYTES: usize = 200;
/// The first tokens of a result. A read or an edit goes on to quote the file, which may say anything.
const OPENING: usize = 14;
/// The most tokens in a stub, or in a status that one word settles.
const BRIEF: u32 = 48;
/// The most tokens in a status that is only a value, or a key and its value.
const BARE_STATUS: u32 = 2;
/// So much of each end of a text that may hold a list is read word by word.
const LIST_BYTES: usize = 1024;

/// Phrases in results, beside the built-in ones. Case and punctuation do not matter, and `#` is any number but 0.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResultPhrases {
    /// The call worked. This counts in a short result, and where it opens the result of an edit.
    pub succeeded: Vec<String>,
    /// The call failed.
    pub failed: Vec<String>,
    /// A command ended with a status other than 0. From a search, that means only that it found nothing.
    pub exited: Vec<String>,
    /// The call found nothing.
    pub empty: Vec<String>,
    /// Phrases that only look like failures, such as "0 errors".
    pub harmless: Vec<String>,
    /// The work is still going on.
    pub running: Vec<String>,
    /// As `running`, but only in a very short result or from a tool that reports status.
    pub maybe_running: Vec<String>,
    /// Final values of a status. Any other value that is no success or failure may still change.
    pub settled: Vec<String>,
    /// There is nothing left to wait for, so a tool that waits is no longer polling.
    pub ended: Vec<String>,
    /// The client sent a stub because the result equals an earlier one.
    pub unchanged: Vec<String>,
    /// The client removed an old result to save space.
    pub cleared: Vec<String>,
    /// As `cleared`, but only in a result that is one short phrase in brackets.
    pub maybe_cleared: Vec<String>,
}

/// The list that a phrase is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cue {
    Harmless,
    Succeeded,
    Failed,
    Exited,
    Empty,
    Running,
    MaybeRunning,
    Settled,
    Ended,
    Unchanged,
    Cleared,
    MaybeCleared,
}

/// What a result says. Where it says several things, the last in this list holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// Nothing of note.
    #[default]
    Plain,
    Succeeded,
    /// Nothing was found.
    Empty,
    Failed,
    Running,
    /// A stub for a result that equals an earlier one.
    Unchanged,
    /// There is no result, or a stub where one was.
    Unknown,
}

impl ResultPhrases {
    pub(super) fn compile(all: [&Self; 2]) -> Phrases<Cue> {
        Phrases::new(all.into_iter().flat_map(|lists| {
            [
                (&lists.harmless, Cue::Harmless),
                (&lists.succeeded, Cue::Succeeded),
                (&lists.exited, Cue::Exited),
                (&lists.empty, Cue::Empty),
                (&lists.failed, Cue::Failed),
                (&lists.running, Cue::Running),
                (&lists.maybe_running, Cue::MaybeRunning),
                (&lists.settled, Cue::Settled),
                (&lists.ended, Cue::Ended),
                (&lists.unchanged, Cue::Unchanged),
                (&lists.cleared, Cue::Cleared),
                (&lists.maybe_cleared, Cue::MaybeCleared),
            ]
        }))
    }
}

/// The digest of what a call gave.
#[derive(Debug, Default)]
pub struct Outcome {
    pub content: Content,
    /// Its words as the screen reads them.
    pub sample: Sample,
    pub status: Status,
    /// Only a word in passing suggests the failure, with no flag, exit code or heading: the result may be data.
    pub in_doubt: bool,
    /// The call waited for something that is over.
    pub ended: bool,
    pub screen: Screen,
    /// It shows where the agent is, and so is not the output of one command.
    pub is_page: bool,
    /// The words of a short read, which may be a list of things to go through. Other results have none.
    pub listed_words: Words,
}

impl Outcome {
    /// Reads the result of `action`, if there is one.
    pub fn new(action: &Action, result: Option<&ToolResult>, is_page: bool, knowledge: &Knowledge) -> Self {
        let Some(result) = result else {
            return Self { status: Status::Unknown, ..Self::default() };
        };
        let text = knowledge.without_reminders(&result.text);
        let content = Content::new(text, result.media, is_page, &knowledge.noise);
        let size = content.sketch.size;
        let mut reading = Reading { action, text, size, said: Status::Plain, cues: 0, is_firm: result.failed };
        let [head, _, tail] = ends(text.as_bytes(), EDGE_BYTES);
        for edge in [head, if reading.quotes_a_file() { &[] } else { tail }] {
            knowledge.results.find(edge, |cue, hit| reading.add(cue, hit));
        }
        let status = reading.settle(result, is_page, knowledge);
        // A long result may list other work, still running, between its edges.
        let has_ended =
            action.kind == Kind::Wait && tail.is_empty() && reading.has(Cue::Ended) && !reading.has(Cue::MaybeRunning);
        let screen =
            action.typed.as_ref().map_or(Screen::Output, |typed| knowledge.built_in.terminal.read(text, typed));
        let nothing_runs = action.effect == Effect::Idles && screen != Screen::Output;
        let may_be_a_list = action.kind == Kind::Read && status == Status::Plain && text.len() <= 2 * LIST_BYTES;
        let listed_words = if may_be_a_list { listed_words(text) } else { Words::default() };
        let ended = has_ended || nothing_runs;
        Self {
            content,
            sample: Sample::of_text(text),
            status,
            in_doubt: !reading.is_firm,
            ended,
            screen,
            is_page,
            listed_words,
        }
    }
}

/// The words at both ends of `text`, which may list things to go through.
pub fn listed_words(text: &str) -> Words {
    let [head, _, tail] = ends(text.as_bytes(), LIST_BYTES);
    let mut words = Words::default();
    words.make_room(head.len() + tail.len());
    for edge in [head, tail] {
        Tokens::new(edge).for_each(|token| words.push(token.hash));
    }
    words
}

/// What the phrases of one result have said so far.
struct Reading<'a> {
    action: &'a Action,
    text: &'a str,
    size: u32,
    said: Status,
    /// A bit for each cue that was heeded.
    cues: u16,
    /// A flag, an exit code or a heading says that the call failed.
    is_firm: bool,
}

impl Reading<'_> {
    fn has(&self, cue: Cue) -> bool {
        self.cues >> cue as u16 & 1 == 1
    }

    fn quotes_a_file(&self) -> bool {
        self.action.kind == Kind::Edit || (self.action.kind == Kind::Read && self.size > BRIEF)
    }

    fn add(&mut self, cue: Cue, hit: Hit) {
        let (kind, size) = (self.action.kind, self.size);
        let said = match cue {
            Cue::Unchanged if size <= BRIEF => Status::Unchanged,
            Cue::Cleared if size <= BRIEF => Status::Unknown,
            Cue::MaybeCleared if size <= BRIEF / 2 && is_bracketed(self.text) => Status::Unknown,
            Cue::Running if kind != Kind::Edit => Status::Running,
            Cue::Succeeded if size <= BRIEF => Status::Succeeded,
            Cue::Empty if size <= 2 * BRIEF && hit.place < OPENING => Status::Empty,
            Cue::Failed if self.is_verdict(hit) => Status::Failed,
            Cue::Exited if kind != Kind::Read => Status::Plain,
            Cue::Succeeded | Cue::MaybeRunning | Cue::Settled | Cue::Ended => Status::Plain,
            _ => return,
        };
        self.said = self.said.max(said);
        self.cues |= 1 << cue as u16;
        self.is_firm |= cue == Cue::Exited || (cue == Cue::Failed && hit.is_heading);
    }

    /// Whether a phrase of failure is about the call. An edit may report success first, or show its own text again.
    fn is_verdict(&self, hit: Hit) -> bool {
        let is_echo = || !hit.words.is_empty() && hit.words.iter().all(|&word| self.action.own_words.contains(word));
        match self.action.kind {
            Kind::Edit => hit.place < OPENING && !self.has(Cue::Succeeded) && (hit.is_heading || !is_echo()),
            _ => hit.place < OPENING || !self.quotes_a_file(),
        }
    }

    fn settle(&self, result: &ToolResult, is_page: bool, knowledge: &Knowledge) -> Status {
        let (action, exited) = (self.action, self.has(Cue::Exited));
        let tool = || knowledge.tools.find(&action.tool);
        let head = &self.text[..self.text.floor_char_boundary(2 * EDGE_BYTES)];
        // On a full page, a word such as "waiting" is content.
        let may_run = self.has(Cue::MaybeRunning) && action.kind != Kind::Edit && !(is_page && self.size > 2 * BRIEF);
        match self.said {
            Status::Running | Status::Failed | Status::Unchanged | Status::Unknown => self.said,
            // A program that reports status may use its exit code to say "not yet".
            Status::Plain | Status::Succeeded if may_run && action.advances => Status::Running,
            _ if result.failed => Status::Failed,
            Status::Empty => Status::Empty,
            _ if exited => Status::Failed,
            _ if may_run && self.size <= BRIEF / 4 => Status::Running,
            // Clients drop old screenshots, which leaves nothing.
            _ if self.size == 0 && tool().get(|profile| profile.shows_screen) == Some(true) => Status::Unknown,
            _ if tool().is_recoverable(head) => Status::Failed,
            _ if self.size <= BRIEF && is_empty_list(head) => Status::Empty,
            Status::Plain if self.is_open_status() => Status::Running,
            said => said,
        }
    }

    /// Whether the result is a bare status, in any words, that is not known to be final.
    fn is_open_status(&self) -> bool {
        let most = if self.action.advances { BRIEF / 2 } else { BRIEF / 4 };
        let is_final = self.has(Cue::Settled) || self.has(Cue::Ended);
        if !(1..=most).contains(&self.size) || is_final || self.action.writes() {
            return false;
        }
        let names_status = |hash| hash == word("status") || hash == word("state");
        let tool_asks = name_words(bare_name(&self.action.tool)).any(names_status);
        let mut tokens = Tokens::new(self.text.as_bytes());
        let value = tokens.find(|token| names_status(token.hash)).and_then(|_| tokens.next());
        let is_labelled = value.is_some_and(|value| value.gap != 0 && value.class == Class::Word);
        let watches = self.action.kind == Kind::Read && self.action.advances && self.action.typed.is_none();
        let is_bare_word = self.size <= BARE_STATUS && !self.text.bytes().any(|byte| byte.is_ascii_digit());
        tool_asks || is_labelled || (watches && is_bare_word)
    }
}

/// Whether `text` is one phrase in brackets, and neither a JSON list nor an element.
fn is_bracketed(text: &str) -> bool {
    match text.trim().as_bytes() {
        [open @ (b'[' | b'(' | b'<'), inner @ .., b']' | b')' | b'>'] => {
            !inner.contains(open) && !inner.contains(&b'"')
        }
        _ => false,
    }
}

fn is_empty_list(text: &str) -> bool {
    text.split_once('[').is_some_and(|(_, rest)| rest.starts_with(']') && !rest.contains('['))
}
