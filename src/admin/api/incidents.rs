//! Lists and shows incidents.

use serde::Serialize;
use serde_json::json;

use super::input::Query;
use crate::admin::respond::{self, Refusal, Response};
use crate::conversation::Fingerprint;
use crate::detect::Rung;
use crate::store::{IncidentFilter, JournalEntry, Listed, OperatorHalt, Store, parse_id};
use crate::telemetry::{Incident, Timestamp};

/// The parameters that select incidents.
pub const FILTERS: [&str; 13] = [
    "id",
    "conversation",
    "session",
    "owner",
    "policy",
    "mode",
    "detector",
    "action",
    "status",
    "marked",
    "since",
    "until",
    "search",
];
/// The most incidents in one answer.
pub const MAX_LIMIT: usize = 2000;

/// An incident with what is so now.
#[derive(Serialize)]
struct ShownIncident {
    #[serde(flatten)]
    incident: Incident,
    operator_halt: Option<OperatorHalt>,
    halted_session: Option<String>,
    superseded_by: Option<String>,
    /// The operator's order that holds it.
    order: Option<JournalEntry>,
    /// Stands for that order, or else for its own latest halt.
    halt_id: Option<String>,
}

impl ShownIncident {
    /// `standing` are the orders in force.
    fn new(listed: &Listed, standing: &[JournalEntry]) -> Self {
        Self {
            incident: listed.shown(),
            operator_halt: listed.operator_halt,
            halted_session: listed.halted_session.clone(),
            superseded_by: listed.superseded_by.map(|id| id.to_string()),
            order: holding_order(listed, standing).cloned(),
            halt_id: halt_id(listed, standing).map(|id| id.to_string()),
        }
    }
}

fn holding_order<'a>(listed: &Listed, standing: &'a [JournalEntry]) -> Option<&'a JournalEntry> {
    listed.operator_halt?;
    let name = listed.halted_session.clone().unwrap_or_else(|| listed.incident.conversation.to_string());
    standing.iter().find(|order| order.is_about([name.as_str()], listed.incident.owner_label()))
}

/// What a release can name, so as to lift no halt that came later.
pub fn halt_id(listed: &Listed, standing: &[JournalEntry]) -> Option<Fingerprint> {
    let own = listed.incident.latest_event(Rung::Halt).filter(|_| listed.incident.is_halted());
    let of_own = own.map(|halt| listed.incident.id.and(halt.round.to_le_bytes()));
    holding_order(listed, standing).map(|order| order.id).or(of_own)
}

/// A place in the list. New incidents come before it, so they shift no page.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PageCursor(Timestamp, Fingerprint);

impl PageCursor {
    fn of(listed: &Listed) -> Self {
        Self(listed.incident.updated_at, listed.incident.id)
    }

    fn parse(text: &str) -> Option<Self> {
        let (millis, id) = text.split_once('-')?;
        Some(Self(Timestamp(millis.parse().ok()?), id.parse().ok()?))
    }

    fn text(self) -> String {
        format!("{}-{}", self.0.0, self.1)
    }
}

pub fn filter(query: &Query) -> Result<IncidentFilter, Refusal> {
    let id = |id: &str| parse_id(id).ok_or("expected 16 hexadecimal digits".to_owned());
    Ok(IncidentFilter {
        ids: query.read("id", |ids| ids.split(',').map(|one| Ok(id(one)?.0)).collect())?,
        conversation: query.read("conversation", id)?,
        session: query.word("session")?,
        owner: query.word("owner")?,
        policy: query.word("policy")?,
        mode: query.word("mode")?,
        detector: query.word("detector")?,
        action: query.word("action")?,
        status: query.word("status")?,
        marked: query.word("marked")?,
        since: query.time("since")?,
        until: query.time("until")?,
        search: query.word("search")?,
    })
}

pub fn list(store: &Store, query: Option<&str>) -> Result<Response, Refusal> {
    let query = Query::parse(query, &[&FILTERS[..], &["limit", "after"]].concat())?;
    let (filter, limit) = (filter(&query)?, query.limit()?.min(MAX_LIMIT));
    let after = query.read("after", |text| PageCursor::parse(text).ok_or("expected the `next` of an answer".into()))?;

    let mut all = store.listing();
    all.retain(|listed| filter.matches(listed));
    let start = after.map_or(0, |after| all.partition_point(|listed| PageCursor::of(listed) >= after));
    let (end, standing) = (all.len().min(start + limit), store.standing_orders());
    let cursor_before = |index: usize| Some(PageCursor::of(&all[index.checked_sub(1)?]).text());
    respond::json(&json!({
        "incidents": all[start..end].iter().map(|listed| ShownIncident::new(listed, &standing)).collect::<Vec<_>>(),
        "total": all.len(),
        "offset": start,
        "next": if end < all.len() { cursor_before(end) } else { None },
        "previous": cursor_before(start.saturating_sub(limit)),
    }))
}

pub fn show(store: &Store, id: &str) -> Result<Response, Refusal> {
    respond::json(&ShownIncident::new(&find(store, id)?, &store.standing_orders()))
}

pub fn find(store: &Store, id: &str) -> Result<Listed, Refusal> {
    let incident = id.parse().ok().and_then(|id| store.incident(id));
    incident.ok_or(Refusal::NotFound("there is no recent incident with this id"))
}
