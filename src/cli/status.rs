//! `loopfuse status`: one line on spend and limits, for a shell or an agent's status line.

use std::io::{self, IsTerminal as _, Read as _};
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use serde_json::Value;

use super::options::ConfigFile;
use super::{Failure, print, service};
use crate::engine::Engine;
use crate::policy::Used;
use crate::store::Store;
use crate::telemetry::{self, Metrics};
use crate::wire::Dollars;

/// A script may leave standard input open, with nothing to come.
const INPUT_WAIT: Duration = Duration::from_millis(200);
const MAX_INPUT_BYTES: u64 = 1 << 20;
const NOTHING: &str = "no total is kept: set owner_budget, or name a session that has the hook";

#[derive(clap::Args)]
pub struct StatusArgs {
    /// The session to show [default: the one that Claude Code names on standard input]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    #[command(flatten)]
    config: ConfigFile,
}

pub fn status(args: StatusArgs) -> Result<ExitCode, Failure> {
    let snapshot = args.config.load()?;
    let told = if args.session.is_some() || io::stdin().is_terminal() { Value::Null } else { status_line_input() };
    let session = args.session.as_deref().or(told["session_id"].as_str());
    let policy = snapshot.default_policy();
    let (settings, metrics, now) = (&policy.settings, Metrics::new(), telemetry::now());
    let parts = service::block_on(async {
        let store = Store::open_briefly(&snapshot.settings, &metrics).await?;
        let engine = Engine::new(&snapshot.settings, store, metrics);
        let of_session = engine
            .store
            .with_records(|loaded| session.map_or(Ok(None), |name| engine.hooked_session_use(name, now, loaded)));
        let of_session =
            of_session.await.map(|used| amount(used, settings.session_budget.cost, settings.session_budget.tokens));
        // Where a proxy serves the session, the hook has no total.
        let by_agent = || told["cost"]["total_cost_usd"].as_f64().map(|cost| Dollars::from(cost).to_string());
        let owner = settings.owner.as_deref();
        let of_owner = engine.store.with_records(|loaded| engine.owner_use(owner, policy, now, loaded)).await;
        let (cost, tokens) = (settings.owner_budget.cost, settings.owner_budget.tokens);
        Ok([
            of_session.or_else(by_agent).map(|amount| format!("{amount} this session")),
            of_owner.map(|it| format!("{} {}", amount(it.used, cost, tokens), it.term.period.present())),
            engine.store.stops().borrow().covers(Some(&policy.name)).then(|| "emergency stop".to_owned()),
        ])
    })?;
    let line = parts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    print(if line.is_empty() { NOTHING } else { &line }).map(|()| ExitCode::SUCCESS)
}

/// What was `used`, in the terms of its limit. Where no model had a price, that is in tokens.
fn amount(used: Used, cost_limit: Option<f64>, token_limit: Option<u64>) -> String {
    match (cost_limit, token_limit) {
        (Some(limit), _) if used.penalty > Dollars::ZERO => {
            format!("{} (and {} for models with no price) of {}", used.cost, used.penalty, Dollars::from(limit))
        }
        (Some(limit), _) => format!("{} of {}", used.cost, Dollars::from(limit)),
        (None, Some(limit)) => format!("{} of {limit} tokens", used.tokens),
        (None, None) if used.cost == Dollars::ZERO && used.tokens > 0 => format!("{} tokens", used.tokens),
        (None, None) => used.cost.to_string(),
    }
}

/// What Claude Code tells the command behind its status line, or `null`.
fn status_line_input() -> Value {
    let (sender, input) = mpsc::channel();
    _ = std::thread::Builder::new()
        .spawn(move || sender.send(serde_json::from_reader(io::stdin().take(MAX_INPUT_BYTES)).ok()));
    input.recv_timeout(INPUT_WAIT).ok().flatten().unwrap_or_default()
}
