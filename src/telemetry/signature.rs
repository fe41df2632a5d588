//! Who gave an order, as far as a port with one shared secret can tell.

use serde::{Deserialize, Serialize};

use super::Timestamp;

/// When an operator acted, from where, and what they said of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Signature {
    pub at: Timestamp,
    /// The address that connected to the admin port.
    pub from: String,
    /// The request's X-Forwarded-For, which the caller can forge.
    pub forwarded_for: Option<String>,
    /// The name that the operator gave.
    pub name: Option<String>,
    pub reason: Option<String>,
}
