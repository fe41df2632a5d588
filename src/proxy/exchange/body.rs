//! The one body type that the proxy sends, to clients and upstreams alike.

use bytes::Bytes;
use futures_util::Stream;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;

use super::failure::Failure;

/// A body whose error aborts the message, so that a truncated one never looks complete.
pub type Body = UnsyncBoxBody<Bytes, Failure>;

/// A body that is all there.
pub fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

/// A body that `frames` produces on demand. Dropping it drops the producer, and with it the other side's connection.
pub fn streamed(frames: impl Stream<Item = Result<Frame<Bytes>, Failure>> + Send + 'static) -> Body {
    StreamBody::new(frames).boxed_unsync()
}
