//! The proxy's port: accepts connections, deals them out to one thread per core, and drains them at the end.

use std::convert::Infallible;
use std::io;
use std::num::NonZeroUsize;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt as _;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{self, Handle};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::socket::ClientSocket;
use crate::egress::{self, BoxError, Certificates, Connector};
use crate::proxy::exchange::delivery::{self, Delivered, Supervisor};
use crate::proxy::exchange::{Body, Requests, Shared, Worker};
use crate::proxy::phases;
use crate::telemetry::counted_in;

/// The limit on a request's head, and on what is queued for a client.
const READ_BUFFER: usize = 128 << 10;
/// The pause after a failed accept, which mostly means that file descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// Threads per worker for huge requests and name look-ups.
const BLOCKING_THREADS: usize = 8;
/// How long the workers may take to drop what is still open.
const CLOSING_TIME: Duration = Duration::from_secs(2);

/// A running proxy. Dropping it ends every connection.
pub struct Server {
    /// For a reload to renew.
    pub certificates: Certificates,
    pub shared: Arc<Shared>,
    draining: CancellationToken,
    running: DropGuard,
    /// The workers' threads.
    threads: TaskTracker,
}

/// Serves connections on one worker's thread.
#[derive(Clone)]
struct Acceptor {
    worker: Arc<Worker>,
    runtime: Handle,
    tls: Option<TlsAcceptor>,
    draining: CancellationToken,
}

impl Server {
    /// Starts serving `listener` on threads of its own.
    pub fn start(shared: Arc<Shared>, listener: std::net::TcpListener) -> Result<Self, BoxError> {
        let snapshot = shared.config.load_full();
        let settings = &snapshot.settings;
        let certificates = Certificates::load(settings)?;
        let connector = Connector::new(settings)?.presenting(certificates.client.clone());
        let tls = certificates.listener.clone().map(egress::listener_tls).transpose()?;
        let (draining, running) = (CancellationToken::new(), CancellationToken::new());
        let server =
            Self { certificates, shared, draining, running: running.clone().drop_guard(), threads: TaskTracker::new() };

        let count = NonZeroUsize::new(settings.server.workers).map_or_else(std::thread::available_parallelism, Ok)?;
        let mut acceptors = Vec::new();
        for _ in 0..count.get() {
            let worker = Arc::new(Worker::new(Arc::clone(&server.shared), connector.clone()));
            let runtime = spawn_runtime(running.clone(), server.threads.token())?;
            acceptors.push(Acceptor { worker, runtime, tls: tls.clone(), draining: server.draining.clone() });
        }
        let first = acceptors[0].runtime.clone();
        let _inside = first.enter();
        listener.set_nonblocking(true)?;
        let accepting = accept(TcpListener::from_std(listener)?, acceptors);
        first.spawn(server.draining.clone().run_until_cancelled_owned(accepting));
        Ok(server)
    }

    /// Stops accepting, and waits up to `deadline` for open exchanges to end. Then writes out what is still queued.
    pub async fn drain(self, deadline: Duration) {
        self.draining.cancel();
        self.shared.tasks.close();
        if tokio::time::timeout(deadline, self.shared.tasks.wait()).await.is_err() {
            tracing::warn!(
                connections = self.shared.tasks.len(),
                "the drain period is over; closing what is still open"
            );
        }
        // A call that is cut off is charged as it is dropped, which must happen before the store is flushed.
        drop(self.running);
        self.threads.close();
        _ = tokio::time::timeout(CLOSING_TIME, self.threads.wait()).await;
        self.shared.store.flush().await;
    }
}

/// A single-threaded runtime, which saves the wake-ups between threads that work stealing costs on every event.
fn spawn_runtime(running: CancellationToken, alive: TaskTrackerToken) -> io::Result<Handle> {
    let runtime = runtime::Builder::new_current_thread().max_blocking_threads(BLOCKING_THREADS).enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new().name("proxy".into()).spawn(move || {
        runtime.block_on(running.cancelled());
        // A name look-up that hangs must not delay the exit.
        runtime.shutdown_background();
        drop(alive);
    })?;
    Ok(handle)
}

async fn accept(listener: TcpListener, acceptors: Vec<Acceptor>) {
    let mut failing = false;
    for acceptor in acceptors.iter().cycle() {
        match listener.accept().await.and_then(|(stream, _)| stream.into_std()) {
            Ok(stream) => {
                failing = false;
                acceptor.worker.shared.tasks.spawn_on(acceptor.clone().serve(stream), &acceptor.runtime);
            }
            Err(error) => {
                if !std::mem::replace(&mut failing, true) {
                    tracing::warn!("cannot accept a connection: {error}");
                }
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

impl Acceptor {
    async fn serve(self, stream: std::net::TcpStream) -> io::Result<()> {
        let _open = counted_in(&self.worker.shared.metrics.open_connections);
        let server = self.worker.shared.config.load().settings.server.clone();
        let stream = TcpStream::from_std(stream)?;
        stream.set_nodelay(true)?;
        // hyper's own timer starts only once it knows the protocol, which a silent client never shows.
        let first_byte = tokio::time::timeout(server.header_timeout, stream.readable());
        self.draining.run_until_cancelled(first_byte).await.ok_or(io::ErrorKind::Interrupted)???;
        match &self.tls {
            Some(tls) => {
                let stream = Box::pin(tokio::time::timeout(server.header_timeout, tls.accept(stream))).await??;
                Box::pin(self.speak_http(stream, server.header_timeout, server.body_timeout)).await;
            }
            None => Box::pin(self.speak_http(stream, server.header_timeout, server.body_timeout)).await,
        }
        Ok(())
    }

    async fn speak_http(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        header_timeout: Duration,
        body_timeout: Duration,
    ) {
        let mut http = auto::Builder::new(Supervisor(body_timeout));
        http.http1().timer(TokioTimer::new()).header_read_timeout(header_timeout).max_buf_size(READ_BUFFER);
        http.http2().timer(TokioTimer::new()).keep_alive_interval(header_timeout);
        let (stream, requests) = (ClientSocket::new(stream, body_timeout), Requests::default());
        let service = service_fn(|request: Request<Incoming>| {
            let open = requests.open(request.version());
            let delivered =
                |response: Response<Body>| Ok::<_, Infallible>(response.map(|body| Delivered::new(body, open)));
            // An async block would hold the future twice, and hyper copies it for each request.
            phases::handle(Arc::clone(&self.worker), request).map(delivered)
        });
        let mut connection = pin!(http.serve_connection_with_upgrades(TokioIo::new(stream), service));
        let serving = pin!(async {
            if self.draining.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        });
        tokio::select! {
            biased;
            () = delivery::supervise(serving, body_timeout) => {}
            () = requests.idle_for(header_timeout) => {}
        }
    }
}
