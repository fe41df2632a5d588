//! `loopfuse hook`: protection through an agent's own hooks, with no proxy and no process that stays.

mod event;
mod install;
mod transcript;

use std::io::{self, IsTerminal as _};
use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

pub use self::event::PROXIED_VARIABLE;
use super::{Failure, print};
use crate::conversation::MARKER;
use crate::policy::contain;
use crate::wire::Agent;

const MORE: &str = "\
`install` is the whole set-up. The agent then starts `loopfuse hook --agent AGENT` at each step, with an event on \
standard input. That exits 0 even if it fails, so that the agent goes on.

Example:
  loopfuse hook install claude-code";

#[derive(clap::Args)]
#[command(after_help = MORE, subcommand_negates_reqs = true, arg_required_else_help = true)]
pub struct HookArgs {
    #[command(subcommand)]
    command: Option<HookCommand>,
    /// Answer one event of this agent
    #[arg(long, required = true)]
    agent: Option<Agent>,
    /// Read settings from this TOML or YAML file [env: LOOPFUSE_CONFIG] [default: ~/.config/loopfuse/config.toml]
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum HookCommand {
    /// Add the hook to an agent's user settings
    Install { agent: Agent },
    /// Take the hook out of them
    Uninstall { agent: Agent },
}

pub fn hook(HookArgs { command, agent, config }: HookArgs) -> Result<ExitCode, Failure> {
    match (command, agent) {
        (Some(HookCommand::Install { agent }), _) => print(&install::install(agent, config)?)?,
        (Some(HookCommand::Uninstall { agent }), _) => print(&install::uninstall(agent)?)?,
        (None, Some(agent)) => {
            // The usual message may quote the text that was being read.
            std::panic::set_hook(Box::new(|_| {}));
            let outcome = contain(|| event::serve(agent, config));
            match outcome.unwrap_or_else(|| Err(Failure::Usage("a bug in loopfuse caused a panic".into()))) {
                Ok(answer) if answer.is_empty() => {}
                Ok(answer) => _ = print(&answer),
                Err(failure) => return Ok(fail_open(&failure.to_string())),
            }
        }
        (None, None) => return Err(Failure::Usage("name an agent with --agent".into())),
    }
    Ok(ExitCode::SUCCESS)
}

/// Whether an agent has started this process as its hook. It would take the status of a wrong flag for a denial.
pub fn is_started_by_agent() -> bool {
    let mut arguments = std::env::args_os().skip(1);
    let is_hook = arguments.next().is_some_and(|first| first == "hook");
    is_hook
        && arguments.next().is_some_and(|second| second.as_encoded_bytes().starts_with(b"-"))
        && !io::stdin().is_terminal()
}

/// Tells the user why the hook did nothing, in a form that every agent shows, and lets the agent go on.
pub fn fail_open(why: &str) -> ExitCode {
    _ = print(&json!({"systemMessage": format!("{MARKER} This step was not protected: {why}")}).to_string());
    ExitCode::SUCCESS
}
