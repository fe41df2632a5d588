//! Outgoing connections, for upstreams and webhooks alike, and the TLS set-up of both sides.

mod connector;
mod dial;
mod early_reply;
mod pool;
mod resolver;
mod reviewer;
mod tls;

pub use connector::Connector;
pub use pool::{Client, SendError};
pub use reviewer::Reviewer;
pub use tls::{Certificates, bad_file, listener_tls};

/// An error that is only ever shown.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
