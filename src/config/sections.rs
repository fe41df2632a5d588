//! The settings that hold for the whole process, section by section.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::clients::Clients;
use super::error::Problem;
use super::policies::PolicyRule;
use super::preset::Preset;
use super::routes::Route;
use super::values::{self, HttpUrl, Secret, Spelled};
use crate::detect::Rung;

/// Everything but the default policy's settings, which share the top level of the file with these.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The address that agents connect to.
    #[serde(deserialize_with = "values::address")]
    #[schemars(with = "Spelled")]
    pub listen: SocketAddr,
    /// Where requests go when no route matches. Without it, each API goes to its maker's public host.
    pub upstream: Option<HttpUrl>,
    /// Built-in settings that lie under your own.
    pub preset: Option<Preset>,
    /// Upstream URLs by name, for routes.
    pub upstreams: BTreeMap<String, HttpUrl>,
    /// Which requests go to which upstream. The first match wins.
    pub routes: Vec<Route>,
    /// Other settings for some requests. Every match applies in order, and the later one wins.
    pub policies: Vec<PolicyRule>,
    /// Where incidents are announced.
    pub webhooks: Vec<Webhook>,
    /// How clients are told apart.
    pub clients: Clients,
    /// The side that faces agents.
    pub server: Server,
    /// The side that faces upstreams.
    pub egress: Egress,
    /// Bounds on memory.
    pub limits: Limits,
    /// The operator's port.
    pub admin: Admin,
    /// The log on standard error.
    pub log: Log,
    /// State that outlives a request.
    pub store: Store,
    /// Saved conversations to resume from.
    pub checkpoints: Checkpoints,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8484).into(),
            upstream: None,
            preset: None,
            upstreams: BTreeMap::new(),
            routes: Vec::new(),
            policies: Vec::new(),
            webhooks: Vec::new(),
            clients: Clients::default(),
            server: Server::default(),
            egress: Egress::default(),
            limits: Limits::default(),
            admin: Admin::default(),
            log: Log::default(),
            store: Store::default(),
            checkpoints: Checkpoints::default(),
        }
    }
}

impl Config {
    /// Refuses values that have the right type and still cannot work.
    pub(super) fn check(&self) -> Result<(), Problem> {
        let zero = [
            ("server.header_timeout", self.server.header_timeout.is_zero()),
            ("server.body_timeout", self.server.body_timeout.is_zero()),
            ("server.keep_alive", self.server.keep_alive.is_zero()),
            ("egress.connect_timeout", self.egress.connect_timeout.is_zero()),
            ("egress.idle_timeout", self.egress.idle_timeout.is_zero()),
            ("limits.inspect_bytes", self.limits.inspect_bytes == 0),
            ("limits.buffered_bytes", self.limits.buffered_bytes == 0),
            ("limits.conversations", self.limits.conversations == 0),
            ("store.timeout", self.store.timeout.is_zero()),
            ("checkpoints.max_age", self.checkpoints.max_age.is_zero()),
            ("checkpoints.max_bytes", self.checkpoints.max_bytes == 0),
        ];
        if let Some((key, _)) = zero.iter().find(|(_, is_zero)| *is_zero) {
            return Err(Problem::at(key, "must be more than zero"));
        }
        if self.server.workers > Server::MAX_WORKERS {
            return Err(Problem::at("server.workers", format!("must be at most {}", Server::MAX_WORKERS)));
        }
        if self.admin.secret.as_ref().is_some_and(|secret| secret.expose().trim().is_empty()) {
            return Err(Problem::at("admin.secret", "is empty; leave it out to have one generated"));
        }
        let is_redis = |url: &Secret| ["redis://", "rediss://"].iter().any(|scheme| url.expose().starts_with(scheme));
        if !self.store.url.as_ref().is_none_or(is_redis) {
            return Err(Problem::at("store.url", "expected a URL that begins with redis:// or rediss://"));
        }
        Ok(())
    }

    /// The settings that differ from `running` and are read only at start-up.
    pub fn needing_restart(&self, running: &Self) -> Vec<&'static str> {
        let changed = [
            ("listen", self.listen != running.listen),
            ("webhooks", self.webhooks != running.webhooks),
            ("server.tls", self.server.tls != running.server.tls),
            ("server.workers", self.server.workers != running.server.workers),
            ("egress.ca_file", self.egress.ca_file != running.egress.ca_file),
            ("egress.connect_timeout", self.egress.connect_timeout != running.egress.connect_timeout),
            ("egress.pool_idle", self.egress.pool_idle != running.egress.pool_idle),
            ("limits.buffered_bytes", self.limits.buffered_bytes != running.limits.buffered_bytes),
            ("limits.memo_bytes", self.limits.memo_bytes != running.limits.memo_bytes),
            ("limits.conversations", self.limits.conversations != running.limits.conversations),
            ("admin", self.admin != running.admin),
            ("log", self.log != running.log),
            ("store", self.store != running.store),
            ("checkpoints", self.checkpoints != running.checkpoints),
        ];
        changed.into_iter().filter_map(|(key, differs)| differs.then_some(key)).collect()
    }
}

/// The side that faces agents.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// Serve HTTPS in place of HTTP.
    pub tls: Option<Tls>,
    /// Threads that relay traffic. With 0 there is one per core.
    pub workers: usize,
    /// How long open requests may go on after SIGTERM.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub drain: Duration,
    /// How long a client may take to send a request's headers.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub header_timeout: Duration,
    /// How long a client may stall while it sends a body or reads a reply.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub body_timeout: Duration,
    /// How long a held stream's headers are delayed, so that a halt can still be an error.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub hold_headers: Duration,
    /// The time between keep-alive events on a held stream.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub keep_alive: Duration,
}

