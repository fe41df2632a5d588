//! Cuts JSON, JSON Lines or a JSON array into conversations, holding one at a time, and finds its way past bad ones.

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
pub struct Record<'a> {
    /// The line that it starts on, counted from 1.
    pub line: usize,
    /// The value, or what is wrong with it.
    pub value: Result<Json<'a>, String>,
}

/// Text that is not JSON.
struct Broken {
    /// Where that became clear, from the start of the value.
    at: usize,
    error: serde_json::Error,
}

pub struct Records<R> {
    input: R,
    /// The most bytes in one conversation.
    limit: usize,
    buffer: Vec<u8>,
    /// The buffer's first unread byte, with its line and its offset in that line.
    start: usize,
    line: usize,
    column: usize,
    /// Inside an array of conversations, whose commas and closing bracket are passed over.
    in_collection: bool,
    /// The line of such an array whose end is still due.
    unclosed: Option<usize>,
    /// A failure to read, which waits until what came before it has been used.
    failure: Option<io::Error>,
}

impl<R: Read> Records<R> {
    pub fn new(input: R, limit: usize) -> Self {
        Self {
            input,
            limit,
            buffer: Vec::new(),
            start: 0,
            line: 1,
            column: 0,
            in_collection: false,
            unclosed: None,
            failure: None,
        }
    }

    /// The next conversation or fault. An error means that the rest cannot be read.
    pub fn next(&mut self) -> io::Result<Option<Record<'_>>> {
        if !self.seek_record()? {
            if let Some(error) = self.failure.take() {
                let is_cut = error.kind() == io::ErrorKind::UnexpectedEof;
                return Err(if is_cut { io::Error::other("the compressed file is cut short") } else { error });
            }
            let value = Err("the list that starts here is cut short".to_owned());
            return Ok(self.unclosed.take().map(|line| Record { line, value }));
        }
        let line = self.line;
        let value = match self.measure(0)? {
            Ok(length) => {
                self.advance(length);
                check(&self.buffer[self.start - length..self.start])
            }
            Err(_) if line == 1 && !is_text(self.rest()) => return Err(io::Error::other(NOT_TEXT)),
            Err(broken) => {
                let problem = self.describe(&broken);
                self.recover(broken.at)?;
                Err(problem)
            }
        };
        Ok(Some(Record { line, value }))
    }

    /// Passes whatever lies between conversations. Gives false at the end of the input.
    fn seek_record(&mut self) -> io::Result<bool> {
        loop {
            while self.rest().len() < BYTE_ORDER_MARK.len() && self.fill()? {}
            match *self.rest() {
                [] => return Ok(false),
                // Files that were joined have a mark at each joint.
                _ if self.rest().starts_with(BYTE_ORDER_MARK) => self.start += BYTE_ORDER_MARK.len(),
                [byte, ..] if byte.is_ascii_whitespace() || self.in_collection && byte == b',' => self.advance(1),
                [b']', ..] if self.in_collection => {
                    (self.in_collection, self.unclosed) = (false, None);
                    self.advance(1);
                }
                [b'[', ..] if !self.in_collection => {
                    if !self.opens_collection()? {
                        return Ok(true);
                    }
                    (self.in_collection, self.unclosed) = (true, Some(self.line));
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
    fn measure(&mut self, offset: usize) -> io::Result<Result<usize, Broken>> {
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
                return Ok(Err(Broken { at, error }));
            }
        }
    }

    fn describe(&self, broken: &Broken) -> String {
        if self.is_cut_short() {
            return "the JSON that starts here is cut short".to_owned();
        }
        let before = &self.rest()[..broken.at];
        let line_start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
        let line = self.line + memchr::memchr_iter(b'\n', before).count();
        let column = broken.at - line_start + if line_start == 0 { self.column } else { 0 } + 1;
        let error = broken.error.to_string();
        let cause = error.split(" at line ").next().unwrap_or_default();
        format!("not valid JSON: {cause} at line {line}, column {column}")
    }

    /// Whether the broken value is sound as far as it goes, which is up to the line that seems to start the next.
    fn is_cut_short(&self) -> bool {
        let rest @ [b'{' | b'[', ..] = self.rest() else { return false };
        let end = memchr::memchr_iter(b'\n', rest).find(|&newline| can_start(&rest[newline + 1..], Some(self.column)));
        let text = rest[..end.unwrap_or(rest.len())].trim_ascii_end();
        let cuts_number = |error: &serde_json::Error| {
            matches!(text.last(), Some(b'.' | b'-' | b'+' | b'e' | b'E')) && offset_of(text, error) + 1 == text.len()
        };
        serde_json::from_slice::<IgnoredAny>(text).is_err_and(|error| error.is_eof() || cuts_number(&error))
    }

    /// Moves from a broken value to the next line that can start one.
    ///
    /// A value that was cut short may have swallowed the next as its own child before the fault showed at `failed_at`.
    fn recover(&mut self, failed_at: usize) -> io::Result<()> {
        self.unclosed = None;
        let rest = self.rest();
        let first_line = rest.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let pretty_indent = matches!(first_line.trim_ascii_end().last(), Some(b'{' | b'[')).then_some(self.column);
        let line_starts = memchr::memrchr_iter(b'\n', &rest[..failed_at]).map(|newline| newline + 1);
        let mut earlier_lines = line_starts.filter(|&start| !rest[start..failed_at].trim_ascii_start().is_empty());
        if let Some(start) = earlier_lines.find(|&start| can_start(&rest[start..], pretty_indent)) {
            self.advance(start);
            return Ok(());
        }
        while self.skip_line()? && !can_start(self.rest(), pretty_indent) {}
        Ok(())
    }

    /// Moves to the start of the next line, of which enough is then in the buffer to see its indent.
    fn skip_line(&mut self) -> io::Result<bool> {
        loop {
            let newline = memchr::memchr(b'\n', self.rest());
            self.advance(newline.map_or(self.rest().len(), |newline| newline + 1));
            let more = self.rest().len() >= CHUNK || self.fill()?;
            if newline.is_some() || !more {
                return Ok(!self.rest().is_empty());
            }
        }
    }

    fn rest(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    fn advance(&mut self, length: usize) {
        let passed = &self.buffer[self.start..self.start + length];
        self.line += memchr::memchr_iter(b'\n', passed).count();
        self.column = memchr::memrchr(b'\n', passed).map_or(self.column + length, |newline| length - newline - 1);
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

/// In pretty-printed JSON only a bracket that is indented no further than the broken value's starts another.
fn can_start(line: &[u8], pretty_indent: Option<usize>) -> bool {
    let indent = line.iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r')).count();
    match (line.get(indent), pretty_indent) {
        (None | Some(b'\n'), _) => false,
        (Some(first), Some(limit)) => indent <= limit && matches!(first, b'{' | b'['),
        (Some(_), None) => true,
    }
}
