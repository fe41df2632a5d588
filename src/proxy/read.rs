//! The read phase: a request's body, whole where it may be inspected.

use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, StreamExt};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Frame, Incoming};

use super::allowance::Share;
use super::body::{self, Body};
use super::exchange::Exchange;
use super::failure::{Failure, causes};

/// A request's body.
pub enum Read {
    /// All of it, and what it takes of the allowance.
    Whole(Bytes, Share),
    /// It is relayed as it comes, for this reason.
    Unread(Body, &'static str),
}

/// Buffers `incoming`, unless it passes the inspection limit or the allowance.
pub async fn read(exchange: &Exchange, mut incoming: Incoming) -> Result<Read, Failure> {
    let settings = &exchange.snapshot.settings;
    let (limit, patience) = (settings.limits.inspect_bytes, settings.server.body_timeout);
    let announced = usize::try_from(incoming.size_hint().lower()).unwrap_or(usize::MAX);
    let mut share = exchange.shared().allowance.share();
    if announced > limit {
        return Ok(Read::Unread(unread(incoming, patience), "too_large"));
    }
    let mut buffer = Vec::new();
    while let Some(frame) = next_frame(&mut incoming, patience).await? {
        let Ok(piece) = frame.into_data() else { continue };
        let too_large = buffer.len() + piece.len() > limit;
        if too_large || !share.grow(piece.len()) {
            let seen = stream::iter([buffer.into(), piece]).map(move |bytes| {
                let _held = &share;
                Ok(Frame::data(bytes))
            });
            let body = body::streamed(seen.chain(frames(incoming, patience)));
            return Ok(Read::Unread(body, if too_large { "too_large" } else { "memory" }));
        }
        if buffer.is_empty() && incoming.is_end_stream() {
            return Ok(Read::Whole(piece, share));
        }
        buffer.reserve_exact(announced.saturating_sub(buffer.len()));
        buffer.extend_from_slice(&piece);
    }
    Ok(Read::Whole(buffer.into(), share))
}

/// A body to relay as it comes.
pub fn unread(incoming: Incoming, patience: Duration) -> Body {
    if incoming.is_end_stream() { body::full(Bytes::new()) } else { body::streamed(frames(incoming, patience)) }
}

fn frames(incoming: Incoming, patience: Duration) -> impl stream::Stream<Item = Result<Frame<Bytes>, Failure>> {
    stream::try_unfold(incoming, move |mut incoming| async move {
        Ok(next_frame(&mut incoming, patience).await?.map(|frame| (frame, incoming)))
    })
}

async fn next_frame(incoming: &mut Incoming, patience: Duration) -> Result<Option<Frame<Bytes>>, Failure> {
    if incoming.is_end_stream() {
        return Ok(None);
    }
    let frame =
        tokio::time::timeout(patience, incoming.frame()).await.map_err(|_| Failure::RequestStalled(patience))?;
    frame.transpose().map_err(|error| Failure::Request(causes(&error)))
}
