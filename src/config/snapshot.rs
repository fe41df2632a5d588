//! One checked, immutable configuration, which a reload replaces whole.

use std::sync::Arc;

use arc_swap::ArcSwap;
use http::HeaderMap;
use serde_json::Value;

use super::error::{Problem, unknown};
use super::layers::{self, Tree};
use super::policies::Policies;
use super::process::Config;
use super::routes::{Inherited, Router};
use super::schema::SchemaNode;
use crate::conversation::Fingerprint;
use crate::policy::Policy;

/// The snapshot in force. A request loads it once, so it never sees half a reload.
pub type Live = Arc<ArcSwap<Snapshot>>;

/// A checked configuration.
#[derive(Debug)]
pub struct Snapshot {
    /// 1 at start-up, and one more with each reload.
    pub generation: u64,
    /// The same on replicas with the same settings. Secrets are not part of it, since it is published.
    pub hash: Fingerprint,
    /// The settings that hold for the whole process.
    pub settings: Config,
    pub router: Router,
    pub policies: Policies,
}

impl Snapshot {
    pub(super) fn new(tree: Tree, inherited: &[Inherited]) -> Result<Self, Problem> {
        let known = SchemaNode::root().keys();
        if let Some(key) = tree.keys().find(|key| !known.contains(&key.as_str())) {
            return Err(Problem::at(key, unknown("key", key, &known)));
        }
        // Read apart, because serde's `flatten` would lose the key that an error is about.
        let process_keys = layers::tree_of(&Config::default());
        let (process, policy): (Tree, Tree) = tree.into_iter().partition(|(key, _)| process_keys.contains_key(key));
        let settings: Config = layers::merge([&process])?;
        settings.check()?;
        let router = Router::new(&settings, inherited)?;
        let policies = Policies::new(&settings, &policy, &router.names())?;
        let mut snapshot = Self { generation: 1, hash: Fingerprint::default(), settings, router, policies };
        snapshot.hash = Fingerprint::of(snapshot.shown(snapshot.default_policy()).to_string());
        Ok(snapshot)
    }

    /// Loads TOML text alone.
    #[cfg(test)]
    pub fn from_toml(text: &str) -> Result<Self, super::ConfigError> {
        super::Source { file: Some("test.toml".into()), ..Default::default() }.load_content(text.as_bytes())
    }

    /// Puts this snapshot in force.
    pub fn into_live(self) -> Live {
        Arc::new(ArcSwap::from_pointee(self))
    }

    /// The policy of requests that match no other.
    pub fn default_policy(&self) -> &Arc<Policy> {
        self.policies.default()
    }

    /// Who pays for a request under `policy`. A client's header cannot overrule the policy that was written for it.
    pub fn owner<'a>(&'a self, policy: &'a Policy, headers: &'a HeaderMap) -> Option<&'a str> {
        let (of_policy, of_all) = (policy.settings.owner.as_deref(), self.default_policy().settings.owner.as_deref());
        if of_policy == of_all { self.settings.clients.owner(headers).or(of_all) } else { of_policy }
    }

    /// What is valid, and is probably not what its author meant. It compiles pairs of policies, so it is slow.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> = self.policies.profile_warnings().chain(self.policies.warnings()).collect();
        let Config { admin, webhooks, .. } = &self.settings;
        if !webhooks.is_empty() && admin.page_url(admin.listen).is_none() {
            warnings
                .push("webhooks will not link to their incidents: set admin.url to the status page's address".into());
        }
        warnings
    }

    /// Every setting in the shape of a config file, with `policy`'s at the top level and secrets hidden.
    pub fn shown(&self, policy: &Policy) -> Value {
        layers::tree_of(&self.settings).into_iter().chain(layers::tree_of(&policy.settings)).collect()
    }
}
