//! The proxy's port and its connections.

mod server;
mod socket;

pub use server::Server;
