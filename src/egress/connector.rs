//! The one connector that all outgoing HTTP uses, and the pooled clients built on it.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::{HeaderValue, Uri};
use hyper::body::Body;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::ClientConfig;
use rustls::client::Resumption;
use tower_service::Service;

use super::dial::{self, Dialer, Stream};
use super::tls::{self, Certificate, TlsError};
use super::{BoxError, Connecting};
use crate::config::Config;

/// Probes keep NAT tables warm while a model thinks in silence, and find a peer that vanished.
const PROBE_INTERVAL: Duration = Duration::from_secs(30);

/// The most unused connections that one client keeps to one host.
const IDLE_PER_HOST: usize = 1024;

/// A pooled HTTP client.
pub type Client<B> = legacy::Client<Connector, B>;

/// Opens connections with the configured roots, proxies and deadline.
#[derive(Clone)]
pub struct Connector {
    dialer: Dialer,
    tls: Arc<ClientConfig>,
    connect_timeout: Duration,
    pool_idle: Duration,
}

impl Connector {
    /// Follows the `egress` settings, and `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`.
    pub fn new(config: &Config) -> Result<Self, TlsError> {
        let egress = &config.egress;
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(PROBE_INTERVAL));
        // Shared out among a host's addresses, so that a dead one leaves time for the next.
        tcp.set_connect_timeout(Some(egress.connect_timeout));
        let mut tls = tls::client_config(egress.ca_file.as_deref())?;
        let dialer = Dialer::new(tcp, tls.clone(), Matcher::from_env());
        tls.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Self { dialer, tls: Arc::new(tls), connect_timeout: egress.connect_timeout, pool_idle: egress.pool_idle })
    }

    /// The same, showing `certificate` to servers that ask for one. An egress proxy is never shown it.
    #[must_use]
    pub fn presenting(mut self, certificate: Option<Arc<Certificate>>) -> Self {
        if let Some(certificate) = certificate {
            let tls = Arc::make_mut(&mut self.tls);
            tls.client_auth_cert_resolver = certificate;
            // A resumed session would go on under the certificate from before a renewal.
            tls.resumption = Resumption::disabled();
        }
        self
    }

    /// A client with its own pool.
    ///
    /// It speaks HTTP/1.1 alone, so that each exchange has a connection to itself. On a shared HTTP/2 connection the
    /// server's limit on streams queues callers, a stalled reader uses up everyone's window, and a GOAWAY fails them.
    pub fn client<B: Body<Data: Send> + Send>(&self) -> Client<B> {
        legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(self.pool_idle)
            .pool_max_idle_per_host(IDLE_PER_HOST)
            .build(self.clone())
    }

    /// The `Proxy-Authorization` that a plain-HTTP request to `target` must carry. A tunnel sends its own.
    pub fn proxy_authorization(&self, target: &Uri) -> Option<HeaderValue> {
        if !dial::is_plain(target) {
            return None;
        }
        self.dialer.proxy_for(target)?.basic_auth().cloned()
    }
}

impl Service<Uri> for Connector {
    type Response = MaybeHttpsStream<Stream>;
    type Error = BoxError;
    type Future = Connecting<Self::Response>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    /// One deadline covers the name look-up, the tunnel and the handshake. It fails with [`io::ErrorKind::TimedOut`].
    fn call(&mut self, target: Uri) -> Self::Future {
        let connecting = HttpsConnector::from((self.dialer.clone(), Arc::clone(&self.tls))).call(target);
        let limit = self.connect_timeout;
        Box::pin(async move {
            tokio::time::timeout(limit, connecting).await.unwrap_or_else(|_| {
                let message = format!("no connection within {}", humantime::format_duration(limit));
                Err(io::Error::new(io::ErrorKind::TimedOut, message).into())
            })
        })
    }
}
