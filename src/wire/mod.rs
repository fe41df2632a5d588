//! The model APIs: bytes into steps, notes into bytes, and the replies that the proxy writes itself.

mod anthropic;
mod api;
mod chat;
mod gemini;
pub mod json;
mod responses;
mod synthetic;

pub use api::{Api, Envelope, Usage};
pub use synthetic::{Fault, Stamp, Synthetic};
