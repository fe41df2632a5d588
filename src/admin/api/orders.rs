//! Halts, releases and marks.

use hyper::body::Incoming;
use serde::Deserialize;
use serde_json::{Value, json};

use super::incidents;
use super::input;
use crate::admin::respond::{self, Refusal, Response};
use crate::conversation::Fingerprint;
use crate::detect::Rung;
use crate::store::{NotLifted, Store, Target};
use crate::telemetry::{Mark, MarkedAs, Signature};

/// Unknown fields are refused, or a misspelt `owner` would halt every team's session of that name.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Remarks {
    /// The one owner whose session is meant.
    owner: Option<String>,
    /// The halt that a release is meant to lift.
    order: Option<String>,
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

pub async fn halt(store: &Store, name: &str, caller: Signature, body: Incoming) -> Result<Response, Refusal> {
    let remarks = Remarks::read(body).await?;
    let (order, incidents) = store.halt(Target { name, owner: remarks.owner.as_deref() }, remarks.signed(caller));
    let mut outcome = outcome(store, name, "halted", &incidents).await;
    outcome["order"] = order.to_string().into();
    respond::json(&outcome)
}

pub async fn release(store: &Store, name: &str, caller: Signature, body: Incoming) -> Result<Response, Refusal> {
    release_by_name(store, name, &Remarks::read(body).await?, caller).await
}

/// Releases an incident's conversation, unless that has gone on to another loop, which the caller has not seen.
pub async fn release_incident(store: &Store, id: &str, caller: Signature, body: Incoming) -> Result<Response, Refusal> {
    let mut remarks = Remarks { owner: None, ..Remarks::read(body).await? };
    let listed = incidents::find(store, id)?;
    if let Some(newer) = listed.superseded_by {
        return Err(Refusal::Conflict(format!(
            "its conversation has a newer incident, {newer}, so nothing was released"
        )));
    }
    let (meant, standing) =
        (input::meant(remarks.order.take().as_deref())?, incidents::halt_id(&listed, &store.standing_orders()));
    if meant.is_some() && meant != standing {
        return Err(NotLifted::OtherOrder(standing).into());
    }
    release_by_name(store, &listed.incident.conversation.to_string(), &remarks, caller).await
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

impl Remarks {
    async fn read(body: Incoming) -> Result<Self, Refusal> {
        input::body(body, r#"no body, or an object with "owner", "order", "name" and "reason""#).await
    }

    fn signed(&self, caller: Signature) -> Signature {
        input::signed(caller, self.name.as_deref(), self.reason.as_deref())
    }
}

async fn release_by_name(store: &Store, name: &str, remarks: &Remarks, caller: Signature) -> Result<Response, Refusal> {
    let (target, meant) = (Target { name, owner: remarks.owner.as_deref() }, input::meant(remarks.order.as_deref())?);
    let incidents = store.release(target, meant, remarks.signed(caller))?;
    respond::json(&outcome(store, name, "released", &incidents).await)
}

async fn outcome(store: &Store, name: &str, status: &str, incidents: &[Fingerprint]) -> Value {
    let incidents: Vec<String> = incidents.iter().map(Fingerprint::to_string).collect();
    json!({"conversation": name, "status": status, "incidents": incidents, "saved": store.save().await})
}

impl From<NotLifted> for Refusal {
    fn from(why: NotLifted) -> Self {
        match why {
            NotLifted::Nothing => Self::NotFound("no conversation with this id or session name is halted or in a loop"),
            NotLifted::SessionHalted(session) => Self::Conflict(format!(
                "an operator halted its whole session; release {session}, with the same `owner` if the halt named one"
            )),
            NotLifted::OwnerBudget(resets_at) => Self::Conflict(format!(
                "its owner's budget is spent until {resets_at}, and no release lifts that; raise owner_budget instead"
            )),
            NotLifted::OtherOrder(Some(newer)) => {
                Self::Conflict(format!("a newer stop or halt stands, {newer}, so nothing was lifted"))
            }
            NotLifted::OtherOrder(None) => {
                Self::Conflict("that stop or halt is no longer in force, so nothing was lifted".into())
            }
        }
    }
}
