//! Every reply of the admin port, errors included.

use bytes::Bytes;
use http::header::{ALLOW, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};
use http_body_util::Full;
use serde::Serialize;
use serde_json::json;

use super::page;

pub const JSON: &str = "application/json";
pub const TEXT: &str = "text/plain; charset=utf-8";

pub type Response = http::Response<Full<Bytes>>;

/// A reply that no cache keeps and no browser takes for another type.
pub fn reply(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    let headers = [
        (CONTENT_TYPE, content_type),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CONTENT_SECURITY_POLICY, page::CONTENT_SECURITY_POLICY),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

pub fn json(body: &impl Serialize) -> Result<Response, Refusal> {
    let mut body = serde_json::to_vec(body).map_err(|error| Refusal::Internal(error.to_string()))?;
    body.push(b'\n');
    Ok(reply(StatusCode::OK, JSON, body))
}

/// Why a request was not carried out.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    BadRequest(String),
    #[error("the header X-Admin-Secret is missing or wrong; loopfuse prints where the secret is when it starts")]
    Unauthorized,
    #[error("this secret can only read; orders and checkpoints need the admin secret")]
    ReadOnly,
    #[error("{0}")]
    NotFound(&'static str),
    #[error("{0}")]
    Conflict(String),
    #[error("this path takes only {0}")]
    Method(&'static str),
    #[error("the body did not arrive in time")]
    Timeout,
    #[error("the body is larger than {0} bytes")]
    TooLarge(usize),
    #[error("{0}")]
    Internal(String),
}

impl From<Refusal> for Response {
    fn from(refusal: Refusal) -> Self {
        let (status, code) = match refusal {
            Refusal::BadRequest(_) => (StatusCode::BAD_REQUEST, "bad_request"),
            Refusal::Unauthorized => (StatusCode::UNAUTHORIZED, "unauthorized"),
            Refusal::ReadOnly => (StatusCode::FORBIDDEN, "read_only"),
            Refusal::NotFound(_) => (StatusCode::NOT_FOUND, "not_found"),
            Refusal::Conflict(_) => (StatusCode::CONFLICT, "conflict"),
            Refusal::Method(_) => (StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed"),
            Refusal::Timeout => (StatusCode::REQUEST_TIMEOUT, "timeout"),
            Refusal::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            Refusal::Internal(_) => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
        };
        let body = json!({"error": {"code": code, "message": refusal.to_string()}});
        let mut response = reply(status, JSON, format!("{body}\n"));
        if let Refusal::Method(allowed) = refusal {
            response.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
        }
        response
    }
}
