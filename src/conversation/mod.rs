//! The API-neutral view of a conversation: text, calls, results and their fingerprints.

mod fingerprint;
mod part;

pub use fingerprint::Fingerprint;
pub use part::{Call, Part, RawReply, Returned, ToolResult};

/// Every note, notice and halt message begins with this.
pub const MARKER: &str = "[loopfuse]";

/// A step's place in its conversation, counted from 1.
pub type StepNumber = u32;
