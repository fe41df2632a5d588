//! Picks the lines of a long text that tell a reviewer most.

use ahash::AHashSet;

use crate::conversation::{Fingerprint, Knowledge, spaced};
use crate::detect::{Key, Novelty, Seen};

/// So much of each end of a text is read.
const READ_BYTES: usize = 16 * 1024;
/// A longer line is split at its commas, so that one-line JSON has many lines.
const LONG_LINE: usize = 400;
/// The most that is shown of one line, and the least that is worth showing.
const LINE_BYTES: usize = 130;
const SCRAP_BYTES: usize = 24;
/// The longest line that passes for a score, and how many of them are shown.
const SCORE_BYTES: usize = 60;
const SCORES: usize = 3;
/// A result of more lines is a page or a file, where a known line with an error or a figure is only content.
const PAGE_LINES: usize = 300;
const JOINT: &str = " | ";

/// The lines that a run has shown, with and without their figures.
#[derive(Clone, Debug, Default)]
pub struct KnownLines(Seen<4096>);

/// A line, and what is new in it.
pub struct Line<'a> {
    text: &'a str,
    has_new_words: bool,
    /// In its words or its figures.
    pub is_new: bool,
}

impl KnownLines {
    /// The lines of `text`, which are known from now on.
    pub fn read<'a>(&mut self, text: &'a str) -> Vec<Line<'a>> {
        let mut is_new = |line: &str, counts: fn(&char) -> bool| {
            let kept: String = line.chars().filter(counts).collect();
            self.0.insert(Key::Line(Fingerprint::of(kept).0)) == Novelty::New
        };
        let read = |text: &'a str| {
            // What opens a line is its number, or an element's on a page.
            let content = text.trim_start_matches(|character: char| !character.is_alphabetic());
            let content = if content.is_empty() { text } else { content };
            let has_new_words = is_new(content, |character| character.is_alphabetic());
            let has_figures = content.contains(char::is_numeric);
            let has_new_figures = has_figures && is_new(content, |character| character.is_alphanumeric());
            Line { text, has_new_words, is_new: has_new_words || has_new_figures }
        };
        lines(text).map(read).collect()
    }

    pub fn weight(&self) -> usize {
        self.0.weight()
    }
}

/// The lines at both ends of `text` that hold anything. Escaped line breaks count too.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    let (head, rest) = text.split_at(text.floor_char_boundary(READ_BYTES));
    let tail = &rest[rest.ceil_char_boundary(rest.len().saturating_sub(READ_BYTES))..];
    let parts = if tail.len() == rest.len() { [text, ""] } else { [head, tail] };
    let lines = parts.into_iter().flat_map(str::lines).flat_map(|line| line.split("\\n"));
    let pieces = lines.flat_map(|line| line.split_inclusive(if line.len() > LONG_LINE { ',' } else { '\n' }));
    pieces.map(str::trim).filter(|piece| !piece.is_empty())
}

/// At most about `bytes` of `text` on one line, from its start.
pub fn start(text: &str, bytes: usize) -> String {
    let text = text.trim();
    let read = &text[..text.floor_char_boundary(4 * bytes)];
    let line = spaced(read);
    let end = line.floor_char_boundary(bytes);
    if end == line.len() && read.len() == text.len() { line } else { format!("{}…", &line[..end]) }
}

/// The same from its end.
pub fn end(text: &str, bytes: usize) -> String {
    let read = &text[text.ceil_char_boundary(text.len().saturating_sub(4 * bytes))..];
    let line = spaced(read);
    let start = line.ceil_char_boundary(line.len().saturating_sub(bytes));
    if start == 0 && read.len() == text.len() { line } else { format!("…{}", &line[start..]) }
}

