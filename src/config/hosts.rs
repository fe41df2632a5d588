//! The public hosts that serve when no upstream is set. Each gets only paths of its own, since a request for another
//! provider carries that provider's key.

use std::sync::LazyLock;

use super::RouteQuery;
use super::values::HttpUrl;
use crate::wire::Api;

/// The first segment after `/v1` of each path that a host serves.
const OPENAI: &str = "assistants audio batches chat chatkit completions containers conversations embeddings evals files \
                      fine_tuning images models moderations organization realtime responses skills threads uploads \
                      vector_stores videos";
const ANTHROPIC: &str = "agents complete environments files messages models organizations sessions skills vaults";

/// What follows the version in the paths of Vertex AI, which otherwise look like Gemini's.
const VERTEX: [&str; 2] = ["projects", "publishers"];

static HOSTS: LazyLock<[HttpUrl; 4]> = LazyLock::new(|| {
    [
        "https://api.openai.com/v1",
        "https://api.anthropic.com/v1",
        "https://api.anthropic.com",
        "https://generativelanguage.googleapis.com",
    ]
    .map(HttpUrl::from_static)
});

/// The base URL of the host that serves `request`, if one does.
pub(super) fn public_host(request: &RouteQuery<'_>) -> Option<&'static HttpUrl> {
    let [openai, anthropic, anthropic_root, gemini] = &*HOSTS;
    let path = request.path;
    let has_parameter = |name| request.query.unwrap_or_default().split('&').any(|pair| pair.starts_with(name));
    // Clients differ in whether a base URL ends in `/v1`, so a path may lack it.
    let resource = path.strip_prefix("/v1/").or_else(|| path.strip_prefix('/'))?.split('/').next()?;
    let is_among = |resources: &str| resources.split_whitespace().any(|known| known == resource);
    let (is_for_azure, has_google_key) = (has_parameter("api-version="), has_parameter("key="));
    match request.api {
        _ if is_for_azure => None,
        // It has no public host, and a server's own loopback is not for its clients to reach.
        Some(Api::Ollama) => None,
        _ if path.starts_with("/v1beta/openai/") => Some(gemini),
        Some(Api::Gemini) => is_geminis(path).then_some(gemini),
        _ if has_google_key => None,
        Some(Api::Anthropic) if path == "/api/hello" => Some(anthropic_root),
        Some(Api::Anthropic) => is_among(ANTHROPIC).then_some(anthropic),
        Some(Api::Chat | Api::Responses) => is_among(OPENAI).then_some(openai),
        None => (path.starts_with("/v1/") && is_among(OPENAI)).then_some(openai),
    }
}

fn is_geminis(path: &str) -> bool {
    let mut segments = path.split('/').skip(1).skip_while(|segment| matches!(*segment, "upload" | "download"));
    matches!(segments.next(), Some("v1" | "v1beta" | "v1alpha"))
        && segments.next().is_some_and(|it| !VERTEX.contains(&it))
}
