//! Chain states: what the proxy knew at a reply whose history the provider holds, by the provider's id.

use serde::{Deserialize, Serialize};

use super::record::{Record, keep_greater};
use crate::conversation::{Fingerprint, Scope};
use crate::policy::ChainState;
use crate::telemetry::Timestamp;

/// A state, and what is needed to choose between two versions of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoredChain {
    pub state: ChainState,
    /// Later replies overwrite it, maybe on another replica.
    pub mutable: bool,
    pub at: Timestamp,
}

/// The record's id for a provider's `id` within one caller's scope.
pub fn chain_id(scope: Scope, id: &str) -> Fingerprint {
    scope.0.and(id)
}

impl Record for StoredChain {
    fn merge(&mut self, other: Self) -> bool {
        keep_greater(self, other, |record| record.at)
    }

    fn weight(&self) -> usize {
        size_of::<Self>() + self.state.weight()
    }
}
