//! Undoes a body's content encoding piece by piece, with a cap on what a piece may grow to.

use std::io::{self, Write};

use bytes::Bytes;
use http::HeaderMap;
use http::header::CONTENT_ENCODING;

/// The largest zstd window accepted, as a power of two. HTTP allows no more.
const ZSTD_WINDOW_LOG: u32 = 23;
/// Brotli's output buffer.
const BROTLI_BUFFER: usize = 8192;

/// The encodings that can be undone.
pub const KNOWN: [&str; 6] = ["identity", "gzip", "x-gzip", "deflate", "br", "zstd"];

/// Why a body could not be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Undecodable {
    #[error("its content encoding is unknown or corrupt")]
    Encoding,
    #[error("it expands past the inspection limit")]
    TooLarge,
}

/// The decoder of one body.
pub enum Decoder {
    Gzip(Box<flate2::write::MultiGzDecoder<Capped>>),
    Deflate(Box<flate2::write::ZlibDecoder<Capped>>),
    Brotli(Box<brotli_decompressor::DecompressorWriter<Capped>>),
    Zstd(Box<zstd::stream::write::Decoder<'static, Capped>>),
}

/// A buffer that refuses to grow past a limit.
pub struct Capped {
    bytes: Vec<u8>,
    limit: usize,
    full: bool,
}

impl Decoder {
    /// The decoder that `headers` call for, or `None` for a plain body. One piece may grow to `limit` bytes.
    pub fn of(headers: &HeaderMap, limit: usize) -> Result<Option<Self>, Undecodable> {
        let Some(name) = headers.get(CONTENT_ENCODING) else { return Ok(None) };
        let out = Capped { bytes: Vec::new(), limit, full: false };
        Ok(Some(match name.as_bytes().trim_ascii().to_ascii_lowercase().as_slice() {
            b"" | b"identity" => return Ok(None),
            b"gzip" | b"x-gzip" => Self::Gzip(Box::new(flate2::write::MultiGzDecoder::new(out))),
            b"deflate" => Self::Deflate(Box::new(flate2::write::ZlibDecoder::new(out))),
            b"br" => Self::Brotli(Box::new(brotli_decompressor::DecompressorWriter::new(out, BROTLI_BUFFER))),
            b"zstd" => {
                let mut decoder = zstd::stream::write::Decoder::new(out).map_err(|_| Undecodable::Encoding)?;
                decoder.window_log_max(ZSTD_WINDOW_LOG).map_err(|_| Undecodable::Encoding)?;
                Self::Zstd(Box::new(decoder))
            }
            _ => return Err(Undecodable::Encoding),
        }))
    }

    /// Everything that `piece` completes.
    pub fn decode(&mut self, piece: &[u8]) -> Result<Bytes, Undecodable> {
        let write_to = |decoder: &mut dyn Write| decoder.write_all(piece).and_then(|()| decoder.flush());
        let (fed, out) = match self {
            Self::Gzip(decoder) => (write_to(decoder), decoder.get_mut()),
            Self::Deflate(decoder) => (write_to(decoder), decoder.get_mut()),
            Self::Brotli(decoder) => (write_to(decoder), decoder.get_mut()),
            Self::Zstd(decoder) => (write_to(decoder), decoder.get_mut()),
        };
        let bytes = std::mem::take(&mut out.bytes);
        match fed {
            Ok(()) => Ok(bytes.into()),
            Err(_) if out.full => Err(Undecodable::TooLarge),
            Err(_) => Err(Undecodable::Encoding),
        }
    }
}

impl Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.full |= self.bytes.len() + bytes.len() > self.limit;
        if self.full {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoder(name: &'static str, limit: usize) -> Result<Option<Decoder>, Undecodable> {
        Decoder::of(&HeaderMap::from_iter([(CONTENT_ENCODING, http::HeaderValue::from_static(name))]), limit)
    }

    fn encoded(text: &[u8]) -> [(&'static str, Vec<u8>); 3] {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        let mut deflate = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(text).unwrap();
        deflate.write_all(text).unwrap();
        [
            ("GZIP", gzip.finish().unwrap()),
            ("deflate", deflate.finish().unwrap()),
            ("zstd", zstd::encode_all(text, 1).unwrap()),
        ]
    }

    #[test]
    fn every_encoding_decodes_byte_by_byte() {
        // One uncompressed Brotli block of five bytes, and the empty last one.
        let brotli = ("br", b"\x40\x00\x10hello\x03".to_vec());
        for (name, bytes) in encoded(b"hello").into_iter().chain([brotli]) {
            let mut decoder = decoder(name, 100).unwrap().unwrap();
            let text: Vec<u8> = bytes.chunks(1).flat_map(|byte| decoder.decode(byte).unwrap()).collect();
            assert_eq!(text, b"hello", "{name}");
        }
    }

    #[test]
    fn bomb_stops_at_the_limit() {
        for (name, bytes) in encoded(&vec![b' '; 1 << 20]) {
            assert_eq!(decoder(name, 1000).unwrap().unwrap().decode(&bytes), Err(Undecodable::TooLarge), "{name}");
        }
    }

    #[test]
    fn unknown_or_corrupt_encoding_is_named() {
        assert!(matches!(decoder("compress", 100), Err(Undecodable::Encoding)));
        assert_eq!(decoder("gzip", 100).unwrap().unwrap().decode(b"this is not gzip"), Err(Undecodable::Encoding));
    }
}
