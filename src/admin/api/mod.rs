//! The API under `/api/`, behind the admin secret.

mod checkpoints;
mod incidents;
mod input;
mod stop;

use std::time::Instant;

use http::{Method, Request};
use hyper::body::Incoming;
use serde_json::json;

use super::Context;
use super::respond::{self, Refusal, Response};

const SECRET_HEADER: &str = "x-admin-secret";

/// The secret is checked first, so that a stranger learns nothing, not even which paths exist.
pub async fn handle(request: Request<Incoming>, context: &Context, started: Instant) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    if !head.headers.get(SECRET_HEADER).is_some_and(|secret| context.secret.admits(secret.as_bytes())) {
        return Err(Refusal::Unauthorized);
    }
    let segments: Vec<&str> = head.uri.path().split('/').filter(|segment| !segment.is_empty()).skip(1).collect();
    let (store, query) = (&context.store, head.uri.query());
    match (head.method, segments.as_slice()) {
        (Method::GET, ["status"]) => status(context, started),
        (Method::GET, ["emergency-stop"]) => respond::json(&stop::state(store)),
        (Method::POST, ["emergency-stop"]) => stop::set(context, body).await,
        (Method::GET, ["incidents"]) => incidents::list(store, query),
        (Method::GET, ["incidents", id]) => incidents::show(store, id),
        (Method::POST, ["conversations", name, "halt"]) => incidents::halt(store, &input::name(name)),
        (Method::POST, ["conversations", name, "release"]) => incidents::release(store, &input::name(name)),
        (Method::GET, ["checkpoints"]) => checkpoints::list(store, query).await,
        (Method::GET, ["checkpoints", name]) => checkpoints::show(store, input::name(name), query).await,
        (Method::GET, ["checkpoints", name, "request"]) => checkpoints::request(store, input::name(name), query).await,
        (_, ["emergency-stop"]) => Err(Refusal::Method("GET, POST")),
        (_, ["conversations", _, "halt" | "release"]) => Err(Refusal::Method("POST")),
        (method, ["status" | "incidents" | "checkpoints", ..]) if method != Method::GET => Err(Refusal::Method("GET")),
        _ => Err(Refusal::NotFound("the API has no such path")),
    }
}

fn status(context: &Context, started: Instant) -> Result<Response, Refusal> {
    let config = context.config.load();
    respond::json(&json!({
        "version": env!("CARGO_PKG_VERSION"),
        "uptime_seconds": started.elapsed().as_secs(),
        "mode": config.default_policy().settings.mode,
        "config_hash": config.hash.to_string(),
        "store": context.store.health(),
        "emergency_stop": stop::state(&context.store),
        "policies": config.policy_names(),
        "totals": context.metrics.totals(),
    }))
}
