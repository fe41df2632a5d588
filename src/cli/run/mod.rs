//! `loopfuse run`: one command behind a private proxy.

mod cap;
mod child;
mod claude;
mod codex;
mod dotenv;
mod environment;
mod explain;
mod family;
mod gemini;
mod launch;
mod summary;
mod terminal;
mod wrapper;

use std::ffi::OsString;
use std::io::{self, IsTerminal as _};
use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use self::cap::{RaiseArgs, raise};
use self::family::Family;
use self::launch::{CAP_WOULD_NOT_HOLD, FOR_BACKGROUND, Launch};
use self::summary::Summary;
use self::terminal::Terminal;
use super::options::Options;
use super::{Failure, service, tell};
use crate::config::{Config, LogLevel};
use crate::policy::Mode;
use crate::proxy::Shared;
use crate::store::random_secret;
use crate::telemetry;

/// The exit status after a halt, since most agents exit 0 after one.
const HALTED: u8 = 3;

/// How long requests that outlive the command may go on.
const DRAIN: Duration = Duration::from_secs(1);

const MORE: &str = "\
The command is pointed at the proxy through OPENAI_BASE_URL, OPENAI_API_BASE, ANTHROPIC_BASE_URL, \
GOOGLE_GEMINI_BASE_URL and OLLAMA_HOST, and Claude Code and Codex also through their own settings. Without --upstream, a base URL that is already set, \
in the environment or in ./.env, becomes that API's upstream, and so does AZURE_OPENAI_ENDPOINT.

All that the command starts is one session, with one budget.

Exit status: 3 after a halt or at the cap, else the command's own.

Examples:
  loopfuse run -- claude -p 'make the tests pass'
  loopfuse run -- codex exec 'make the tests pass'
  loopfuse run --max-cost 5 -- sh -c 'while true; do claude -p \"$(cat PROMPT.md)\"; done'
  loopfuse run --upstream http://127.0.0.1:11434 -- python agent.py";

#[derive(clap::Args)]
#[command(after_help = MORE)]
pub struct RunArgs {
    #[command(flatten)]
    options: Options,
    /// Halt when all the model calls together have cost this many US dollars, and end a command that is not interactive
    #[arg(long, value_name = "DOLLARS", value_parser = dollars)]
    max_cost: Option<f64>,
    /// End the command, and all that it has started, at the first halt
    #[arg(long)]
    stop_on_halt: bool,
    /// Print the verdict on each step as it happens
    #[arg(long)]
    explain: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim_start_matches('$').parse::<f64>().ok();
    amount
        .filter(|amount| amount.is_finite() && *amount > 0.0)
        .ok_or("expected an amount above zero, such as 5 or 0.25")
}

pub fn run(args: RunArgs) -> Result<ExitCode, Failure> {
    let mut source = args.options.into_source();
    source.flags.max_cost = args.max_cost.map(|cost| cost.to_string());
    let mut launch = Launch::new(args.command, source.flags.upstream.is_none())?;
    source.inherited = launch.routes();
    let mut snapshot = source.load()?;
    launch.follow(&snapshot);
    let needs_halts = args.max_cost.is_some() || args.stop_on_halt;
    if needs_halts && snapshot.default_policy().settings.mode == Mode::Observe {
        return Err(Failure::Usage(
            "observe mode halts nothing, so --max-cost and --stop-on-halt need --mode enforce".into(),
        ));
    }
    // An agent's screen hides what is said before it, so the summary says this again.
    let mut unprotected = if launch.is_an_agent() { launch.unprotected() } else { Vec::new() };
    if let (Some(why), Some(_)) = (unprotected.first(), args.max_cost) {
        return Err(Failure::Usage(format!("{CAP_WOULD_NOT_HOLD} {why}")));
    }
    snapshot.settings.store.shares_owners = !snapshot.default_policy().calendars.is_empty();
    make_private(&mut snapshot.settings, io::stderr().is_terminal());
    for line in launch.opening_lines(&snapshot.settings) {
        tell(&line);
    }
    if needs_halts {
        for policy in snapshot.policies.observing() {
            tell(&format!("the policy `{}` is in observe mode, so its calls will not end the run", policy.name));
        }
    }
    let log =
        telemetry::start_log(&snapshot.settings.log).map_err(|error| Failure::Io("cannot start the log", error))?;

    service::block_on(async {
        let (listener, address) = service::bind(snapshot.settings.listen, "another run")?;
        let server = service::start(snapshot, listener).await?;
        let shared = Arc::clone(&server.shared);
        let Shared { engine, config, run_halts: halts, .. } = &*shared;
        if args.explain {
            engine.on_verdict.get_or_init(|| |call, verdict| tell(&explain::line(call, verdict)));
        }
        let origin = format!("http://{address}");

        let (mut command, mut files) = launch.command(&origin, args.max_cost.is_some())?;
        let terminal = Terminal::find();
        if terminal.is_some()
            && cap::cap_of(&config.load()).is_some()
            && let Err(error) = cap::take_raises(&mut command, &mut files, source, &shared)
        {
            tell(&format!("the cap cannot be raised during this run: {error}"));
        }
        let id = random_secret().map_err(|error| Failure::Io("cannot make the run's id", error))?;
        let (mut family, began) = (Family::of(&mut command, &id), Instant::now());
        if args.stop_on_halt {
            halts.stop_on_halt();
        }
        let over = cap::until_over(halts, terminal.is_some());
        let status = child::supervise(command, &mut family, terminal.as_ref(), over).await?;
        if family.has_living(claude::PROGRAM) {
            unprotected.push(format!("Claude Code goes on in the background, and has lost its proxy: stop those sessions in `claude agents`. {FOR_BACKGROUND}"));
        }

        server.drain(DRAIN).await;
        drop(log);
        let summary = Summary::new(engine, &config.load(), halts.given(), unprotected, began.elapsed());
        for line in summary.lines() {
            tell(&line);
        }
        let is_halted = summary.halts.is_any || summary.used_up_cap.is_some();
        Ok(ExitCode::from(if is_halted { HALTED } else { status }))
    })
}

/// Cuts every tie to a server that uses the same config file: its port, certificate, orders and
/// incidents. What is left serves one session, which still counts towards its owner's budget.
fn make_private(settings: &mut Config, on_terminal: bool) {
    settings.listen = (Ipv4Addr::LOCALHOST, 0).into();
    settings.server.tls = None;
    settings.server.workers = settings.server.workers.max(1);
    settings.clients.is_one_run = true;
    if !settings.store.shares_owners {
        settings.store.url = None;
    }
    settings.store.is_private = true;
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
