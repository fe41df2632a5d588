//! Sends requests over connections that are kept for the next one.
//!
//! It speaks HTTP/1.1 alone, so that each exchange has a connection to itself. On a shared HTTP/2 connection the
//! server's limit on streams queues callers, a stalled reader uses up everyone's window, and a GOAWAY fails them.
//!
//! hyper-util has a pooled client too, which costs a fifth of what nginx spends on a whole small request.
//! Unlike that one, a request that has begun to dial waits for its own connection, even if another comes free.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Request, Response, Uri};
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use tokio::time::Instant;

use super::connector::{Connector, ForwardProxy};
use super::early_reply::KeepEarlyReply;
use super::{BoxError, dial};
use crate::policy::lock;

/// The most unused connections that one client keeps to one host.
const IDLE_PER_HOST: usize = 1024;
/// An older connection takes no further request, so that steady traffic follows a change in DNS.
const OLDEST_REUSED: Duration = Duration::from_secs(30);

/// Why a request got no reply.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// Nothing was sent.
    #[error(transparent)]
    Connect(BoxError),
    #[error(transparent)]
    Broken(hyper::Error),
}

/// An HTTP client with a pool of its own, which its clones share.
pub struct Client<B>(Arc<Pool<B>>);

struct Pool<B> {
    connector: Connector,
    idle: Mutex<Idle<B>>,
}

struct Idle<B> {
    /// For each host, its unused connections, from the oldest. Only the config names hosts, so they are few.
    hosts: Vec<(Uri, VecDeque<Connection<B>>)>,
    /// A task is waiting to close the oldest.
    is_swept: bool,
}

struct Connection<B> {
    sender: SendRequest<B>,
    /// Its scheme and authority are where the connection leads.
    origin: Uri,
    host_header: HeaderValue,
    proxy: Option<ForwardProxy>,
    opened: Instant,
    unused_since: Instant,
}

impl<B> Clone for Client<B> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static> Client<B> {
    pub fn new(connector: Connector) -> Self {
        Self(Arc::new(Pool { connector, idle: Mutex::new(Idle { hosts: Vec::new(), is_swept: false }) }))
    }

    /// Sends `request` to the host in its URL. Dropping the future or the reply closes the connection.
    pub async fn send(&self, request: Request<B>) -> Result<Response<Incoming>, SendError> {
        self.send_once_connected(request, || {}).await
    }

    /// The same, and calls `connected` when there is a connection. Until then the host has had nothing.
    pub async fn send_once_connected(
        &self,
        mut request: Request<B>,
        connected: impl Fn(),
    ) -> Result<Response<Incoming>, SendError> {
        let url = std::mem::take(request.uri_mut());
        loop {
            let (mut connection, is_reused) = match self.0.take(&url) {
                Some(connection) => (connection, true),
                None => (Box::pin(Connection::open(&self.0.connector, &url)).await.map_err(SendError::Connect)?, false),
            };
            connected();
            connection.address(&mut request, &url);
            let mut failed = match connection.sender.try_send_request(request).await {
                Ok(reply) => {
                    self.keep_once_free(connection);
                    return Ok(reply);
                }
                Err(failed) => failed,
            };
            // The server may just have closed an unused connection. Only what was never written is sent again.
            match failed.take_message() {
                Some(unwritten) if is_reused => request = unwritten,
                _ => return Err(SendError::Broken(failed.into_error())),
            }
        }
    }

    fn keep_once_free(&self, mut connection: Connection<B>) {
        if connection.sender.is_ready() {
            return self.0.keep(connection);
        }
        let pool = Arc::clone(&self.0);
        tokio::spawn(async move {
            if connection.sender.ready().await.is_ok() {
                pool.keep(connection);
            }
        });
    }
}

