//! Opens a byte stream towards a host: directly, or through the proxy that the environment names.

use std::net::IpAddr;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::Uri;
use http::uri::Scheme;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower_service::Service;

use super::BoxError;
use super::resolver::Resolver;

/// An open stream, with TLS if it goes to an egress proxy that asks for it.
pub(super) type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;

/// A failure on the way through the egress proxy, which must not read as the upstream's own.
#[derive(Debug, thiserror::Error)]
#[error("the egress proxy {proxy} failed")]
struct ProxyFailed {
    proxy: Uri,
    source: BoxError,
}

/// Opens the stream that TLS to the upstream, if any, then runs over.
#[derive(Clone)]
pub(super) struct Dialer {
    tcp: HttpConnector<Resolver>,
    /// Reaches the egress proxy, which may itself be behind TLS.
    to_proxy: HttpsConnector<HttpConnector<Resolver>>,
    proxies: Arc<Matcher>,
}

impl Dialer {
    pub(super) fn new(mut tcp: HttpConnector<Resolver>, tls: ClientConfig, proxies: Matcher) -> Self {
        tcp.enforce_http(false);
        Self { to_proxy: HttpsConnector::from((tcp.clone(), tls)), tcp, proxies: Arc::new(proxies) }
    }

    /// The proxy for `target`. Plain HTTP to loopback takes none: there it would mean the proxy's own machine.
    pub(super) fn proxy_for(&self, target: &Uri) -> Option<Intercept> {
        if is_plain(target) && target.host().is_some_and(is_loopback) {
            return None;
        }
        self.proxies.intercept(target)
    }

    async fn through(mut self, proxy: &Intercept, target: Uri) -> Result<Stream, BoxError> {
        if !matches!(proxy.uri().scheme_str(), Some("http" | "https")) {
            return Err("only http:// and https:// proxies are supported".into());
        }
        if is_plain(&target) {
            return self.to_proxy.call(proxy.uri().clone()).await;
        }
        let mut tunnel = Tunnel::new(proxy.uri().clone(), self.to_proxy);
        if let Some(authorization) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(authorization.clone());
        }
        Ok(tunnel.call(target).await?)
    }
}

impl Service<Uri> for Dialer {
    type Response = Stream;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Stream, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        let mut dialer = self.clone();
        Box::pin(async move {
            let Some(proxy) = dialer.proxy_for(&target) else {
                return Ok(MaybeHttpsStream::Http(dialer.tcp.call(target).await?));
            };
            let opened = dialer.through(&proxy, target).await;
            opened.map_err(|source| ProxyFailed { proxy: proxy.uri().clone(), source }.into())
        })
    }
}

/// The proxies that the environment names. An empty variable counts as unset. One that is no URL is an error, since
/// dialling directly would send traffic where its operator did not mean it to go.
pub(super) fn proxies_from_environment() -> Result<Matcher, BoxError> {
    let first_set = |upper: &str| {
        [upper.to_owned(), upper.to_lowercase()].into_iter().find_map(|name| {
            let value = std::env::var_os(&name)?.to_string_lossy().trim().to_owned();
            (!value.is_empty()).then_some((name, value))
        })
    };
    let url = |upper| match first_set(upper) {
        // The value is left out, since it may hold a password.
        Some((name, value)) if !is_proxy_url(&value) => Err(format!(
            "{name}: expected a URL such as http://user:password@host:3128, with special characters percent-encoded"
        )),
        set => Ok(set.unwrap_or_default().1),
    };
    let proxies = Matcher::builder().all(url("ALL_PROXY")?).http(url("HTTP_PROXY")?).https(url("HTTPS_PROXY")?);
    Ok(proxies.no(first_set("NO_PROXY").unwrap_or_default().1).build())
}

fn is_proxy_url(text: &str) -> bool {
    let proxy = Matcher::builder().all(text).build().intercept(&Uri::from_static("http://any.invalid"));
    // The parser takes any text for a port.
    proxy.is_some_and(|proxy| {
        proxy.uri().port().is_some() || proxy.uri().authority().map(http::uri::Authority::as_str) == proxy.uri().host()
    })
}

pub(super) fn is_plain(target: &Uri) -> bool {
    target.scheme() == Some(&Scheme::HTTP)
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_to_loopback_and_no_proxy_hosts_go_direct() {
        let proxies = Matcher::builder().all("http://egress.test:3128").no("inside.test").build();
        let dialer = Dialer::new(
            HttpConnector::new_with_resolver(Resolver::of_system()),
            super::super::tls::client_config(None, &[]).unwrap(),
            proxies,
        );
        let is_proxied = |url: &str| dialer.proxy_for(&url.parse().unwrap()).is_some();

        for direct in ["http://localhost:1", "http://127.0.0.9:1", "http://[::1]:1", "https://api.inside.test"] {
            assert!(!is_proxied(direct), "{direct}");
        }
        for proxied in ["http://outside.test", "https://outside.test", "https://localhost:1"] {
            assert!(is_proxied(proxied), "{proxied}");
        }
    }
}
