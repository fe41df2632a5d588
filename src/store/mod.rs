//! State that outlives a request: in this process by default, and shared between replicas through Redis.

mod activities;
mod cache;
mod chain;
mod checkpoint;
mod control;
mod conversations;
mod database;
mod folder;
mod handle;
mod incidents;
mod journal;
mod ledger;
mod listing;
mod memo;
mod redis;
mod reviews;
mod run_halts;
mod scope;
mod state;
mod stop;
mod table;
#[cfg(test)]
mod tests;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use activities::{Activities, ActivityKey};
pub use checkpoint::{Checkpoint, CheckpointAt, CheckpointStatus, Checkpoints, Restored, Summary as CheckpointSummary};
pub use control::{NotReleased, parse_id};
pub use conversations::Stored;
pub use folder::{lasting_secret, random_secret};
pub use handle::{OpenError, Store};
pub use incidents::Aftermath;
pub use journal::{JournalEntry, OrderKind};
pub use ledger::{AccountId, Balance, Moment, Tally, session_of};
pub use listing::{IncidentFilter, Listed, OperatorHalt};
pub use memo::{Hashed, Known, Memo};
pub use reviews::{Admission, Reviews};
pub use run_halts::{Given, GivenHalt, RunHalts};
pub use stop::Stops;
pub use table::Table;

/// Locks `mutex` even if a panic poisoned it, so that one request's panic costs the others nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
