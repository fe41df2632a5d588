//! The logs that agents keep of their own runs, rebuilt into the histories that their requests carried.

mod atif;
mod billed;
mod claude_code;
mod codex;
mod gemini_cli;
mod history;
mod mini_swe_agent;
mod opencode;
#[cfg(test)]
mod tests;

pub use self::billed::billed_in;
pub use self::history::{Logged, LoggedReply};
use super::json::Json;

/// Reads one file of one agent's log. It adds each history to `done` once that is complete.
pub trait LogReader {
    /// Takes in the next line or document. Records of unknown kinds are passed over, since agents keep adding them.
    fn read(&mut self, record: Json<'_>, done: &mut Vec<Logged>);

    /// Whether `record` only looks like one of this agent's, and would be misread.
    fn is_foreign(&self, _record: Json<'_>) -> bool {
        false
    }

    /// Takes in the end of the file.
    fn finish(&mut self, _done: &mut Vec<Logged>) {}
}

type Recognise = fn(Json<'_>) -> Option<Box<dyn LogReader>>;

const FORMATS: [Recognise; 6] = [
    claude_code::recognise,
    codex::recognise,
    gemini_cli::recognise,
    opencode::recognise,
    atif::recognise,
    mini_swe_agent::recognise,
];

/// A reader for the file that `record` is from, if it is from a known agent's log.
pub fn log_reader(record: Json<'_>) -> Option<Box<dyn LogReader>> {
    FORMATS.iter().find_map(|recognise| recognise(record))
}
