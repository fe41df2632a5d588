//! Readers that stop reading: clients in either version of HTTP, and that of the log.

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::json;
use tokio::net::TcpStream;
use tokio::task::JoinHandle;

use crate::kit::{Agent, Answer, Api, Feed, Launch, PATIENCE, Proxy, RawClient, Say, Upstream};

/// An HTTP/2 connection with prior knowledge, as a sidecar opens it, and the task that ends when it is closed.
async fn connect(proxy: &Proxy) -> (SendRequest<Full<Bytes>>, JoinHandle<hyper::Result<()>>) {
    let stream = TokioIo::new(TcpStream::connect(proxy.address).await.unwrap());
    let mut builder = http2::Builder::new(TokioExecutor::new());
    let (sender, connection) = builder.initial_stream_window_size(1 << 16).handshake(stream).await.unwrap();
    (sender, tokio::spawn(connection))
}

async fn stream(proxy: &Proxy, sender: &mut SendRequest<Full<Bytes>>) -> Response<Incoming> {
    let body = Agent::new(proxy, Api::Chat, true).body().to_string();
    sender.send_request(Request::post(proxy.url(Api::Chat.target(true))).body(body.into()).unwrap()).await.unwrap()
}

/// Sends more than any window or socket buffer takes.
fn flood(feed: &Feed) {
    feed.send(Say::text("Hello").events(Api::Chat, 1)[..2].concat());
    let comment = Bytes::from(format!(": {}\n\n", "x".repeat(1 << 16)));
    (0..1024).for_each(|_| feed.send(comment.clone()));
}

#[tokio::test]
async fn unread_http2_stream_is_reset_and_its_connection_goes_on() {
    let (upstream, mut feeds) = Upstream::streaming().await;
    let proxy = Proxy::with(&upstream, "server.body_timeout = '500ms'");
    let (mut sender, _connection) = connect(&proxy).await;
    let (unread, other) = (stream(&proxy, &mut sender).await, stream(&proxy, &mut sender).await);
    let feed = feeds.recv().await.unwrap();
    flood(&feed);
    feed.closed().await;
    assert!(!Answer::read(unread).await.complete);

    feeds.recv().await.unwrap().send(Say::text("Still here.").events(Api::Chat, 2).concat());
    assert_eq!(Api::Chat.hear(&Answer::read(other).await.text()).text, "Still here.");
    proxy.metric_becomes("loopfuse_buffered_bytes", &[], 0).await;
}

#[tokio::test]
async fn emergency_stop_ends_streams_that_nobody_reads() {
    let (upstream, mut feeds) = Upstream::streaming().await;
    let proxy = Proxy::with(&upstream, "server.body_timeout = '1h'");
    let (mut sender, _connection) = connect(&proxy).await;
    let _http2 = stream(&proxy, &mut sender).await;
    let body = Agent::new(&proxy, Api::Chat, true).body().to_string();
    let mut http1 = RawClient::post(proxy.address, Api::Chat.target(true), &body).await;
    let feeds = [feeds.recv().await.unwrap(), feeds.recv().await.unwrap()];
    feeds.iter().for_each(flood);
    http1.read_until("Hello").await;
    // Nothing shows when the buffers are full. If they are not yet, the streams end in the ordinary way.
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;

    proxy.api("/api/emergency-stop", Some(json!({"active": true}))).await;
    for feed in feeds {
        feed.closed().await;
    }
    proxy.metric_becomes("loopfuse_requests_total", &[("outcome", "stopped")], 2).await;
}

#[tokio::test]
async fn idle_http2_connection_is_closed_but_not_one_with_an_open_stream() {
    let (upstream, mut feeds) = Upstream::streaming().await;
    let proxy = Proxy::with(&upstream, "server.header_timeout = '1s'");
    let (mut busy, _connection) = connect(&proxy).await;
    let _open = stream(&proxy, &mut busy).await;
    let _feed = feeds.recv().await.unwrap();
    let (_idle, closed) = connect(&proxy).await;
    assert!(tokio::time::timeout(PATIENCE, closed).await.is_ok());
    assert_eq!(stream(&proxy, &mut busy).await.status(), 200);
}

#[tokio::test]
async fn log_that_nobody_reads_loses_lines_and_holds_up_neither_traffic_nor_the_exit() {
    let (_unread, log) = std::io::pipe().unwrap();
    let mut proxy = Launch::new(&Upstream::stuck().await.url(), "").start_logging_to(log);
    let (mut sender, _connection) = connect(&proxy).await;
    // Each is refused and logged. Together they are more than a pipe and the queue hold.
    for _ in 0..6000 {
        let request = Request::connect("models.invalid:443").body(Full::default()).unwrap();
        let response = tokio::time::timeout(PATIENCE, sender.send_request(request)).await.expect("traffic stalls");
        assert_eq!(response.unwrap().status(), 405);
    }
    assert!(proxy.metric("loopfuse_log_lines_dropped_total", &[]).await > 0);
    assert_eq!(Agent::chat(&proxy).after_repeats(8).ask().await.action(), "halt");
    proxy.signal(rustix::process::Signal::TERM);
    assert!(proxy.exit().await.success());
}
