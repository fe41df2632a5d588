//! What particular clients say in their headers.

use http::{HeaderMap, HeaderValue};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How clients are told apart. A list that you set replaces the built-in one.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Clients {
    /// Headers that name a session. The first one present gives the name in reports.
    session_headers: Vec<String>,
    /// Headers that tell the agents of one session apart.
    agent_headers: Vec<String>,
    /// The header that names who pays. A matching policy's own `owner` comes before it, and the top level's after it.
    pub(super) owner_header: Option<String>,
    /// Clients that retry a 403, and so are halted with a 400.
    halt_with_400: Vec<HeaderSign>,
    /// Requests for a summary or a title, which are never answered with halt text.
    side_calls: Vec<HeaderSign>,
    /// Headers in which a client numbers its retries of one request.
    retry_headers: Vec<String>,
}

/// A header by which a client or a kind of request is known.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HeaderSign {
    /// The header's name.
    header: String,
    /// Text in its value, in any case. With none, any value will do.
    #[serde(default)]
    contains: String,
}

impl Default for Clients {
    fn default() -> Self {
        let names = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect();
        let sign = |header: &str, contains: &str| HeaderSign { header: header.into(), contains: contains.into() };
        Self {
            session_headers: names(&[
                "x-loopfuse-session",
                "x-claude-code-session-id",
                "session-id",
                "session_id",
                "x-session-id",
                "x-opencode-session-id",
                "x-session-affinity",
                "x-litellm-session-id",
                "helicone-session-id",
            ]),
            agent_headers: names(&["x-claude-code-agent-id", "thread-id"]),
            owner_header: None,
            halt_with_400: vec![
                sign("user-agent", "codex"),
                sign("originator", "codex"),
                sign("x-codex-turn-metadata", ""),
            ],
            side_calls: vec![sign("x-codex-turn-metadata", "\"compaction\"")],
            retry_headers: names(&["x-stainless-retry-count"]),
        }
    }
}

impl Clients {
    /// The sessions that `headers` name, in order.
    pub fn sessions<'a>(&'a self, headers: &'a HeaderMap) -> impl Iterator<Item = &'a str> {
        names(&self.session_headers, headers)
    }

    /// The agents that `headers` name.
    pub fn agents<'a>(&'a self, headers: &'a HeaderMap) -> impl Iterator<Item = &'a str> {
        names(&self.agent_headers, headers)
    }

    /// The owner that `headers` name.
    pub(super) fn owner<'a>(&'a self, headers: &'a HeaderMap) -> Option<&'a str> {
        names(self.owner_header.as_slice(), headers).next()
    }

    /// Whether the sender retries a 403.
    pub fn retries_403(&self, headers: &HeaderMap) -> bool {
        self.halt_with_400.iter().any(|sign| sign.is_in(headers))
    }

    /// Whether the headers mark a side call.
    pub fn is_side_call(&self, headers: &HeaderMap) -> bool {
        self.side_calls.iter().any(|sign| sign.is_in(headers))
    }

    /// Whether the client says that it has sent this request before.
    pub fn is_retry(&self, headers: &HeaderMap) -> bool {
        self.retry_headers.iter().filter_map(|name| header(headers, name)).any(|count| count != "0")
    }
}

impl HeaderSign {
    fn is_in(&self, headers: &HeaderMap) -> bool {
        let wanted = self.contains.as_bytes();
        header(headers, &self.header).is_some_and(|value| {
            wanted.is_empty() || value.as_bytes().windows(wanted.len()).any(|part| part.eq_ignore_ascii_case(wanted))
        })
    }
}

fn names<'a>(wanted: &'a [String], headers: &'a HeaderMap) -> impl Iterator<Item = &'a str> {
    wanted
        .iter()
        .filter_map(|name| str::from_utf8(header(headers, name)?.as_bytes()).ok())
        .filter(|value| !value.is_empty())
}

/// A request has few headers, and comparing their lengths is cheaper than parsing and hashing a name.
pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a HeaderValue> {
    headers.iter().find(|(key, _)| key.as_str().eq_ignore_ascii_case(name)).map(|(_, value)| value)
}
