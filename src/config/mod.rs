//! Files, environment and flags into one validated, immutable snapshot.

mod clients;
mod credential;
mod environment;
mod error;
mod file;
mod hosts;
mod layers;
mod policies;
mod preset;
mod process;
mod routes;
mod schema;
mod secrets;
mod sections;
mod snapshot;
mod source;
mod values;

#[cfg(test)]
mod tests;

pub use clients::Clients;
pub use credential::credential;
pub use error::ConfigError;
pub use file::read_text;
pub use policies::PolicyQuery;
pub use process::Config;
pub use routes::{Inherited, RouteQuery, Routed};
pub use schema::schema;
pub use sections::{Checkpoints, Log, LogFormat, LogLevel, Store, Tls, Webhook, WebhookFormat};
pub use snapshot::{Live, Snapshot};
pub use source::{Flags, Source};
pub use values::{HttpUrl, Secret};
