//! What a history is, apart from any loop in it: how it began, and where it stands.

use serde::{Deserialize, Serialize};

use crate::conversation::{Call, Fingerprint, Position, RawReply, StepNumber};
use crate::detect::{Speaker, Style};

/// An id whose characters change between digits, small letters and capitals this often was made at random. A random id
/// of 24 characters has about 15 such changes, and `functions.read_file:12` has none. Conversations' ids depend on
/// this number, so it must stay.
const CHANGES_IN_RANDOM_ID: usize = 6;

/// Where a history stands.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[expect(clippy::struct_excessive_bools, reason = "the facts are independent of each other")]
pub struct Outline {
    /// How many steps there were.
    pub steps: StepNumber,
    pub position: Position,
    /// The position as version 1 of the stored formats has it, which depends on how results were masked.
    pub(super) position_v1: Position,
    pub opening: Opening,
    /// How the latest step acted.
    pub style: Option<Style>,
    /// Who wrote the user text after it.
    pub speaker: Speaker,
    /// The step after which the current human turn began.
    pub turn_began: StepNumber,
    /// The history ends by asking for a summary or a title.
    pub is_side_call: bool,
    /// The text after the latest step reads like such a request, whether it is one or not.
    pub(super) reads_like_side_call: bool,
    /// The client has refused to let the latest turn end.
    pub is_kept_going: bool,
    /// The latest step repeats calls that are waits if they blocked for long.
    pub may_be_a_wait: bool,
    /// It passes through a step by which an operator's halt knows its run.
    pub is_singled_out: bool,
    /// Its front end keeps it under a name of its own, so its first reply need not tell it from other runs.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_kept: bool,
}

/// How a conversation began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Opening {
    /// The first text that a human wrote.
    pub task: Fingerprint,
    /// All text before the first reply.
    pub text: Fingerprint,
    /// That text says that it stands for an earlier history.
    pub is_continuation: bool,
    /// The first reply.
    #[serde(flatten)]
    pub reply: ReplyId,
}

/// What tells a reply from others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplyId {
    /// Its call ids or, without any, its text.
    #[serde(alias = "reply", alias = "identity")]
    pub call_ids: Fingerprint,
    /// Its text and calls, unless a random id already sets it apart. Another run may have the very same.
    pub content: Option<Fingerprint>,
}

impl ReplyId {
    pub fn of(reply: &RawReply<'_>) -> Self {
        let text = || Fingerprint::of(reply.text.trim());
        let call_ids = if reply.calls.iter().all(|call| call.id.is_empty()) {
            text()
        } else {
            reply.calls.iter().fold(Fingerprint::default(), |hash, call| hash.and(&*call.id))
        };
        let content = || reply.calls.iter().fold(text(), |hash, call| hash.then(call.content()));
        Self { call_ids, content: (!reply.calls.iter().any(has_random_id)).then(content) }
    }

    /// Whether no other run can have this reply.
    pub fn is_unique(self) -> bool {
        self.content.is_none()
    }

    /// `earlier`, followed by this reply.
    pub fn after(self, earlier: Fingerprint) -> Fingerprint {
        let named = earlier.then(self.call_ids);
        self.content.map_or(named, |content| named.then(content))
    }
}

fn has_random_id(call: &Call<'_>) -> bool {
    let in_name = changes_of_class(&call.name);
    let in_id = changes_of_class(&call.id);
    // An id may hold the tool's name, whose changes are not random.
    in_id >= in_name + CHANGES_IN_RANDOM_ID || (in_id >= CHANGES_IN_RANDOM_ID && !call.id.contains(&*call.name))
}

/// How often a digit, a small letter or a capital follows one of another class.
fn changes_of_class(text: &str) -> usize {
    let class = |byte: u8| {
        u8::from(byte.is_ascii_digit())
            + 2 * u8::from(byte.is_ascii_lowercase())
            + 3 * u8::from(byte.is_ascii_uppercase())
    };
    let pairs = text.bytes().map(class).zip(text.bytes().skip(1).map(class));
    pairs.filter(|&(first, second)| first != 0 && second != 0 && first != second).count()
}

impl Outline {
    /// Moves on by one step, whose masked calls and results are `step`.
    pub(super) fn advance(&mut self, reply: ReplyId, step: Fingerprint) {
        self.steps += 1;
        if self.steps == 1 && !self.is_kept {
            self.opening.reply = reply;
        }
        self.position = Position(reply.after(self.position.0));
        self.position_v1 = Position(self.position_v1.0.then(reply.call_ids).then(step));
    }

    /// Text that the model has just answered with an action is no request for a summary, whatever words it holds.
    pub(super) fn confirm_side_call(&mut self, style: Style) {
        let followed_such_text = std::mem::replace(&mut self.reads_like_side_call, self.is_side_call);
        self.is_side_call &= !followed_such_text || style == Style::Finished;
    }

    /// Whether the history ends at `position`.
    pub(super) fn is_at(&self, position: Position) -> bool {
        position == self.position || position == self.position_v1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_random_call_id_makes_a_reply_unique() {
        let is_unique = |id: &'static str| {
            let call = Call { id: id.into(), name: "readTheWholeFileAtOnce".into(), arguments: "{}".into() };
            ReplyId::of(&RawReply { calls: vec![call], ..RawReply::default() }).is_unique()
        };
        for id in ["toolu_01A9xq7KpZ3mWb2LcV8dRtY4", "call_3f2b8c1e-9d4a-4c6b-8e2f-0a1b2c3d4e5f"] {
            assert!(is_unique(id), "{id}");
        }
        for id in ["", "call_17", "call_abc123", "functions.readTheWholeFileAtOnce:12"] {
            assert!(!is_unique(id), "{id}");
        }
    }
}
