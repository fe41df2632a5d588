//! A real `redis-server`, which a test can kill, freeze and start again on the same port.

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::process::{Child, Command, Stdio};

use redis::{Cmd, FromRedisValue};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::net::TcpSocket;

use crate::kit::eventually;

pub const PASSWORD: &str = "redis-password";

pub struct Redis {
    /// Bound but never listening. The server can bind the port as well, and nobody else is given it meanwhile.
    reservation: TcpSocket,
    folder: TempDir,
    tls: bool,
    child: Option<Child>,
}

impl Redis {
    /// A server that has a port and is not running yet.
    pub fn stopped() -> Self {
        let reservation = TcpSocket::new_v4().unwrap();
        reservation.set_reuseaddr(true).unwrap();
        reservation.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        Self { reservation, folder: TempDir::new().unwrap(), tls: false, child: None }
    }

    pub async fn plain() -> Self {
        let mut redis = Self::stopped();
        redis.start().await;
        redis
    }

    pub async fn with_tls() -> Self {
        let mut redis = Self::stopped();
        let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        std::fs::write(redis.folder.path().join("cert.pem"), certified.cert.pem()).unwrap();
        std::fs::write(redis.folder.path().join("key.pem"), certified.signing_key.serialize_pem()).unwrap();
        redis.tls = true;
        redis.start().await;
        redis
    }

    /// Starts the server, empty unless a test had it save a snapshot.
    pub async fn start(&mut self) {
        let port = self.address().port().to_string();
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--save", "", "--rdbcompression", "no", "--requirepass", PASSWORD]);
        if self.tls {
            command.args(["--port", "0", "--tls-port", &port, "--tls-auth-clients", "no"]);
            command.args(["--tls-cert-file", "cert.pem", "--tls-key-file", "key.pem"]);
        } else {
            command.args(["--port", &port]);
        }
        let child = command.current_dir(self.folder.path()).stdout(Stdio::null()).spawn();
        self.child = Some(child.expect("redis-server is not installed"));
        eventually("Redis listens", async || TcpStream::connect(self.address()).is_ok()).await;
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.child.as_ref().unwrap()), signal).unwrap();
    }

    pub fn url(&self) -> String {
        format!("{}://:{PASSWORD}@{}", if self.tls { "rediss" } else { "redis" }, self.address())
    }

    /// A proxy's settings for this server. The timeout is long, so that a busy machine does not look like an outage.
    pub fn settings(&self) -> String {
        let trust = format!("store.ca_file = '{}'\n", self.folder.path().join("cert.pem").display());
        format!("store.url = '{}'\nstore.timeout = '2s'\n{}", self.url(), if self.tls { &trust } else { "" })
    }

    pub fn query<T: FromRedisValue>(&self, command: &Cmd) -> T {
        command.query(&mut redis::Client::open(self.url()).unwrap().get_connection().unwrap()).unwrap()
    }

    /// Every key and value, as in a snapshot on disk.
    pub fn contents(&self) -> String {
        self.query::<()>(&redis::cmd("SAVE"));
        String::from_utf8_lossy(&std::fs::read(self.folder.path().join("dump.rdb")).unwrap()).into_owned()
    }

    fn address(&self) -> SocketAddr {
        self.reservation.local_addr().unwrap()
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}
