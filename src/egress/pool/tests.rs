use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::*;
use crate::config::Config;

const IDLE_LIMIT: Duration = Duration::from_hours(1);
const DEADLINE: Duration = Duration::from_secs(30);
const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

type Peer = BufReader<TcpStream>;

struct Host {
    listener: TcpListener,
    client: Client<Empty<Bytes>>,
}

impl Host {
    async fn new() -> Self {
        let mut config = Config::default();
        config.egress.pool_idle = IDLE_LIMIT;
        let client = Client::new(Connector::new(&config).unwrap());
        Self { listener: TcpListener::bind("127.0.0.1:0").await.unwrap(), client }
    }

    async fn get(&self, target: &str) -> Result<Response<Incoming>, SendError> {
        let url = format!("http://{}{target}", self.listener.local_addr().unwrap());
        timeout(DEADLINE, self.client.send(Request::get(url).body(Empty::new()).unwrap())).await.unwrap()
    }

    /// One request, which must come on a new connection.
    async fn first_exchange(&self, reply: &str) -> (Response<Incoming>, Peer) {
        let serve = async {
            let mut peer = BufReader::new(self.listener.accept().await.unwrap().0);
            answer(&mut peer, reply).await;
            peer
        };
        let (reply, peer) = tokio::join!(self.get("/"), serve);
        (reply.unwrap(), peer)
    }
}

/// Reads a request's head, and gives it.
async fn answer(peer: &mut Peer, reply: &str) -> String {
    let mut head = String::new();
    while peer.read_line(&mut head).await.unwrap() > "\r\n".len() {}
    peer.write_all(reply.as_bytes()).await.unwrap();
    head
}

async fn is_closed(peer: &mut Peer) -> bool {
    timeout(DEADLINE, peer.read(&mut [0])).await.is_ok_and(|read| read.unwrap() == 0)
}

#[tokio::test]
async fn connection_is_used_again_once_its_reply_has_ended() {
    let host = Host::new().await;
    let (unfinished, mut first) = host.first_exchange(OK.strip_suffix('k').unwrap()).await;
    let (_, _second) = host.first_exchange(OK).await;
    first.write_all(b"k").await.unwrap();
    assert_eq!(unfinished.into_body().collect().await.unwrap().to_bytes(), "ok");
    tokio::task::yield_now().await;

    let (reply, head) = tokio::join!(host.get("?a=1"), answer(&mut first, OK));
    assert_eq!(reply.unwrap().status(), 200);
    assert_eq!(head, format!("GET /?a=1 HTTP/1.1\r\nhost: {}\r\n\r\n", host.listener.local_addr().unwrap()));
}

#[tokio::test]
async fn connection_that_the_server_closed_is_replaced() {
    let host = Host::new().await;
    let (_, mut peer) = host.first_exchange(OK).await;
    peer.shutdown().await.unwrap();
    assert!(is_closed(&mut peer).await);
    assert_eq!(host.first_exchange(OK).await.0.status(), 200);
}

#[tokio::test]
async fn request_that_was_written_is_not_sent_again() {
    let host = Host::new().await;
    let (_, mut peer) = host.first_exchange(OK).await;
    let (reply, _) = tokio::join!(host.get("/"), async move { answer(&mut peer, "").await });
    assert!(matches!(reply, Err(SendError::Broken(_))), "{reply:?}");
}

#[tokio::test]
async fn unused_connection_is_closed_at_the_limit_each_time() {
    let host = Host::new().await;
    for _ in 0..2 {
        let (_, mut peer) = host.first_exchange(OK).await;
        tokio::time::pause();
        tokio::time::sleep(IDLE_LIMIT / 2).await;
        assert_eq!(host.client.0.idle.lock().unwrap().hosts.len(), 1);
        tokio::time::sleep(IDLE_LIMIT).await;
        tokio::time::resume();
        assert!(is_closed(&mut peer).await);
    }
}

#[tokio::test]
async fn url_without_a_path_asks_for_the_root() {
    let host = Host::new().await;
    let (_, mut peer) = host.first_exchange(OK).await;
    for target in ["", "#part"] {
        let (_, head) = tokio::join!(host.get(target), answer(&mut peer, OK));
        assert_eq!(head.lines().next(), Some("GET / HTTP/1.1"), "{target}");
    }
}

#[tokio::test]
async fn request_that_is_addressed_again_has_the_egress_credentials_once() {
    let host = Host::new().await;
    let url: Uri = format!("http://{}/a", host.listener.local_addr().unwrap()).parse().unwrap();
    let mut connection = Connection::open(&host.client.0.connector, &url).await.unwrap();
    connection.proxy = Some(ForwardProxy { authorization: Some(HeaderValue::from_static("Basic dTpw")) });
    let mut request = Request::new(Empty::<Bytes>::new());
    connection.address(&mut request, &url);
    connection.address(&mut request, &url);
    assert_eq!(request.headers().get_all(PROXY_AUTHORIZATION).iter().collect::<Vec<_>>(), ["Basic dTpw"]);
    assert_eq!(request.uri(), &url);
}

#[test]
fn host_header_has_no_user_and_no_usual_port() {
    for (url, header) in
        [("https://u:p@a.test:443", "a.test"), ("http://a.test:443", "a.test:443"), ("http://[::1]:80", "[::1]")]
    {
        assert_eq!(host_header(&url.parse().unwrap()), header);
    }
}

#[tokio::test]
async fn old_connection_is_replaced_though_it_is_still_good() {
    let host = Host::new().await;
    let (_, mut peer) = host.first_exchange(OK).await;
    tokio::time::pause();
    tokio::time::sleep(OLDEST_REUSED).await;
    tokio::time::resume();
    assert_eq!(host.first_exchange(OK).await.0.status(), 200);
    assert!(is_closed(&mut peer).await);
}
