//! Cuts JSON, JSON Lines or a JSON array into conversations, holding one at a time.
//!
//! A bad line of JSON Lines costs only that line, since a log that is being written ends in one. Any other bad JSON ends
//! the file.

use std::io::{self, Read};

use serde::de::IgnoredAny;

use crate::wire::Recorded;
use crate::wire::json::Json;

/// The least that is read at a time.
const CHUNK: usize = 64 << 10;
const NOT_TEXT: &str = "this is not UTF-8 text; if it is compressed, decompress it, or else save it as UTF-8";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What was found at one place in the input.
#[derive(Debug, PartialEq, Eq)]
pub struct JsonValue<'a> {
    /// The line that it starts on, counted from 1.
    pub line: usize,
    /// The value, or what is wrong with it.
    pub value: Result<Json<'a>, String>,
}

pub struct JsonValues<R> {
    input: R,
    /// The most bytes in one conversation.
    limit: usize,
    buffer: Vec<u8>,
    /// The buffer's first unread byte, and its line.
    start: usize,
    line: usize,
    /// The first line of the array of conversations that is being read, whose commas and closing bracket are passed over.
    collection: Option<usize>,
    /// A failure to read, which waits until what came before it has been used.
    failure: Option<io::Error>,
}

impl<R: Read> JsonValues<R> {
    pub fn new(input: R, limit: usize) -> Self {
        Self { input, limit, buffer: Vec::new(), start: 0, line: 1, collection: None, failure: None }
    }

    /// The next conversation or fault. An error means that the rest cannot be read.
    pub fn next(&mut self) -> io::Result<Option<JsonValue<'_>>> {
        if !self.seek_record()? {
            if let Some(error) = self.failure.take() {
                let is_cut = error.kind() == io::ErrorKind::UnexpectedEof;
                return Err(if is_cut { io::Error::other("the compressed file is cut short") } else { error });
            }
            let value = Err("the list that starts here is cut short".to_owned());
            return Ok(self.collection.take().map(|line| JsonValue { line, value }));
        }
        let line = self.line;
        let value = match self.measure(0)? {
            Ok(length) => {
                self.advance(length);
                check(&self.buffer[self.start - length..self.start])
            }
            Err(_) if line == 1 && !is_text(self.rest()) => return Err(io::Error::other(NOT_TEXT)),
            Err(error) => Err(self.pass_bad_line(&error)?),
        };
        Ok(Some(JsonValue { line, value }))
    }

    /// Passes whatever lies between conversations. Gives false at the end of the input.
    fn seek_record(&mut self) -> io::Result<bool> {
        loop {
            while self.rest().len() < BYTE_ORDER_MARK.len() && self.fill()? {}
            match *self.rest() {
                [] => return Ok(false),
                // Files that were joined have a mark at each joint.
                _ if self.rest().starts_with(BYTE_ORDER_MARK) => self.start += BYTE_ORDER_MARK.len(),
                [byte, ..] if byte.is_ascii_whitespace() || self.collection.is_some() && byte == b',' => {
                    self.advance(1);
                }
                [b']', ..] if self.collection.is_some() => {
                    self.collection = None;
                    self.advance(1);
                }
                [b'[', ..] if self.collection.is_none() => {
                    if !self.opens_collection()? {
                        return Ok(true);
                    }
                    self.collection = Some(self.line);
                    self.advance(1);
                }
                _ => return Ok(true),
            }
        }
    }

    fn opens_collection(&mut self) -> io::Result<bool> {
        let Ok(end) = self.measure(1)? else { return Ok(false) };
        let first = String::from_utf8_lossy(&self.rest()[1..end]);
        Ok(Json::parse(first.as_bytes()).is_ok_and(Recorded::opens_collection))
    }

    /// Reads until the value that follows `offset` is whole, and gives its end.
    fn measure(&mut self, offset: usize) -> io::Result<serde_json::Result<usize>> {
        loop {
            let text = &self.rest()[offset..];
            let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
            let error = match values.next() {
                Some(Ok(_)) => return Ok(Ok(offset + values.byte_offset())),
                Some(Err(error)) => error,
                None => serde_json::Error::io(io::ErrorKind::UnexpectedEof.into()),
            };
            // A number that the buffer's end cuts in two is reported as invalid, so the place decides, not the kind.
            let at = if error.is_syntax() { offset_of(text, &error) } else { text.len() };
            if at + 1 < text.len() || !self.fill()? {
                return Ok(Err(error));
            }
        }
    }

    /// Says what is wrong with the line at which a value has failed with `error`, and moves past it.
    fn pass_bad_line(&mut self, error: &serde_json::Error) -> io::Result<String> {
        while memchr::memchr(b'\n', self.rest()).is_none() && self.fill()? {}
        let line = self.rest().split(|&byte| byte == b'\n').next().unwrap_or_default();
        let describe = |error: &serde_json::Error| {
            // A number that is cut in two is reported as invalid.
            if error.is_eof() || error.column() == line.trim_ascii_end().len() && line.trim_ascii_end().ends_with(b".")
            {
                return "the JSON that starts here is cut short".to_owned();
            }
            let cause = error.to_string();
            let (cause, line) =
                (cause.split(" at line ").next().unwrap_or_default(), self.line + error.line().saturating_sub(1));
            format!("not valid JSON: {cause} at line {line}, column {}", error.column())
        };
        if self.collection.is_some() || matches!(line.trim_ascii(), b"{" | b"[") {
            return Err(io::Error::other(format!(
                "nothing from line {} on can be read: {}",
                self.line,
                describe(error)
            )));
        }
        let problem =
            describe(serde_json::from_slice::<IgnoredAny>(line.trim_ascii_end()).as_ref().err().unwrap_or(error));
        self.advance(line.len());
        Ok(problem)
    }

    fn rest(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    fn advance(&mut self, length: usize) {
        let passed = &self.buffer[self.start..self.start + length];
        self.line += memchr::memchr_iter(b'\n', passed).count();
        self.start += length;
    }

    /// Doubles what is unread, which keeps the repeated measuring of one value linear. Gives false at the end.
    fn fill(&mut self) -> io::Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        if self.buffer.len() >= self.limit {
            return Err(io::Error::other(format!(
                "the conversation at line {} is larger than {} MiB; up to 1 GiB is read if it is not compressed",
                self.line,
                self.limit >> 20
            )));
        }
        let wanted = self.buffer.len().max(CHUNK).min(self.limit - self.buffer.len());
        let before = self.buffer.len();
        if self.failure.is_none() {
            self.failure = self.input.by_ref().take(wanted as u64).read_to_end(&mut self.buffer).err();
        }
        Ok(self.buffer.len() > before)
    }
}

/// Whether the input begins without the control characters that no JSON has, and every other format soon does.
fn is_text(input: &[u8]) -> bool {
    input.iter().take(256).all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}

fn check(bytes: &[u8]) -> Result<Json<'_>, String> {
    Json::parse(bytes).map_err(|_| match str::from_utf8(bytes) {
        Ok(_) => "the JSON is nested too deeply".to_owned(),
        Err(error) => format!("not valid UTF-8 after {} bytes; save the file as UTF-8", error.valid_up_to()),
    })
}

/// The offset of the byte that serde_json stumbled on.
fn offset_of(text: &[u8], error: &serde_json::Error) -> usize {
    let newline = error.line().checked_sub(2).and_then(|before| memchr::memchr_iter(b'\n', text).nth(before));
    (newline.map_or(0, |newline| newline + 1) + error.column()).saturating_sub(1)
}
