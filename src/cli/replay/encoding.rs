//! Presents a file as UTF-8, or says why it is not text.

use std::io::{self, BufRead, BufReader, Cursor, Read};

/// How files that are not JSON text begin, and what to do about each.
const NOT_TEXT: [(&[u8], &str); 7] = [
    (b"\x1f\x8b", "this is compressed; pipe it in with `gzip -dc`"),
    (b"\xfd7zX", "this is compressed; pipe it in with `xz -dc`"),
    (b"\x28\xb5\x2f\xfd", "this is compressed; pipe it in with `zstd -dc`"),
    (b"BZh", "this is compressed; pipe it in with `bzip2 -dc`"),
    (b"PK\x03\x04", "this is a zip archive; pipe it in with `unzip -p`"),
    (b"\xff\xfe\0\0", "this is UTF-32; save it as UTF-8"),
    (b"\0\0", "this is UTF-32 or not text; save it as UTF-8"),
];

/// Decodes UTF-16, which Windows PowerShell writes, and passes anything else through. A byte order mark stays.
pub fn as_utf8<'a>(mut input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut start = Vec::new();
    input.by_ref().take(4).read_to_end(&mut start)?;
    if let Some((_, advice)) = NOT_TEXT.iter().find(|(magic, _)| start.starts_with(magic)) {
        return Err(io::Error::other(*advice));
    }
    // JSON begins with ASCII, so a zero byte shows UTF-16 even where there is no mark.
    let unit: Option<fn([u8; 2]) -> u16> = match start[..] {
        [0xff, 0xfe, ..] | [_, 0, ..] => Some(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, _, ..] => Some(u16::from_be_bytes),
        _ => None,
    };
    let input = Cursor::new(start).chain(input);
    Ok(match unit {
        Some(unit) => Box::new(Utf16 { input: BufReader::new(input), unit, decoded: Cursor::default() }),
        None => Box::new(input),
    })
}

struct Utf16<R> {
    input: BufReader<R>,
    unit: fn([u8; 2]) -> u16,
    decoded: Cursor<String>,
}

impl<R: Read> Utf16<R> {
    /// Bytes decoded at a time.
    const BATCH: usize = 8192;

    fn decode_batch(&mut self) -> io::Result<String> {
        let mut failure = None;
        let units = std::iter::from_fn(|| self.next_unit().unwrap_or_else(|error| failure.replace(error).and(None)));
        let mut text = String::new();
        // A batch ends on a whole character: after a lone surrogate the decoder is one unit ahead.
        for character in char::decode_utf16(units) {
            let is_whole = character.is_ok();
            text.push(character.unwrap_or(char::REPLACEMENT_CHARACTER));
            if is_whole && text.len() >= Self::BATCH {
                break;
            }
        }
        failure.map_or(Ok(text), Err)
    }

    fn next_unit(&mut self) -> io::Result<Option<u16>> {
        if self.input.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut pair = [0; 2];
        self.input.read_exact(&mut pair).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => io::Error::other("this UTF-16 text ends in the middle of a character"),
            _ => error,
        })?;
        Ok(Some((self.unit)(pair)))
    }
}

impl<R: Read> Read for Utf16<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.decoded.fill_buf()?.is_empty() {
            self.decoded = Cursor::new(self.decode_batch()?);
        }
        self.decoded.read(buffer)
    }
}
