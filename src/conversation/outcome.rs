//! What a result says about its call: that it failed, is still running, or was left out.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::content::Content;
use super::phrases::Phrases;
use super::token::ends;
use super::{Action, Kind, Knowledge, ToolResult};

/// Verdicts stand at the start or the end of a result; what lies between is content.
const EDGE_BYTES: usize = 200;
/// The first tokens of a result. A read or an edit goes on to quote the file, which may say anything.
const OPENING: usize = 14;
/// The most tokens in a stub, or in a status that one word settles.
const BRIEF: u32 = 48;

/// Phrases in results, beside the built-in ones. Case and punctuation do not matter, and `#` is any number but 0.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResultPhrases {
    /// The call worked. This counts only in a short result.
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
    /// The same, but only in a very short result or from a tool that reports status.
    pub maybe_running: Vec<String>,
    /// The client sent a stub because the result equals an earlier one.
    pub unchanged: Vec<String>,
    /// The client removed an old result to save space.
    pub cleared: Vec<String>,
}

/// What a result says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// Nothing of note.
    Plain,
    Succeeded,
    /// A word such as "pending", which may be mere content.
    MaybeRunning,
    /// A command's status, which may or may not mean a failure.
    Exited,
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
    pub(super) fn compile(all: [&Self; 2]) -> Phrases<Status> {
        Phrases::new(all.into_iter().flat_map(|lists| {
            [
                (&lists.harmless, Status::Plain),
                (&lists.succeeded, Status::Succeeded),
                (&lists.exited, Status::Exited),
                (&lists.empty, Status::Empty),
                (&lists.failed, Status::Failed),
                (&lists.running, Status::Running),
                (&lists.maybe_running, Status::MaybeRunning),
                (&lists.unchanged, Status::Unchanged),
                (&lists.cleared, Status::Unknown),
            ]
        }))
    }
}

/// The digest of what a call gave.
#[derive(Debug)]
pub struct Outcome {
    pub content: Content,
    /// Never [`Status::MaybeRunning`] or [`Status::Exited`], which are settled here.
    pub status: Status,
}

impl Outcome {
    /// Reads the result of `action`, if there is one.
    pub fn new(action: &Action, result: Option<&ToolResult>, knowledge: &Knowledge) -> Self {
        let Some(result) = result else {
            return Self { content: Content::default(), status: Status::Unknown };
        };
        let content = Content::new(&result.text, result.media, &knowledge.noise);
        let status = status(action, result, content.sketch.size, knowledge);
        Self { content, status }
    }
}

fn status(action: &Action, result: &ToolResult, size: u32, knowledge: &Knowledge) -> Status {
    let mut status = if result.failed { Status::Failed } else { Status::Plain };
    let [head, _, tail] = ends(result.text.as_bytes(), EDGE_BYTES);
    let is_edit = action.kind == Kind::Edit;
    let quotes_a_file = is_edit || (action.kind == Kind::Read && size > BRIEF);
    for edge in [head, if quotes_a_file { &[] } else { tail }] {
        knowledge.results.find(edge, |said, place| {
            let counts = match said {
                Status::Unchanged | Status::Unknown => size <= BRIEF && result.media.is_none(),
                Status::MaybeRunning => !is_edit && (action.advances || size <= BRIEF / 4),
                Status::Running => !is_edit,
                Status::Succeeded => size <= BRIEF,
                Status::Exited => action.kind != Kind::Read,
                Status::Empty => size <= 2 * BRIEF && place < OPENING,
                Status::Failed => !quotes_a_file || place < OPENING,
                Status::Plain => false,
            };
            if counts {
                status = status.max(said);
            }
        });
    }
    let head = &result.text[..result.text.floor_char_boundary(2 * EDGE_BYTES)];
    match status {
        Status::Plain | Status::Succeeded if knowledge.tools.find(&action.tool).is_recoverable(head) => Status::Failed,
        Status::MaybeRunning => Status::Running,
        Status::Exited => Status::Failed,
        Status::Plain | Status::Succeeded if size <= BRIEF && is_empty_list(head) => Status::Empty,
        status => status,
    }
}

fn is_empty_list(text: &str) -> bool {
    text.split_once('[').is_some_and(|(_, rest)| rest.starts_with(']') && !rest.contains('['))
}
