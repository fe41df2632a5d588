//! The forward phase: a request goes to its upstream.

mod ask;
mod forward;
mod unwatched;

pub use ask::{Asker, UpstreamAnswer};
pub use forward::{Outgoing, send};
pub use unwatched::Unwatched;
