//! Which policies match a request, and the settings that result from them together.

mod warnings;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, PoisonError};

use http::{HeaderMap, HeaderName};
use lru::LruCache;
use ring::digest::{SHA256, digest};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::error::{Problem, unknown};
use super::layers::{self, Tree};
use super::preset::{self, Preset};
use super::process::Config;
use super::schema::SchemaNode;
use super::values::{AnyOf, Glob, HIDDEN};
use crate::policy::{Mode, Policy, Settings};

/// The most combinations of policies that are kept compiled.
const COMBINATIONS: NonZeroUsize = NonZeroUsize::new(256).unwrap();

/// Other settings for the requests that match.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct PolicyRule {
    /// The name in metrics, incidents and the emergency stop.
    name: String,
    /// The conditions, all of which must hold. With none, every request matches.
    #[serde(default, rename = "match")]
    conditions: Conditions,
    /// When this policy matches, later ones are not tried.
    #[serde(default, rename = "final")]
    is_final: bool,
    /// A built-in set of thresholds. This policy's own settings override it.
    preset: Option<Preset>,
    #[serde(flatten, serialize_with = "without_secrets")]
    #[schemars(with = "Settings")]
    overrides: Tree,
}

/// What a request must be for a policy to apply.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Conditions {
    /// The name of the request's route, which is `default` where no route matched.
    route: Option<AnyOf<String>>,
    /// The model's name matches this glob.
    model: Option<AnyOf<Glob>>,
    /// Each of these headers has a value that matches its glob.
    #[serde(serialize_with = "names_only")]
    header: BTreeMap<String, AnyOf<Glob>>,
    /// The User-Agent header matches this glob.
    user_agent: Option<AnyOf<Glob>>,
    /// The SHA-256 of the caller's API key, in hex.
    credential: Option<AnyOf<KeyHash>>,
}

fn without_secrets<S: Serializer>(overrides: &Tree, serializer: S) -> Result<S::Ok, S::Error> {
    let mut shown = overrides.clone();
    if let Some(key) = shown.get_mut("reviewer").and_then(|reviewer| reviewer.get_mut("api_key")) {
        *key = HIDDEN.into();
    }
    shown.serialize(serializer)
}

/// A header's value may be a token, so it is not shown.
fn names_only<S: Serializer>(headers: &BTreeMap<String, AnyOf<Glob>>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(headers.keys().map(|name| (name, HIDDEN)))
}

/// The SHA-256 of an API key, as 64 hex digits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct KeyHash(String);

impl KeyHash {
    fn of(key: &[u8]) -> Self {
        Self(hex::encode(digest(&SHA256, key)))
    }
}

impl TryFrom<String> for KeyHash {
    type Error = &'static str;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        if hex.len() == 64 && hex.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            Ok(Self(hex.to_ascii_lowercase()))
        } else {
            Err("expected the key's SHA-256 and not the key: printf %s \"$KEY\" | sha256sum")
        }
    }
}

/// What matching knows of a request.
#[derive(Clone, Copy)]
pub struct PolicyQuery<'a> {
    /// The name of its route.
    pub route: &'a str,
    pub model: Option<&'a str>,
    pub headers: &'a HeaderMap,
    /// The caller's key.
    pub credential: Option<&'a [u8]>,
}

impl Conditions {
    fn hold(&self, request: &PolicyQuery<'_>, key: Option<&KeyHash>) -> bool {
        let has_header = |name: &str, glob: &Glob| {
            request.headers.get_all(name).iter().any(|value| glob.matches(&String::from_utf8_lossy(value.as_bytes())))
        };
        AnyOf::admits(self.route.as_ref(), |route| route == request.route)
            && AnyOf::admits(self.model.as_ref(), |glob| request.model.is_some_and(|model| glob.matches(model)))
            && AnyOf::admits(self.user_agent.as_ref(), |glob| has_header("user-agent", glob))
            && AnyOf::admits(self.credential.as_ref(), |hash| Some(hash) == key)
            && self.header.iter().all(|(name, globs)| globs.values().iter().any(|glob| has_header(name, glob)))
    }

