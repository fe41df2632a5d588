//! Splits a stream into frames: server-sent events, JSON Lines, or the elements of one JSON array.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr, memchr_iter};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// How a stream is divided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// Server-sent events. A frame ends with a blank line.
    Events,
    /// A JSON array. A frame is an element with the bracket or comma before it, or the closing bracket.
    Array,
    /// JSON Lines. A frame ends with a line break.
    Lines,
}

impl Framing {
    /// The `content-type` of such a stream.
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Events => "text/event-stream",
            Self::Array => "application/json",
            Self::Lines => "application/x-ndjson",
        }
    }

    /// What ends a frame whose data is whole.
    pub fn terminator(self) -> &'static [u8] {
        if self == Self::Lines { b"\n" } else { b"\n\n" }
    }
}

/// What a reply's body is, by its first byte other than white space. Content types cannot be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BodyShape {
    Plain,
    Stream(Framing),
    Unknown,
}

impl BodyShape {
    /// The shape of a body that begins with `bytes`; `None` while they are all white space.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        Some(match bytes.trim_ascii_start().first()? {
            b'{' => Self::Plain,
            b'[' => Self::Stream(Framing::Array),
            b':' | b'd' | b'e' | b'i' | b'r' | 0xef => Self::Stream(Framing::Events),
            _ => Self::Unknown,
        })
    }

    /// JSON Lines begin like a plain body, so only the framing that was asked for tells them apart.
    pub fn given(self, asked_for: Option<Framing>) -> Self {
        if self == Self::Plain && asked_for == Some(Framing::Lines) { Self::Stream(Framing::Lines) } else { self }
    }
}

/// Finds the ends of frames in bytes that arrive in any pieces. It keeps no bytes and reads each once.
#[derive(Debug)]
pub enum Framer {
    Events { line_has_text: bool },
    Array { depth: usize, in_string: bool, escaped: bool },
    Lines,
}

impl Framer {
    pub fn new(framing: Framing) -> Self {
        match framing {
            Framing::Events => Self::Events { line_has_text: false },
            Framing::Array => Self::Array { depth: 0, in_string: false, escaped: false },
            Framing::Lines => Self::Lines,
        }
    }

    /// The frames of some server-sent events. The last may be incomplete.
    pub fn split(mut events: &[u8]) -> impl Iterator<Item = &[u8]> {
        let mut framer = Self::new(Framing::Events);
        std::iter::from_fn(move || {
            let end = framer.frame_end(events).unwrap_or(events.len());
            events.split_off(..end).filter(|frame| !frame.is_empty())
        })
    }

    /// Reads `bytes` up to the end of the current frame, and gives that offset if the frame ends within them.
    pub fn frame_end(&mut self, bytes: &[u8]) -> Option<usize> {
        match self {
            Self::Events { line_has_text } => {
                let has_text = |line: &[u8]| line.iter().any(|&byte| byte != b'\r');
                let mut start = 0;
                for end in memchr_iter(b'\n', bytes) {
                    if !std::mem::take(line_has_text) && !has_text(&bytes[start..end]) {
                        return Some(end + 1);
                    }
                    start = end + 1;
                }
                *line_has_text |= has_text(&bytes[start..]);
                None
            }
            Self::Array { depth, in_string, escaped } => {
                let last = bytes.iter().position(|byte| {
                    match byte {
                        _ if *escaped => *escaped = false,
                        b'\\' => *escaped = *in_string,
                        b'"' => *in_string = !*in_string,
                        b'{' | b'[' if !*in_string => *depth += 1,
                        b'}' | b']' if !*in_string => {
                            *depth = depth.saturating_sub(1);
                            return *depth <= 1;
                        }
                        _ => {}
                    }
                    false
                });
                last.map(|last| last + 1)
            }
            Self::Lines => memchr(b'\n', bytes).map(|end| end + 1),
        }
    }
}

