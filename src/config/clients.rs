//! What particular clients say in their headers.

use http::HeaderMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How clients are told apart. A list that you set replaces the built-in one.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Clients {
    /// Headers that name a session. The first one present gives the name in reports.
    pub session_headers: Vec<String>,
    /// Headers that tell the agents of one session apart.
    pub agent_headers: Vec<String>,
    /// Clients that retry a 403, and so are halted with a 400.
    pub halt_with_400: Vec<HeaderSign>,
    /// Requests for a summary or a title, which are never answered with halt text.
    pub side_calls: Vec<HeaderSign>,
    /// Headers in which a client numbers its retries of one request.
    pub retry_headers: Vec<String>,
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
        self.retry_headers.iter().filter_map(|name| headers.get(name)).any(|count| count != "0")
    }
}

impl HeaderSign {
    fn is_in(&self, headers: &HeaderMap) -> bool {
        let wanted = self.contains.as_bytes();
        headers.get(&self.header).is_some_and(|value| {
            wanted.is_empty() || value.as_bytes().windows(wanted.len()).any(|part| part.eq_ignore_ascii_case(wanted))
        })
    }
}
