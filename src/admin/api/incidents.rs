//! Lists and shows incidents, and halts and releases their conversations.

use std::collections::BTreeMap;

use serde_json::json;

use super::input::Query;
use crate::admin::respond::{self, Refusal, Response};
use crate::conversation::Fingerprint;
use crate::store::{IncidentFilter, Store, parse_id};

pub fn list(store: &Store, query: Option<&str>) -> Result<Response, Refusal> {
    let query = Query::parse(query, &["conversation", "session", "policy", "detector", "action", "status", "limit"])?;
    let filter = IncidentFilter {
        conversation: query.read("conversation", |id| parse_id(id).ok_or("expected 16 hexadecimal digits".into()))?,
        session: query.word("session")?,
        policy: query.word("policy")?,
        detector: query.word("detector")?,
        action: query.word("action")?,
        status: query.word("status")?,
    };
    respond::json(&BTreeMap::from([("incidents", store.incidents(&filter, query.limit()?))]))
}

pub fn show(store: &Store, id: &str) -> Result<Response, Refusal> {
    let incident = id.parse().ok().and_then(|id| store.incident(id));
    respond::json(&incident.ok_or(Refusal::NotFound("there is no recent incident with this id"))?)
}

pub fn halt(store: &Store, name: &str) -> Result<Response, Refusal> {
    let incidents = store.halt(name);
    tracing::warn!(conversation = ?name, "an operator halted a conversation");
    outcome(name, "halted", &incidents)
}

pub fn release(store: &Store, name: &str) -> Result<Response, Refusal> {
    let missing = Refusal::NotFound("no conversation with this id or session name is halted or in a loop");
    let incidents = store.release(name).ok_or(missing)?;
    tracing::info!(conversation = ?name, "an operator released a conversation");
    outcome(name, "released", &incidents)
}

fn outcome(name: &str, status: &str, incidents: &[Fingerprint]) -> Result<Response, Refusal> {
    let incidents: Vec<String> = incidents.iter().map(Fingerprint::to_string).collect();
    respond::json(&json!({"conversation": name, "status": status, "incidents": incidents}))
}
