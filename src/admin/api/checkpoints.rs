//! Lists checkpoints and hands them out for resuming.

use std::io;

use http::StatusCode;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::input::Query;
use crate::admin::respond::{self, JSON, Refusal, Response};
use crate::store::{Checkpoint, CheckpointAt, CheckpointSummary, Store};

pub async fn list(store: &Store, query: Option<&str>) -> Result<Response, Refusal> {
    let query = Query::parse(query, &["session", "limit"])?;
    let listed = match store.checkpoints() {
        Some(checkpoints) => checkpoints.list(query.word("session")?, query.limit()?).await?,
        None => Vec::new(),
    };
    respond::json(&json!({"enabled": store.checkpoints().is_some(), "checkpoints": listed}))
}

pub async fn show(store: &Store, name: String, query: Option<&str>) -> Result<Response, Refusal> {
    #[derive(Serialize)]
    struct ShownCheckpoint<'a> {
        id: String,
        #[serde(flatten)]
        summary: &'a CheckpointSummary,
        request: Option<&'a RawValue>,
    }

    let Checkpoint { id, summary, request } = restore(store, name, query).await?;
    let request = String::from_utf8_lossy(&request);
    respond::json(&ShownCheckpoint {
        id: id.to_string(),
        summary: &summary,
        request: serde_json::from_str(&request).ok(),
    })
}

/// The request alone, byte for byte.
pub async fn request(store: &Store, name: String, query: Option<&str>) -> Result<Response, Refusal> {
    Ok(respond::reply(StatusCode::OK, JSON, restore(store, name, query).await?.request))
}

async fn restore(store: &Store, name: String, query: Option<&str>) -> Result<Checkpoint, Refusal> {
    let at = Query::parse(query, &["at"])?.word("at")?.unwrap_or_default();
    let checkpoints = store.checkpoints().ok_or(Refusal::NotFound("checkpoints are off: set checkpoints.enabled"))?;
    checkpoints.restore(name, at).await?.ok_or(Refusal::NotFound(match at {
        CheckpointAt::Latest => "no conversation with this id or session name has a checkpoint",
        CheckpointAt::BeforeLoop => "no conversation with this id or session name has a checkpoint from before a loop",
    }))
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Internal(format!("cannot read the checkpoints: {error}"))
    }
}
