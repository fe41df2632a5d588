//! One exchange in named phases: admit, read, judge, forward, watch, record.

mod allowance;
mod ask;
mod attempt;
mod body;
mod case;
mod coding;
mod delivery;
mod exchange;
mod failure;
mod flow;
mod forward;
mod guard;
mod headers;
mod history;
mod identity;
mod idle;
mod judge;
mod keep;
mod late;
mod link;
mod pace;
mod read;
mod record;
mod relay;
mod request_body;
mod respond;
mod server;
mod socket;
mod steer;
mod tunnel;
mod unread;
mod watch;
mod watchdog;
mod worker;

pub use server::Server;
pub use worker::Context;
