//! The log on standard error, readable or as JSON.

use std::io::{self, IsTerminal as _};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt as _;
use tracing_subscriber::util::SubscriberInitExt as _;
use tracing_subscriber::{Layer as _, fmt};

use crate::config::{Log, LogFormat, LogLevel};

/// Starts the process's log. A second call changes nothing.
pub fn start_log(settings: &Log) {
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
    // Reporting a failed write would panic once the log's reader has gone.
    let lines = fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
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
            start_log(&Log::default());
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
