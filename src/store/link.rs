//! Links: what the proxy knew at a reply whose history the provider holds, by the provider's id.

use bytes::Bytes;

use crate::conversation::Fingerprint;
use crate::telemetry::Timestamp;

/// The memory for links.
pub const LINK_BYTES: usize = 64 << 20;

/// A provider's id within one credential's scope. The id is hashed, since a client chooses its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LinkKey {
    pub scope: Fingerprint,
    pub id: Fingerprint,
}

impl LinkKey {
    pub fn new(scope: Fingerprint, id: &str) -> Self {
        Self { scope, id: Fingerprint::of(id) }
    }
}

/// An opaque value, and what is needed to choose between two versions of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    pub value: Bytes,
    /// Later replies overwrite it, maybe on another replica.
    pub mutable: bool,
    pub at: Timestamp,
}

impl Link {
    /// The stored form: a flag byte, the time, the value.
    pub fn encode(&self) -> Vec<u8> {
        [&[u8::from(self.mutable)][..], &self.at.0.to_le_bytes(), &self.value].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (flag, rest) = bytes.split_first()?;
        let (at, value) = rest.split_first_chunk()?;
        Some(Self { value: Bytes::copy_from_slice(value), mutable: *flag != 0, at: Timestamp(u64::from_le_bytes(*at)) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_read_back_and_a_short_one_is_refused() {
        let link = Link { value: Bytes::from_static(b"state"), mutable: true, at: Timestamp(5) };
        assert_eq!(Link::decode(&link.encode()[..8]), None);
        assert_eq!(Link::decode(&link.encode()), Some(link));
    }
}
