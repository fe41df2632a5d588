//! Moves the bytes of each exchange. What to do with them is decided in `policy`.
//!
//! Imports point down this list: `listen`, `phases`, `reply`, `upstream`, `request`, `exchange`.

mod exchange;
mod listen;
mod phases;
mod reply;
mod request;
#[cfg(test)]
mod tests;
mod upstream;

pub use exchange::Context;
pub use listen::Server;
