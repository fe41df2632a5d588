//! Opens a byte stream towards a host: directly, or through the proxy that the environment names.

use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::Uri;
use http::uri::Scheme;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower_service::Service;

use super::{BoxError, Connecting};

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
    tcp: HttpConnector,
    /// Reaches the egress proxy, which may itself be behind TLS.
    to_proxy: HttpsConnector<HttpConnector>,
    proxies: Arc<Matcher>,
}

impl Dialer {
    pub(super) fn new(mut tcp: HttpConnector, tls: ClientConfig, proxies: Matcher) -> Self {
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
            return Ok(Stream { io: self.to_proxy.call(proxy.uri().clone()).await?, is_proxy: true });
        }
        let mut tunnel = Tunnel::new(proxy.uri().clone(), self.to_proxy);
        if let Some(authorization) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(authorization.clone());
        }
        Ok(Stream { io: tunnel.call(target).await?, is_proxy: false })
    }
}

impl Service<Uri> for Dialer {
    type Response = Stream;
    type Error = BoxError;
    type Future = Connecting<Stream>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        let mut dialer = self.clone();
        Box::pin(async move {
            let Some(proxy) = dialer.proxy_for(&target) else {
                return Ok(Stream { io: MaybeHttpsStream::Http(dialer.tcp.call(target).await?), is_proxy: false });
            };
            let opened = dialer.through(&proxy, target).await;
            opened.map_err(|source| ProxyFailed { proxy: proxy.uri().clone(), source }.into())
        })
    }
}

pub(super) fn is_plain(target: &Uri) -> bool {
    target.scheme() == Some(&Scheme::HTTP)
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

/// An open stream, and whether a forward proxy is at its other end, which needs absolute URLs.
pub struct Stream {
    io: MaybeHttpsStream<TokioIo<TcpStream>>,
    is_proxy: bool,
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        self.io.connected().proxy(self.is_proxy)
    }
}

impl Read for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buf)
    }
}

impl Write for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_to_loopback_and_no_proxy_hosts_go_direct() {
        let proxies = Matcher::builder().all("http://egress.test:3128").no("inside.test").build();
        let dialer = Dialer::new(HttpConnector::new(), super::super::tls::client_config(None).unwrap(), proxies);
        let is_proxied = |url: &str| dialer.proxy_for(&url.parse().unwrap()).is_some();

        for direct in ["http://localhost:1", "http://127.0.0.9:1", "http://[::1]:1", "https://api.inside.test"] {
            assert!(!is_proxied(direct), "{direct}");
        }
        for proxied in ["http://outside.test", "https://outside.test", "https://localhost:1"] {
            assert!(is_proxied(proxied), "{proxied}");
        }
    }
}
