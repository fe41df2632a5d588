//! Steps through a document that has not been checked, so that a reader can stop half way or jump ahead.

use std::borrow::Cow;

use super::{Json, Malformed, scan};

/// A position in a document. It checks what it passes, and nothing else.
#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a> {
    bytes: &'a [u8],
    at: usize,
    /// A container has just been entered, so no comma is due.
    first: bool,
}

impl<'a> Cursor<'a> {
    /// A cursor at the start of a document, or just after a value in it.
    pub fn new(bytes: &'a [u8], at: usize) -> Self {
        Self { bytes, at, first: false }
    }

    /// The offset of the next byte to be read.
    pub fn offset(&self) -> usize {
        self.at
    }

    /// Passes white space and shows the byte after it.
    pub fn peek(&mut self) -> Option<u8> {
        self.at = scan::skip_space(self.bytes, self.at);
        self.bytes.get(self.at).copied()
    }

    /// Passes the opening `bracket` of an array or object.
    pub fn enter(&mut self, bracket: u8) -> Result<(), Malformed> {
        self.first = true;
        self.pass(bracket)
    }

    /// Moves to the object's next value and gives its key, or leaves the object.
    pub fn next_key(&mut self) -> Result<Option<Cow<'a, str>>, Malformed> {
        if !self.next_child(b'}')? {
            return Ok(None);
        }
        let key = self.value()?.as_str().ok_or(Malformed)?;
        self.pass(b':')?;
        Ok(Some(key))
    }

    /// Passes the array's next value and gives it, or leaves the array.
    pub fn next_element(&mut self) -> Result<Option<Json<'a>>, Malformed> {
        if self.next_child(b']')? { self.value().map(Some) } else { Ok(None) }
    }

    /// Passes one value.
    pub fn value(&mut self) -> Result<Json<'a>, Malformed> {
        #[cfg(test)]
        crate::conversation::tripwire::pass();
        let start = scan::skip_space(self.bytes, self.at);
        self.at = scan::value_end(self.bytes, start).ok_or(Malformed)?;
        str::from_utf8(&self.bytes[start..self.at]).map(Json).map_err(|_| Malformed)
    }

    /// Checks that only white space is left.
    pub fn end(mut self) -> Result<(), Malformed> {
        if self.peek().is_none() { Ok(()) } else { Err(Malformed) }
    }

    fn next_child(&mut self, closer: u8) -> Result<bool, Malformed> {
        let first = std::mem::take(&mut self.first);
        if self.pass(closer).is_ok() {
            return Ok(false);
        }
        if !first {
            self.pass(b',')?;
        }
        Ok(true)
    }

    fn pass(&mut self, byte: u8) -> Result<(), Malformed> {
        if self.peek() != Some(byte) {
            return Err(Malformed);
        }
        self.at += 1;
        Ok(())
    }
}
