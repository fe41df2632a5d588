//! Incidents as an operator sees them: with the orders that stand over them, and filtered.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;

use super::Store;
use crate::conversation::{ConversationId, Fingerprint};
use crate::detect::Rung;
use crate::policy::Mode;
use crate::telemetry::{Incident, IncidentStatus, MarkedAs, Timestamp};

/// How far an operator's standing halt reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum OperatorHalt {
    Conversation,
    Session,
}

/// An incident, and what is so now.
#[derive(Clone, Debug)]
pub struct Listed {
    pub incident: Arc<Incident>,
    /// The operator's order that holds its conversation. Only a conversation's latest incident shows it.
    pub operator_halt: Option<OperatorHalt>,
    /// The session that this order names, if it names one.
    pub halted_session: Option<String>,
    /// Its conversation's latest incident, if that is another.
    pub superseded_by: Option<Fingerprint>,
}

impl Listed {
    /// While an operator's halt stands, the conversation is halted, whatever became of its loop. Only its
    /// latest incident can still be going on.
    pub fn status(&self) -> IncidentStatus {
        let is_going_on = match self.incident.status {
            IncidentStatus::Open => true,
            IncidentStatus::Halted => !self.incident.is_halted(),
            _ => false,
        };
        if self.operator_halt.is_some() {
            IncidentStatus::Halted
        } else if is_going_on && self.superseded_by.is_some() {
            IncidentStatus::Ended
        } else {
            self.incident.status
        }
    }

    /// Whether its requests are being refused.
    pub fn is_halted(&self) -> bool {
        self.operator_halt.is_some() || self.incident.is_halted()
    }

    /// The incident in its public form.
    pub fn shown(&self) -> Incident {
        Incident { status: self.status(), ..self.incident.shown() }
    }
}

/// Which incidents to list. Every field that is set must match.
#[derive(Debug, Default)]
pub struct IncidentFilter {
    pub ids: Option<Vec<Fingerprint>>,
    pub conversation: Option<ConversationId>,
    pub session: Option<String>,
    pub owner: Option<String>,
    pub policy: Option<String>,
    pub mode: Option<Mode>,
    pub detector: Option<String>,
    pub action: Option<Rung>,
    pub status: Option<IncidentStatus>,
    pub marked: Option<MarkedAs>,
    /// It changed at this time or later.
    pub since: Option<Timestamp>,
    /// It began before this time.
    pub until: Option<Timestamp>,
    /// Part of any of its names, in any case.
    pub search: Option<String>,
}

impl IncidentFilter {
    pub fn matches(&self, listed: &Listed) -> bool {
        let incident = &*listed.incident;
        self.ids.as_ref().is_none_or(|ids| ids.contains(&incident.id))
            && self.conversation.is_none_or(|id| id == incident.conversation)
            && self.session.as_ref().is_none_or(|session| incident.sessions().any(|name| name == session))
            && self.owner.as_ref().is_none_or(|owner| owner == incident.owner_label())
            && self.policy.as_ref().is_none_or(|policy| *policy == incident.policy)
            && self.mode.is_none_or(|mode| mode == incident.mode)
            && self.detector.as_ref().is_none_or(|detector| incident.detectors().any(|name| name == detector))
            && self.action.is_none_or(|action| action == incident.action)
            && self.status.is_none_or(|status| status == listed.status())
            && (self.marked.is_none() || self.marked == incident.marked_as())
            && self.since.is_none_or(|since| incident.updated_at >= since)
            && self.until.is_none_or(|until| incident.started_at < until)
            && self.search.as_ref().is_none_or(|part| has_name_with(incident, &part.to_lowercase()))
    }
}

fn has_name_with(incident: &Incident, part: &str) -> bool {
    let Incident {
        owner, session, parent_session, tool, user_agent, request_id, trace_id, excerpt, model, policy, ..
    } = incident;
    let ids = [incident.id.to_string(), incident.conversation.to_string()];
    let optional =
        [owner, session, parent_session, tool, user_agent, request_id, trace_id, excerpt].into_iter().flatten();
    optional
        .chain([model, policy])
        .chain(&incident.excerpts)
        .chain(&ids)
        .map(String::as_str)
        .chain(incident.detectors())
        .any(|name| name.to_lowercase().contains(part))
}

impl Store {
    /// Every incident, most recently changed first. Requests wait only while the pointers are copied.
    pub fn listing(&self) -> Vec<Listed> {
        let oldest = Timestamp::now().minus(self.incident_life);
        let mut incidents =
            self.tables.incidents.select(|_, incident| (incident.updated_at >= oldest).then(|| Arc::clone(incident)));
        incidents.sort_by_key(|incident| Reverse((incident.updated_at, incident.id)));
        let mut latest_of = HashMap::new();
        let list = |incident: Arc<Incident>| {
            let latest = *latest_of.entry(incident.conversation).or_insert(incident.id);
            if latest != incident.id {
                return Listed { operator_halt: None, halted_session: None, superseded_by: Some(latest), incident };
            }
            let halted_session = incident
                .sessions()
                .find(|name| self.is_session_halted(name, incident.owner_label()))
                .map(str::to_owned);
            let operator_halt = if halted_session.is_some() {
                Some(OperatorHalt::Session)
            } else {
                self.is_halted(incident.conversation.0).then_some(OperatorHalt::Conversation)
            };
            Listed { operator_halt, halted_session, superseded_by: None, incident }
        };
        incidents.into_iter().map(list).collect()
    }

    /// The incident with this id.
    pub fn incident(&self, id: Fingerprint) -> Option<Listed> {
        self.listing().into_iter().find(|listed| listed.incident.id == id)
    }
}
