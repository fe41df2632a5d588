//! The API-neutral view of a conversation: text, calls, results and their fingerprints.

mod action;
mod chatter;
mod commands;
mod content;
mod fingerprint;
mod ids;
mod knowledge;
mod messages;
mod moment;
mod noise;
mod outcome;
mod part;
mod passage;
mod phrases;
mod profile;
mod prose;
mod rebuilt;
mod reply;
mod sample;
mod shell;
mod terminal;
#[cfg(test)]
mod tests;
mod token;
#[cfg(test)]
pub mod tripwire;
mod words;
mod written;

pub use action::{Action, Effect};
pub use chatter::{Answer, Asked, Chatter};
pub use commands::{CommandProfile, spaced};
pub use content::Sketch;
pub use fingerprint::Fingerprint;
pub use ids::{ConversationId, Position, Scope};
pub use knowledge::Knowledge;
pub use messages::MessagePatterns;
pub use moment::Moment;
pub use noise::NoiseSettings;
pub use outcome::{Outcome, ResultPhrases, Status, listed_words};
pub use part::{Call, Part, RawReply, Returned, ToolResult};
pub use passage::{Passage, Searchable};
pub use profile::{Kind, ToolProfile, can_name_a_tool, reportable_name};
pub use prose::Prose;
pub use rebuilt::{AnsweredMessage, RebuiltMessage, Succeeds};
pub use reply::Reply;
pub use sample::Sample;
pub use terminal::Screen;
pub use words::Words;
pub use written::Markup;

/// Every note, notice and halt message begins with this.
pub const MARKER: &str = "[loopfuse]";

/// A step's place in its conversation, counted from 1.
pub type StepNumber = u32;