    /// Refuses conditions that could never hold.
    fn check(&self, routes: &[&str]) -> Result<(), Problem> {
        if let Some(route) = self.route.iter().flat_map(AnyOf::values).find(|name| !routes.contains(&name.as_str())) {
            return Err(Problem::at("match.route", unknown("route", route, routes)));
        }
        if self.header.keys().any(|name| name.parse::<HeaderName>().is_err()) {
            return Err(Problem::at("match.header", "expected header names as keys, and globs as values"));
        }
        Ok(())
    }
}

/// A rule that was checked, with its preset laid under its own settings.
#[derive(Debug)]
struct CompiledRule {
    conditions: Conditions,
    is_final: bool,
    overrides: Tree,
    /// The result when no other policy matches.
    alone: Arc<Policy>,
}

impl CompiledRule {
    fn new(
        rule: &PolicyRule,
        base: &Tree,
        default: &Policy,
        routes: &[&str],
        earlier: &[Self],
    ) -> Result<Self, Problem> {
        let is_plain = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        if !(1..=64).contains(&rule.name.len()) || !rule.name.chars().all(is_plain) {
            return Err(Problem::at("name", "expected 1 to 64 letters, digits, dots, hyphens or underscores"));
        }
        if rule.name == Policy::DEFAULT || earlier.iter().any(|entry| entry.alone.name == rule.name) {
            return Err(Problem::at("name", format!("`{}` is already a policy's name", rule.name)));
        }
        let known = SchemaNode::root().child("policies").map(|list| list.entry().keys()).unwrap_or_default();
        if let Some(key) = rule.overrides.keys().find(|key| !known.contains(&key.as_str())) {
            return Err(Problem::at(key, unknown("key", key, &known)));
        }
        rule.conditions.check(routes)?;
        let overrides = layers::merge([&preset::tree(rule.preset)?, &rule.overrides])?;
        let alone = Arc::new(compile(&rule.name, [base, &overrides], Some(default), earlier)?);
        Ok(Self { conditions: rule.conditions.clone(), is_final: rule.is_final, overrides, alone })
    }
}

/// Compiles `trees`, laid over each other, and shares what the `earlier` entries or the `default` have compiled.
fn compile<'a>(
    name: &str,
    trees: impl IntoIterator<Item = &'a Tree>,
    default: Option<&Policy>,
    earlier: &[CompiledRule],
) -> Result<Policy, Problem> {
    let others: Vec<_> = default.into_iter().chain(earlier.iter().map(|entry| &*entry.alone)).collect();
    let trees: Vec<_> = trees.into_iter().collect();
    let mut settings: Settings = layers::merge(trees.iter().copied())?;
    if server_of_reviewers_key(&trees).is_some_and(|url| Some(url) != settings.reviewer.url.as_deref()) {
        settings.reviewer.api_key = None;
    }
    if let Some(url) = &settings.reviewer.url {
        url.parse::<super::HttpUrl>().map_err(|why| Problem::at("reviewer.url", why))?;
    }
    Policy::new(name, settings, &others).map_err(|text| Problem::keyed(&text))
}

/// The `reviewer.url` that held where `reviewer.api_key` was last set. The key goes to no other server.
fn server_of_reviewers_key<'a>(trees: &[&'a Tree]) -> Option<&'a str> {
    let setting = |tree: &'a Tree, key: &str| tree.get("reviewer")?.get(key)?.as_str();
    let keyed = trees.iter().rposition(|tree| setting(tree, "api_key").is_some())?;
    trees[..=keyed].iter().rev().find_map(|tree| setting(tree, "url"))
}

/// Every policy, compiled.
#[derive(Debug)]
pub struct Policies {
    /// The default policy's settings, which the others override.
    base: Tree,
    default: Arc<Policy>,
    entries: Vec<CompiledRule>,
    hashes_keys: bool,
    combinations: Mutex<LruCache<Vec<usize>, Arc<Policy>>>,
}

