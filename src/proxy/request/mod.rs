//! The first phases: a request is read, then judged.

mod accounts;
mod body;
pub mod growing;
mod history;
mod identity;
mod judge;
mod judged;
pub mod keep;
mod read;
mod review;
mod succession;
pub mod unread;

pub use judge::{Judged, judge};
pub use judged::JudgedRequest;
pub use read::{Unread, read};
