//! What a request's path says: which API it speaks, and for some hosts which model it asks.

use std::ops::Range;

use super::Api;
use super::fields::bounded_name;

impl Api {
    /// The API of a model call. Counting tokens, compacting and the like are not model calls.
    ///
    /// Only the end of the path counts, since hosts and base URLs put anything before it.
    pub fn of_path(path: &str) -> Option<Self> {
        let path = path_of(path).trim_end_matches('/');
        let ends = |suffixes: &[&str]| suffixes.iter().any(|suffix| path.ends_with(suffix));
        let claude_on_vertex = || path.contains("/publishers/anthropic/") && !path.contains("/count-tokens:");
        if ends(&["/chat/completions"]) {
            Some(Self::Chat)
        } else if ends(&["/responses"]) {
            Some(Self::Responses)
        } else if ends(&["/v1/messages"]) || path == "/messages" {
            Some(Self::Anthropic)
        } else if ends(&[":generateContent", ":streamGenerateContent"]) {
            Some(Self::Gemini)
        } else {
            (ends(&[":rawPredict", ":streamRawPredict"]) && claude_on_vertex()).then_some(Self::Anthropic)
        }
    }

    /// The API whose maker a request other than a model call is meant for. `has` looks up a header by name.
    pub fn of_headers(has: impl Fn(&str) -> bool, path: &str) -> Option<Self> {
        let under = |prefixes: &[&str]| prefixes.iter().any(|prefix| path.starts_with(prefix));
        if has("anthropic-version") || has("anthropic-beta") || under(&["/v1/messages/"]) {
            Some(Self::Anthropic)
        } else if has("x-goog-api-key")
            || has("x-goog-api-client")
            || under(&["/v1beta", "/v1alpha", "/v1internal", "/upload/v1beta"])
        {
            Some(Self::Gemini)
        } else if path.contains("/responses/") {
            Some(Self::Responses)
        } else {
            (has("openai-organization") || has("openai-project") || has("openai-beta")).then_some(Self::Chat)
        }
    }
}

/// The target with another model, where its path names one. A name that could change the path's meaning is refused.
pub fn target_with_model(api: Api, target: &str, name: &str) -> Option<String> {
    let old = model_span(api, target)?;
    let name = name.strip_prefix("models/").unwrap_or(name);
    let plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte));
    (plain && name != &target[old.clone()]).then(|| [&target[..old.start], name, &target[old.end..]].concat())
}

/// The model that the path names: Gemini, Vertex and Azure deployments do.
pub(super) fn model_in(api: Api, target: &str) -> Option<String> {
    bounded_name(&target[model_span(api, target)?])
}

pub(super) fn path_of(target: &str) -> &str {
    target.split_once('?').map_or(target, |(path, _)| path)
}

fn model_span(api: Api, target: &str) -> Option<Range<usize>> {
    let (before, after) = match api {
        Api::Chat | Api::Responses => ("/deployments/", '/'),
        Api::Anthropic | Api::Gemini => ("/models/", ':'),
    };
    let path = path_of(target);
    let start = path.rfind(before)? + before.len();
    Some(start..start + path[start..].find(after)?)
}
