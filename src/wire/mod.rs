//! The model APIs: bytes into steps, notes into bytes, and the replies that the proxy writes itself.

mod anthropic;
mod api;
mod chat;
mod gemini;
mod responses;

pub use api::{Api, Envelope, Usage};
