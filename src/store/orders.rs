//! What operators have ordered: stops, halts, and the journal that says who did.
//!
//! An order that was lifted stays as a record, so that it outranks the older copy that another replica may still hold.
//! Orders compare by time, and at a tie the one that stops traffic wins.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::record::{Record, keep_greater};
use crate::conversation::{Fingerprint, Scope};
use crate::telemetry::{Signature, Timestamp, as_text, clip_name};

const GLOBAL: &str = "global";
const POLICY: &str = "policy:";

/// The last order on all traffic, and on each policy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Stops(pub(super) BTreeMap<String, Stop>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stop {
    at: Timestamp,
    active: bool,
}

impl Stops {
    /// Whether traffic under `policy` is stopped. With `None`, whether all traffic is.
    pub fn covers(&self, policy: Option<&str>) -> bool {
        self.active().any(|scope| scope == GLOBAL || policy.is_some_and(|_| scope.strip_prefix(POLICY) == policy))
    }

    /// The policies that have a stop of their own.
    pub fn policies(&self) -> impl Iterator<Item = &str> {
        self.active().filter_map(|scope| scope.strip_prefix(POLICY))
    }

    pub(super) fn active(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, stop)| stop.active).map(|(scope, _)| scope.as_str())
    }

    pub(super) fn set(&mut self, policy: Option<&str>, active: bool, now: Timestamp) {
        let stop =
            self.0.entry(policy.map_or_else(|| GLOBAL.to_owned(), |name| format!("{POLICY}{name}"))).or_default();
        *stop = Stop { at: now.after(stop.at), active };
    }
}

impl Record for Stops {
    fn merge(&mut self, Self(others): Self) -> bool {
        let merged =
            others.into_iter().map(|(scope, stop)| keep_greater(self.0.entry(scope).or_default(), stop, Stop::clone));
        merged.filter(|has_changed| *has_changed).count() > 0
    }
}

/// The last order on a conversation or a session.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Halt {
    pub at: Timestamp,
    pub held: bool,
    /// Whose conversation it is, for requests whose history cannot be read.
    pub caller: Option<HaltedCaller>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HaltedCaller {
    pub credential: Fingerprint,
    pub session: Option<String>,
}

impl HaltedCaller {
    pub fn new(credential: Scope, session: Option<&str>) -> Self {
        Self { credential: credential.0, session: session.map(|name| clip_name(name).to_owned()) }
    }
}

impl Record for Halt {
    fn merge(&mut self, other: Self) -> bool {
        keep_greater(self, other, Self::clone)
    }
}

/// The id under which the session `name` is halted: for one `owner`, or whoever uses the name.
pub fn session_halt_id(name: &str, owner: Option<&str>) -> Fingerprint {
    let id = Fingerprint::of("session").and(clip_name(name));
    owner.map_or(id, |owner| id.and(clip_name(owner)))
}

/// What stands for the session `name` of one caller. Another caller who uses the name does not spend its budget.
pub fn session_of(caller: Scope, name: &str) -> Fingerprint {
    caller.0.then(session_halt_id(name, None))
}

/// What an operator can order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OrderKind {
    Stop,
    Resume,
    Halt,
    Release,
}

impl OrderKind {
    /// Whether it is about all traffic or a policy's, and not about a conversation or a session.
    pub fn is_about_stop(self) -> bool {
        matches!(self, Self::Stop | Self::Resume)
    }
}

/// One order, for people to read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JournalEntry {
    #[serde(default, with = "as_text")]
    pub id: Fingerprint,
    #[serde(flatten)]
    pub signature: Signature,
    pub order: OrderKind,
    /// A stop's policy, or none for all traffic. A halt's conversation or session.
    pub target: Option<String>,
    /// The one owner whose session it is about.
    pub owner: Option<String>,
}

impl JournalEntry {
    /// The entry with its id, which follows from the rest.
    #[must_use]
    pub(super) fn with_id(self) -> Self {
        let Self { signature, order, target, owner, .. } = &self;
        Self { id: Fingerprint::of(serde_json::json!([signature, order, target, owner]).to_string()), ..self }
    }

    /// Whether it halts or releases what this `owner` has under one of these `names`.
    pub fn is_about<'a>(&self, names: impl IntoIterator<Item = &'a str>, owner: &str) -> bool {
        let is_named = names.into_iter().any(|name| Some(name) == self.target.as_deref());
        is_named && !self.order.is_about_stop() && self.owner.as_deref().is_none_or(|only| only == owner)
    }

    pub(super) fn log(&self) {
        let Signature { from, forwarded_for, name, reason, .. } = &self.signature;
        let (message, policy, conversation) = match self.order {
            OrderKind::Stop => ("an operator stopped traffic", self.target.as_deref(), None),
            OrderKind::Resume => ("an operator resumed traffic", self.target.as_deref(), None),
            OrderKind::Halt => ("an operator halted a conversation", None, self.target.as_deref()),
            OrderKind::Release => ("an operator released a conversation", None, self.target.as_deref()),
        };
        tracing::warn!(policy, conversation, owner = self.owner, from, forwarded_for, name, reason, "{message}");
    }
}

impl Record for JournalEntry {
    fn merge(&mut self, _same: Self) -> bool {
        false
    }

    fn weight(&self) -> usize {
        /// The longest texts that an operator can give.
        const TEXTS: usize = 1024;
        size_of::<Self>() + TEXTS
    }
}
