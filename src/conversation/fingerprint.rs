//! Hashes that are the same on every build and CPU, so that they may decide a verdict and enter the store.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

/// A 64-bit XXH3 hash of some content.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Fingerprint(pub u64);

impl Fingerprint {
    /// The fingerprint of `bytes`.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(XxHash3_64::oneshot(bytes.as_ref()))
    }

    /// The fingerprint of `parts` in any order, as parallel calls are.
    pub fn of_unordered(parts: impl IntoIterator<Item = Self>) -> Self {
        Self(parts.into_iter().map(|part| part.0).fold(0, u64::wrapping_add))
    }

    /// The fingerprint of this content followed by `next`. Order matters.
    #[must_use]
    pub fn then(self, next: Self) -> Self {
        Self::of((u128::from(self.0) << 64 | u128::from(next.0)).to_le_bytes())
    }

    /// The fingerprint of this content followed by `bytes`.
    #[must_use]
    pub fn and(self, bytes: impl AsRef<[u8]>) -> Self {
        self.then(Self::of(bytes))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Fingerprint {
    type Err = std::num::ParseIntError;

    fn from_str(hex: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(hex, 16).map(Self)
    }
}
