//! Who is calling: the session and the agent within it, as far as the request says.

use http::{HeaderMap, Uri};
use percent_encoding::percent_decode_str;

use crate::config::Clients;
use crate::conversation::Fingerprint;
use crate::policy::{Opening, excerpt};

/// Characters kept of a session's name.
const SESSION_NAME: usize = 128;

/// The caller of one request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The keyed hash of the credential.
    pub scope: Fingerprint,
    /// The session's name, for reports.
    pub session: Option<String>,
    /// The session comes from the request itself, and not from a label that a base URL gives to every run.
    pub names_run: bool,
    /// Covers the credential and every name given, so that sub-agents and runs under one label stay apart.
    agent: Fingerprint,
}

/// A request's `/s/NAME` label, and its path and query without that.
pub fn split_target(uri: &Uri) -> (Option<&str>, &str) {
    split_label(uri.path_and_query().map_or("/", |target| target.as_str()))
}

/// Splits a leading `/s/NAME` off a path.
pub fn split_label(target: &str) -> (Option<&str>, &str) {
    let labelled = target.strip_prefix("/s/").and_then(|rest| {
        let end = rest.find(['/', '?']).filter(|end| *end > 0 && rest[*end..].starts_with('/'))?;
        Some(rest.split_at(end))
    });
    labelled.map_or((None, target), |(label, rest)| (Some(label), rest))
}

impl Identity {
    /// Reads the names in `headers`, then the `label` of the base URL, then the session `in_body`.
    pub fn new(
        scope: Fingerprint,
        headers: &HeaderMap,
        label: Option<&str>,
        in_body: Option<&str>,
        clients: &Clients,
    ) -> Self {
        let label = label.map(|label| percent_decode_str(label).decode_utf8_lossy());
        let mut named = clients.sessions(headers).peekable();
        let names_run = named.peek().is_some() || in_body.is_some();
        let mut sessions = named.chain(label.as_deref()).chain(in_body).peekable();
        let session = sessions.peek().map(|name| excerpt(name, SESSION_NAME));
        let agent = sessions.chain(clients.agents(headers)).fold(scope, Fingerprint::and);
        Self { scope, session, names_run, agent }
    }

    /// The conversation that began with `opening`.
    pub fn conversation(&self, opening: Opening) -> Fingerprint {
        self.agent.then(opening.text).then(opening.reply)
    }

    /// What stays the same when that conversation's history is reset: the session, or failing that the task.
    pub fn lineage(&self, opening: Opening) -> Fingerprint {
        if self.session.is_some() { self.agent } else { self.agent.then(opening.task) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn identity(headers: &[(&'static str, &str)], label: Option<&str>) -> Identity {
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.as_bytes().try_into().unwrap())).collect();
        Identity::new(Fingerprint(1), &headers, label, None, &Clients::default())
    }

    #[test]
    fn label_is_one_whole_segment() {
        assert_eq!(split_label("/s/run-1/v1/messages?beta=true"), (Some("run-1"), "/v1/messages?beta=true"));
        for target in ["/v1/s/x/y", "/s//v1", "/s/run", "/s/run?next=/v1"] {
            assert_eq!(split_label(target), (None, target));
        }
    }

    #[test]
    fn own_header_names_the_session_before_the_clients_and_the_label() {
        let headers = [("x-claude-code-session-id", "client"), ("x-loopfuse-session", "own")];
        assert_eq!(identity(&headers, Some("label")).session.as_deref(), Some("own"));
        assert_eq!(identity(&headers[..1], Some("label")).session.as_deref(), Some("client"));
        assert_eq!(identity(&[], Some("label")).session.as_deref(), Some("label"));
    }

    #[test]
    fn session_names_are_read_as_their_users_wrote_them() {
        assert_eq!(identity(&[], Some("my%20run")).session.as_deref(), Some("my run"));
        assert_eq!(identity(&[("x-loopfuse-session", "équipe")], None).session.as_deref(), Some("équipe"));
    }

    #[test]
    fn sub_agent_shares_the_session_but_not_the_lineage() {
        let parent = identity(&[("session-id", "s"), ("thread-id", "parent")], None);
        let child = identity(&[("session-id", "s"), ("thread-id", "child")], None);
        assert_eq!(parent.session, child.session);
        assert_ne!(parent.lineage(Opening::default()), child.lineage(Opening::default()));
    }
}
