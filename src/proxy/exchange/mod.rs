//! What every phase of an exchange works with.

pub mod body;
mod coding;
mod context;
pub mod delivery;
mod failure;
pub mod headers;
mod idle;
mod memory;
mod run_halts;
mod watchdog;
mod worker;

pub use body::Body;
pub use coding::{Decoder, Undecodable};
pub use context::Exchange;
pub use failure::{Failure, LOOP_DETECTED, causes};
pub use idle::Requests;
pub use memory::{Level, MemoryBudget, MemoryPermit};
pub use run_halts::{Given, GivenHalt, RunHalts};
pub use watchdog::Watchdog;
pub use worker::{Shared, Worker};
