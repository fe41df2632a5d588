//! What a request's path says: which API it speaks, and for some hosts which model it asks.

use std::ops::Range;

use percent_encoding::percent_decode_str;

use super::Api;
use super::fields::bounded_name;

/// What Ollama's clients ask for beside a chat. They send no header of their own.
const OLLAMA_PATHS: [&str; 7] =
    ["/api/tags", "/api/show", "/api/ps", "/api/version", "/api/generate", "/api/embed", "/api/embeddings"];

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
        } else if ends(&["/api/chat"]) {
            Some(Self::Ollama)
        } else {
            (ends(&[":rawPredict", ":streamRawPredict"]) && claude_on_vertex()).then_some(Self::Anthropic)
        }
    }

    /// The same, where headers can be looked up by `has`. They tell Anthropic's `/messages` from any other's.
    pub fn of_call(has: impl Fn(&str) -> bool, path: &str) -> Option<Self> {
        Self::of_path(path)
            .or_else(|| (path.ends_with("/messages") && has("anthropic-version")).then_some(Self::Anthropic))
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
        } else if OLLAMA_PATHS.contains(&path) {
            Some(Self::Ollama)
        } else if path.contains("/responses/") {
            Some(Self::Responses)
        } else {
            (has("openai-organization") || has("openai-project") || has("openai-beta")).then_some(Self::Chat)
        }
    }
}

/// Whether a path that is none of the known APIs' calls asks a model for a reply all the same.
pub fn is_foreign_call(path: &str) -> bool {
    const ENDINGS: [&str; 9] = [
        "/completions",
        "/responses/compact",
        "/v1/complete",
        "/interactions",
        "/api/generate",
        "/v1/chat",
        "/v2/chat",
        ":rawPredict",
        ":streamRawPredict",
    ];
    let path = path.trim_end_matches('/');
    let on_bedrock = bedrock_model(path).is_some() && !path.ends_with("/count-tokens");
    on_bedrock || ENDINGS.iter().any(|ending| path.ends_with(ending)) && !path.contains("/count-tokens:")
}

/// The id of the response that `path` fetches or cancels, in the Responses API.
pub fn fetched_response(path: &str) -> Option<&str> {
    let id = path.rsplit_once("/responses/")?.1.trim_end_matches("/cancel");
    (!id.contains('/') && !matches!(id, "" | "compact" | "input_tokens")).then_some(id)
}

/// Whether a path takes files, which are for no model in particular.
pub fn is_upload(path: &str) -> bool {
    path_of(path).split('/').any(|segment| matches!(segment, "files" | "upload" | "uploads"))
}

/// The model in a target of Bedrock's, or in the query of a WebSocket.
pub(super) fn model_elsewhere(target: &str) -> Option<String> {
    let in_query = || target.split_once('?')?.1.split('&').find_map(|pair| pair.strip_prefix("model="));
    bounded_name(&percent_decode_str(bedrock_model(path_of(target)).or_else(in_query)?).decode_utf8_lossy())
}

fn bedrock_model(path: &str) -> Option<&str> {
    let (model, action) = path.split_once("/model/")?.1.rsplit_once('/')?;
    ["invoke", "converse", "count-tokens"].iter().any(|known| action.starts_with(known)).then_some(model)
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
        Api::Ollama => return None,
    };
    let path = path_of(target);
    let start = path.rfind(before)? + before.len();
    Some(start..start + path[start..].find(after)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn model_calls_are_known_by_the_end_of_their_path() {
        for (path, api) in [
            ("/openai/deployments/d/chat/completions?api-version=1", Some(Api::Chat)),
            ("/backend-api/codex/responses", Some(Api::Responses)),
            ("/s/run/v1/messages/", Some(Api::Anthropic)),
            ("/v1/publishers/anthropic/models/claude@1:streamRawPredict", Some(Api::Anthropic)),
            ("/v1beta/models/m:generateContent", Some(Api::Gemini)),
            ("/v1internal:streamGenerateContent", Some(Api::Gemini)),
            ("/via/host/api/chat", Some(Api::Ollama)),
            ("/api/chat/completions", Some(Api::Chat)),
            ("/api/generate", None),
            ("/v1/messages/count_tokens", None),
            ("/v1/publishers/anthropic/models/count-tokens:rawPredict", None),
            ("/v1/publishers/mistralai/models/m:rawPredict", None),
            ("/v1/responses/compact", None),
            ("/v1/threads/t/messages", None),
        ] {
            assert_eq!(Api::of_path(path), api, "{path}");
        }
    }

    #[test]
    fn messages_under_any_prefix_is_a_model_call_only_from_an_anthropic_client() {
        let api = |header: &str| Api::of_call(|name| name == header, "/local/messages");
        assert_eq!([api("anthropic-version"), api("openai-beta")], [Some(Api::Anthropic), None]);
    }

    #[test]
    fn other_requests_are_known_by_their_headers() {
        let api = |header: &str, path| Api::of_headers(|name| name == header, path);
        assert_eq!(api("anthropic-version", "/v1/models"), Some(Api::Anthropic));
        assert_eq!(api("x-goog-api-key", "/v1/models"), Some(Api::Gemini));
        assert_eq!(api("accept", "/v1beta/models"), Some(Api::Gemini));
        assert_eq!(api("authorization", "/v1/models"), None);
    }

    #[test]
    fn a_model_in_the_path_is_replaced_and_the_query_kept() {
        let gemini = |name| target_with_model(Api::Gemini, "/v1/models/a:generateContent?x=/models/q:", name);
        assert_eq!(gemini("models/b").unwrap(), "/v1/models/b:generateContent?x=/models/q:");
        assert_eq!([gemini("a"), gemini("../b"), gemini("b?c")], [None, None, None]);
        let chat = |target| target_with_model(Api::Chat, target, "b");
        assert_eq!(chat("/openai/deployments/a/chat/completions").unwrap(), "/openai/deployments/b/chat/completions");
        assert_eq!(chat("/v1/chat/completions"), None);
    }
}