impl Policies {
    /// Compiles the policies of `config` over `top_level`, the policy settings at the top of the file.
    pub(super) fn new(config: &Config, top_level: &Tree, routes: &[&str]) -> Result<Self, Problem> {
        let base = layers::merge([&layers::tree_of(&Settings::default()), &preset::tree(config.preset)?, top_level])?;
        let mut default = compile(Policy::DEFAULT, [&base], None, &[])?;
        let mut entries = Vec::new();
        for (index, rule) in config.policies.iter().enumerate() {
            let entry = CompiledRule::new(rule, &base, &default, routes, &entries);
            entries.push(entry.map_err(|problem| problem.within("policies", index))?);
        }
        // An owner's budget covers all its traffic, under whichever policy.
        for entry in &entries {
            default.count_in(&entry.alone.calendars);
        }
        for policy in entries.iter_mut().filter_map(|entry| Arc::get_mut(&mut entry.alone)) {
            policy.count_in(&default.calendars);
        }
        let default = Arc::new(default);
        let hashes_keys = entries.iter().any(|entry| entry.conditions.credential.is_some());
        Ok(Self { base, default, entries, hashes_keys, combinations: Mutex::new(LruCache::new(COMBINATIONS)) })
    }

    pub(super) fn default(&self) -> &Arc<Policy> {
        &self.default
    }

    pub fn names(&self) -> Vec<&str> {
        std::iter::once(Policy::DEFAULT).chain(self.entries.iter().map(|entry| entry.alone.name.as_str())).collect()
    }

    /// What is valid in any policy, but cannot do what it seems to.
    pub fn profile_warnings(&self) -> impl Iterator<Item = String> {
        let policies = std::iter::once(&self.default).chain(self.entries.iter().map(|entry| &entry.alone));
        let warnings =
            policies.flat_map(|policy| policy.settings.profile_warnings()).chain(self.ends_all_enforcement());
        warnings.collect::<BTreeSet<_>>().into_iter()
    }

    pub fn observing(&self) -> impl Iterator<Item = &Policy> {
        self.entries.iter().map(|entry| &*entry.alone).filter(|policy| policy.settings.mode == Mode::Observe)
    }

    /// Whether one policy enforces and another only observes.
    pub fn modes_differ(&self) -> bool {
        self.entries.iter().any(|entry| entry.alone.settings.mode != self.default.settings.mode)
    }

    /// Those that match on the model.
    pub fn by_model(&self) -> impl Iterator<Item = &Policy> {
        self.entries.iter().filter(|entry| entry.conditions.model.is_some()).map(|entry| &*entry.alone)
    }

    /// The policy for a request. Where several match, it bears the name of the last.
    pub fn select(&self, request: &PolicyQuery<'_>) -> Arc<Policy> {
        let key = request.credential.filter(|_| self.hashes_keys).map(KeyHash::of);
        let mut matched = Vec::new();
        for (index, entry) in self.entries.iter().enumerate() {
            if entry.conditions.hold(request, key.as_ref()) {
                matched.push(index);
                if entry.is_final {
                    break;
                }
            }
        }
        match matched[..] {
            [] => Arc::clone(&self.default),
            [only] => Arc::clone(&self.entries[only].alone),
            [.., last] => self.combination(matched, last),
        }
    }

    /// Compiles outside the lock, so that a new combination delays no other request.
    fn combination(&self, matched: Vec<usize>, last: usize) -> Arc<Policy> {
        let cache = || self.combinations.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(policy) = cache().get(&matched) {
            return Arc::clone(policy);
        }
        let CompiledRule { alone, overrides, .. } = &self.entries[last];
        let trees = std::iter::once(&self.base).chain(matched.iter().map(|index| &self.entries[*index].overrides));
        let compiled = compile(&alone.name, trees, Some(&self.default), &self.entries).or_else(|problem| {
            tracing::warn!(policy = alone.name, %problem, "a policy that contradicts earlier ones applies alone");
            compile(&alone.name, [&self.base, overrides], Some(&self.default), &self.entries)
        });
        // The same settings were compiled at load.
        let Ok(mut policy) = compiled else { return Arc::clone(alone) };
        policy.count_in(&self.default.calendars);
        // A stop on any policy that matched holds, even where its settings do not.
        let members = matched.iter().map(|index| self.entries[*index].alone.name.clone()).collect();
        let policy = Arc::new(Policy { members, ..policy });
        cache().put(matched, Arc::clone(&policy));
        policy
    }
}
