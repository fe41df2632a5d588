//! Reads JSON where it lies: no tree, no copies, no recursion, and time linear in the input.
//!
//! Structure, numbers, literals and UTF-8 are checked. The inside of a string is not, which is what lets a string be
//! skipped by looking for its closing quote alone: a bad escape or a raw control character is the provider's to refuse.

mod cursor;
mod scan;
mod string;

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;

pub use cursor::Cursor;
pub use string::{quote, spell_out_letters, unescape};

/// The bytes are not JSON, not UTF-8, or nested more than [`scan::MAX_DEPTH`] deep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not valid JSON")]
pub struct Malformed;

/// The text of exactly one well-formed value.
///
/// Asking a value for something of another type gives `None` or an empty iterator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    /// Checks that `bytes` hold one value, with nothing but white space around it.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let mut cursor = Cursor::new(bytes, 0);
        let value = cursor.value()?;
        cursor.end()?;
        Ok(value)
    }

    /// The value as it was written.
    pub fn raw(self) -> &'a str {
        self.0
    }

    /// Where the value lies in `outer`, which must be the buffer that it was read from.
    pub fn range_in(self, outer: &[u8]) -> Range<usize> {
        let start = self.0.as_ptr().addr() - outer.as_ptr().addr();
        start..start + self.0.len()
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    pub fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    pub fn is_string(self) -> bool {
        self.0.starts_with('"')
    }

    pub fn is_null(self) -> bool {
        self.0 == "null"
    }

    pub fn is_true(self) -> bool {
        self.0 == "true"
    }

    /// Whether this is `null`, `""`, `[]` or `{}`.
    pub fn is_empty(self) -> bool {
        let bytes = self.0.as_bytes();
        let hollow = || scan::skip_space(bytes, 1) + 1 == bytes.len();
        self.is_null() || self.0 == "\"\"" || (self.is_array() || self.is_object()) && hollow()
    }

    /// Whether this is the string `text`.
    pub fn is(self, text: &str) -> bool {
        self.as_str().is_some_and(|own| own == text)
    }

    /// A string's text, borrowed unless it has escapes. A lone surrogate becomes U+FFFD.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        self.0.strip_prefix('"')?.strip_suffix('"').map(string::unescape)
    }

    /// Appends a string's text, or any other value as it was written.
    pub fn append_to(self, text: &mut String) {
        match self.0.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(escaped) => string::unescape_into(escaped, text),
            None => text.push_str(self.0),
        }
    }

    pub fn as_bool(self) -> Option<bool> {
        self.0.parse().ok()
    }

    pub fn as_u64(self) -> Option<u64> {
        self.0.parse().ok()
    }

    pub fn as_f64(self) -> Option<f64> {
        self.0.parse().ok()
    }

    /// An object's keys and values, in order.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        let mut children = Children::of(self, b'{');
        std::iter::from_fn(move || Some((children.next()?.as_str()?, children.next()?)))
    }

    /// An array's values, in order.
    pub fn elements(self) -> impl Iterator<Item = Self> {
        Children::of(self, b'[')
    }

    /// An array's values, or any other value by itself, for the fields that may hold one thing or a list.
    pub fn one_or_many(self) -> impl Iterator<Item = Self> {
        self.elements().chain((!self.is_array()).then_some(self))
    }

    /// The first member called `key`. A member that is `null` counts as absent.
    pub fn get(self, key: &str) -> Option<Self> {
        let [value] = self.pick([key]);
        value
    }

    /// [`get`](Self::get) for several keys in one pass.
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Option<Self>; N] {
        let mut found = [None; N];
        for (key, value) in self.members().filter(|(_, value)| !value.is_null()) {
            if let Some(index) = keys.iter().position(|wanted| *wanted == key) {
                found[index].get_or_insert(value);
                if found.iter().all(Option::is_some) {
                    break;
                }
            }
        }
        found
    }
}

/// An array's values, or an object's keys and values in turn.
struct Children<'a> {
    text: &'a str,
    /// The bracket, comma or colon before the next child.
    at: usize,
}

impl<'a> Children<'a> {
    fn of(parent: Json<'a>, bracket: u8) -> Self {
        Self { text: if parent.0.as_bytes().first() == Some(&bracket) { parent.0 } else { "" }, at: 0 }
    }
}

impl<'a> Iterator for Children<'a> {
    type Item = Json<'a>;

    fn next(&mut self) -> Option<Json<'a>> {
        let bytes = self.text.as_bytes();
        let start = scan::skip_space(bytes, self.at + 1);
        let end = scan::value_end(bytes, start)?;
        self.at = scan::skip_space(bytes, end);
        self.text.get(start..end).map(Json)
    }
}
