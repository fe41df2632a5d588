//! Loading, routing and policy selection, from text to answers.

mod loading;
mod policies;
mod routes;
mod secrets;
mod shipped;

use super::Snapshot;

fn load(toml: &str) -> Snapshot {
    Snapshot::from_toml(toml).unwrap()
}

/// The error for `toml`, after the file's name.
fn refusal(toml: &str) -> String {
    Snapshot::from_toml(toml).unwrap_err().to_string().strip_prefix("test.toml: ").unwrap().to_owned()
}
