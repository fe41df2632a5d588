//! The hashes that name things. Each has its own type, so that one cannot stand in for another.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Fingerprint;

macro_rules! id {
    ($(#[doc = $doc:literal])* $name:ident) => {
        $(#[doc = $doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub Fingerprint);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = std::num::ParseIntError;

            fn from_str(hex: &str) -> Result<Self, Self::Err> {
                hex.parse().map(Self)
            }
        }
    };
}

id! {
    /// The keyed hash of a caller's credential, which keeps callers' state apart.
    Scope
}

id! {
    /// A conversation: its caller, its opening text and its first reply.
    ConversationId
}

id! {
    /// A place in a history, named by the model's replies that led to it. No rule, setting or tool result affects it.
    Position
}