impl<B: Send + 'static> Pool<B> {
    /// The connection to the host of `url` that was used last, if any is still good.
    fn take(&self, url: &Uri) -> Option<Connection<B>> {
        let mut idle = lock(&self.idle);
        let (_, connections) = idle.hosts.iter_mut().find(|(origin, _)| is_same_host(origin, url))?;
        while let Some(connection) = connections.pop_back() {
            if connection.sender.is_ready()
                && !self.has_expired(&connection)
                && connection.opened.elapsed() < OLDEST_REUSED
            {
                return Some(connection);
            }
        }
        None
    }

    fn keep(self: &Arc<Self>, mut connection: Connection<B>) {
        connection.unused_since = Instant::now();
        let mut idle = lock(&self.idle);
        match idle.hosts.iter_mut().find(|(origin, _)| is_same_host(origin, &connection.origin)) {
            Some((_, connections)) if connections.len() >= IDLE_PER_HOST => {}
            Some((_, connections)) => connections.push_back(connection),
            None => idle.hosts.push((connection.origin.clone(), [connection].into())),
        }
        if !std::mem::replace(&mut idle.is_swept, true) {
            tokio::spawn(Self::sweep(Arc::downgrade(self)));
        }
    }

    async fn sweep(pool: Weak<Self>) {
        while let Some(pause) = pool.upgrade().and_then(|pool| pool.close_expired()) {
            tokio::time::sleep(pause).await;
        }
    }

    /// Closes what has been unused for too long. Gives the time until the next expires, if any is left.
    fn close_expired(&self) -> Option<Duration> {
        let mut idle = lock(&self.idle);
        idle.hosts.retain_mut(|(_, connections)| {
            connections.drain(..connections.partition_point(|connection| self.has_expired(connection)));
            !connections.is_empty()
        });
        let oldest = idle.hosts.iter().filter_map(|(_, connections)| Some(connections.front()?.unused_since)).min();
        idle.is_swept = oldest.is_some();
        oldest.map(|since| self.connector.pool_idle.saturating_sub(since.elapsed()))
    }

    fn has_expired(&self, connection: &Connection<B>) -> bool {
        connection.unused_since.elapsed() >= self.connector.pool_idle
    }
}

impl<B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static> Connection<B> {
    async fn open(connector: &Connector, url: &Uri) -> Result<Self, BoxError> {
        // The path and the query may hold a key, and are not to outlast the request.
        let mut origin = url.clone().into_parts();
        origin.path_and_query = Some(http::uri::PathAndQuery::from_static("/"));
        let origin = Uri::from_parts(origin)?;
        let host_header = host_header(&origin).try_into()?;
        let (sender, connection) = http1::handshake(KeepEarlyReply(connector.connect(origin.clone()).await?)).await?;
        tokio::spawn(connection.with_upgrades());
        Ok(Self {
            sender,
            host_header,
            proxy: connector.forward_proxy(&origin),
            origin,
            opened: Instant::now(),
            unused_since: Instant::now(),
        })
    }

    /// Gives `request` the target and the headers that take it over this connection to `url`.
    fn address(&self, request: &mut Request<B>, url: &Uri) {
        request.headers_mut().insert(HOST, self.host_header.clone());
        *request.uri_mut() = match &self.proxy {
            Some(ForwardProxy { authorization }) => {
                if let Some(credentials) = authorization {
                    request.headers_mut().insert(PROXY_AUTHORIZATION, credentials.clone());
                }
                url.clone()
            }
            // An empty path reads as `/`, but would be written as nothing.
            None => url.path_and_query().filter(|target| *target != "/").cloned().map(Uri::from).unwrap_or_default(),
        };
    }
}

fn is_same_host(one: &Uri, other: &Uri) -> bool {
    one.scheme() == other.scheme() && one.authority() == other.authority()
}

/// The host of `url`, with its port unless that is the scheme's own.
fn host_header(url: &Uri) -> String {
    let (host, usual_port) = (url.host().unwrap_or_default(), if dial::is_plain(url) { 80 } else { 443 });
    match url.port_u16() {
        Some(port) if port != usual_port => format!("{host}:{port}"),
        _ => host.to_owned(),
    }
}

#[cfg(test)]
mod tests;
