//! Who is asking: the caller, the owner, the session and the agent within it.

use crate::conversation::{ConversationId, Fingerprint, Scope};
use crate::policy::{Opening, excerpt};
use crate::store::session_of;
use crate::telemetry::NO_OWNER;

/// Characters kept of a session's name.
const SESSION_NAME: usize = 128;

/// What a front end knows of the sender, in the sender's own words.
#[derive(Default)]
pub struct Names<'a> {
    /// The first is the one in reports.
    pub sessions: Vec<&'a str>,
    /// They tell the agents of one session apart.
    pub agents: Vec<&'a str>,
    /// A wider session, whose budget it draws on.
    pub wider_session: Option<&'a str>,
    /// The name that the user gave in loopfuse's own header.
    pub given_name: Option<&'a str>,
    /// All the caller's traffic is one session, as under `loopfuse run`.
    pub is_one_run: bool,
    /// It says that another agent started it.
    pub is_sub_agent: bool,
    pub owner: Option<&'a str>,
}

/// How other systems know the request. Incidents show this.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub user_agent: Option<String>,
    pub request_id: Option<String>,
    pub trace_id: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Who {
    pub session: Option<String>,
    /// The name of its widest session, where that is not its own.
    pub parent_session: Option<String>,
    /// The team or person that pays.
    pub owner: Option<String>,
    pub is_sub_agent: bool,
    pub origin: Origin,
    /// The operator wants the start of a repeated call in its incidents.
    pub keeps_excerpts: bool,
    /// Its session's total is kept even without a budget, for `loopfuse status`.
    pub(super) keeps_total: bool,
    /// Runs to which the user gave different names are no rounds of one script, even within one session.
    pub(super) given_name: Fingerprint,
    pub(super) ids: Ids,
    /// The same under each of the store's former scope keys.
    former_ids: Vec<Ids>,
}

/// What state is filed under.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Ids {
    /// The keyed hash of the credential.
    pub scope: Scope,
    /// Covers the credential and every name given, so that sub-agents and runs under one label stay apart.
    pub agent: Fingerprint,
    /// The widest session.
    pub session: Option<Fingerprint>,
}

impl Who {
    /// The sender with these `names`, whose credential has this `scope`, and had the `former` ones.
    pub fn new((scope, former): (Scope, Vec<Scope>), names: &Names<'_>) -> Self {
        let session = names.sessions.first().map(|name| excerpt(name, SESSION_NAME));
        let wider = names.wider_session.filter(|_| !names.is_one_run).map(|name| excerpt(name, SESSION_NAME));
        let widest = wider.as_deref().or(session.as_deref());
        let ids = |scope: Scope| Ids {
            scope,
            agent: names.sessions.iter().chain(&names.agents).fold(scope.0, Fingerprint::and),
            session: if names.is_one_run { Some(scope.0) } else { widest.map(|name| session_of(scope, name)) },
        };
        Self {
            ids: ids(scope),
            former_ids: former.into_iter().map(ids).collect(),
            parent_session: wider.filter(|name| Some(name) != session.as_ref()),
            session,
            owner: names.owner.map(str::to_owned),
            is_sub_agent: names.is_sub_agent,
            given_name: Fingerprint::of(names.given_name.unwrap_or_default()),
            ..Self::default()
        }
    }

    /// The ids in use, and then the former ones.
    pub(super) fn all_ids(&self) -> impl Iterator<Item = &Ids> {
        std::iter::once(&self.ids).chain(&self.former_ids)
    }

    /// The names by which an operator can halt it.
    pub(super) fn session_names(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.session.as_deref().into_iter().chain(self.parent_session.as_deref())
    }

    /// The owner as operators name it.
    pub(super) fn owner_label(&self) -> &str {
        self.owner.as_deref().unwrap_or(NO_OWNER)
    }

    /// The conversation that began with `opening`.
    pub(super) fn conversation(&self, opening: &Opening) -> ConversationId {
        self.ids.conversation(opening)
    }

    /// The other ids under which something may be stored about it: those under former scope keys, and that of version 1
    /// of the stored formats, in which the content of the first calls played no part.
    pub(super) fn former_conversations(&self, opening: &Opening) -> impl Iterator<Item = ConversationId> {
        let v1 = ConversationId(self.ids.agent.then(opening.text).then(opening.reply.call_ids));
        self.former_ids.iter().map(|ids| ids.conversation(opening)).chain((!opening.reply.is_unique()).then_some(v1))
    }

    /// What stays the same when that conversation is compacted: the agent within its session or, without one, the task.
    pub(super) fn agent_of_session(&self, opening: &Opening) -> Fingerprint {
        if self.session.is_some() { self.ids.agent } else { self.ids.agent.then(opening.task) }
    }
}

impl Ids {
    pub fn conversation(&self, opening: &Opening) -> ConversationId {
        ConversationId(opening.reply.after(self.agent.then(opening.text)))
    }
}
