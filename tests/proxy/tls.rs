//! TLS on both sides, with a CA made for the test, and egress proxies.

use std::net::SocketAddr;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::Version;
use http_body_util::Empty;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustix::process::Signal;
use rustls::pki_types::pem::PemObject as _;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::kit::{Agent, Answer, Api, Ending, Launch, RawClient, Upstream, get, reply};

const TRUST: &str = "egress.ca_file = 'ca.pem'";

/// A CA, and a certificate from it for loopback, all as PEM.
struct Authority {
    ca: String,
    certificate: String,
    key: String,
}

impl Authority {
    fn new() -> Self {
        let mut root = CertificateParams::default();
        root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        root.distinguished_name.push(DnType::CommonName, "test CA");
        let root = CertifiedIssuer::self_signed(root, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let leaf = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &root).unwrap();
        Self { ca: root.pem(), certificate: leaf.pem(), key: key.serialize_pem() }
    }

    /// A proxy whose working folder holds `ca.pem`, `cert.pem` and `key.pem`.
    fn launch(&self, upstream: &str, config: &str) -> Launch {
        let launch = Launch::new(upstream, config);
        for (name, pem) in [("ca.pem", &self.ca), ("cert.pem", &self.certificate), ("key.pem", &self.key)] {
            std::fs::write(launch.home().join(name), pem).unwrap();
        }
        launch
    }

    /// Puts TLS in front of `upstream`, offering HTTP/2 first as providers do, and gives the URL.
    async fn front(&self, upstream: &Upstream) -> String {
        self.front_asking(upstream, WebPkiClientVerifier::no_client_auth()).await
    }

    async fn front_asking(&self, upstream: &Upstream, clients: Arc<dyn ClientCertVerifier>) -> String {
        let chain = vec![CertificateDer::from_pem_slice(self.certificate.as_bytes()).unwrap()];
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).unwrap();
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients)
            .with_single_cert(chain, key)
            .unwrap();
        config.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
        let (acceptor, upstream) = (TlsAcceptor::from(Arc::new(config)), upstream.clone());
        let address = listen(move |stream| {
            let (handshake, upstream) = (acceptor.accept(stream), upstream.clone());
            async move {
                if let Ok(stream) = handshake.await {
                    upstream.serve(stream).await;
                }
            }
        });
        format!("https://{}", address.await)
    }

    fn roots(&self) -> Arc<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(self.ca.as_bytes()).unwrap()).unwrap();
        Arc::new(roots)
    }

    async fn get(&self, url: &str, version: Version) -> (Version, String) {
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(self.roots())
            .with_no_client_auth();
        let https = hyper_rustls::HttpsConnectorBuilder::new().with_tls_config(config).https_only();
        let https =
            if version == Version::HTTP_2 { https.enable_http2().build() } else { https.enable_http1().build() };
        let client = Client::builder(TokioExecutor::new()).build::<_, Empty<Bytes>>(https);
        let response = client.get(url.parse().unwrap()).await.unwrap();
        (response.version(), Answer::read(response).await.text())
    }
}

#[expect(deprecated, reason = "ring is the provider that the crate is built with")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Serves each connection to a free port with `serve`.
async fn listen<F: Future<Output = ()> + Send + 'static>(
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream));
        }
    });
    address
}

/// An egress proxy that answers each CONNECT with `status`, and the heads of the requests that it got.
async fn egress_proxy(status: u16) -> (SocketAddr, Arc<Mutex<Vec<String>>>) {
    let heads = Arc::<Mutex<Vec<String>>>::default();
    let kept = Arc::clone(&heads);
    let address = listen(move |stream| {
        let heads = Arc::clone(&kept);
        async move {
            let mut client = RawClient::from(stream);
            let head = client.read_until("\r\n\r\n").await;
            let target: SocketAddr = head.split(' ').nth(1).unwrap().parse().unwrap();
            heads.lock().unwrap().push(head);
            client.write(format!("HTTP/1.1 {status} So\r\n\r\n")).await;
            if status == 200 {
                let mut server = TcpStream::connect(target).await.unwrap();
                let _ = tokio::io::copy_bidirectional(&mut client.stream, &mut server).await;
            }
        }
    });
    (address.await, heads)
}

async fn hello() -> Upstream {
    Upstream::new(|_| reply(200, &[], "hello")).await
}

