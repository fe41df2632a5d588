//! `loopfuse serve`: the proxy and its admin port, until a signal stops them.

use std::io::{self, Write as _};
use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use serde_json::json;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::options::Options;
use super::reload::Reloader;
use super::{Failure, print, service};
use crate::admin::{self, AdminPort, AdminSecret};
use crate::config::{LogFormat, Snapshot, Source};
use crate::telemetry::{self, Timestamp};

const MORE: &str = "\
Settings come from the defaults, then the file, then LOOPFUSE_SECTION__KEY variables, then these flags. \
`loopfuse config show` prints them all. The file is read again on SIGHUP and when it changes. \
SIGTERM lets open requests finish; a second signal exits at once.

Examples:
  loopfuse serve --upstream http://127.0.0.1:11434    in front of a local model server
  loopfuse serve --mode observe                       see what it would do, and change nothing";

#[derive(clap::Args)]
#[command(after_help = MORE)]
pub struct ServeArgs {
    /// Accept agents' requests here [default: 127.0.0.1:8484]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    /// Serve metrics, health, the API and the status page here [default: 127.0.0.1:9484]
    #[arg(long, value_name = "ADDRESS")]
    admin_listen: Option<String>,
    #[command(flatten)]
    options: Options,
}

pub fn serve(args: ServeArgs) -> Result<ExitCode, Failure> {
    let mut source = args.options.into_source();
    source.flags.listen = args.listen;
    source.flags.admin_listen = args.admin_listen;
    let content = source.content()?;
    let snapshot = source.load_content(&content)?;
    let _log =
        telemetry::start_log(&snapshot.settings.log).map_err(|error| Failure::Io("cannot start the log", error))?;
    service::raise_open_file_limit();
    let format = snapshot.settings.log.format;
    match service::block_on(until_stopped(source, content, snapshot)) {
        Err(failure) if format == LogFormat::Json => {
            writeln!(io::stderr(), "{}", json_line("ERROR", &failure.to_string())).ok();
            Ok(failure.status())
        }
        outcome => outcome,
    }
}

/// A line in the form of the JSON log, for what is said whatever the log's level.
fn json_line(level: &str, message: &str) -> String {
    json!({"timestamp": Timestamp::now(), "level": level, "message": message}).to_string()
}

async fn until_stopped(source: Source, content: Vec<u8>, snapshot: Snapshot) -> Result<ExitCode, Failure> {
    // Signals are caught before the addresses are printed, since a supervisor may send one right after.
    let (mut stops, hangups) = catch_signals().map_err(|error| Failure::Io("cannot catch signals", error))?;
    let settings = snapshot.settings.clone();
    let (listener, address) = service::bind(settings.listen, "--listen")?;
    let (admin_listener, admin_address) = service::bind(settings.admin.listen, "--admin-listen")?;
    let admin_listener = tokio::net::TcpListener::from_std(admin_listener).map_err(Failure::start)?;
    let secret = AdminSecret::resolve(&settings).map_err(Failure::start)?;
    let greeting = greeting(&snapshot, address, admin_address, &secret.place);

    let server = service::start(snapshot, listener).await?;
    let shared = Arc::clone(&server.shared);
    let page = settings.admin.page_url(admin_address);
    shared.metrics.page_info.with_label_values(&[page.as_deref().unwrap_or_default()]).set(1);
    if let Some(url) = &page {
        shared.store.webhooks.link_to(url);
    }
    let port = Arc::new(AdminPort { shared: Arc::clone(&shared), ready: true.into(), started: Instant::now(), secret });
    tokio::spawn(admin::serve(admin_listener, Arc::clone(&port)));
    let (config, metrics) = (Arc::clone(&shared.config), Arc::clone(&shared.metrics));
    tokio::spawn(Reloader::new(source, content, config, metrics, server.certificates.clone()).watch(hangups));
    print(&greeting)?;

    stops.next().await;
    port.ready.store(false, Ordering::Release);
    let deadline = shared.config.load().settings.server.drain;
    tracing::info!(deadline = %humantime::format_duration(deadline), "stopping once open requests have finished");
    tokio::select! {
        () = server.drain(deadline) => Ok(ExitCode::SUCCESS),
        () = stops.next() => {
            tracing::warn!("stopping at once, on a second signal");
            Ok(ExitCode::FAILURE)
        }
    }
}

/// SIGTERM and SIGINT.
struct StopSignals(Signal, Signal);

impl StopSignals {
    async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}

fn catch_signals() -> io::Result<(StopSignals, Signal)> {
    Ok((StopSignals(signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?), signal(SignalKind::hangup())?))
}

/// The start-up lines: the addresses, then the `export` lines to copy.
fn greeting(snapshot: &Snapshot, address: SocketAddr, admin_address: SocketAddr, secret: &str) -> String {
    let settings = &snapshot.settings;
    let scheme = if settings.server.tls.is_some() { "https" } else { "http" };
    let reachable = if address.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, address.port()).into() } else { address };
    let upstream = service::destination(settings);
    let mode = snapshot.default_policy().settings.mode.as_str();
    if settings.log.format == LogFormat::Json {
        // A space follows each address, for programs that look for it as in the text form.
        let lines = [
            format!("loopfuse is listening on {scheme}://{address} in {mode} mode"),
            format!("admin port on http://{admin_address} for metrics, the API and the status page"),
            secret.to_owned(),
            format!("upstream: {upstream}"),
        ];
        return lines.map(|line| json_line("INFO", &line)).join("\n");
    }
    format!(
        "loopfuse is listening on {scheme}://{address}\n\
         admin port on http://{admin_address}\n\
         {secret}\n\
         mode: {mode}\n\
         upstream: {upstream}\n\
         \n\
         Point an agent at it:\n  \
         export OPENAI_BASE_URL={scheme}://{reachable}/v1\n  \
         export ANTHROPIC_BASE_URL={scheme}://{reachable}\n  \
         export GOOGLE_GEMINI_BASE_URL={scheme}://{reachable}"
    )
}
