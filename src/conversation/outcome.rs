//! What a result says about its call: that it failed, is still running, or was left out.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::content::Content;
use super::phrases::Phrases;
use super::token::ends;
use super::{Action, Kind, Knowledge, ToolResult};

/// Verdicts stand at the start or the end of a result; what lies between is content.
const EDGE_BYTES: usize = 200;
/// The first tokens of a result. An edit's result goes on to quote the file, which may say anything.
const OPENING: usize = 14;
/// The most tokens in a stub, or in a status that one word settles.
const BRIEF: u32 = 48;

/// Phrases in results, beside the built-in ones. Case and punctuation do not matter, and `#` is any number but 0.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResultPhrases {
    /// The call failed or found nothing.
    pub failed: Vec<String>,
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
    /// A word such as "pending", which may be mere content.
    MaybeRunning,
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
    /// Never [`Status::MaybeRunning`], which is settled here.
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
    for edge in [head, if is_edit { &[] } else { tail }] {
        knowledge.results.find(edge, |said, place| {
            let counts = match said {
                Status::Unchanged | Status::Unknown => size <= BRIEF && result.media.is_none(),
                Status::MaybeRunning => !is_edit && (action.advances || size <= BRIEF / 4),
                Status::Running => !is_edit,
                Status::Failed => !is_edit || place < OPENING,
                Status::Plain => false,
            };
            if counts {
                status = status.max(said);
            }
        });
    }
    let head = &result.text[..result.text.floor_char_boundary(2 * EDGE_BYTES)];
    match status {
        Status::Plain if knowledge.tools.find(&action.tool).is_recoverable(head) => Status::Failed,
        Status::MaybeRunning => Status::Running,
        status => status,
    }
}
