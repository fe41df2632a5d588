//! The ways in which an exchange can fail, and whose fault each is.

use std::error::Error;
use std::fmt::Write as _;
use std::time::Duration;

use http::StatusCode;
use humantime::format_duration;

use crate::detect::Finding;
use crate::egress::SendError;
use crate::telemetry::Outcome;

/// The code of a halt that is given as an error.
pub const LOOP_DETECTED: &str = "loop_detected";

/// Why the proxy could not give the upstream's answer. No variant holds a query, a key or message text.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("The emergency stop is active. An operator must lift it before requests are served again.")]
    Stopped,
    #[error(
        "No upstream serves this path. Start loopfuse with --upstream URL or add a route, and keep `..` out of the path."
    )]
    NoRoute,
    #[error("Halted. {}", .0.reason)]
    Halted(Box<Finding>),
    #[error("Halted. Another conversation was halted, which ends this run.")]
    RunStopped,
    #[error(
        "This request's upstream depends on its model, which cannot be read. Send well-formed JSON within \
         limits.inspect_bytes, or put `model` first in it."
    )]
    ModelHidden,
    #[error("This request's upstream depends on its model, and limits.buffered_bytes left no room to read that.")]
    NoRoomToRoute,
    #[error("The upstream is this proxy itself. Set --upstream to the model API, not to the proxy's own address.")]
    PointsAtItself,
    #[error("WebSocket traffic cannot be inspected, so this endpoint is served over HTTP only.")]
    WebSocket,
    #[error("This is a reverse proxy, which takes no CONNECT. Set it as the base URL, not as HTTPS_PROXY.")]
    Connect,
    #[error("The x-api-key header does not hold guardrail.secret.")]
    WrongSecret,
    #[error("The request's body could not be read: {0}.")]
    Request(String),
    #[error("The request's body stalled for {}.", format_duration(*.0))]
    RequestStalled(Duration),
    #[error("The upstream {upstream} could not be reached: {cause}.")]
    Unreachable { upstream: String, cause: String, timed_out: bool },
    #[error("The upstream broke off its reply: {0}.")]
    Broken(String),
    #[error("The upstream sent nothing for {}.", format_duration(*.0))]
    Silent(Duration),
    #[error("The upstream answered with status {0}.")]
    Refused(StatusCode),
}

impl Failure {
    /// A failure to get a reply's head from `upstream`.
    pub fn sending(upstream: &str, error: &SendError) -> Self {
        let root: &dyn Error = match error {
            SendError::Connect(cause) => &**cause,
            SendError::Broken(cause) => return Self::Broken(causes(cause)),
        };
        let timed_out = std::iter::successors(Some(root), |error| (*error).source()).any(|error| {
            error.downcast_ref::<std::io::Error>().is_some_and(|io| io.kind() == std::io::ErrorKind::TimedOut)
        });
        Self::Unreachable { upstream: upstream.to_owned(), cause: causes(root), timed_out }
    }

    /// Whether the proxy has ended a call that the upstream may have been working on.
    pub fn gave_up_waiting(&self) -> bool {
        matches!(self, Self::Silent(_) | Self::Stopped)
    }

    /// The HTTP status, the error code, and how the request is counted.
    pub fn class(&self) -> (StatusCode, &'static str, Outcome) {
        match self {
            Self::Stopped => (StatusCode::SERVICE_UNAVAILABLE, "EMERGENCY_STOP", Outcome::Stopped),
            Self::NoRoute => (StatusCode::NOT_FOUND, "no_upstream", Outcome::ProxyError),
            Self::Halted(_) | Self::RunStopped => (StatusCode::FORBIDDEN, LOOP_DETECTED, Outcome::Halted),
            Self::ModelHidden => (StatusCode::BAD_REQUEST, "model_unreadable", Outcome::ProxyError),
            Self::NoRoomToRoute => (StatusCode::SERVICE_UNAVAILABLE, "model_unreadable", Outcome::ProxyError),
            Self::PointsAtItself => (StatusCode::BAD_GATEWAY, "upstream_is_proxy", Outcome::ProxyError),
            Self::WebSocket => (StatusCode::UPGRADE_REQUIRED, "websocket_not_supported", Outcome::Ok),
            Self::Connect => (StatusCode::METHOD_NOT_ALLOWED, "connect_not_supported", Outcome::ProxyError),
            Self::WrongSecret => (StatusCode::UNAUTHORIZED, "wrong_secret", Outcome::ProxyError),
            Self::Request(_) => (StatusCode::BAD_REQUEST, "unreadable_request", Outcome::ClientLeft),
            Self::RequestStalled(_) => (StatusCode::REQUEST_TIMEOUT, "request_timeout", Outcome::ClientLeft),
            Self::Unreachable { timed_out: true, .. } | Self::Silent(_) => {
                (StatusCode::GATEWAY_TIMEOUT, "upstream_timeout", Outcome::ProxyError)
            }
            Self::Unreachable { .. } => (StatusCode::BAD_GATEWAY, "upstream_unreachable", Outcome::ProxyError),
            Self::Broken(_) => (StatusCode::BAD_GATEWAY, "upstream_broken", Outcome::ProxyError),
            Self::Refused(status) => (*status, "upstream_error", Outcome::UpstreamError),
        }
    }
}

/// An error and everything that caused it, since the outermost message rarely names the cause.
pub fn causes(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(error.source(), |error| (*error).source()).fold(error.to_string(), |mut text, cause| {
        let _ = write!(text, ": {cause}");
        text
    })
}
