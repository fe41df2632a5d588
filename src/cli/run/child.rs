//! Runs the command as if nothing stood between it and the shell: same terminal, same signals, same status.

use std::ffi::c_int;
use std::io;
use std::os::unix::process::ExitStatusExt as _;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::family::Family;
use super::terminal::{self, Terminal};
use crate::cli::{Failure, service};

const PASSED_ON: [c_int; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];

/// How long a command whose run is over may take to show its halt and exit by itself. It reaches no model meanwhile.
const GRACE: Duration = Duration::from_secs(1);

/// Runs `command` to its end, or ends its `family` once the run is `over`. Returns its status as a shell would give it.
pub async fn supervise(
    command: Command,
    family: &mut Family,
    terminal: Option<&Terminal>,
    over: impl Future<Output = ()>,
) -> Result<u8, Failure> {
    let mut signals = signals_to_pass_on().map_err(|error| Failure::Io("cannot catch signals", error))?;
    let program = command.get_program().to_string_lossy().into_owned();
    let mut child =
        tokio::process::Command::from(command).spawn().map_err(|cause| Failure::Spawn { program, cause })?;
    // Only now, so that the command keeps the limit that it would have had alone.
    service::raise_open_file_limit();
    let mut over = std::pin::pin!(over);
    loop {
        tokio::select! {
            // A command that has exited after its halt may have left children behind.
            biased;
            () = &mut over => {
                _ = timeout(GRACE, child.wait()).await;
                family.end().await;
                // In case the system does not list its processes.
                _ = child.start_kill();
                terminal.inspect(|terminal| terminal.restore());
                break;
            }
            _ = child.wait() => break,
            Some(signal) = signals.recv() => {
                if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
                    // This fails only if the command has just ended, which the next turn sees.
                    kill_process(pid, signal).ok();
                }
            }
        }
    }
    child.wait().await.map(shell_status).map_err(|error| Failure::Io("cannot wait for the command", error))
}

/// Catches signals, so that the proxy outlives the command, and yields those that the command has not had too.
fn signals_to_pass_on() -> io::Result<mpsc::Receiver<Signal>> {
    let ignored = ignored_signals();
    let mut caught =
        SignalsInfo::<WithOrigin>::new(PASSED_ON.iter().filter(|number| ignored >> (*number - 1) & 1 == 0))?;
    let (sender, receiver) = mpsc::channel(PASSED_ON.len());
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        for origin in caught.forever() {
            // The terminal sends Ctrl-C to the whole group, and agents take a second one to mean "quit now".
            // Only Linux tells it from a signal that a process has sent.
            let may_be_typed = origin.process.is_none() || (!cfg!(target_os = "linux") && terminal::is_in_foreground());
            let from_keyboard = may_be_typed && matches!(origin.signal, SIGINT | SIGQUIT);
            if let Some(signal) = Signal::from_named_raw(origin.signal).filter(|_| !from_keyboard) {
                sender.try_send(signal).ok();
            }
        }
    })?;
    Ok(receiver)
}

/// The mask of signals that were ignored at start-up, as under `nohup`, where the system tells. Catching one would
/// stop the command from inheriting that.
fn ignored_signals() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|hex| u64::from_str_radix(hex.trim(), 16).ok()).unwrap_or(0)
}

fn shell_status(status: ExitStatus) -> u8 {
    let code = status.code().or_else(|| Some(128 + status.signal()?));
    code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1)
}
