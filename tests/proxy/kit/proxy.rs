//! The real binary, as a child process.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::http::{self, Answer};
use super::{Upstream, eventually};

/// The admin secret of every proxy that the kit starts.
pub const SECRET: &str = "test-secret";

/// How to start a proxy. Launching one twice gives two processes with the same home folder, as a restart does.
#[derive(Clone)]
pub struct Launch {
    upstream: String,
    home: Arc<TempDir>,
    environment: Vec<(String, String)>,
}

impl Launch {
    /// A proxy in front of `upstream`, with the TOML text `config`.
    pub fn new(upstream: &str, config: &str) -> Self {
        let environment = vec![("LOOPFUSE_ADMIN__SECRET".to_owned(), SECRET.to_owned())];
        let launch = Self { upstream: upstream.to_owned(), home: Arc::new(tempfile::tempdir().unwrap()), environment };
        std::fs::write(launch.config_file(), config).unwrap();
        launch
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.to_owned(), value.to_owned()));
        self
    }

    /// The scratch folder that is the process's home, and so holds its state.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn config_file(&self) -> PathBuf {
        self.home().join("loopfuse.toml")
    }

    /// The `serve` command, with nothing in its environment but what the test put there.
    pub fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_loopfuse"));
        command.env_clear().env("HOME", self.home()).envs(self.environment.clone()).current_dir(self.home());
        command.args([
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--admin-listen",
            "127.0.0.1:0",
            "--upstream",
            &self.upstream,
        ]);
        command.arg("--config").arg(self.config_file());
        command
    }

    pub fn start(&self) -> Proxy {
        self.start_with(self.command())
    }

    /// Starts `command`, which is [`Self::command`] or a variation of it, and waits until it listens.
    pub fn start_with(&self, command: Command) -> Proxy {
        self.spawn(command, None)
    }

    /// Starts with standard error going to `log`, and not to the file that [`Proxy::log`] reads.
    pub fn start_logging_to(&self, log: impl Into<Stdio>) -> Proxy {
        self.spawn(self.command(), Some(log.into()))
    }

    fn spawn(&self, mut command: Command, stderr: Option<Stdio>) -> Proxy {
        let (log_file, log) = tempfile::NamedTempFile::new_in(self.home()).unwrap().keep().unwrap();
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(stderr.unwrap_or(log_file.into()));
        let mut child = command.spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let mut address = |lead: &str| {
            let line = lines.find(|line| line.contains(lead));
            let line = line.unwrap_or_else(|| panic!("no start: {}", std::fs::read_to_string(&log).unwrap()));
            line.split("://").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
        };
        let (address, admin) = (address("listening on"), address("admin port on"));
        Proxy { address, admin, launch: self.clone(), child, log }
    }
}

/// A running proxy, which is killed when it is dropped.
pub struct Proxy {
    pub address: SocketAddr,
    pub admin: SocketAddr,
    pub launch: Launch,
    child: Child,
    log: PathBuf,
}

impl Proxy {
    /// A proxy with default settings.
    pub fn before(upstream: &Upstream) -> Self {
        Self::with(upstream, "")
    }

    /// A proxy with the TOML text `config`.
    pub fn with(upstream: &Upstream, config: &str) -> Self {
        Launch::new(&upstream.url(), config).start()
    }

    pub fn url(&self, target: &str) -> String {
        format!("http://{}{target}", self.address)
    }

    pub fn admin_url(&self, target: &str) -> String {
        format!("http://{}{target}", self.admin)
    }

    /// Calls the admin API with the secret: a POST where there is a `body`, else a GET.
    pub async fn api(&self, target: &str, body: Option<Value>) -> Answer {
        let method = if body.is_some() { "POST" } else { "GET" };
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        http::request(method, &self.admin_url(target), &[("x-admin-secret", SECRET)], body).await
    }

    pub async fn metrics(&self) -> String {
        http::get(&self.admin_url("/metrics")).await.text()
    }

    /// The sum of the whole-numbered series of `name` that have all the `labels`.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        let metrics = self.metrics().await;
        assert!(metrics.contains(&format!("\n{name}")), "there is no metric {name}");
        let series =
            metrics.lines().filter(|line| line.strip_prefix(name).is_some_and(|rest| rest.starts_with(['{', ' '])));
        let matching =
            series.filter(|line| labels.iter().all(|(key, value)| line.contains(&format!("{key}=\"{value}\""))));
        matching.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    /// Waits until a metric has `value`.
    pub async fn metric_becomes(&self, name: &str, labels: &[(&str, &str)], value: u64) {
        eventually(&format!("{name}{labels:?} = {value}"), async || self.metric(name, labels).await == value).await;
    }

    /// Waits until the log has `text` so many times, and no more. Lines are written a moment after their events.
    pub async fn logs(&self, text: &str, times: usize) {
        eventually(&format!("the log has {text:?} {times} times"), async || self.log().matches(text).count() == times)
            .await;
    }

    /// Everything written to standard error so far.
    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for the process to end by itself.
    pub async fn exit(&mut self) -> ExitStatus {
        eventually("the proxy exits", async || self.child.try_wait().unwrap().is_some()).await;
        self.child.wait().unwrap()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
