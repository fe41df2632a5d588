//! Links: what the proxy knew at a reply whose history the provider holds, by the provider's id.

use serde::{Deserialize, Serialize};

use crate::conversation::Fingerprint;
use crate::policy::Awaiting;
use crate::telemetry::Timestamp;

/// The version of the stored form.
const VERSION: u32 = 1;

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

/// A state, and what is needed to choose between two versions of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Link {
    version: u32,
    pub state: Awaiting,
    /// Later replies overwrite it, maybe on another replica.
    pub mutable: bool,
    pub at: Timestamp,
}

impl Link {
    pub fn new(state: Awaiting, mutable: bool, at: Timestamp) -> Self {
        Self { version: VERSION, state, mutable, at }
    }

    /// Roughly the bytes that it keeps in memory.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.state.weight()
    }

    /// Reads the stored form, which is JSON. A link of another version is as good as unknown.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok().filter(|link: &Self| link.version == VERSION)
    }
}
