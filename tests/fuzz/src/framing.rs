//! Framing: frames end where a plain reading says they do, however the bytes arrive, and their data can be replaced.

#[allow(dead_code)]
#[path = "../../../src/wire/stream/frame.rs"]
mod frame;

use serde_json::value::RawValue;

use self::frame::{Frame, Framer, Framing};
use crate::Input;

pub fn check(input: &Input<'_>) {
    let body = input.body;
    for framing in [Framing::Events, Framing::Array] {
        assert_eq!(ends(framing, input.chunks()), ends(framing, [body]), "chunking moved the end of a frame");
    }
    assert_eq!(ends(Framing::Events, [body]), blank_line_ends(body));
    assert_eq!(Framer::split(body).collect::<Vec<_>>().concat(), body);
    for bytes in Framer::split(body) {
        let frame = Frame::new(bytes, Framing::Events);
        if !frame.data.is_empty() {
            assert_eq!(*Frame::new(&frame.with_data(b"[1,\n2]"), Framing::Events).data, *b"[1,\n2]");
        }
    }
    check_array(body);
}

/// The data of each server-sent event that has some.
pub fn event_data(stream: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let data = Framer::split(stream).map(|bytes| Frame::new(bytes, Framing::Events).data.into_owned());
    data.filter(|data| !data.is_empty())
}

/// An array of objects is split into exactly its elements.
fn check_array(body: &[u8]) {
    let Ok(elements) = serde_json::from_slice::<Vec<&RawValue>>(body) else { return };
    if elements.iter().all(|element| element.get().starts_with('{')) {
        let ends = ends(Framing::Array, [body]);
        assert_eq!(ends.len(), elements.len() + 1);
        let mut start = 0;
        for (element, end) in elements.iter().zip(ends) {
            assert_eq!(*Frame::new(&body[start..end], Framing::Array).data, *element.get().as_bytes());
            start = end;
        }
    }
}

fn ends<'a>(framing: Framing, chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<usize> {
    let (mut framer, mut offset, mut ends) = (Framer::new(framing), 0, Vec::new());
    for mut chunk in chunks {
        while let Some(end) = framer.frame_end(chunk) {
            (offset, chunk) = (offset + end, &chunk[end..]);
            ends.push(offset);
        }
        offset += chunk.len();
    }
    ends
}

fn blank_line_ends(body: &[u8]) -> Vec<usize> {
    let mut offset = 0;
    let end_if_blank = |line: &[u8]| {
        offset += line.len();
        line.strip_suffix(b"\n")?.iter().all(|&byte| byte == b'\r').then_some(offset)
    };
    body.split_inclusive(|&byte| byte == b'\n').filter_map(end_if_blank).collect()
}
