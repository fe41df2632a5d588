//! Moves the bytes of each exchange. What to do with them is decided in `engine`.
//!
//! Imports point down this list: `listen`, `phases`, `guardrail`, `reply`, `upstream`, `request`, `exchange`.

mod exchange;
mod guardrail;
mod listen;
mod phases;
mod reply;
mod request;
#[cfg(test)]
mod tests;
mod upstream;

pub use exchange::{Given, GivenHalt, RunHalts, Shared};
pub use listen::Server;