/// One frame, and where its data lies in it.
#[derive(Debug)]
pub struct Frame<'a> {
    bytes: &'a [u8],
    framing: Framing,
    span: Range<usize>,
    /// The JSON text or end marker that the frame carries. Empty for a comment or a closing bracket.
    pub data: Cow<'a, [u8]>,
}

impl<'a> Frame<'a> {
    pub fn new(bytes: &'a [u8], framing: Framing) -> Self {
        let (span, data) = match framing {
            Framing::Events => event_data(bytes),
            Framing::Array => {
                let start = memchr(b'{', bytes).unwrap_or(bytes.len());
                (start..bytes.len(), Cow::Borrowed(&bytes[start..]))
            }
            Framing::Lines => (0..bytes.trim_ascii_end().len(), Cow::Borrowed(bytes.trim_ascii_end())),
        };
        Self { bytes, framing, span, data }
    }

    /// The same frame around other data.
    pub fn with_data(&self, data: &[u8]) -> Vec<u8> {
        let mut frame = self.bytes[..self.span.start].to_vec();
        for &byte in data {
            frame.push(byte);
            if byte == b'\n' && self.framing == Framing::Events {
                frame.extend_from_slice(b"data: ");
            }
        }
        frame.extend_from_slice(&self.bytes[self.span.end..]);
        frame
    }
}

/// The span from the first `data` line's value to the end of the last, and those values joined by line breaks.
fn event_data(frame: &[u8]) -> (Range<usize>, Cow<'_, [u8]>) {
    let mut found: Option<(Range<usize>, Cow<[u8]>)> = None;
    let mut start = if frame.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    while start < frame.len() {
        let line = &frame[start..memchr(b'\n', &frame[start..]).map_or(frame.len(), |length| start + length)];
        let content = line.trim_ascii_end();
        if let Some(value) = content.strip_prefix(b"data:").map(<[u8]>::trim_ascii_start) {
            let end = start + content.len();
            match &mut found {
                None => found = Some((end - value.len()..end, Cow::Borrowed(value))),
                Some((span, data)) => {
                    span.end = end;
                    data.to_mut().push(b'\n');
                    data.to_mut().extend_from_slice(value);
                }
            }
        }
        start += line.len() + 1;
    }
    found.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The data of each whole frame, with the stream fed one byte at a time.
    fn data(stream: &str, framing: Framing) -> Vec<String> {
        let (mut framer, mut start, mut data) = (Framer::new(framing), 0, Vec::new());
        for (at, byte) in stream.bytes().enumerate() {
            if framer.frame_end(&[byte]).is_some() {
                let frame = Frame::new(&stream.as_bytes()[start..=at], framing);
                data.push(String::from_utf8(frame.data.into_owned()).unwrap());
                start = at + 1;
            }
        }
        data
    }

    #[test]
    fn events_may_have_crlf_comments_names_and_no_space() {
        let stream = "\u{feff}data: 1\n\n: wait\r\n\r\nevent: x\r\ndata:2\r\nid: 7\r\n\r\ndata: 3";
        assert_eq!(data(stream, Framing::Events), ["1", "", "2"]);
    }

    #[test]
    fn data_on_several_lines_is_joined_and_can_be_replaced() {
        let frame = Frame::new(b"event: x\ndata: [1,\ndata: 2]\n\n", Framing::Events);
        assert_eq!(*frame.data, *b"[1,\n2]");
        assert_eq!(frame.with_data(b"[3,\n4]"), b"event: x\ndata: [3,\ndata: 4]\n\n");
    }

    #[test]
    fn lines_may_have_crlf_and_be_blank() {
        assert_eq!(data("{}\r\n\n[1]\n{", Framing::Lines), ["{}", "", "[1]"]);
    }

    #[test]
    fn array_elements_end_at_their_own_brace() {
        let stream = r#" [{"a":"}]\"\\"} , {"b":[{}]} ]"#;
        assert_eq!(data(stream, Framing::Array), [r#"{"a":"}]\"\\"}"#, r#"{"b":[{}]}"#, ""]);
    }
}
