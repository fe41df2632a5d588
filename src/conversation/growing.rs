//! Reads a message in which an agent keeps its own history, to tell growth by new lines from growth by old ones.

use std::collections::BTreeMap;

use super::token::{Class, Tokens, mix, word};
use super::{Action, Fingerprint, Kind, Knowledge, Outcome, RawReply, Reply, Returned, Status, ToolResult};

/// So much of the end of the message is read.
const READ_BYTES: usize = 256 * 1024;
/// So many of its repeated lines are searched for word that something is still running.
const LINES_SEARCHED: usize = 16;

/// The digest of such a message.
#[derive(Clone, Copy, Debug)]
pub struct GrowingMessage {
    /// Its distinct lines, without thoughts, step numbers and noise, and its images. It stays the same while only old
    /// lines are added.
    pub distinct: Fingerprint,
    /// How many lines it has.
    pub lines: usize,
    /// A line that it repeats says that some work is still running.
    pub waits: bool,
}

impl GrowingMessage {
    pub fn new(returned: &Returned<'_>, knowledge: &Knowledge) -> Self {
        let texts =
            returned.user.iter().map(|text| &text[text.ceil_char_boundary(text.len().saturating_sub(READ_BYTES))..]);
        let mut counted = BTreeMap::<u64, (usize, &str)>::new();
        for line in texts.flat_map(str::lines).map(str::trim).filter(|line| !line.is_empty()) {
            // Reworded thoughts are no progress.
            let line = thought_label(line, knowledge).unwrap_or(line);
            counted.entry(line_hash(line, knowledge)).or_insert((0, line)).0 += 1;
        }
        let says_running = |line: &str| {
            let result = ToolResult { text: line.into(), ..ToolResult::default() };
            Outcome::new(&Action::default(), Some(&result), knowledge).status == Status::Running
        };
        let repeated = counted.values().filter(|(times, _)| *times > 1).take(LINES_SEARCHED);
        Self {
            distinct: Fingerprint::of_unordered(counted.keys().map(|hash| Fingerprint(*hash)).chain(returned.media)),
            lines: counted.values().map(|(times, _)| times).sum(),
            waits: repeated.map(|(_, line)| *line).any(says_running),
        }
    }
}

/// The label of a line such as `Thought: …` or `Thought 3: …`.
fn thought_label<'a>(line: &'a str, knowledge: &Knowledge) -> Option<&'a str> {
    let label = line.split_once(':')?.0.trim_end_matches(|letter: char| letter == ' ' || letter.is_ascii_digit());
    knowledge.built_in.written.thoughts.iter().any(|thought| thought == label).then_some(label)
}

/// The hash of a line without its own number, that of its step, the time of day, and noise.
fn line_hash(line: &str, knowledge: &Knowledge) -> u64 {
    if !line.bytes().any(|byte| byte.is_ascii_digit()) {
        return Fingerprint::of(line).0;
    }
    let labels = ["step", "thought", "action", "observation"].map(word);
    let (mut tokens, mut before, mut hash) = (Tokens::new(line.as_bytes()), [0; 2], 0);
    while let Some(token) = tokens.next() {
        let opens_item = before == [0; 2] && matches!(tokens.rest(), [b'.' | b')' | b']', b' ', ..]);
        let names_step = before[1] == labels[0] || (labels.contains(&before[1]) && token.gap == 0);
        let is_step_number = token.class == Class::Number && (opens_item || names_step);
        let is_clock = before.contains(&word("time")) && matches!(token.bytes, [.., b':', _, _]);
        if !is_step_number
            && !is_clock
            && (token.class == Class::Word || !knowledge.noise.masks(&token, before, &mut tokens))
        {
            hash = mix(hash, token.hash);
        }
        before = [before[1], token.hash];
    }
    hash
}

/// What a reply to such a message asks for.
#[derive(Clone, Copy, Debug)]
pub struct RepliedAction {
    pub action: Fingerprint,
    pub waits: bool,
    /// The operator has said that its tools are never halted, or that they advance.
    pub is_spared: bool,
}

impl RepliedAction {
    /// Whether the reply has calls or labels an action, as "Action: search" and `{"action": …}` do.
    pub fn is_in(raw: &RawReply<'_>) -> bool {
        let labels = ["Action:", "Action ", "\"action", "<tool_call>", "<function="];
        !raw.calls.is_empty() || labels.iter().any(|label| raw.text.contains(label))
    }

    pub fn new(raw: &RawReply<'_>, knowledge: &Knowledge) -> Self {
        let reply = Reply::new(raw, knowledge);
        let is_spared = |action: &Action| {
            let (command, tool) = (action.command_profile, knowledge.tools.find_own(&action.tool));
            command.halt.or(tool.get(|profile| profile.halt)) == Some(0)
                || command.advances.or(tool.get(|profile| profile.advances)) == Some(true)
        };
        Self {
            is_spared: reply.actions().all(is_spared),
            action: Fingerprint::of_unordered(reply.actions().map(|action| action.call)),
            waits: reply.actions().any(|action| action.waits || action.kind == Kind::Wait),
        }
    }
}
