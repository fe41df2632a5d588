//! Accepts connections on the admin port and sends each request to its handler.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::respond::{Refusal, Response, TEXT, reply};
use super::{AdminSecret, api, page};
use crate::proxy::Shared;

/// Further connections wait in the listen queue.
const MAX_CONNECTIONS: usize = 512;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// How long a connection may take over a request's headers, or lie idle.
const HEADER_DEADLINE: Duration = Duration::from_secs(10);
/// How long a connection may last, so that one that never reads gives up its place.
const CONNECTION_LIFE: Duration = Duration::from_mins(5);
/// The pause after a failed accept, which mostly means that file descriptors ran out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// What the admin port shows and controls.
pub struct AdminPort {
    pub shared: Arc<Shared>,
    /// Whether the proxy takes traffic.
    pub ready: AtomicBool,
    pub started: Instant,
    /// The guard of `/api/`.
    pub secret: AdminSecret,
}

/// Serves the admin port until the future is dropped.
pub async fn serve(listener: TcpListener, port: Arc<AdminPort>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((stream, peer)) => {
                    connections.spawn(connection(stream, peer.ip().to_canonical(), Arc::clone(&port)));
                }
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            },
        }
    }
}

async fn connection(stream: TcpStream, peer: IpAddr, port: Arc<AdminPort>) {
    let service = service_fn(|request| {
        let response = route(request, peer, &port);
        async { Ok::<_, Infallible>(response.await.unwrap_or_else(Response::from)) }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_DEADLINE).max_buf_size(MAX_HEADER_BYTES);
    let mut served = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    // A client's faults are its own to see, so the outcome is not logged.
    if tokio::time::timeout(CONNECTION_LIFE, served.as_mut()).await.is_err() {
        served.as_mut().graceful_shutdown();
        _ = tokio::time::timeout(HEADER_DEADLINE, served).await;
    }
}

async fn route(request: Request<Incoming>, peer: IpAddr, port: &AdminPort) -> Result<Response, Refusal> {
    let path = request.uri().path();
    if path.starts_with("/api/") {
        return api::handle(request, peer, port).await;
    }
    let response = match path {
        "/metrics" => reply(StatusCode::OK, prometheus::TEXT_FORMAT, port.shared.metrics.render()),
        "/healthz" => reply(StatusCode::OK, TEXT, "ok\n"),
        "/readyz" if port.ready.load(Ordering::Relaxed) => reply(StatusCode::OK, TEXT, "ready\n"),
        "/readyz" => reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, "not ready\n"),
        _ => {
            let missing = Refusal::NotFound("this is loopfuse's admin port; agents use the proxy port");
            let (content_type, text) = page::asset(path).ok_or(missing)?;
            reply(StatusCode::OK, content_type, text)
        }
    };
    let reads = [Method::GET, Method::HEAD].contains(request.method());
    if reads { Ok(response) } else { Err(Refusal::Method("GET, HEAD")) }
}
