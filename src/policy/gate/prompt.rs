//! A request's body, kept for the rare moment at which a guard consults it.

use std::sync::OnceLock;

use bytes::Bytes;

/// zstd's fastest level that still codes entropy.
const LEVEL: i32 = 1;

/// A request's decoded body, which can be packed while a long reply streams.
pub struct Prompt {
    plain: OnceLock<Bytes>,
    packed: Bytes,
}

impl Prompt {
    pub fn new(plain: Bytes) -> Self {
        Self { plain: plain.into(), packed: Bytes::new() }
    }

    /// Compresses the body. Returns the bytes that it then occupies.
    pub fn pack(&mut self) -> Option<usize> {
        let packed = zstd::bulk::compress(self.plain.get()?, LEVEL).ok()?;
        // The copy leaves behind the room that was reserved for the worst case.
        *self = Self { plain: OnceLock::new(), packed: Bytes::copy_from_slice(&packed) };
        Some(self.packed.len())
    }
}

impl AsRef<[u8]> for Prompt {
    fn as_ref(&self) -> &[u8] {
        self.plain.get_or_init(|| zstd::decode_all(&self.packed[..]).unwrap_or_default().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packed_prompt_is_smaller_and_reads_the_same() {
        let body = "a line of the request\n".repeat(1000);
        let mut prompt = Prompt::new(body.clone().into());
        assert!(prompt.pack().unwrap() < 1000);
        assert_eq!(prompt.as_ref(), body.as_bytes());
    }
}
