//! `loopfuse run`: one command behind a private proxy.

mod child;
mod claude;
mod codex;
mod dotenv;
mod environment;
mod gemini;
mod launch;
mod summary;
mod wrapper;

use std::ffi::OsString;
use std::io::{self, IsTerminal as _};
use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use self::launch::Launch;
use super::options::Options;
use super::service::{self, Service};
use super::{Failure, tell};
use crate::config::{Config, LogLevel};
use crate::store::IncidentFilter;
use crate::telemetry;

/// The exit status after a halt, since most agents exit 0 after one.
const HALTED: u8 = 3;

/// How long requests that outlive the command may go on.
const DRAIN: Duration = Duration::from_secs(1);

const MORE: &str = "\
The command is pointed at the proxy through OPENAI_BASE_URL, OPENAI_API_BASE, ANTHROPIC_BASE_URL, \
GOOGLE_GEMINI_BASE_URL and OLLAMA_HOST, and Claude Code and Codex also through their own settings. Without --upstream, a base URL that is already set, \
in the environment or in ./.env, becomes that API's upstream, and so does AZURE_OPENAI_ENDPOINT.

Exit status: 3 if a loop was halted, else the command's own.

Examples:
  loopfuse run -- claude -p 'make the tests pass'
  loopfuse run -- codex exec 'make the tests pass'
  loopfuse run --upstream http://127.0.0.1:11434 -- python agent.py";

#[derive(clap::Args)]
#[command(after_help = MORE)]
pub struct Args {
    #[command(flatten)]
    options: Options,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let mut source = args.options.into_source();
    let launch = Launch::new(args.command, source.flags.upstream.is_none())?;
    source.inherited = launch.routes();
    let mut snapshot = source.load()?;
    make_private(&mut snapshot.settings, io::stderr().is_terminal());
    for line in launch.opening_lines(&snapshot.settings) {
        tell(&line);
    }
    let log =
        telemetry::start_log(&snapshot.settings.log).map_err(|error| Failure::Io("cannot start the log", error))?;

    service::block_on(async {
        let (listener, address) = service::bind(snapshot.settings.listen, "another run")?;
        let service = Service::start(snapshot, listener).await?;
        let origin = format!("http://{address}");

        let (command, _files) = launch.command(&origin)?;
        let status = child::supervise(command).await?;

        let (metrics, store) = (Arc::clone(&service.metrics), Arc::clone(&service.store));
        service.stop(DRAIN).await;
        drop(log);
        let totals = metrics.totals();
        for line in summary::lines(&totals, &store.incidents(&IncidentFilter::default(), summary::DESCRIBED)) {
            tell(&line);
        }
        Ok(ExitCode::from(if totals.halts + totals.halted_requests > 0 { HALTED } else { status }))
    })
}

/// Cuts every tie to a server that uses the same config file: its port, certificate and state.
fn make_private(settings: &mut Config, on_terminal: bool) {
    settings.listen = (Ipv4Addr::LOCALHOST, 0).into();
    settings.server.tls = None;
    settings.server.workers = settings.server.workers.max(1);
    settings.store.url = None;
    settings.store.ephemeral = true;
    settings.checkpoints.enabled = false;
    // A log line would land in the middle of a full-screen program's display.
    if on_terminal {
        settings.log.level = LogLevel::Off;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Snapshot;

    fn private(on_terminal: bool) -> Config {
        let server = "listen = '0.0.0.0:1'\nstore = { dir = 'state', url = 'redis://h' }";
        let mut settings = Snapshot::from_toml(server).unwrap().settings;
        make_private(&mut settings, on_terminal);
        settings
    }

    #[test]
    fn a_servers_config_gives_a_run_neither_its_port_nor_its_state() {
        let settings = private(false);
        assert_eq!(settings.listen.to_string(), "127.0.0.1:0");
        assert_eq!((settings.store.state_dir(), settings.store.url), (None, None));
    }

    #[test]
    fn nothing_is_logged_to_a_terminal() {
        assert_eq!([true, false].map(|terminal| private(terminal).log.level), [LogLevel::Off, LogLevel::Info]);
    }
}
