//! The one connector that all outgoing HTTP uses.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Uri};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use rustls::ClientConfig;
use rustls::client::Resumption;
use tower_service::Service;

use super::BoxError;
use super::dial::{self, Dialer, Stream};
use super::resolver::Resolver;
use super::tls::{self, Certificate};
use crate::config::Config;

/// Probes keep NAT tables warm while a model thinks in silence, and find a peer that vanished.
const PROBE_INTERVAL: Duration = Duration::from_secs(30);

/// The variables by which agents are given a company's CA. Under `run` the proxy connects in the agent's place.
const AGENTS_CA_VARIABLES: [&str; 4] =
    ["NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "CODEX_CA_CERTIFICATE"];

/// Opens connections with the configured roots, proxies and deadline.
#[derive(Clone)]
pub struct Connector {
    dialer: Dialer,
    tls: Arc<ClientConfig>,
    connect_timeout: Duration,
    pub(super) pool_idle: Duration,
}

/// An egress proxy that is handed plain-HTTP requests as they are. It needs their whole URLs.
pub(super) struct ForwardProxy {
    pub authorization: Option<HeaderValue>,
}

impl Connector {
    /// Follows the `egress` settings, and `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`.
    pub fn new(config: &Config) -> Result<Self, BoxError> {
        let egress = &config.egress;
        let mut tcp = HttpConnector::new_with_resolver(Resolver::of_system());
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(PROBE_INTERVAL));
        // Shared out among a host's addresses, so that a dead one leaves time for the next.
        tcp.set_connect_timeout(Some(egress.connect_timeout));
        let bundles: &[&str] = if config.clients.is_one_run { &AGENTS_CA_VARIABLES } else { &[] };
        let mut tls = tls::client_config(egress.ca_file.as_deref(), bundles)?;
        let dialer = Dialer::new(tcp, tls.clone(), dial::proxies_from_environment()?);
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

    /// Opens a connection to `target`. One deadline covers the name look-up, the tunnel and the handshake, and fails
    /// with [`io::ErrorKind::TimedOut`].
    pub(super) async fn connect(&self, target: Uri) -> Result<MaybeHttpsStream<Stream>, BoxError> {
        let connecting = HttpsConnector::from((self.dialer.clone(), Arc::clone(&self.tls))).call(target);
        let connected = tokio::time::timeout(self.connect_timeout, connecting).await;
        let too_late = |_| {
            let message = format!("no connection within {}", humantime::format_duration(self.connect_timeout));
            io::Error::new(io::ErrorKind::TimedOut, message)
        };
        connected.map_err(too_late)?.map_err(tls::with_advice)
    }

    /// The proxy at the other end of a connection to `target`. HTTPS has none, since it goes through a tunnel.
    pub(super) fn forward_proxy(&self, target: &Uri) -> Option<ForwardProxy> {
        if !dial::is_plain(target) {
            return None;
        }
        Some(ForwardProxy { authorization: self.dialer.proxy_for(target)?.basic_auth().cloned() })
    }
}
