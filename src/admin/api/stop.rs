//! Shows, sets and lifts the emergency stop.

use hyper::body::Incoming;
use serde::{Deserialize, Serialize};

use super::input;
use crate::admin::AdminPort;
use crate::admin::respond::{self, Refusal, Response};
use crate::store::Store;
use crate::telemetry::Signature;

/// Unknown fields are refused, or a misspelt `policy` would stop all traffic.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StopRequest {
    active: bool,
    policy: Option<String>,
    /// The stop that a resume is meant to lift.
    order: Option<String>,
    name: Option<String>,
    reason: Option<String>,
}

#[derive(Serialize)]
pub struct State {
    /// All traffic is stopped.
    active: bool,
    /// The policies that have a stop of their own.
    policies: Vec<String>,
    /// In the answer to an order: whether it will outlast a restart.
    #[serde(skip_serializing_if = "Option::is_none")]
    saved: Option<bool>,
}

pub fn state(store: &Store) -> State {
    let stops = store.stops().borrow().clone();
    State { active: stops.covers(None), policies: stops.policies().map(str::to_owned).collect(), saved: None }
}

pub async fn set(port: &AdminPort, caller: Signature, body: Incoming) -> Result<Response, Refusal> {
    let order: StopRequest =
        input::body(body, r#"{"active": true or false} and optionally "policy", "order", "name" and "reason""#).await?;
    if let Some(policy) = &order.policy {
        let config = port.shared.config.load();
        let known = config.policies.names();
        // A stop can be lifted after its policy has left the settings.
        if !known.contains(&policy.as_str()) && !state(&port.shared.store).policies.contains(policy) {
            return Err(Refusal::BadRequest(format!("there is no policy {policy:?}; there are {known:?}")));
        }
    }
    let signature = input::signed(caller, order.name.as_deref(), order.reason.as_deref());
    let meant = input::meant(order.order.as_deref().filter(|_| !order.active))?;
    port.shared.store.set_stop(order.policy.as_deref(), order.active, meant, signature)?;
    let saved = port.shared.store.save().await;
    respond::json(&State { saved: Some(saved), ..state(&port.shared.store) })
}
