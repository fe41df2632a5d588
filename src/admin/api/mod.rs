//! The API under `/api/`, behind the admin secret.

mod checkpoints;
mod incidents;
mod input;
mod journal;
mod orders;
mod sessions;
mod stop;
mod summary;

use std::collections::BTreeMap;
use std::net::IpAddr;

use http::{Method, Request};
use hyper::body::Incoming;
use serde_json::json;

use super::AdminPort;
use super::respond::{self, Refusal, Response};
use super::secret::Access;
use crate::detect::{NO_CALL, RULES};
use crate::telemetry::{Signature, Timestamp, clip_name};

const SECRET_HEADER: &str = "x-admin-secret";

/// The secret is checked first, so that a stranger learns nothing, not even which paths exist.
pub async fn handle(request: Request<Incoming>, peer: IpAddr, port: &AdminPort) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let forwarded_for = head.headers.get("x-forwarded-for").and_then(|list| list.to_str().ok()).map(clip_name);
    let caller = Signature {
        at: Timestamp::now(),
        from: peer.to_string(),
        forwarded_for: forwarded_for.map(str::to_owned),
        ..Signature::default()
    };
    let secret = head.headers.get(SECRET_HEADER).ok_or(Refusal::Unauthorized)?;
    let Some(access) = port.secret.access(secret.as_bytes()) else {
        port.secret.log_wrong_guess(&caller.from, forwarded_for);
        return Err(Refusal::Unauthorized);
    };
    let segments: Vec<&str> = head.uri.path().split('/').filter(|segment| !segment.is_empty()).skip(1).collect();
    // Checkpoints hold prompts.
    if access == Access::Read && (head.method != Method::GET || segments.first() == Some(&"checkpoints")) {
        return Err(Refusal::ReadOnly);
    }
    let (store, query) = (&port.shared.store, head.uri.query());
    if head.method == Method::POST && query.is_some_and(|query| query.contains('=')) {
        // To pass over `?owner=` or `?policy=` would give the order to everyone.
        return Err(Refusal::BadRequest("an order takes its fields in a JSON body, and none in the query".into()));
    }
    match (head.method, segments.as_slice()) {
        (Method::GET, ["status"]) => status(port, access),
        (Method::GET, ["emergency-stop"]) => respond::json(&stop::state(store)),
        (Method::POST, ["emergency-stop"]) => stop::set(port, caller, body).await,
        (Method::GET, ["incidents"]) => incidents::list(store, query),
        (Method::GET, ["incidents", id]) => incidents::show(store, id),
        (Method::GET, ["summary"]) => summary::show(store, query),
        (Method::GET, ["sessions"]) => sessions::list(store, query).await,
        (Method::GET, ["reasons"]) => reasons(),
        (Method::GET, ["orders"]) => journal::list(store, query),
        (Method::POST, ["incidents", id, "mark"]) => orders::mark(store, id, caller, body).await,
        (Method::POST, ["incidents", id, "release"]) => orders::release_incident(store, id, caller, body).await,
        (Method::POST, ["conversations", name, "halt"]) => orders::halt(store, &input::name(name), caller, body).await,
        (Method::POST, ["conversations", name, "release"]) => {
            orders::release(store, &input::name(name), caller, body).await
        }
        (Method::GET, ["checkpoints"]) => checkpoints::list(store, query).await,
        (Method::GET, ["checkpoints", name]) => checkpoints::show(store, input::name(name), query).await,
        (Method::GET, ["checkpoints", name, "request"]) => checkpoints::request(store, input::name(name), query).await,
        (_, ["emergency-stop"]) => Err(Refusal::Method("GET, POST")),
        (_, ["conversations", _, "halt" | "release"] | ["incidents", _, "mark" | "release"]) => {
            Err(Refusal::Method("POST"))
        }
        (method, ["status" | "incidents" | "summary" | "sessions" | "reasons" | "orders" | "checkpoints", ..])
            if method != Method::GET =>
        {
            Err(Refusal::Method("GET"))
        }
        _ => Err(Refusal::NotFound("the API has no such path")),
    }
}

fn status(port: &AdminPort, access: Access) -> Result<Response, Refusal> {
    let config = port.shared.config.load();
    respond::json(&json!({
        "version": env!("CARGO_PKG_VERSION"),
        "uptime_seconds": port.started.elapsed().as_secs(),
        "mode": config.default_policy().settings.mode,
        "modes_differ": config.policies.modes_differ(),
        "access": access,
        "config_hash": config.hash.to_string(),
        "store": port.shared.store.health(),
        "emergency_stop": stop::state(&port.shared.store),
        "orders": port.shared.store.standing_orders(),
        "saved": {"stops": port.shared.store.is_saved(), "record": port.shared.store.is_saved()},
        "excerpts": config.settings.incidents.excerpts,
        "policies": config.policies.names(),
        "totals": port.shared.metrics.totals(),
    }))
}

/// What each reason in an incident's steps means.
fn reasons() -> Result<Response, Refusal> {
    let sentences: BTreeMap<_, _> = RULES.iter().chain([&NO_CALL]).map(|rule| (rule.name, rule.sentence)).collect();
    respond::json(&json!({"reasons": sentences}))
}
