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
pub use reviewer::{Reviewer, ReviewerClient};
pub use tls::{Certificates, TlsError, listener_tls};

type BoxError = Box<dyn std::error::Error + Send + Sync>;
