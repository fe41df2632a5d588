//! Which upstream a request goes to. Only the configuration ever names a host.

use http::Uri;
use http::uri::PathAndQuery;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::error::{Problem, unknown};
use super::process::Config;
use super::values::{AnyOf, Glob, HttpUrl};
use crate::wire::Api;

/// The route of requests that match no other.
const DEFAULT: &str = "default";

/// Sends the requests that meet all of its conditions to one upstream.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Route {
    /// The name that policies match on. The default is the upstream's name.
    name: Option<String>,
    /// The path begins with these whole segments.
    prefix: Option<String>,
    /// Remove the prefix before the path is appended to the upstream's.
    #[serde(default)]
    strip_prefix: bool,
    /// The request speaks this API.
    api: Option<AnyOf<Api>>,
    /// The model's name matches this glob.
    model: Option<AnyOf<Glob>>,
    /// A name from `upstreams`.
    upstream: String,
}

/// A base URL that `loopfuse run` found in its environment, and the path that stands in for it.
#[derive(Clone, Debug)]
pub struct Inherited {
    pub prefix: String,
    pub url: HttpUrl,
}

/// What routing knows of a request.
#[derive(Clone, Copy, Debug, Default)]
pub struct RouteQuery<'a> {
    pub path: &'a str,
    /// The query string, without its `?`.
    pub query: Option<&'a str>,
    /// The API that the path identifies, else the one that the headers do.
    pub api: Option<Api>,
    pub model: Option<&'a str>,
}

/// Where a request goes.
#[derive(Clone, Debug)]
pub struct Routed<'a> {
    /// The route's name.
    pub name: &'a str,
    /// The whole URL, query included.
    pub uri: Uri,
}

impl Route {
    fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.upstream)
    }

    fn resolve(&self, config: &Config) -> Result<(Self, HttpUrl), Problem> {
        let Some(url) = config.upstreams.get(&self.upstream) else {
            let known: Vec<&str> = config.upstreams.keys().map(String::as_str).collect();
            return Err(Problem::at("upstream", unknown("name from `upstreams`", &self.upstream, &known)));
        };
        match &self.prefix {
            Some(prefix) if !prefix.starts_with('/') => Err(Problem::at("prefix", "must begin with /")),
            None if self.strip_prefix => Err(Problem::at("strip_prefix", "needs a `prefix`")),
            _ => Ok((self.clone(), url.clone())),
        }
    }

    /// The path to send, if the request takes this route.
    fn take<'a>(&self, request: &RouteQuery<'a>) -> Option<&'a str> {
        let rest = after_segments(request.path, self.prefix.as_deref().unwrap_or_default().trim_end_matches('/'))?;
        let matches = AnyOf::admits(self.api.as_ref(), |api| request.api == Some(*api))
            && AnyOf::admits(self.model.as_ref(), |glob| request.model.is_some_and(|model| glob.matches(model)));
        matches.then_some(if self.strip_prefix { rest } else { request.path })
    }
}

impl Inherited {
    fn resolve(&self) -> (Route, HttpUrl) {
        let prefix = Some(self.prefix.clone());
        let route = Route { name: None, prefix, strip_prefix: true, api: None, model: None, upstream: DEFAULT.into() };
        (route, self.url.clone())
    }
}

/// The routes with their upstreams looked up.
#[derive(Debug)]
pub(super) struct Router {
    routes: Vec<(Route, HttpUrl)>,
    upstream: Option<HttpUrl>,
    openai: HttpUrl,
    anthropic: HttpUrl,
    anthropic_v1: HttpUrl,
    gemini: HttpUrl,
}

impl Router {
    pub(super) fn new(config: &Config, inherited: &[Inherited]) -> Result<Self, Problem> {
        let mut routes: Vec<_> = inherited.iter().map(Inherited::resolve).collect();
        for (index, route) in config.routes.iter().enumerate() {
            routes.push(route.resolve(config).map_err(|problem| problem.within("routes", index))?);
        }
        Ok(Self {
            routes,
            upstream: config.upstream.clone(),
            openai: HttpUrl::from_static("https://api.openai.com/v1"),
            anthropic: HttpUrl::from_static("https://api.anthropic.com"),
            anthropic_v1: HttpUrl::from_static("https://api.anthropic.com/v1"),
            gemini: HttpUrl::from_static("https://generativelanguage.googleapis.com"),
        })
    }

    pub(super) fn names(&self) -> Vec<&str> {
        self.routes.iter().map(|(route, _)| route.name()).chain([DEFAULT]).collect()
    }

    pub(super) fn route(&self, request: &RouteQuery<'_>) -> Option<Routed<'_>> {
        if !request.path.starts_with('/') {
            return None;
        }
        let (name, base, path) = (self.routes.iter())
            .find_map(|(route, base)| Some((route.name(), base, route.take(request)?)))
            .or_else(|| Some((DEFAULT, self.fallback(request)?, request.path)))?;
        Some(Routed { name, uri: join(base.uri(), path, request.query)? })
    }

    fn fallback(&self, request: &RouteQuery<'_>) -> Option<&HttpUrl> {
        self.upstream.as_ref().or(match request.api {
            Some(Api::Chat | Api::Responses) => Some(&self.openai),
            // The AI SDK, and so OpenCode, takes `ANTHROPIC_BASE_URL` to end in `/v1`, unlike Anthropic's own SDKs.
            Some(Api::Anthropic) if request.path == "/messages" => Some(&self.anthropic_v1),
            Some(Api::Anthropic) => Some(&self.anthropic),
            Some(Api::Gemini) => Some(&self.gemini),
            None => request.path.starts_with("/v1/").then_some(&self.openai),
        })
    }
}

/// What follows `prefix` in `path`, if it ends at a segment's end.
fn after_segments<'a>(path: &'a str, prefix: &str) -> Option<&'a str> {
    path.strip_prefix(prefix).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Appends `path` and `query` to those of `base`. A version such as `/v1` that both have is not doubled.
fn join(base: &Uri, path: &str, query: Option<&str>) -> Option<Uri> {
    let base_path = base.path().trim_end_matches('/');
    if !base_path.is_empty() && climbs(path) {
        return None;
    }
    let last = &base_path[base_path.rfind('/').unwrap_or(0)..];
    let is_version = matches!(last.as_bytes(), [b'/', b'v', b'0'..=b'9', ..]);
    let path = after_segments(path, last).filter(|_| is_version).unwrap_or(path);

    let mut target = [base_path, if base_path.is_empty() && path.is_empty() { "/" } else { path }].concat();
    for (separator, part) in ['?', '&'].into_iter().zip(base.query().into_iter().chain(query)) {
        target.push(separator);
        target.push_str(part);
    }
    let mut parts = base.clone().into_parts();
    parts.path_and_query = Some(PathAndQuery::try_from(target).ok()?);
    Uri::from_parts(parts).ok()
}

/// Whether some server would find a `..` segment in `path`. They differ in what they decode first.
fn climbs(path: &str) -> bool {
    if !path.contains("..") && !path.contains('%') {
        return false;
    }
    let decoded = path.to_ascii_lowercase().replace("%2e", ".").replace("%2f", "/").replace("%5c", "/");
    decoded.split(['/', '\\', ';']).any(|segment| segment == "..")
}