fn error_message(answer: &Answer) -> String {
    answer.json()["error"]["message"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn loop_is_halted_over_pooled_tls() {
    let (authority, upstream) = (Authority::new(), Upstream::stuck().await);
    let config = format!("{TRUST}\nserver.workers = 1\negress.pool_idle = '1m'");
    let proxy = authority.launch(&authority.front(&upstream).await, &config).start();

    let agent = Agent::chat(&proxy);
    for _ in 0..3 {
        agent.ask().await;
    }
    assert_eq!(upstream.connections(), 1);
    assert_eq!(Agent::new(&proxy, Api::Anthropic, true).run().await, Ending::Halted);
}

#[tokio::test]
async fn open_streams_share_no_connection_though_the_upstream_offers_http2() {
    let (authority, (upstream, _feeds)) = (Authority::new(), Upstream::streaming().await);
    let proxy = authority.launch(&authority.front(&upstream).await, &format!("{TRUST}\nserver.workers = 1")).start();
    let mut open = Vec::new();
    for _ in 0..3 {
        open.push(Agent::new(&proxy, Api::Chat, true).send().await);
    }
    assert_eq!((upstream.last().version, upstream.connections()), (Version::HTTP_11, 3));
}

#[tokio::test]
async fn upstream_from_an_unknown_ca_gets_no_request_and_the_502_says_why() {
    let (authority, upstream) = (Authority::new(), hello().await);
    let proxy = authority.launch(&authority.front(&upstream).await, "").start();

    let answer = get(&proxy.url("/v1/models")).await;
    assert_eq!((answer.status, upstream.calls()), (502, 0));
    let message = error_message(&answer);
    assert!(message.contains("invalid peer certificate") && message.contains("set egress.ca_file"), "{message}");
}

#[tokio::test]
async fn system_roots_are_trusted_and_may_also_be_absent() {
    let (authority, upstream) = (Authority::new(), hello().await);
    let url = authority.front(&upstream).await;
    for (system_roots, config) in [("ca.pem", ""), ("absent.pem", TRUST)] {
        let proxy = authority.launch(&url, config).env("SSL_CERT_FILE", system_roots).start();
        assert_eq!(get(&proxy.url("/v1/models")).await.text(), "hello", "{system_roots}");
    }
}

#[tokio::test]
async fn handshake_that_never_ends_is_a_504() {
    let silent = listen(async |_stream| std::future::pending().await).await;
    let proxy = Launch::new(&format!("https://{silent}"), "egress.connect_timeout = '200ms'").start();
    assert_eq!(get(&proxy.url("/v1/models")).await.status, 504);
}

#[tokio::test]
async fn listener_serves_both_http_versions_over_tls() {
    let authority = Authority::new();
    let config = "server.tls = { cert_file = 'cert.pem', key_file = 'key.pem' }";
    let proxy = authority.launch(&hello().await.url(), config).start();
    for version in [Version::HTTP_11, Version::HTTP_2] {
        let url = format!("https://{}/v1/models", proxy.address);
        assert_eq!(authority.get(&url, version).await, (version, "hello".to_owned()));
    }
}

#[test]
fn unusable_certificate_files_stop_start_up() {
    let cases = [
        ("egress.ca_file = 'key.pem'", "egress.ca_file: cannot use key.pem: it holds no certificate in PEM form"),
        ("egress.ca_file = 'no.pem'", "egress.ca_file: cannot use no.pem: No such file or directory"),
        (
            "server.tls = { cert_file = 'ca.pem', key_file = 'key.pem' }",
            "server.tls.key_file: cannot use key.pem: it does not fit the certificate",
        ),
    ];
    for (config, message) in cases {
        let output = Authority::new().launch("http://127.0.0.1:0", config).command().output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(1) && said.contains(message), "{said}");
    }
}

#[tokio::test]
async fn https_proxy_tunnels_with_its_password_unless_no_proxy_says_otherwise() {
    let (authority, upstream) = (Authority::new(), hello().await);
    let url = authority.front(&upstream).await;
    let (egress, heads) = egress_proxy(200).await;
    let launch = authority.launch(&url, TRUST).env("HTTPS_PROXY", &format!("http://me:pw@{egress}"));

    for proxy in [launch.start(), launch.env("NO_PROXY", "127.0.0.1").start()] {
        assert_eq!(get(&proxy.url("/v1/models")).await.text(), "hello");
    }
    let host = url.strip_prefix("https://").unwrap();
    let connect = format!("CONNECT {host} HTTP/1.1\r\nHost: {host}\r\nProxy-Authorization: Basic bWU6cHc=\r\n\r\n");
    assert_eq!(*heads.lock().unwrap(), [connect]);
    assert!(upstream.seen().iter().all(|seen| !seen.headers.contains_key("proxy-authorization")));
}

#[tokio::test]
async fn refusing_egress_proxy_is_named_without_its_password() {
    let (authority, upstream) = (Authority::new(), hello().await);
    let (egress, _) = egress_proxy(407).await;
    let launch = authority.launch(&authority.front(&upstream).await, TRUST);
    let proxy = launch.env("HTTPS_PROXY", &format!("http://me:hunter2@{egress}")).start();

    let answer = get(&proxy.url("/v1/models")).await;
    assert_eq!(answer.status, 502);
    assert!(error_message(&answer).contains(&format!("the egress proxy http://{egress}/ failed")), "{}", answer.text());
    proxy.logs("the egress proxy", 1).await;
    assert!(!(answer.text() + &proxy.log()).contains("hunter2"));
}

#[tokio::test]
async fn http_proxy_gets_absolute_urls_but_never_loopback_traffic() {
    let egress = listen(async |stream| {
        let mut client = RawClient::from(stream);
        let head = client.read_until("\r\n\r\n").await;
        client.write(format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{head}", head.len())).await;
    });
    let egress = format!("http://me:pw@{}", egress.await);

    let remote = Launch::new("http://models.invalid", "").env("HTTP_PROXY", &egress).start();
    let head = get(&remote.url("/v1/models")).await.text();
    assert!(head.starts_with("GET http://models.invalid/v1/models HTTP/1.1\r\n"), "{head}");
    assert!(head.contains("\r\nproxy-authorization: Basic bWU6cHc=\r\n"), "{head}");

    let local = Launch::new(&hello().await.url(), "").env("HTTP_PROXY", &egress).start();
    assert_eq!(get(&local.url("/v1/models")).await.text(), "hello");
}

#[tokio::test]
async fn renewed_certificate_is_served_after_a_reload_and_half_a_renewal_is_not() {
    let (old, new) = (Authority::new(), Authority::new());
    let proxy =
        old.launch(&hello().await.url(), "server.tls = { cert_file = 'cert.pem', key_file = 'key.pem' }").start();
    let url = format!("https://{}/v1/models", proxy.address);
    let steps =
        [("cert.pem", &new.certificate, "certificate not renewed", &old), ("key.pem", &new.key, "a renewed", &new)];
    for (file, pem, logged, trusted) in steps {
        std::fs::write(proxy.launch.home().join(file), pem).unwrap();
        proxy.signal(Signal::HUP);
        proxy.logs(logged, 1).await;
        assert_eq!(trusted.get(&url, Version::HTTP_11).await.1, "hello");
    }
}

#[tokio::test]
async fn upstream_that_asks_for_a_client_certificate_gets_it() {
    let (authority, upstream) = (Authority::new(), hello().await);
    let clients = WebPkiClientVerifier::builder_with_provider(authority.roots(), provider()).build().unwrap();
    let url = authority.front_asking(&upstream, clients).await;
    for (config, status) in [("", 502), ("egress.client_cert = { cert_file = 'cert.pem', key_file = 'key.pem' }", 200)]
    {
        let proxy = authority.launch(&url, &format!("{TRUST}\n{config}")).start();
        assert_eq!(get(&proxy.url("/v1/models")).await.status, status);
    }
}

#[tokio::test]
async fn empty_proxy_variable_hides_no_other_and_a_malformed_one_stops_start_up() {
    let (authority, upstream) = (Authority::new(), hello().await);
    let (egress, heads) = egress_proxy(200).await;
    let launch = authority.launch(&authority.front(&upstream).await, TRUST);
    let proxy = launch.clone().env("HTTPS_PROXY", "").env("https_proxy", &format!("http://{egress}")).start();
    assert_eq!((get(&proxy.url("/v1/models")).await.text().as_str(), heads.lock().unwrap().len()), ("hello", 1));

    for url in [
        "http://me:hunter 2@127.0.0.1:1",
        "htp://127.0.0.1:1",
        "http://me:hunter#2@127.0.0.1:1",
        "http://127.0.0.1:port",
    ] {
        let done = launch.clone().env("https_proxy", url).command().output().unwrap();
        let errors = String::from_utf8(done.stderr).unwrap();
        assert!(
            !done.status.success() && errors.contains("https_proxy: expected a URL") && !errors.contains("hunter"),
            "{errors}"
        );
    }
}

#[tokio::test]
async fn run_trusts_the_ca_that_its_agent_is_given() {
    use tokio::io::{AsyncBufReadExt as _, BufReader};

    let (authority, upstream) = (Authority::new(), hello().await);
    let url = authority.front(&upstream).await;
    let launch = authority.launch(&url, "");
    for (variable, status) in [("NODE_EXTRA_CA_CERTS", 200), ("REQUESTS_CA_BUNDLE", 200), ("UNRELATED", 502)] {
        let mut run = tokio::process::Command::new(env!("CARGO_BIN_EXE_loopfuse"));
        run.env_clear().env("HOME", launch.home()).env(variable, "ca.pem").current_dir(launch.home());
        run.args(["run", "--upstream", &url, "--", "/bin/sh", "-c", "echo $OPENAI_BASE_URL; read line"]);
        let mut run = run.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let base_url = BufReader::new(run.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
        assert_eq!(get(&format!("{base_url}/models")).await.status, status, "{variable}");
        run.wait().await.unwrap();
    }
}
