//! A scripted upstream that keeps every request that it gets.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::stream;
use http::{HeaderMap, Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::{Api, PATIENCE, Say};

/// What a script answers with.
pub type Reply = Response<UnsyncBoxBody<Bytes, io::Error>>;

/// A request as the upstream got it.
#[derive(Clone, Debug)]
pub struct Seen {
    /// Its place among all requests, counted from 1.
    pub number: usize,
    pub method: String,
    pub version: http::Version,
    /// The path and query.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Seen {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {}", self.text()))
    }

    pub fn api(&self) -> Api {
        Api::of(&self.target)
    }

    pub fn streams(&self) -> bool {
        self.target.contains(":stream") || self.json()["stream"] == true
    }

    /// How many notes the request holds.
    pub fn notes(&self) -> usize {
        ["Note from a loop-detecting proxy", "If not, tell the user"]
            .map(|note| self.text().matches(note).count())
            .iter()
            .sum()
    }

    /// `say` as the reply to this request.
    pub fn answer(&self, say: &Say) -> Reply {
        if self.streams() {
            let (feed, reply) = Feed::open();
            say.events(self.api(), self.number).into_iter().for_each(|event| feed.send(event));
            return reply;
        }
        json_reply(200, &say.body(self.api(), self.number))
    }
}

type Script = dyn Fn(&Seen) -> Reply + Send + Sync;

/// A server on a free loopback port. It ends with the test's runtime.
#[derive(Clone)]
pub struct Upstream {
    pub address: SocketAddr,
    script: Arc<Script>,
    seen: Arc<Mutex<Vec<Seen>>>,
    connections: Arc<Mutex<usize>>,
}

impl Upstream {
    /// Answers each request as `script` says.
    pub async fn new(script: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (seen, connections) = Default::default();
        let upstream = Self { address: listener.local_addr().unwrap(), script: Arc::new(script), seen, connections };
        let server = upstream.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                tokio::spawn(server.clone().serve(stream));
            }
        });
        upstream
    }

    /// A model that says what `script` gives, in the API and the form that each request asks for.
    pub async fn model(script: impl Fn(&Seen) -> Say + Send + Sync + 'static) -> Self {
        Self::new(move |seen| seen.answer(&script(seen))).await
    }

    /// A model that makes the same call for ever.
    pub async fn stuck() -> Self {
        Self::model(|_| Say::run("make")).await
    }

    /// Answers every request with an open stream, whose feed the test takes from the receiver.
    pub async fn streaming() -> (Self, mpsc::UnboundedReceiver<Feed>) {
        let (feeds, receiver) = mpsc::unbounded_channel();
        let upstream = Self::new(move |_| {
            let (feed, reply) = Feed::open();
            let _ = feeds.send(feed);
            reply
        });
        (upstream.await, receiver)
    }

    /// Serves one connection, which may also be one that the test accepted itself.
    pub async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        *self.connections.lock().unwrap() += 1;
        let service = service_fn(move |request| self.clone().take(request));
        let _ = auto::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await;
    }

    async fn take(self, request: Request<Incoming>) -> Result<Reply, hyper::Error> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let mut all = self.seen.lock().unwrap();
        let (method, target) = (head.method.to_string(), head.uri.path_and_query().unwrap().to_string());
        let seen = Seen { number: all.len() + 1, method, version: head.version, target, headers: head.headers, body };
        all.push(seen.clone());
        Ok((self.script)(&seen))
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub fn last(&self) -> Seen {
        self.seen().pop().expect("the upstream got no request")
    }

    /// How many requests have come.
    pub fn calls(&self) -> usize {
        self.seen.lock().unwrap().len()
    }

    /// How many connections were ever opened.
    pub fn connections(&self) -> usize {
        *self.connections.lock().unwrap()
    }
}

pub fn reply(status: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Reply {
    let response = headers.iter().fold(Response::builder().status(status), |r, (name, value)| r.header(*name, *value));
    response.body(Full::new(body.into()).map_err(|never: Infallible| match never {}).boxed_unsync()).unwrap()
}

pub fn json_reply(status: u16, body: &Value) -> Reply {
    reply(status, &[("content-type", "application/json")], body.to_string())
}

/// The writing end of a streamed reply. Dropping it ends the reply properly.
pub struct Feed(mpsc::UnboundedSender<io::Result<Bytes>>);

impl Feed {
    pub fn open() -> (Self, Reply) {
        let (sender, mut receiver) = mpsc::unbounded_channel::<io::Result<Bytes>>();
        let frames = stream::poll_fn(move |context| receiver.poll_recv(context).map_ok(Frame::data));
        let response = Response::builder().header("content-type", "text/event-stream");
        (Self(sender), response.body(StreamBody::new(frames).boxed_unsync()).unwrap())
    }

    pub fn send(&self, bytes: impl Into<Bytes>) {
        let _ = self.0.send(Ok(bytes.into()));
    }

    /// Breaks the connection off.
    pub fn abort(self) {
        let _ = self.0.send(Err(io::ErrorKind::ConnectionReset.into()));
    }

    /// Waits until the proxy has closed the connection.
    pub async fn closed(&self) {
        timeout(PATIENCE, self.0.closed()).await.expect("the upstream call was never cancelled");
    }
}
