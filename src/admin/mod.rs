//! The operator's port: metrics, health, the API and the status page.

mod api;
mod page;
mod respond;
mod secret;
mod server;

pub use secret::AdminSecret;
pub use server::{AdminPort, serve};
