//! The last phases: a reply is watched, given to the client and recorded.

mod attempt;
mod body;
mod head;
mod meter;
mod own;
mod record;
mod relay;
mod steer;
mod tunnel;

pub use head::answer;
pub use own::{failure, refuse};
pub use relay::relay_unread;
pub use tunnel::{is_upgrade, tunnel};
