//! The command line: parses arguments and wires the parts together.

mod config;
mod failure;
mod hook;
mod jsonc;
mod options;
mod reload;
mod replay;
mod run;
mod scan;
mod serve;
mod service;
mod status;

use std::io::{self, Write as _};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::failure::Failure;

const GETTING_STARTED: &str = "\
Getting started:
  See the loops and the spend in your past sessions:
    loopfuse scan

  Protect one run of an agent:
    loopfuse run -- python agent.py

  Protect every session of Claude Code, Codex or Gemini CLI, with no proxy:
    loopfuse hook install claude-code

  Or start a proxy and point any number of agents at it:
    loopfuse serve
    export OPENAI_BASE_URL=http://127.0.0.1:8484/v1
    export ANTHROPIC_BASE_URL=http://127.0.0.1:8484
    export GOOGLE_GEMINI_BASE_URL=http://127.0.0.1:8484

No config file is needed, and agents keep using their own API keys.
`loopfuse COMMAND --help` says more about each command.";

/// Stops AI agents' loops and caps their cost, as a transparent proxy or through an agent's hooks.
#[derive(Parser)]
#[command(name = "loopfuse", version, after_help = GETTING_STARTED, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start the proxy and its admin port
    Serve(serve::ServeArgs),
    /// Run one command behind a private proxy
    Run(run::RunArgs),
    /// Raise the cap that has halted a run, from inside its agent
    Raise(run::RaiseArgs),
    /// Protect an agent through its own hooks, with no proxy
    Hook(hook::HookArgs),
    /// Show the spend and its limits in one line
    Status(status::StatusArgs),
    /// Find loops and spend in the logs that agents have kept
    Scan(scan::ScanArgs),
    /// Show what would have happened to recorded conversations
    Replay(replay::ReplayArgs),
    /// Check, show or describe the configuration
    #[command(subcommand)]
    Config(config::ConfigCommand),
}

/// Runs the command that the process's arguments name, and returns its exit status.
#[must_use]
pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && hook::is_started_by_agent() => {
            return hook::fail_open(error.to_string().lines().next().unwrap_or_default());
        }
        Err(error) => error.exit(),
    };
    let outcome = match cli.command {
        Command::Hook(args) => hook::hook(args),
        Command::Serve(args) => serve::serve(args),
        Command::Run(args) => run::run(args),
        Command::Raise(args) => run::raise(&args),
        Command::Status(args) => status::status(args),
        Command::Scan(args) => scan::scan(args),
        Command::Replay(args) => replay::replay(args),
        Command::Config(command) => config::config(command),
    };
    outcome.unwrap_or_else(|failure| {
        tell(&failure.to_string());
        failure.status()
    })
}

fn print(text: &str) -> Result<(), Failure> {
    check_output(writeln!(io::stdout(), "{text}"))
}

/// A reader that has left, as `head` does, is no failure.
fn check_output(written: io::Result<()>) -> Result<(), Failure> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::Io("cannot write the output", error)),
        _ => Ok(()),
    }
}

/// Writes a line for the user to standard error, if that is still open.
fn tell(text: &str) {
    writeln!(io::stderr(), "loopfuse: {text}").ok();
}

/// `text` as one word of a shell script.
fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory as _;

    #[test]
    fn the_arguments_are_consistent() {
        super::Cli::command().debug_assert();
    }
}
