//! Runs the user's own command at a halt, such as one for a desktop notification.

use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};

use tokio::sync::Semaphore;

use super::Incident;

/// The most commands that run at one time. Further halts start none.
const MAX_RUNNING: usize = 8;

pub struct OnHalt {
    command: Vec<String>,
    turns: Arc<Semaphore>,
    /// Why it first failed to start, for a process that has no log.
    pub failure: OnceLock<String>,
}

impl OnHalt {
    /// With an empty `command` it does nothing.
    pub fn new(command: Vec<String>) -> Self {
        Self { command, turns: Arc::new(Semaphore::new(MAX_RUNNING)), failure: OnceLock::new() }
    }

    /// Starts the command, and does not wait for it. No shell reads the incident's text, which cannot pass for a flag.
    pub fn run(&self, incident: &Incident) {
        let Some((program, arguments)) = self.command.split_first() else { return };
        let Ok(turn) = Arc::clone(&self.turns).try_acquire_owned() else { return };
        let session = incident.session.as_deref().map(|name| format!(" (session {name})")).unwrap_or_default();
        let text = format!("Halted: {}{session}", incident.reason).replace(char::is_control, " ");
        let mut command = Command::new(program);
        // An agent waits until its hook's output is closed.
        command.args(arguments).arg(text).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let started = command.spawn().and_then(|mut child| {
            std::thread::Builder::new().name("on-halt".into()).spawn(move || drop((child.wait(), turn)))
        });
        if let Err(error) = started {
            tracing::warn!(program, %error, "cannot run on_halt");
            self.failure.get_or_init(|| format!("cannot run `{program}`: {error}"));
        }
    }
}
