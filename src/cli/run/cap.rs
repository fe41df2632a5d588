//! What becomes of a run at its cap. It ends, unless a user is at the agent's screen and can raise the cap from there.

use std::io::{self, Read as _, Write as _};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::UnixListener;
use tokio::time::{sleep, timeout};

use super::terminal;
use super::wrapper::Scratch;
use crate::cli::{Failure, print};
use crate::config::{Snapshot, Source};
use crate::detect::{BudgetScope, Cause};
use crate::policy::Mode;
use crate::proxy::{RunHalts, Shared};
use crate::wire::Dollars;

/// Names the socket at which the run takes a new cap.
const SOCKET_VARIABLE: &str = "LOOPFUSE_RUN_SOCKET";
/// How an answer begins if the cap was raised.
const RAISED: &str = "The cap is now";
const MAX_AMOUNT_BYTES: u64 = 400;
const PATIENCE: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// Waits for a halt that ends the run. The cap spares a screen until that has closed, as one in a script does.
pub async fn until_over(halts: &RunHalts, is_on_terminal: bool) {
    let (mut changes, mut has_closed) = (halts.changes(), !is_on_terminal);
    changes.mark_changed();
    loop {
        let is_capped = || halts.given().of_run.is_some();
        tokio::select! {
            _ = changes.changed() => {
                if halts.has_stopped() || (is_capped() && (has_closed || !terminal::has_screen())) {
                    return;
                }
                has_closed = !is_on_terminal;
            }
            () = sleep(LOOK_EVERY), if is_capped() => has_closed |= !terminal::has_screen(),
        }
    }
}

/// Lets `loopfuse raise` reach this run from within `command`.
pub fn take_raises(command: &mut Command, files: &mut Scratch, source: Source, shared: &Arc<Shared>) -> io::Result<()> {
    let path = files.folder()?.join("raise");
    let listener = UnixListener::bind(&path)?;
    command.env(SOCKET_VARIABLE, path);
    let shared = Arc::clone(shared);
    shared.run_halts.offer_raise_if(terminal::has_screen);
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut amount = String::new();
            _ = timeout(PATIENCE, (&mut stream).take(MAX_AMOUNT_BYTES).read_to_string(&mut amount)).await;
            let answer = set_cap(&amount, source.clone(), &shared).unwrap_or_else(|why| why);
            _ = stream.write_all(answer.as_bytes()).await;
        }
    });
    Ok(())
}

fn set_cap(
    amount: &str,
    mut source: Source,
    Shared { config, run_halts: halts, .. }: &Shared,
) -> Result<String, String> {
    let (cap, current) = (Dollars::from(super::dollars(amount)?), config.load_full());
    // No model is asked while the run is halted, so none can give this order for itself.
    if halts.given().of_run.is_none_or(|halt| halt.cause != Cause::Budget(BudgetScope::Session)) {
        return Err("a run's own cap can be raised only once that has halted it".to_owned());
    }
    if let Some(former) = cap_of(&current).filter(|former| *former >= cap) {
        return Err(format!("the cap is {former} already; name a higher total"));
    }
    source.flags.max_cost = Some(amount.to_owned());
    let mut next = source.load().map_err(|error| error.to_string())?;
    (next.generation, next.settings) = (current.generation + 1, current.settings.clone());
    config.store(Arc::new(next));
    halts.cap_was_raised();
    Ok(format!("{RAISED} {cap}. Send a message to go on."))
}

/// The run's cap in dollars. In observe mode it has none.
pub fn cap_of(snapshot: &Snapshot) -> Option<Dollars> {
    let settings = &snapshot.default_policy().settings;
    settings.session_budget.cost.filter(|_| settings.mode == Mode::Enforce).map(Dollars::from)
}

#[derive(clap::Args)]
pub struct RaiseArgs {
    /// The new cap for the whole run, in US dollars
    #[arg(value_parser = super::dollars)]
    dollars: f64,
}

/// `loopfuse raise`, as the user types it at the agent's screen.
pub fn raise(RaiseArgs { dollars }: &RaiseArgs) -> Result<ExitCode, Failure> {
    let outside = "type this after `!` in an agent that `loopfuse run --max-cost` has started on a terminal";
    let socket = std::env::var_os(SOCKET_VARIABLE).ok_or(Failure::Usage(outside.into()))?;
    let ask = || {
        let (mut stream, mut answer) = (UnixStream::connect(socket)?, String::new());
        stream.write_all(dollars.to_string().as_bytes())?;
        stream.shutdown(Shutdown::Write)?;
        stream.read_to_string(&mut answer).map(|_| answer)
    };
    match ask().map_err(|error| Failure::Io("cannot reach the run", error))? {
        answer if answer.starts_with(RAISED) => print(&answer).map(|()| ExitCode::SUCCESS),
        refusal => Err(Failure::Usage(refusal)),
    }
}
