//! Who is calling: the session and the agent within it, as far as the request says.

use http::HeaderMap;
use percent_encoding::percent_decode_str;

use crate::config::Clients;
use crate::conversation::{ConversationId, Fingerprint, Scope};
use crate::policy::{Opening, excerpt};
use crate::proxy::exchange::Exchange;
use crate::store::session_of;

/// Characters kept of a session's name.
const SESSION_NAME: usize = 128;

/// The caller of one request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The keyed hash of the credential.
    pub scope: Scope,
    /// The session's name, for reports.
    pub session: Option<String>,
    /// Covers the credential and every name given, so that sub-agents and runs under one label stay apart.
    pub(super) agent: Fingerprint,
    pub whole_session: Option<WholeSession>,
    /// It says that another agent started it.
    pub is_sub_agent: bool,
}

/// The widest session that a request belongs to, whose budget it draws on. A name that the user gave comes before the
/// client's own, which changes with each restart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WholeSession {
    /// That of a `loopfuse run` has none.
    pub name: Option<String>,
    pub id: Fingerprint,
}

impl Identity {
    /// The caller of `exchange`, whose body names the session `in_body`, if any.
    pub fn of(exchange: &Exchange, scope: Scope, in_body: Option<&str>) -> Self {
        Self::new(scope, &exchange.head.headers, exchange.label(), in_body, &exchange.snapshot.settings.clients)
    }

    /// Reads the names in `headers`, then the `label` of the base URL, then the session `in_body`.
    fn new(scope: Scope, headers: &HeaderMap, label: Option<&str>, in_body: Option<&str>, clients: &Clients) -> Self {
        let label = label.map(|label| percent_decode_str(label).decode_utf8_lossy());
        let mut sessions = clients.sessions(headers).chain(label.as_deref()).chain(in_body).peekable();
        let session = sessions.peek().map(|name| excerpt(name, SESSION_NAME));
        let agent = sessions.chain(clients.agents(headers)).fold(scope.0, Fingerprint::and);
        let parent = clients.parent_session(headers);
        let widest = clients.own_session(headers).or(label.as_deref()).or(parent);
        let name = widest.map(|name| excerpt(name, SESSION_NAME)).or_else(|| session.clone());
        let whole_session = if clients.is_one_run {
            Some(WholeSession { name: None, id: scope.0 })
        } else {
            name.map(|name| WholeSession { id: session_of(scope, &name), name: Some(name) })
        };
        // Codex's main thread bears the name of its session.
        let is_own_name = |agent: &str| !clients.sessions(headers).any(|session| session == agent);
        let is_sub_agent = parent.is_some() || clients.agents(headers).any(is_own_name);
        Self { scope, session, agent, whole_session, is_sub_agent }
    }

    /// The name of its whole session, where that is not its own.
    pub fn parent_session(&self) -> Option<&str> {
        self.whole_session.as_ref()?.name.as_deref().filter(|name| Some(*name) != self.session.as_deref())
    }

    /// The names by which an operator can halt it.
    pub fn session_names(&self) -> impl Iterator<Item = &str> {
        self.session.as_deref().into_iter().chain(self.parent_session())
    }

    /// The conversation that began with `opening`.
    pub fn conversation(&self, opening: &Opening) -> ConversationId {
        ConversationId(opening.reply.after(self.agent.then(opening.text)))
    }

    /// The same in version 1 of the stored formats, where the content of the first calls played no part.
    pub fn conversation_v1(&self, opening: &Opening) -> ConversationId {
        ConversationId(self.agent.then(opening.text).then(opening.reply.call_ids))
    }

    /// What stays the same when that conversation is compacted: the agent within its session or, without one, the task.
    pub fn agent_of_session(&self, opening: &Opening) -> Fingerprint {
        if self.session.is_some() { self.agent } else { self.agent.then(opening.task) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn identity(headers: &[(&'static str, &str)], label: Option<&str>) -> Identity {
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.as_bytes().try_into().unwrap())).collect();
        Identity::new(Scope::default(), &headers, label, None, &Clients::default())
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
    fn sub_agent_shares_the_session_but_is_another_agent() {
        let parent = identity(&[("session-id", "s"), ("thread-id", "parent")], None);
        let child = identity(&[("session-id", "s"), ("thread-id", "child")], None);
        assert_eq!(parent.session, child.session);
        assert_ne!(parent.agent_of_session(&Opening::default()), child.agent_of_session(&Opening::default()));
    }
}
