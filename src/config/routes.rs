//! Which upstream a request goes to. Only the configuration ever names a host.

use http::Uri;
use http::uri::PathAndQuery;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::error::{Problem, unknown};
use super::hosts::public_host;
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

    /// The path to send, if the request meets every condition but that on its model.
    fn path_for<'a>(&self, request: &RouteQuery<'a>) -> Option<&'a str> {
        let rest = after_segments(request.path, self.prefix.as_deref().unwrap_or_default().trim_end_matches('/'))?;
        let speaks_api = AnyOf::admits(self.api.as_ref(), |api| request.api == Some(*api));
        speaks_api.then_some(if self.strip_prefix { rest } else { request.path })
    }

    fn admits(&self, model: Option<&str>) -> bool {
        AnyOf::admits(self.model.as_ref(), |glob| model.is_some_and(|model| glob.matches(model)))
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
pub struct Router {
    routes: Vec<(Route, HttpUrl)>,
    upstream: Option<HttpUrl>,
}

impl Router {
    pub(super) fn new(config: &Config, inherited: &[Inherited]) -> Result<Self, Problem> {
        let mut routes: Vec<_> = inherited.iter().map(Inherited::resolve).collect();
        for (index, route) in config.routes.iter().enumerate() {
            routes.push(route.resolve(config).map_err(|problem| problem.within("routes", index))?);
        }
        Ok(Self { routes, upstream: config.upstream.clone() })
    }

    pub(super) fn names(&self) -> Vec<&str> {
        self.routes.iter().map(|(route, _)| route.name()).chain([DEFAULT]).collect()
    }

    /// Where a request goes. `None` if no upstream is known for it, or its path would climb out of the upstream's.
    pub fn route(&self, request: &RouteQuery<'_>) -> Option<Routed<'_>> {
        if !request.path.starts_with('/') {
            return None;
        }
        let fallback = || self.upstream.as_ref().or_else(|| public_host(request));
        let (name, base, path) = (self.routes.iter())
            .filter(|(route, _)| route.admits(request.model))
            .find_map(|(route, base)| Some((route.name(), base, route.path_for(request)?)))
            .or_else(|| Some((DEFAULT, fallback()?, request.path)))?;
        Some(Routed { name, uri: join(base.uri(), path, request)? })
    }

    /// Whether a request cannot be routed until its model is known.
    pub fn depends_on_model(&self, request: &RouteQuery<'_>) -> bool {
        let first = self.routes.iter().find(|(route, _)| route.path_for(request).is_some());
        first.is_some_and(|(route, _)| route.model.is_some())
    }
}

/// What follows `prefix` in `path`, if it ends at a segment's end.
fn after_segments<'a>(path: &'a str, prefix: &str) -> Option<&'a str> {
    path.strip_prefix(prefix).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Appends `path` and the request's query to those of `base`.
fn join(base: &Uri, path: &str, request: &RouteQuery<'_>) -> Option<Uri> {
    let base_path = base.path().trim_end_matches('/');
    if !base_path.is_empty() && climbs(path) {
        return None;
    }
    let path = without_second_version(base_path, path, request.api);
    let mut target = [base_path, if base_path.is_empty() && path.is_empty() { "/" } else { path }].concat();
    for (separator, part) in ['?', '&'].into_iter().zip(base.query().into_iter().chain(request.query)) {
        target.push(separator);
        target.push_str(part);
    }
    let mut parts = base.clone().into_parts();
    parts.path_and_query = Some(PathAndQuery::try_from(target).ok()?);
    Uri::from_parts(parts).ok()
}

/// `path` without its version, where `base` has given one already.
fn without_second_version<'a>(base: &str, path: &'a str, api: Option<Api>) -> &'a str {
    let is_version = |segment: &str| matches!(segment.as_bytes(), [b'v', b'0'..=b'9', ..]);
    let (earlier, last) = base.rsplit_once('/').unwrap_or_default();
    if is_version(last)
        && let Some(rest) = path.strip_prefix('/').and_then(|path| after_segments(path, last))
    {
        return rest;
    }
    // A base URL for OpenAI's clients stands in for the `/v1` of the original, whatever its own version is.
    let names_openai = matches!(last, "openai" | "openapi") && earlier.split('/').any(is_version);
    let replaces_v1 = (is_version(last) || names_openai) && !matches!(api, Some(Api::Anthropic | Api::Gemini));
    if replaces_v1 { after_segments(path, "/v1").unwrap_or(path) } else { path }
}

/// Whether some server would find a `..` segment in `path`. They differ in what they decode first.
fn climbs(path: &str) -> bool {
    if !path.contains("..") && !path.contains('%') {
        return false;
    }
    let decoded = path.to_ascii_lowercase().replace("%2e", ".").replace("%2f", "/").replace("%5c", "/");
    decoded.split(['/', '\\', ';']).any(|segment| segment == "..")
}