/// A call's first line, and those that are new.
pub fn of_call(lines: &[Line<'_>], bytes: usize) -> String {
    let wanted = (0..lines.len().min(1)).chain(places(lines, |line| line.is_new)).chain(0..lines.len());
    join(lines, wanted, bytes)
}

/// A result's error, its scores, and its new lines. Its ends stand in where there are none.
pub fn of_result(lines: &[Line<'_>], bytes: usize, knowledge: &Knowledge) -> String {
    let may_tell = |place: &usize| lines[*place].is_new || lines.len() <= PAGE_LINES;
    let failures = lines.iter().enumerate().filter(|(place, _)| may_tell(place)).filter_map(|(place, line)| {
        let is_heading = knowledge.names_failure(&line.text[..line.text.floor_char_boundary(LINE_BYTES)])?;
        // Code that is quoted speaks of errors too. A message is not numbered, and comes late.
        Some((!is_numbered(line.text), is_heading, line.is_new, place))
    });
    let error = failures.max().map(|(.., place)| place);
    let scores = || places(lines, |line| is_score(line.text)).filter(may_tell);
    let changed_scores = scores().filter(|&place| lines[place].is_new);
    let scores = changed_scores.chain(scores().filter(|&place| !lines[place].is_new)).take(SCORES);
    let new = places(lines, |line| line.has_new_words).chain(places(lines, |line| line.is_new));
    let ends = (0..lines.len().min(1)).chain((0..lines.len()).rev());
    join(lines, error.into_iter().chain(scores).chain(new).chain(ends), bytes)
}

/// Both ends of a `task`, and between them what the model's first `reply` takes up. A long prompt is mostly rules, and
/// the request may stand anywhere in it.
pub fn of_task(task: &str, reply: &str, bytes: usize) -> String {
    if task.len() <= bytes {
        return spaced(task);
    }
    let pairs = |text: &str| {
        let words: Vec<_> = text.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        words.windows(2).map(|pair| Fingerprint::of(pair[0]).and(pair[1])).collect::<AHashSet<_>>()
    };
    let (edge, taken_up) = (bytes * 3 / 10, pairs(&reply[..reply.floor_char_boundary(READ_BYTES)]));
    let middle = &task[task.floor_char_boundary(edge)..task.floor_char_boundary(task.len() - edge)];
    let sentences = lines(middle).flat_map(|line| line.split_inclusive(". "));
    let sentences: Vec<_> = sentences.map(|text| Line { text, has_new_words: true, is_new: true }).collect();
    let mut wanted: Vec<_> = (0..sentences.len()).collect();
    wanted.sort_by_cached_key(|&place| std::cmp::Reverse(pairs(sentences[place].text).intersection(&taken_up).count()));
    [start(task, edge), join(&sentences, wanted.into_iter(), bytes - 2 * edge), end(task, edge)].join(JOINT)
}

fn places(lines: &[Line<'_>], holds: fn(&Line<'_>) -> bool) -> impl Iterator<Item = usize> {
    (0..lines.len()).filter(move |&place| holds(&lines[place]))
}

/// Whether a line opens with its number, as in a listing of a file.
fn is_numbered(line: &str) -> bool {
    let line = line.trim_start_matches(['|', '>', ' ']);
    let rest = line.trim_start_matches(|character: char| character.is_ascii_digit());
    rest.len() < line.len() && rest.starts_with([':', '\t', '|', '→'])
}

/// Whether a line is a short one with a decimal or a percentage, and no code.
fn is_score(line: &str) -> bool {
    let is_measure = |bytes: &[u8]| matches!(bytes, [b'0'..=b'9', b'.', b'0'..=b'9'] | [_, b'0'..=b'9', b'%']);
    line.len() <= SCORE_BYTES && !is_numbered(line) && line.as_bytes().windows(3).any(is_measure)
}

/// As many of the `wanted` lines as fit into `bytes`, in their order in the text.
fn join(lines: &[Line<'_>], wanted: impl Iterator<Item = usize>, mut bytes: usize) -> String {
    let longest = if lines.len() == 1 { bytes } else { LINE_BYTES };
    let mut chosen = std::collections::BTreeMap::new();
    for place in wanted {
        if bytes < SCRAP_BYTES {
            break;
        }
        chosen.entry(place).or_insert_with(|| {
            let shown = start(lines[place].text, longest.min(bytes));
            bytes = bytes.saturating_sub(shown.len() + JOINT.len());
            shown
        });
    }
    chosen.into_values().collect::<Vec<_>>().join(JOINT)
}
