//! Outgoing connections, for upstreams and webhooks alike, and the TLS set-up of both sides.

mod connector;
mod dial;
mod reviewer;
mod tls;

pub use connector::{Client, Connector};
pub use reviewer::{ReviewFailure, Reviewed, ReviewerClient};
pub use tls::{Certificates, TlsError, listener_tls};

type BoxError = Box<dyn std::error::Error + Send + Sync>;
type Connecting<T> = std::pin::Pin<Box<dyn Future<Output = Result<T, BoxError>> + Send>>;
