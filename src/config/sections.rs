//! The sections of the config file that are not part of a policy.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::values::{self, AnyOf, Glob, HttpUrl, NumberOrText, Secret};
use crate::detect::Rung;
use crate::policy::Mode;

/// Connections from agents.
#[derive(Clone, Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// Serve HTTPS in place of HTTP.
    pub tls: Option<Tls>,
    /// Threads that relay traffic. With 0 there is one per core.
    pub workers: usize,
    /// How long open requests may go on after SIGTERM.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[default(Duration::from_secs(30))]
    pub drain: Duration,
    /// How long a connection may lie idle or take to send headers. Keep it above a load balancer's.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[default(Duration::from_secs(65))]
    pub header_timeout: Duration,
    /// How long a client may stall while it sends a body or reads a reply.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[default(Duration::from_mins(1))]
    pub body_timeout: Duration,
    /// How long a buffered stream's headers wait, so that a halt can still be an error.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[default(Duration::from_secs(15))]
    pub hold_headers: Duration,
    /// The time between keep-alive events on a buffered stream.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[default(Duration::from_secs(10))]
    pub keep_alive: Duration,
}

/// A certificate and its key. A reload reads both files again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// The certificate chain, as PEM.
    pub cert_file: PathBuf,
    /// The private key, as PEM.
    pub key_file: PathBuf,
}

/// Connections to upstreams.
#[derive(Clone, Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Egress {
    /// PEM certificates to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    /// The certificate for upstreams that ask for one.
    pub client_cert: Option<Tls>,
    /// How long a connection may take to open, TLS included.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[default(Duration::from_secs(10))]
    pub connect_timeout: Duration,
    /// How long an upstream may stay silent.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    // Anthropic may work on a request for an hour before it sends a byte.
    #[default(Duration::from_mins(65))]
    pub idle_timeout: Duration,
    /// How long an unused connection is kept.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    // Under the 5 seconds after which vLLM and Node close a connection, which would lose a request on its way.
    #[default(Duration::from_secs(4))]
    pub pool_idle: Duration,
}

/// Bounds on memory.
#[derive(Clone, Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// A larger body is relayed unread.
    #[serde(deserialize_with = "values::size")]
    #[schemars(with = "NumberOrText")]
    #[default(32 << 20)]
    pub inspect_bytes: usize,
    /// The most that is buffered for all requests and replies together.
    #[serde(deserialize_with = "values::size")]
    #[schemars(with = "NumberOrText")]
    #[default(256 << 20)]
    pub buffered_bytes: usize,
    /// The size of the cache that spares reading a history twice.
    #[serde(deserialize_with = "values::size")]
    #[schemars(with = "NumberOrText")]
    #[default(160 << 20)]
    pub memo_bytes: usize,
    /// The most conversations for which state is kept in memory.
    #[default(20_000)]
    pub conversations: usize,
}

/// The operator's port.
#[derive(Clone, Debug, SmartDefault, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Admin {
    /// The address of metrics, health, the API and the status page.
    #[serde(deserialize_with = "values::address")]
    #[schemars(with = "NumberOrText")]
    #[default((Ipv4Addr::LOCALHOST, 9484).into())]
    pub listen: SocketAddr,
    /// What X-Admin-Secret must hold. Without it, one is generated in the state folder.
    pub secret: Option<Secret>,
    /// A second secret, which can give no order and read no checkpoint.
    pub read_secret: Option<Secret>,
    /// The status page's public address, for links in webhooks and alerts.
    pub url: Option<HttpUrl>,
}

impl Admin {
    /// The status page's address, without a closing slash, once the port is `bound`. `0.0.0.0` is nobody's address.
    pub fn page_url(&self, bound: SocketAddr) -> Option<String> {
        match &self.url {
            Some(url) => Some(url.origin() + url.uri().path().trim_end_matches('/')),
            None if bound.ip().is_unspecified() => None,
            None => Some(format!("http://{bound}")),
        }
    }
}

/// LiteLLM's guardrail call, which the proxy port can answer.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Guardrail {
    /// Turns it on. The gateway must send this as x-api-key.
    pub secret: Option<Secret>,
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
#[derive(Clone, Debug, SmartDefault, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Store {
    /// The state folder. The default is $XDG_STATE_HOME/loopfuse, else ~/.local/state/loopfuse.
    pub dir: Option<PathBuf>,
    /// Redis or Valkey, as redis://[:PASSWORD@]HOST:PORT, or rediss:// for TLS.
    pub url: Option<Secret>,
    /// PEM certificates to trust for rediss://.
    pub ca_file: Option<PathBuf>,
    /// What every Redis key begins with.
    #[default("loopfuse")]
    pub prefix: String,
    /// How long a request may wait for Redis or the disk.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[default(Duration::from_millis(150))]
    pub timeout: Duration,
    /// State stays in this process, as under `loopfuse run`.
    #[serde(skip)]
    pub is_private: bool,
    /// A private store still shares the owners' accounts.
    #[serde(skip)]
    pub shares_owners: bool,
}

impl Store {
    /// The state folder, or `None` where state lives in memory alone.
    pub fn state_dir(&self) -> Option<PathBuf> {
        if self.is_private && !self.shares_owners {
            return None;
        }
        let folder = |variable| std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        let state_home = || folder("XDG_STATE_HOME").or_else(|| Some(folder("HOME")?.join(".local/state")));
        self.dir.clone().or_else(|| Some(state_home()?.join("loopfuse")))
    }
}

/// Saved conversations to resume from.
#[derive(Clone, Debug, SmartDefault, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Checkpoints {
    /// Save each conversation after every step. Checkpoints hold prompts.
    pub enabled: bool,
    /// Delete checkpoints older than this.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[default(Duration::from_hours(24))]
    pub max_age: Duration,
    /// Delete the oldest checkpoints beyond this total size.
    #[serde(deserialize_with = "values::size")]
    #[schemars(with = "NumberOrText")]
    #[default(1 << 30)]
    pub max_bytes: u64,
}

/// The record of loops, in memory and in the state folder.
#[derive(Clone, Debug, SmartDefault, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Incidents {
    /// Keep the start of the repeated call, which may hold secrets.
    pub excerpts: bool,
    /// Forget an incident this long after its last change.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[default(Duration::from_hours(30 * 24))]
    pub max_age: Duration,
    /// Forget the oldest incidents beyond this total size.
    #[serde(deserialize_with = "values::size")]
    #[schemars(with = "NumberOrText")]
    #[default(64 << 20)]
    pub max_bytes: usize,
}

/// A receiver of incidents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    /// Announce only incidents of this mode.
    pub mode: Option<Mode>,
    /// Announce only incidents whose owner matches this glob.
    owners: Option<AnyOf<Glob>>,
    /// The form of the body.
    #[serde(default)]
    pub format: WebhookFormat,
}

impl Webhook {
    /// Whether it is told of `owner`'s incidents.
    pub fn covers(&self, owner: &str) -> bool {
        AnyOf::admits(self.owners.as_ref(), |glob| glob.matches(owner))
    }
}

/// The form of a webhook's body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WebhookFormat {
    /// The event and its whole incident.
    #[default]
    Json,
    /// A message for Slack's incoming webhooks.
    Slack,
}

fn every_rung() -> Vec<Rung> {
    Rung::ALL.to_vec()
}
