//! The command line: parses arguments and wires the parts together.

mod config;
mod failure;
mod options;
mod reload;
mod replay;
mod run;
mod scan;
mod serve;
mod service;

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

  Or start a proxy and point any number of agents at it:
    loopfuse serve
    export OPENAI_BASE_URL=http://127.0.0.1:8484/v1
    export ANTHROPIC_BASE_URL=http://127.0.0.1:8484
    export GOOGLE_GEMINI_BASE_URL=http://127.0.0.1:8484

No config file is needed, and agents keep using their own API keys.
`loopfuse COMMAND --help` says more about each command.";

/// A transparent proxy between AI agents and model APIs that detects loops, then warns, steers and halts.
#[derive(Parser)]
#[command(name = "loopfuse", version, after_help = GETTING_STARTED, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start the proxy and its admin port
    Serve(serve::Args),
    /// Run one command behind a private proxy
    Run(run::Args),
    /// Find loops and spend in the logs that agents have kept
    Scan(scan::Args),
    /// Show what would have happened to recorded conversations
    Replay(replay::Args),
    /// Check, show or describe the configuration
    #[command(subcommand)]
    Config(config::Command),
}

/// Runs the command that the process's arguments name, and returns its exit status.
#[must_use]
pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Serve(args) => serve::serve(args),
        Command::Run(args) => run::run(args),
        Command::Scan(args) => scan::scan(args),
        Command::Replay(args) => replay::replay(args),
        Command::Config(command) => config::config(command),
    };
    outcome.unwrap_or_else(|failure| {
        tell(&failure.to_string());
        failure.status()
    })
}

/// Writes a line to standard output. A reader that has left, as `head` does, is no failure.
fn print(text: &str) -> Result<(), Failure> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::Io("cannot write the output", error)),
        _ => Ok(()),
    }
}

/// Writes a line for the user to standard error, if that is still open.
fn tell(text: &str) {
    writeln!(io::stderr(), "loopfuse: {text}").ok();
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory as _;

    #[test]
    fn the_arguments_are_consistent() {
        super::Cli::command().debug_assert();
    }
}
