//! Halts, releases and marks, and the list of what operators have ordered.

use hyper::body::Incoming;
use serde::Deserialize;
use serde_json::json;

use super::incidents;
use super::input::{self, Query};
use crate::admin::respond::{self, Refusal, Response};
use crate::conversation::Fingerprint;
use crate::detect::Rung;
use crate::store::{NotReleased, OrderKind, Store};
use crate::telemetry::{Mark, MarkedAs, Signature};

/// Other fields are ignored, since a halt must not fail over a remark.
#[derive(Deserialize)]
struct Remarks {
    name: Option<String>,
    reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Marking {
    /// It must be there, though it may be null.
    #[serde(deserialize_with = "Option::deserialize")]
    halt: Option<MarkedAs>,
    name: Option<String>,
    reason: Option<String>,
}

pub fn list(store: &Store, query: Option<&str>) -> Result<Response, Refusal> {
    let query = Query::parse(query, &["incident", "limit"])?;
    let mut orders = store.journal();
    if let Some(id) = query.word::<String>("incident")? {
        let incident = incidents::find(store, &id)?.incident;
        let conversation = incident.conversation.to_string();
        let names: Vec<_> = incident.sessions().chain([conversation.as_str()]).map(Some).collect();
        orders.retain(|entry| {
            matches!(entry.order, OrderKind::Halt | OrderKind::Release) && names.contains(&entry.target.as_deref())
        });
    }
    orders.truncate(query.limit()?);
    respond::json(&json!({"orders": orders}))
}

pub async fn halt(store: &Store, name: &str, caller: Signature, body: Incoming) -> Result<Response, Refusal> {
    let incidents = store.halt(name, with_remarks(caller, body).await?);
    outcome(store, name, "halted", &incidents).await
}

pub async fn release(store: &Store, name: &str, caller: Signature, body: Incoming) -> Result<Response, Refusal> {
    release_by_name(store, name, with_remarks(caller, body).await?).await
}

/// Releases an incident's conversation, unless that has gone on to another loop, which the caller has not seen.
pub async fn release_incident(store: &Store, id: &str, caller: Signature, body: Incoming) -> Result<Response, Refusal> {
    let signature = with_remarks(caller, body).await?;
    let listed = incidents::find(store, id)?;
    if let Some(newer) = listed.superseded_by {
        return Err(Refusal::Conflict(format!(
            "its conversation has a newer incident, {newer}, so nothing was released"
        )));
    }
    release_by_name(store, &listed.incident.conversation.to_string(), signature).await
}

pub async fn mark(store: &Store, id: &str, caller: Signature, body: Incoming) -> Result<Response, Refusal> {
    let example = r#"{"halt": "right", "wrong" or null} and optionally "name" and "reason""#;
    let Marking { halt, name, reason } = input::body(body, example).await?;
    let incident = incidents::find(store, id)?.incident;
    if incident.action != Rung::Halt {
        return Err(Refusal::Conflict("this incident has reached no halt".into()));
    }
    let signature = input::signed(caller, name.as_deref(), reason.as_deref());
    let marked = halt.map_or("unmarked", |halt| if halt == MarkedAs::Right { "right" } else { "wrong" });
    let Signature { from, forwarded_for, name, reason, .. } = &signature;
    tracing::info!(incident = %incident.id, marked, from, forwarded_for, name, reason, "an operator marked a halt");
    store.mark(incident.id, Mark { signature, halt });
    store.save().await;
    incidents::show(store, id)
}

async fn with_remarks(caller: Signature, body: Incoming) -> Result<Signature, Refusal> {
    let Remarks { name, reason } = input::body(body, r#"no body, or an object with "name" and "reason""#).await?;
    Ok(input::signed(caller, name.as_deref(), reason.as_deref()))
}

async fn release_by_name(store: &Store, name: &str, signature: Signature) -> Result<Response, Refusal> {
    let incidents = store.release(name, signature).map_err(|why| match why {
        NotReleased::Nothing => {
            Refusal::NotFound("no conversation with this id or session name is halted or in a loop")
        }
        NotReleased::SessionHalted(session) => {
            Refusal::Conflict(format!("an operator halted its whole session; release {session} to let it go on"))
        }
    })?;
    outcome(store, name, "released", &incidents).await
}

async fn outcome(store: &Store, name: &str, status: &str, incidents: &[Fingerprint]) -> Result<Response, Refusal> {
    let incidents: Vec<String> = incidents.iter().map(Fingerprint::to_string).collect();
    respond::json(&json!({"conversation": name, "status": status, "incidents": incidents, "saved": store.save().await}))
}