impl Server {
    const MAX_WORKERS: usize = 1024;
}

impl Default for Server {
    fn default() -> Self {
        Self {
            tls: None,
            workers: 0,
            drain: Duration::from_secs(30),
            header_timeout: Duration::from_secs(30),
            body_timeout: Duration::from_mins(1),
            hold_headers: Duration::from_secs(15),
            keep_alive: Duration::from_secs(10),
        }
    }
}

/// The listener's certificate.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// The certificate chain, as PEM.
    pub cert_file: PathBuf,
    /// The private key, as PEM.
    pub key_file: PathBuf,
}

/// The side that faces upstreams.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Egress {
    /// PEM certificates to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    /// How long a connection may take to open, TLS included.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub connect_timeout: Duration,
    /// How long an upstream may stay silent. A request has no total deadline.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub idle_timeout: Duration,
    /// How long an unused connection is kept.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub pool_idle: Duration,
}

impl Default for Egress {
    fn default() -> Self {
        Self {
            ca_file: None,
            connect_timeout: Duration::from_secs(10),
            idle_timeout: Duration::from_mins(15),
            // Under the minute after which common load balancers close a connection.
            pool_idle: Duration::from_secs(50),
        }
    }
}

/// Bounds on memory.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The largest body that is inspected. A larger one is relayed unread.
    #[serde(deserialize_with = "values::size")]
    #[schemars(with = "Spelled")]
    pub inspect_bytes: usize,
    /// The most bytes buffered for all requests together. Past it, requests are relayed unread.
    #[serde(deserialize_with = "values::size")]
    #[schemars(with = "Spelled")]
    pub buffered_bytes: usize,
    /// The size of the cache that spares reading a history twice.
    #[serde(deserialize_with = "values::size")]
    #[schemars(with = "Spelled")]
    pub memo_bytes: usize,
    /// The most conversations for which state is kept in memory.
    pub conversations: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { inspect_bytes: 32 << 20, buffered_bytes: 256 << 20, memo_bytes: 64 << 20, conversations: 20_000 }
    }
}

/// The operator's port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Admin {
    /// The address of metrics, health, the API and the status page.
    #[serde(deserialize_with = "values::address")]
    #[schemars(with = "Spelled")]
    pub listen: SocketAddr,
    /// What X-Admin-Secret must hold. Without it, one is generated and kept in the state folder.
    pub secret: Option<Secret>,
}

impl Default for Admin {
    fn default() -> Self {
        Self { listen: (Ipv4Addr::LOCALHOST, 9484).into(), secret: None }
    }
}

/// The log on standard error.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    /// The form of each line.
    pub format: LogFormat,
    /// The least severe events that are logged.
    pub level: LogLevel,
}

/// The form of a log line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// How much is logged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LogLevel {
    Off,
    Error,
    Warn,
    #[default]
    Info,
    Debug,
    Trace,
}

/// State that outlives a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Store {
    /// The state folder. The default is $XDG_STATE_HOME/loopfuse, else ~/.local/state/loopfuse.
    pub dir: Option<PathBuf>,
    /// A Redis or Valkey server that replicas share, as redis://[:PASSWORD@]HOST:PORT or rediss:// for TLS.
    pub url: Option<Secret>,
    /// PEM certificates to trust for rediss://.
    pub ca_file: Option<PathBuf>,
    /// What every Redis key begins with.
    pub prefix: String,
    /// The longest that a request waits for Redis.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub timeout: Duration,
    /// No state folder is used, as under `loopfuse run`.
    #[serde(skip)]
    pub ephemeral: bool,
}

impl Default for Store {
    fn default() -> Self {
        Self {
            dir: None,
            url: None,
            ca_file: None,
            prefix: "loopfuse".into(),
            timeout: Duration::from_millis(150),
            ephemeral: false,
        }
    }
}

impl Store {
    /// The state folder, or `None` where state lives in memory alone.
    pub fn state_dir(&self) -> Option<PathBuf> {
        if self.ephemeral {
            return None;
        }
        let folder = |variable| std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        let state_home = || folder("XDG_STATE_HOME").or_else(|| Some(folder("HOME")?.join(".local/state")));
        self.dir.clone().or_else(|| Some(state_home()?.join("loopfuse")))
    }
}

/// Saved conversations to resume from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Checkpoints {
    /// Save each conversation after every step. Checkpoints hold prompts.
    pub enabled: bool,
    /// Delete checkpoints older than this.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub max_age: Duration,
    /// Delete the oldest checkpoints while all together are larger than this.
    #[serde(deserialize_with = "values::size")]
    #[schemars(with = "Spelled")]
    pub max_bytes: u64,
}

impl Default for Checkpoints {
    fn default() -> Self {
        Self { enabled: false, max_age: Duration::from_hours(24), max_bytes: 1 << 30 }
    }
}

/// A receiver of incidents.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    /// Where the JSON is posted.
    #[serde(serialize_with = "HttpUrl::serialize_origin")]
    pub url: HttpUrl,
    /// The key that signs each delivery.
    pub secret: Option<Secret>,
    /// The rungs that are announced.
    #[serde(default = "every_rung")]
    pub actions: Vec<Rung>,
}

fn every_rung() -> Vec<Rung> {
    Rung::ALL.to_vec()
}
