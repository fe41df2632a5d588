//! Text to and from JSON strings.

use std::borrow::Cow;

use super::scan::{BLOCK, places};

/// `text` as a JSON string, quotes included.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Decodes what stands between a string's quotes. The backslash of an escape that JSON lacks is kept as text.
pub fn unescape(escaped: &str) -> Cow<'_, str> {
    let bytes = escaped.as_bytes();
    if !(if bytes.len() < 16 { bytes.contains(&b'\\') } else { memchr::memchr(b'\\', bytes).is_some() }) {
        return Cow::Borrowed(escaped);
    }
    let mut text = String::with_capacity(escaped.len());
    unescape_into(escaped, &mut text);
    Cow::Owned(text)
}

/// [`unescape`], onto the end of `text`.
pub fn unescape_into(mut rest: &str, text: &mut String) {
    while let Some(escaped) = copy_to_backslash(rest, text) {
        let (character, length) = escape(escaped.as_bytes()).unwrap_or(('\\', 1));
        text.push(character);
        rest = &escaped[length..];
    }
}

/// Replaces each `\uXXXX` in `text` by its character, at any depth of JSON within JSON. Characters that JSON must
/// escape stay as they are written.
pub fn spell_out_letters(text: &mut Cow<'_, str>) {
    let (mut spelled, mut copied) = (String::new(), 0);
    for at in memchr::memchr_iter(b'\\', text.as_bytes()) {
        if at >= copied
            && let Some((letter, length)) = escaped_letter(&text.as_bytes()[at..])
        {
            spelled.push_str(text[copied..at].trim_end_matches('\\'));
            spelled.push(letter);
            copied = at + length;
        }
    }
    if copied > 0 {
        *text = Cow::Owned(spelled + &text[copied..]);
    }
}

/// Like [`escape`], for a `\u` escape that was not needed. The halves of a pair may be several backslashes apart.
fn escaped_letter(bytes: &[u8]) -> Option<(char, usize)> {
    let first = code_unit(bytes)?;
    let second_at = 6 + bytes[6..].iter().take_while(|&&byte| byte == b'\\').count().saturating_sub(1);
    let letter = char::decode_utf16(std::iter::once(first).chain(code_unit(&bytes[second_at..]))).next()?.ok()?;
    let must_be_escaped = letter < ' ' || matches!(letter, '"' | '\\');
    (!must_be_escaped).then_some((letter, if letter.len_utf16() == 2 { second_at + 6 } else { 6 }))
}

/// Appends what precedes the first backslash, and gives the rest. It copies whole blocks and takes back the excess,
/// which is faster than a copy of varying length.
#[inline]
fn copy_to_backslash<'a>(mut rest: &'a str, text: &mut String) -> Option<&'a str> {
    while let Some((block, after)) = rest.split_at_checked(BLOCK) {
        let backslashes = places(b'\\', block.as_bytes().first_chunk()?);
        text.push_str(block);
        if backslashes != 0 {
            let at = backslashes.trailing_zeros() as usize;
            text.truncate(text.len() - BLOCK + at);
            return Some(&rest[at..]);
        }
        rest = after;
    }
    // A block may also have ended inside a character, with much text still to come.
    let at = memchr::memchr(b'\\', rest.as_bytes());
    text.push_str(&rest[..at.unwrap_or(rest.len())]);
    Some(&rest[at?..])
}

/// The character of the escape that `bytes` begin with, and the escape's length.
fn escape(bytes: &[u8]) -> Option<(char, usize)> {
    let character = match *bytes.get(1)? {
        b'n' => '\n',
        b't' => '\t',
        b'r' => '\r',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        plain @ (b'"' | b'\\' | b'/') => char::from(plain),
        _ => {
            let units = std::iter::once(code_unit(bytes)?).chain(code_unit(&bytes[6..]));
            let character = char::decode_utf16(units).next()?.unwrap_or(char::REPLACEMENT_CHARACTER);
            return Some((character, 6 * character.len_utf16()));
        }
    };
    Some((character, 2))
}

fn code_unit(bytes: &[u8]) -> Option<u16> {
    let digits = bytes.strip_prefix(b"\\u")?.get(..4)?;
    let unit = digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?))?;
    u16::try_from(unit).ok()
}
