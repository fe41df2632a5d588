//! The model APIs: bytes into steps, notes into bytes, and the replies that the proxy writes itself.

mod anthropic;
mod api;
mod bill;
mod chat;
mod content;
mod dialect;
mod dollars;
mod edit;
mod envelope;
mod fields;
mod gemini;
mod glimpse;
mod hooks;
pub mod json;
mod logs;
mod ollama;
pub mod one_question;
mod recorded;
mod reply;
mod request;
mod responses;
#[cfg(test)]
mod samples;
mod splice;
mod stream;
mod synthetic;
mod target;
mod transcript;
mod usage_finder;

pub use api::Api;
pub use bill::{Bill, Usage};
pub use dollars::Dollars;
pub use edit::refuses_thinking;
pub use envelope::{Chain, Demands, Envelope, Keeps, ReplyForm};
pub use glimpse::{Glimpse, Model};
pub use hooks::{Agent, Happening, HookAnswer, HookEvent};
pub use logs::{LogReader, Logged, billed_in, log_reader};
pub use recorded::{ItemTime, NotRecorded, Recorded, RecordedHalt};
pub use reply::{hides_stop_sequence, question, read_reply, revise_reply};
pub use request::{Head, Item, Request, Unreadable};
pub use splice::{Edit, splice};
pub use stream::{BodyShape, Framer, Framing, KeepAlive, StreamReader};
pub use synthetic::{Fault, Stamp};
pub use target::{fetched_response, is_foreign_call, is_upload, target_with_model};
pub use transcript::{Finish, ModelReply, PendingWork, StreamPosition, Transcript};
pub use usage_finder::UsageFinder;
