//! Tells whether a repetitive passage was copied from the request.

use std::borrow::Cow;

use crate::wire::json;

/// A passage may begin or end inside an escape or a line number, so this many bytes at each end are not compared.
const MARGIN: usize = 24;

/// Whether `request` holds `passage`, however either is escaped, and with or without line numbers.
pub fn is_in(passage: &str, request: &[u8]) -> bool {
    let passage = without_line_numbers(&flatten(passage));
    let request = without_line_numbers(&flatten(&String::from_utf8_lossy(request)));
    let inner = passage.as_bytes().get(MARGIN..passage.len().saturating_sub(MARGIN));
    inner.is_some_and(|inner| memchr::memmem::find(request.as_bytes(), inner).is_some())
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
fn without_line_numbers(text: &str) -> String {
    fn content(line: &str) -> &str {
        let number = line.trim_start_matches(' ');
        let rest = number.trim_start_matches(|c: char| c.is_ascii_digit());
        rest.strip_prefix(['\t', '→']).filter(|_| rest.len() < number.len()).unwrap_or(line)
    }
    text.split_inclusive('\n').map(content).collect()
}
