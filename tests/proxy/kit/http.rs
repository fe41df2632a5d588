//! Plain HTTP clients: one that behaves, and one that writes and reads bytes as a test tells it to.

use std::net::SocketAddr;

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::PATIENCE;

/// A whole response.
#[derive(Clone, Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The body ended properly, and was not aborted.
    pub complete: bool,
}

impl Answer {
    pub async fn read(response: Response<Incoming>) -> Self {
        let (head, mut incoming) = response.into_parts();
        let (mut body, mut complete) = (Vec::new(), true);
        while complete && let Some(frame) = timeout(PATIENCE, incoming.frame()).await.expect("the body stalls") {
            complete = frame.map(|frame| body.extend(frame.into_data().unwrap_or_default())).is_ok();
        }
        Self { status: head.status.as_u16(), headers: head.headers, body: body.into(), complete }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {}", self.text()))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}

/// Sends a request on a new connection, and returns as soon as the response's head is there.
pub async fn send(method: &str, url: &str, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Response<Incoming> {
    let request =
        headers.iter().fold(Request::builder().method(method).uri(url), |r, (name, value)| r.header(*name, *value));
    let client = Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build_http();
    timeout(PATIENCE, client.request(request.body(Full::new(body.into())).unwrap()))
        .await
        .expect("no response")
        .unwrap()
}

pub async fn request(method: &str, url: &str, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Answer {
    Answer::read(send(method, url, headers, body).await).await
}

pub async fn get(url: &str) -> Answer {
    request("GET", url, &[], "").await
}

pub async fn post(url: &str, body: impl Into<Bytes>) -> Answer {
    request("POST", url, &[("content-type", "application/json")], body).await
}

/// One end of a TCP connection.
pub struct RawClient {
    pub stream: TcpStream,
    /// Everything read so far.
    pub read: Vec<u8>,
}

impl RawClient {
    pub async fn connect(address: SocketAddr) -> Self {
        TcpStream::connect(address).await.unwrap().into()
    }

    /// Connects, and sends a POST.
    pub async fn post(address: SocketAddr, target: &str, body: &str) -> Self {
        let mut client = Self::connect(address).await;
        client
            .write(format!("POST {target} HTTP/1.1\r\nhost: test\r\ncontent-length: {}\r\n\r\n{body}", body.len()))
            .await;
        client
    }

    pub async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.stream.write_all(bytes.as_ref()).await.unwrap();
    }

    /// Reads until `wanted` has come, and gives everything read so far.
    pub async fn read_until(&mut self, wanted: &str) -> String {
        while !String::from_utf8_lossy(&self.read).contains(wanted) {
            assert!(self.read_more().await, "closed before {wanted:?}: {}", String::from_utf8_lossy(&self.read));
        }
        String::from_utf8_lossy(&self.read).into_owned()
    }

    /// Reads until the other side closes, and gives everything read so far.
    pub async fn read_to_close(&mut self) -> String {
        while self.read_more().await {}
        String::from_utf8_lossy(&self.read).into_owned()
    }

    async fn read_more(&mut self) -> bool {
        let read = timeout(PATIENCE, self.stream.read_buf(&mut self.read)).await;
        read.unwrap_or_else(|_| panic!("stalled after: {}", String::from_utf8_lossy(&self.read))).is_ok_and(|n| n > 0)
    }
}

impl From<TcpStream> for RawClient {
    fn from(stream: TcpStream) -> Self {
        Self { stream, read: Vec::new() }
    }
}
