//! The log on standard error, readable or as JSON. A thread of its own writes it, so that no request waits for that.

use std::io::{self, IsTerminal as _, Write};
use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use prometheus::IntCounter;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt as _;
use tracing_subscriber::util::SubscriberInitExt as _;
use tracing_subscriber::{Layer as _, fmt};

use crate::config::{Log, LogFormat, LogLevel};

/// The lines that may wait for a slow reader. Further ones are dropped.
const QUEUED_LINES: usize = 4096;
/// How long the end of the process waits for them.
const FLUSH_DEADLINE: Duration = Duration::from_secs(1);

/// The log belongs to the process and starts before its metrics do, so this counter does too.
#[expect(clippy::expect_used, reason = "only a malformed name can fail, and the name is a constant")]
pub(super) static DROPPED_LINES: LazyLock<IntCounter> = LazyLock::new(|| {
    IntCounter::new("log_lines_dropped_total", "Log lines that standard error did not take.")
        .expect("the name is valid")
});

/// Takes whole lines, and never waits. `None` ends the writer.
#[derive(Clone)]
struct Queue(SyncSender<Option<Vec<u8>>>);

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.0.try_send(Some(line.to_vec())).is_err() {
            DROPPED_LINES.inc();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Ends the log when it is dropped, and gives the lines that are still queued a moment to be written.
#[must_use]
pub struct RunningLog {
    queue: Queue,
    /// Disconnects when the writer has ended.
    ended: Receiver<()>,
}

impl Drop for RunningLog {
    fn drop(&mut self) {
        let _ = self.queue.0.try_send(None);
        let _ = self.ended.recv_timeout(FLUSH_DEADLINE);
    }
}

fn start_writer() -> io::Result<RunningLog> {
    let ((queue, lines), (running, ended)) = (mpsc::sync_channel::<Option<Vec<u8>>>(QUEUED_LINES), mpsc::channel());
    std::thread::Builder::new().name("log".into()).spawn(move || {
        let _running = running;
        while let Ok(Some(line)) = lines.recv() {
            if io::stderr().write_all(&line).is_err() {
                DROPPED_LINES.inc();
            }
        }
    })?;
    Ok(RunningLog { queue: Queue(queue), ended })
}

/// Starts the process's log.
pub fn start_log(settings: &Log) -> io::Result<RunningLog> {
    let log = start_writer()?;
    let queue = log.queue.clone();
    let level = match settings.level {
        LogLevel::Off => LevelFilter::OFF,
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Trace => LevelFilter::TRACE,
    };
    // Libraries are left out at every level, since their events may hold URLs and headers.
    let own_events = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    // The library would report its own errors on standard error, and wait there.
    let lines = fmt::layer().with_writer(move || queue.clone()).with_target(false).log_internal_errors(false);
    let lines = match settings.format {
        LogFormat::Text => {
            let plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
            lines.with_ansi(io::stderr().is_terminal() && !plain).boxed()
        }
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(own_events).try_init().ok();
    // The default hook prints a panic's message, which may quote the text that was being read.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(at = panic.location().map(tracing::field::display), "a bug in loopfuse caused a panic");
    }));
    Ok(log)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    const IS_CHILD: &str = "LOG_TEST_CHILD";

    /// The hook is the whole process's, so the test runs itself again in another one.
    #[test]
    fn panic_is_logged_by_its_place_and_not_its_message() {
        if std::env::var_os(IS_CHILD).is_some() {
            let _log = start_log(&Log::default()).unwrap();
            assert_eq!(crate::policy::contain(|| &std::hint::black_box("privé")[..5]), None);
            return;
        }
        let name = std::thread::current().name().unwrap().to_owned();
        let mut child = Command::new(std::env::current_exe().unwrap());
        let output = child.args(["--exact", &name, "--nocapture"]).env(IS_CHILD, "1").output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && log.contains("caused a panic at=src/telemetry/log.rs:"), "{log}");
        assert!(!log.contains("priv"), "{log}");
    }
}
