//! What particular clients say in their headers.

use http::{HeaderMap, HeaderValue};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const OWN_SESSION_HEADER: &str = "x-loopfuse-session";
/// The header in which an agent names its session, and the command that goes on with a session of that name.
const RESUME: [(&str, &str); 3] = [
    ("x-claude-code-session-id", "claude --resume"),
    ("x-opencode-session-id", "opencode --session"),
    ("session-id", "codex exec resume"),
];

/// How clients are told apart. A list that you set replaces the built-in one.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Clients {
    /// Headers that name a session. The first one present counts.
    session_headers: Vec<String>,
    /// Headers that tell the agents of one session apart.
    agent_headers: Vec<String>,
    /// The header that names who pays. It wins over the top level's `owner`, but not over a policy's.
    pub(super) owner_header: Option<String>,
    /// Headers in which a sub-agent names its parent's session, whose budget it then shares.
    parent_headers: Vec<String>,
    /// Headers that identify the caller in place of its key. The first one present counts.
    /// Name none that a client could forge.
    caller_headers: Vec<String>,
    /// All traffic is one caller's and one session, as under `loopfuse run`.
    #[serde(skip)]
    pub is_one_run: bool,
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
                OWN_SESSION_HEADER,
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
            parent_headers: names(&["x-parent-session-id"]),
            caller_headers: Vec::new(),
            is_one_run: false,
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

    /// The session that the user has named in loopfuse's own header.
    pub fn own_session<'a>(&'a self, headers: &'a HeaderMap) -> Option<&'a str> {
        let own = self.session_headers.iter().find(|name| name.eq_ignore_ascii_case(OWN_SESSION_HEADER))?;
        names(std::slice::from_ref(own), headers).next()
    }

    /// The session that started the sender's.
    pub fn parent_session<'a>(&'a self, headers: &'a HeaderMap) -> Option<&'a str> {
        names(&self.parent_headers, headers).next()
    }

    /// What stands for the caller in place of its key. It begins with a byte that no key has.
    pub fn caller(&self, headers: &HeaderMap) -> Option<Vec<u8>> {
        if self.is_one_run {
            return Some(vec![0]);
        }
        self.caller_headers.iter().find_map(|name| {
            let value = header(headers, name).filter(|value| !value.is_empty())?;
            Some([b"\0", name.as_bytes(), b":", value.as_bytes()].concat())
        })
    }

    /// The agents that `headers` name.
    pub fn agents<'a>(&'a self, headers: &'a HeaderMap) -> impl Iterator<Item = &'a str> {
        names(&self.agent_headers, headers)
    }

    /// The owner that `headers` name.
    pub(super) fn owner<'a>(&'a self, headers: &'a HeaderMap) -> Option<&'a str> {
        names(self.owner_header.as_slice(), headers).next()
    }

    /// The command with which the sender's user can go on with its session.
    pub fn resume_command(headers: &HeaderMap) -> Option<String> {
        RESUME.iter().find_map(|(name, command)| {
            let id = header(headers, name)?.to_str().ok()?;
            let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
            (is_plain && (1..=64).contains(&id.len())).then(|| format!("{command} {id}"))
        })
    }

    /// The name by which the sender's own hook can learn that a proxy serves it, if it is an agent that has hooks.
    pub fn name_for_hook(headers: &HeaderMap) -> Option<&str> {
        let text = |name| header(headers, name)?.to_str().ok();
        if text("user-agent").is_some_and(|agent| agent.starts_with("GeminiCLI")) {
            return text("host");
        }
        text("x-claude-code-session-id").or_else(|| text("thread-id").and(text("session-id")))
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
