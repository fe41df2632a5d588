//! The running proxy with its store and metrics, as both `serve` and `run` need it.

use std::net::{SocketAddr, TcpListener};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpSocket;

use super::Failure;
use crate::config::{Config, Snapshot};
use crate::detect::{self, Cause};
use crate::engine::Engine;
use crate::policy::age_warning;
use crate::proxy::{Server, Shared};
use crate::store::Store;
use crate::telemetry::{self, Metrics};

/// Connections that may wait to be accepted, so that a fleet can reconnect all at once.
const BACKLOG: u32 = 4096;

/// Opens the store, and starts a proxy on `listener`.
pub async fn start(snapshot: Snapshot, listener: TcpListener) -> Result<Server, Failure> {
    let metrics = Metrics::new();
    publish(&snapshot, &metrics);
    let store = Store::open(&snapshot.settings, &metrics).await?;
    let engine = Engine::new(&snapshot.settings, store, metrics);
    Ok(Server::start(Shared::new(snapshot.into_live(), engine), listener)?)
}

/// Shows a snapshot's hash and policies in the metrics, and logs its warnings.
pub fn publish(snapshot: &Snapshot, metrics: &Metrics) {
    snapshot.policies.profile_warnings().for_each(|warning| tracing::warn!("{warning}"));
    if let Some(warning) = age_warning(telemetry::now()) {
        tracing::warn!("{warning}");
    }
    let others = Cause::OTHERS;
    let detectors: Vec<_> = detect::NAMES.iter().copied().chain(others.iter().map(Cause::name)).collect();
    metrics.config_loaded(snapshot.hash, &snapshot.policies.names(), &detectors);
}

/// Where requests go, in words.
pub fn destination(settings: &Config) -> String {
    let upstream = settings.upstream.as_ref().map_or("each API's public host".into(), ToString::to_string);
    if settings.routes.is_empty() { upstream } else { upstream + ", unless a route matches" }
}

/// Runs `task` on this thread. Traffic is relayed by the proxy's own workers.
pub fn block_on<T>(task: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Failure::Io("cannot start the runtime", error))?;
    let outcome = runtime.block_on(task);
    // A name look-up that hangs must not delay the exit.
    runtime.shutdown_background();
    outcome
}

/// A listener on `address`, and the address that it got. `flag` is what the user would change.
pub fn bind(address: SocketAddr, flag: &'static str) -> Result<(TcpListener, SocketAddr), Failure> {
    let open = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let bound = socket.local_addr()?;
        Ok((socket.listen(BACKLOG)?.into_std()?, bound))
    };
    open().map_err(|cause| Failure::Listen { address, flag, cause })
}

/// Each stream takes two descriptors, so the usual soft limit of 1,024 would end at 500 agents.
pub fn raise_open_file_limit() {
    /// What macOS grants where its hard limit reads as unlimited.
    const WHEN_UNLIMITED: u64 = 10_240;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(WHEN_UNLIMITED);
    if current.is_some_and(|current| current < wanted)
        && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum })
    {
        tracing::warn!(%error, limit = current, "cannot raise the limit on open files");
    }
}
