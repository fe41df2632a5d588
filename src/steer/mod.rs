//! What the relay does about a verdict: it rewrites the request, passes the reply through a gate, and may ask again.

mod gate;
mod retry;
pub mod rewrite;

pub use gate::{Gate, GatePlan, GateResult, Hold, Prompt};
pub use retry::{Next, Retry, Sent, UpstreamError, Withheld};
