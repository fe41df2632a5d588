//! The first phases: a request is read, then put to the engine.

mod body;
mod identity;
mod judge;
mod judged;
pub mod keep;
mod read;
mod review;
mod turn;
pub mod unread;

pub use body::RequestBody;
pub use judge::{Judging, judge};
pub use judged::{JudgedRequest, record_halt};
pub use read::{Read, Unread, read};
