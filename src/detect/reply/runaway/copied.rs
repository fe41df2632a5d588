//! Tells whether a repetitive passage was copied from the request.

use std::borrow::Cow;

use ahash::AHashSet;
use memchr::memmem;

use crate::conversation::Fingerprint;
use crate::wire::json;

/// A passage may begin or end inside an escape or a line number, so this many bytes at each end are not compared.
const MARGIN: usize = 24;
/// The bytes of text that one hash stands for. The shortest passage that is looked up covers several.
const BLOCK: usize = 256;
/// The request is read in pieces of whole lines and at least this size, so that it is not copied whole.
const PIECE: usize = 64 << 10;

type BlockHash = [u8; 4];

/// A request's text as one hash per block. It takes a 64th of the request, and tells which passages that holds.
#[derive(Debug)]
pub struct Passages(Box<[BlockHash]>);

impl Passages {
    pub fn of(request: &[u8]) -> Self {
        let mut hashes = Vec::with_capacity(request.len() / BLOCK);
        let (mut rest, mut text) = (request, Vec::new());
        while !rest.is_empty() {
            let line_break = rest.get(PIECE..).and_then(|later| memmem::find(later, b"\\n"));
            let (piece, later) = rest.split_at(line_break.map_or(rest.len(), |at| PIECE + at + 2));
            append_plain(&String::from_utf8_lossy(piece), &mut text);
            hashes.extend(block_hashes(&text));
            text.drain(..text.len() - text.len() % BLOCK);
            rest = later;
        }
        Self(hashes.into())
    }

    /// The bytes that this occupies.
    pub fn weight(&self) -> usize {
        size_of_val(&*self.0)
    }

    /// Whether the request holds `passage`, however either is escaped, and with or without line numbers.
    pub fn holds(&self, passage: &str) -> bool {
        let mut text = Vec::new();
        append_plain(passage, &mut text);
        let inner = text.get(MARGIN..text.len().saturating_sub(MARGIN)).unwrap_or_default();
        // One of the passage's first bytes begins a block of the request. The first hash rules out most of them.
        let starts = (0..BLOCK).filter_map(|start| Some((start, block_hashes(inner.get(start..)?).next()?)));
        let starts: Vec<(usize, BlockHash)> = starts.collect();
        let wanted: AHashSet<BlockHash> = starts.iter().map(|(_, first)| *first).collect();
        let found: AHashSet<BlockHash> = self.0.iter().copied().filter(|hash| wanted.contains(hash)).collect();
        starts.iter().filter(|(_, first)| found.contains(first)).any(|(start, _)| {
            let hashes: Vec<BlockHash> = block_hashes(&inner[*start..]).collect();
            memmem::find(self.0.as_flattened(), hashes.as_flattened()).is_some()
        })
    }
}

fn block_hashes(text: &[u8]) -> impl Iterator<Item = BlockHash> {
    text.chunks_exact(BLOCK).map(|block| {
        let [low @ .., _, _, _, _] = Fingerprint::of(block).0.to_le_bytes();
        low
    })
}

/// Appends `text` without its escapes and line numbers.
fn append_plain(text: &str, plain: &mut Vec<u8>) {
    for line in flatten(text).split_inclusive('\n') {
        plain.extend_from_slice(without_line_number(line).as_bytes());
    }
}

/// Undoes JSON escapes at any depth: a call's arguments are JSON within a JSON string.
pub fn flatten(text: &str) -> Cow<'_, str> {
    if !text.contains('\\') {
        return Cow::Borrowed(text);
    }
    let mut single = String::with_capacity(text.len());
    for (index, piece) in text.split('\\').enumerate().filter(|(_, piece)| !piece.is_empty()) {
        single.push_str(if index > 0 { "\\" } else { "" });
        single.push_str(piece);
    }
    Cow::Owned(json::unescape(&single).into_owned())
}

/// File viewers put a number and a tab or an arrow before each line, which a copy leaves out.
fn without_line_number(line: &str) -> &str {
    let number = line.trim_start_matches(' ');
    let rest = number.trim_start_matches(|c: char| c.is_ascii_digit());
    rest.strip_prefix(['\t', '→']).filter(|_| rest.len() < number.len()).unwrap_or(line)
}
