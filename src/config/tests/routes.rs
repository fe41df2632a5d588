use super::{load, refusal};
use crate::config::{RouteQuery, Snapshot};
use crate::wire::Api;

/// The route's name and the URL that a request would be sent to.
fn sent(snapshot: &Snapshot, target: &str, api: Option<Api>, model: Option<&str>) -> Option<String> {
    let (path, query) = target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
    let routed = snapshot.router.route(&RouteQuery { path, query, api, model })?;
    Some(format!("{} {}", routed.name, routed.uri))
}

fn joined(upstream: &str, target: &str) -> Option<String> {
    Some(sent(&load(&format!("upstream = '{upstream}'")), target, None, None)?.replace("default ", ""))
}

#[test]
fn with_no_upstream_each_api_goes_to_its_maker() {
    let snapshot = load("");
    let cases = [
        ("/v1/chat/completions", Some(Api::Chat), "https://api.openai.com/v1/chat/completions"),
        ("/responses", Some(Api::Responses), "https://api.openai.com/v1/responses"),
        ("/v1/models", Some(Api::Anthropic), "https://api.anthropic.com/v1/models"),
        ("/messages", Some(Api::Anthropic), "https://api.anthropic.com/v1/messages"),
        ("/v1beta/models", Some(Api::Gemini), "https://generativelanguage.googleapis.com/v1beta/models"),
        (
            "/v1beta/openai/chat/completions",
            Some(Api::Chat),
            "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions",
        ),
        ("/upload/v1beta/files", Some(Api::Gemini), "https://generativelanguage.googleapis.com/upload/v1beta/files"),
        ("/v1/models", None, "https://api.openai.com/v1/models"),
    ];
    for (path, api, url) in cases {
        assert_eq!(sent(&snapshot, path, api, None), Some(format!("default {url}")));
    }
    assert_eq!(sent(&snapshot, "/metrics", None, None), None);
}

#[test]
fn with_no_upstream_another_providers_path_goes_nowhere() {
    let cases = [
        ("/openai/deployments/d/chat/completions", Some(Api::Chat)),
        ("/openai/v1/responses", Some(Api::Responses)),
        ("/v1/deployments/d/chat/completions", Some(Api::Chat)),
        ("/v1/responses?api-version=preview", Some(Api::Responses)),
        ("/api/v1/chat/completions", Some(Api::Chat)),
        ("/api/v1/messages", Some(Api::Anthropic)),
        ("/backend-api/codex/responses", Some(Api::Responses)),
        ("/v1/projects/p/locations/l/publishers/anthropic/models/m:rawPredict", Some(Api::Anthropic)),
        ("/v1/projects/p/locations/l/publishers/google/models/m:generateContent", Some(Api::Gemini)),
        ("/v1beta1/publishers/google/models/m:generateContent", Some(Api::Gemini)),
        ("/v1/projects/p/locations/l/endpoints/openapi/chat/completions", Some(Api::Chat)),
        ("/v1internal:generateContent", Some(Api::Gemini)),
        ("/model/m/invoke", Some(Api::Anthropic)),
        ("/v1/models/m:countTokens?key=k", None),
        ("/v1/rerank", None),
    ];
    for (target, api) in cases {
        assert_eq!(sent(&load(""), target, api, None), None, "{target}");
    }
}

#[test]
fn only_an_openai_client_has_its_version_replaced_by_another() {
    let sent = sent(&load("upstream = 'http://h/v2'"), "/v1/messages", Some(Api::Anthropic), None);
    assert_eq!(sent.as_deref(), Some("default http://h/v2/v1/messages"));
}

#[test]
fn the_path_is_appended_and_a_shared_version_is_not_doubled() {
    let cases = [
        ("http://h", "/v1/a?b=c%20d", "http://h/v1/a?b=c%20d"),
        ("http://h/", "/", "http://h/"),
        ("http://h/v1/", "/v1/a", "http://h/v1/a"),
        ("http://h/api/v1", "/v1/a", "http://h/api/v1/a"),
        ("http://h/v1", "/v1beta/a", "http://h/v1/v1beta/a"),
        ("http://h/api/paas/v4", "/v1/a", "http://h/api/paas/v4/a"),
        ("http://h/v1beta/openai/", "/v1/a", "http://h/v1beta/openai/a"),
        ("http://h/openai", "/v1/a", "http://h/openai/v1/a"),
        ("http://h/v1/account/anthropic", "/v1/a", "http://h/v1/account/anthropic/v1/a"),
        ("http://h/api", "/api/a", "http://h/api/api/a"),
        ("http://h/x?api-version=1", "/a?b", "http://h/x/a?api-version=1&b"),
    ];
    for (upstream, target, url) in cases {
        assert_eq!(joined(upstream, target).as_deref(), Some(url));
    }
}

#[test]
fn a_request_cannot_name_a_host() {
    assert_eq!(joined("http://h", "//other.test/a").as_deref(), Some("http://h//other.test/a"));
    assert_eq!(joined("http://h", "/@other.test").as_deref(), Some("http://h/@other.test"));
    assert_eq!(joined("http://h", "@other.test/"), None);
}

#[test]
fn a_request_cannot_climb_out_of_the_upstreams_path() {
    for path in ["/../b", "/a/..", "/%2E%2e/b", "/.%2e%2Fb", "/..%5cb", "/..;/b"] {
        assert_eq!(joined("http://h/team", path), None, "{path}");
    }
    assert_eq!(joined("http://h/team", "/a..b/c%2Fd").as_deref(), Some("http://h/team/a..b/c%2Fd"));
}

#[test]
fn the_first_route_whose_conditions_all_hold_wins() {
    let snapshot = load(
        "upstream = 'http://rest'
         upstreams = { lab = 'http://lab/v1', eu = 'http://eu' }
         routes = [
           { prefix = '/lab/', strip_prefix = true, upstream = 'lab' },
           { name = 'small', api = ['chat', 'responses'], model = '*-mini', upstream = 'lab' },
           { api = 'chat', upstream = 'eu' },
         ]",
    );
    let cases = [
        ("/lab/v1/a", Some(Api::Chat), None, "lab http://lab/v1/a"),
        ("/laboratory", None, None, "default http://rest/laboratory"),
        ("/v1/a", Some(Api::Chat), Some("GPT-Mini"), "small http://lab/v1/a"),
        ("/v1/a", Some(Api::Chat), None, "eu http://eu/v1/a"),
        ("/v1/a", Some(Api::Gemini), Some("a-mini"), "default http://rest/v1/a"),
    ];
    for (path, api, model, expected) in cases {
        assert_eq!(sent(&snapshot, path, api, model).as_deref(), Some(expected));
    }
}

#[test]
fn a_route_that_cannot_work_is_refused() {
    let route = |keys: &str| refusal(&format!("upstreams.local = 'http://h'\n[[routes]]\n{keys}"));
    assert_eq!(route("upstream = 'locl'"), "routes[0].upstream: unknown name from `upstreams`; did you mean `local`?");
    assert_eq!(route("upstream = 'local'\nprefix = 'a'"), "routes[0].prefix: must begin with /");
    assert_eq!(route("upstream = 'local'\napi = 'gemeni'"), "routes[0].api: unknown value; did you mean `gemini`?");
}
