//! The settings that hold for the whole process: their defaults, their checks, and which need a restart.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::clients::Clients;
use super::error::Problem;
use super::policies::PolicyRule;
use super::preset::Preset;
use super::routes::Route;
use super::sections::{Admin, Checkpoints, Egress, Guardrail, Incidents, Limits, Log, Server, Store, Webhook};
use super::values::{self, HttpUrl, NumberOrText, Secret};

const MAX_WORKERS: usize = 1024;
const MIN_INCIDENT_BYTES: usize = 64 << 10;

/// Everything but the default policy's settings, which share the top level of the file with these.
#[derive(Clone, Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The address that agents connect to.
    #[serde(deserialize_with = "values::address")]
    #[schemars(with = "NumberOrText")]
    #[default((Ipv4Addr::LOCALHOST, 8484).into())]
    pub listen: SocketAddr,
    /// Where requests go when no route matches, in place of each API's public host.
    pub upstream: Option<HttpUrl>,
    /// A built-in set of thresholds. Your own settings override it.
    pub preset: Option<Preset>,
    /// Upstream URLs by name, for routes.
    pub upstreams: BTreeMap<String, HttpUrl>,
    /// Which requests go to which upstream. The first match wins.
    pub routes: Vec<Route>,
    /// Other settings for the requests that match.
    pub policies: Vec<PolicyRule>,
    /// Where incidents are announced.
    pub webhooks: Vec<Webhook>,
    /// A program and its arguments, to run at each halt. The reason is added as a last argument.
    pub on_halt: Vec<String>,
    /// How clients are told apart.
    pub clients: Clients,
    /// Connections from agents.
    pub server: Server,
    /// Connections to upstreams.
    pub egress: Egress,
    /// Bounds on memory.
    pub limits: Limits,
    /// The operator's port.
    pub admin: Admin,
    /// LiteLLM's guardrail call, which the proxy port can answer.
    pub guardrail: Guardrail,
    /// The log on standard error.
    pub log: Log,
    /// State that outlives a request.
    pub store: Store,
    /// The record of loops.
    pub incidents: Incidents,
    /// Saved conversations to resume from.
    pub checkpoints: Checkpoints,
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
            ("incidents.max_age", self.incidents.max_age.is_zero()),
            ("checkpoints.max_age", self.checkpoints.max_age.is_zero()),
            ("checkpoints.max_bytes", self.checkpoints.max_bytes == 0),
        ];
        if let Some((key, _)) = zero.iter().find(|(_, is_zero)| *is_zero) {
            return Err(Problem::at(key, "must be more than zero"));
        }
        if self.incidents.max_bytes < MIN_INCIDENT_BYTES {
            return Err(Problem::at(
                "incidents.max_bytes",
                "must be at least 64KiB, to hold the loops that are going on",
            ));
        }
        if self.server.workers > MAX_WORKERS {
            return Err(Problem::at("server.workers", format!("must be at most {MAX_WORKERS}")));
        }
        if self.admin.secret.as_ref().is_some_and(|secret| secret.expose().trim().is_empty()) {
            return Err(Problem::at("admin.secret", "is empty; leave it out to have one generated"));
        }
        let [secret, read_secret] =
            [&self.admin.secret, &self.admin.read_secret].map(|secret| secret.as_ref().map(|one| one.expose().trim()));
        if read_secret.is_some_and(|read| read.is_empty() || Some(read) == secret) {
            return Err(Problem::at("admin.read_secret", "must not be empty, or the same as admin.secret"));
        }
        if self.guardrail.secret.as_ref().is_some_and(|secret| secret.expose().trim().is_empty()) {
            return Err(Problem::at("guardrail.secret", "is empty; leave it out to turn the guardrail off"));
        }
        if self.on_halt.first().is_some_and(|program| program.is_empty() || program.contains(" -")) {
            return Err(Problem::at("on_halt", "expected a program and its arguments, each as an item of the list"));
        }
        if self.clients.owner_header.as_ref().is_some_and(|name| name.parse::<http::HeaderName>().is_err()) {
            return Err(Problem::at("clients.owner_header", "expected a header's name, such as x-team"));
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
            ("on_halt", self.on_halt != running.on_halt),
            ("server.tls", self.server.tls != running.server.tls),
            ("server.workers", self.server.workers != running.server.workers),
            ("egress.ca_file", self.egress.ca_file != running.egress.ca_file),
            ("egress.client_cert", self.egress.client_cert != running.egress.client_cert),
            ("egress.connect_timeout", self.egress.connect_timeout != running.egress.connect_timeout),
            ("egress.pool_idle", self.egress.pool_idle != running.egress.pool_idle),
            ("limits.buffered_bytes", self.limits.buffered_bytes != running.limits.buffered_bytes),
            ("limits.memo_bytes", self.limits.memo_bytes != running.limits.memo_bytes),
            ("limits.conversations", self.limits.conversations != running.limits.conversations),
            ("admin", self.admin != running.admin),
            ("log", self.log != running.log),
            ("store", self.store != running.store),
            ("incidents.max_age", self.incidents.max_age != running.incidents.max_age),
            ("incidents.max_bytes", self.incidents.max_bytes != running.incidents.max_bytes),
            ("checkpoints", self.checkpoints != running.checkpoints),
        ];
        changed.into_iter().filter_map(|(key, differs)| differs.then_some(key)).collect()
    }
}
