//! State that outlives a request. Each record is a key and its current value: in memory, in the state folder that the
//! processes of one machine share, and in the Redis that replicas share.

mod account;
mod cache;
mod chain;
mod checkpoint;
mod control;
mod disk;
mod events;
mod folder;
mod handle;
mod incidents;
mod link;
mod listing;
mod migrations;
mod open;
mod orders;
mod record;
mod records;
mod redis;
mod run;
mod scope;
mod table;
mod tables;
#[cfg(test)]
mod tests;
mod usage;
mod views;

pub use account::{Account, Balance, Tally};
pub use cache::Cache;
pub use chain::{StoredChain, chain_id};
pub use checkpoint::{Checkpoint, CheckpointAt, CheckpointStatus, CheckpointSummary, Checkpoints};
pub use control::{NotLifted, Target, parse_id};
pub use folder::{lasting_secret, open_locked, random_secret};
pub use handle::Store;
pub use incidents::AfterLoop;
pub use listing::{IncidentFilter, Listed, OperatorHalt};
pub use orders::{JournalEntry, Stops, session_of};
pub use record::{Key, Missing};
pub use records::Records;
pub use run::{Charged, StoredRun};
pub use table::Table;
pub use usage::{BudgetInForce, SessionTotals, SessionUsage, Spender};

pub use crate::policy::lock;
