//! The read phase: a request's body, whole and decoded where it may be inspected.

use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, StreamExt};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Frame, Incoming};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::body::RequestBody;
use crate::proxy::exchange::{Body, Decoder, Exchange, Failure, Level, MemoryPermit, Undecodable, body, causes};

/// So much is read even of a body that will not be inspected, to find its model.
const GLIMPSE_BYTES: usize = 64 << 10;
/// How long room is reserved for bytes that have not arrived, so that a slow sender cannot keep others waiting.
const RESERVED_FOR: Duration = Duration::from_secs(2);
/// Extra time allowed in step with the bytes received, so that a burst of senders does not lose its places.
const EXTRA_TIME: Duration = Duration::from_secs(8);

/// Turns at decoding. A body's size is unknown until it is decoded, so only their number bounds that memory.
static DECODING: Semaphore = Semaphore::const_new(2);

/// A request's body.
pub enum Read {
    Whole(RequestBody),
    Unread(Unread),
}

/// A body that is relayed as it comes.
pub struct Unread {
    pub body: Body,
    /// Its first bytes, decoded.
    pub start: Bytes,
    /// `start` is all of it.
    pub is_whole: bool,
    /// Why it is not inspected, where it is a call in one of the APIs that loopfuse reads.
    pub reason: Option<&'static str>,
}

impl Unread {
    pub(super) fn whole(body: RequestBody, reason: Option<&'static str>) -> Self {
        Self { body: body::full(body.sent), start: body.plain, is_whole: true, reason }
    }

    /// A body of which nothing is read.
    fn untouched(exchange: &Exchange, incoming: Incoming) -> Self {
        let (is_whole, patience) = (incoming.is_end_stream(), exchange.snapshot.settings.server.body_timeout);
        let body = if is_whole { body::full(Bytes::new()) } else { body::streamed(frames(incoming, patience)) };
        Self { body, start: Bytes::new(), is_whole, reason: None }
    }
}

/// Buffers and decodes `incoming`, unless nothing in it matters, it passes the inspection limit or no room comes free for it.
pub async fn read(exchange: &Exchange, incoming: Incoming) -> Result<Read, Failure> {
    if exchange.call.is_none() && !exchange.is_foreign_call() && !exchange.needs_model() {
        return Ok(Read::Unread(Unread::untouched(exchange, incoming)));
    }
    let mut arrival = Arrival::new(exchange, incoming);
    let (sent, reason) = arrival.buffer().await?;
    let Arrival { incoming, reserved, patience, ended, .. } = arrival;
    let sent = reserved.attach(sent);
    let decoded = match reason {
        None => decode(exchange, &sent).await,
        Some(reason) => Err(reason),
    };
    let reason = match decoded {
        Ok(plain) => return Ok(Read::Whole(RequestBody::new(sent, plain))),
        Err(reason) => reason,
    };
    if reason == "memory" {
        exchange.shared().request_memory.warn("requests are relayed without inspection");
    }
    let is_plain = matches!(Decoder::of(&exchange.head.headers, 0), Ok(None));
    let start = if is_plain { sent.clone() } else { Bytes::new() };
    let body = if ended {
        body::full(sent)
    } else {
        body::streamed(stream::iter([Ok(Frame::data(sent))]).chain(frames(incoming, patience)))
    };
    Ok(Read::Unread(Unread { body, start, is_whole: ended && is_plain, reason: exchange.call.and(Some(reason)) }))
}

/// A body on its way in.
struct Arrival {
    incoming: Incoming,
    limit: usize,
    patience: Duration,
    /// The length that the client gave, or 0.
    announced: usize,
    /// The room that lets the body arrive to its end.
    room_needed: usize,
    reserved: MemoryPermit,
    /// When room was last reserved for bytes to come.
    reserved_at: Instant,
    ended: bool,
}

impl Arrival {
    fn new(exchange: &Exchange, incoming: Incoming) -> Self {
        let (settings, memory) = (&exchange.snapshot.settings, &exchange.shared().request_memory);
        let limit = settings.limits.inspect_bytes;
        let announced = usize::try_from(incoming.size_hint().lower()).unwrap_or(usize::MAX);
        Self {
            incoming,
            limit,
            patience: settings.server.body_timeout,
            announced,
            room_needed: if announced > 0 { announced } else { limit.min(memory.up_to(Level::Quarter)) },
            reserved: memory.reserve(),
            reserved_at: Instant::now(),
            ended: false,
        }
    }

    /// The whole body, or its start and the reason why the rest is not read.
    async fn buffer(&mut self) -> Result<(Bytes, Option<&'static str>), Failure> {
        let (mut buffer, mut reason) = (Vec::new(), None);
        while !self.ended && (reason.is_none() || buffer.len() < GLIMPSE_BYTES) {
            let piece = self.next_piece(buffer.len()).await?;
            if reason.is_none() {
                reason = self.make_room(buffer.len() + piece.len()).await.err();
            }
            if buffer.is_empty() && self.ended {
                return Ok((piece, reason));
            }
            if self.reserved.bytes() >= self.announced {
                buffer.reserve_exact(self.announced.saturating_sub(buffer.len()));
            }
            buffer.extend_from_slice(&piece);
            // Spare capacity is memory too, once its reservation has ended.
            buffer.shrink_to(2 * self.reserved.bytes().max(buffer.len()));
        }
        Ok((buffer.into(), reason))
    }

    /// The bytes after the first `filled`. There are none if the time of the reservation ends first.
    async fn next_piece(&mut self, filled: usize) -> Result<Bytes, Failure> {
        let arrived = (filled as f64 / self.reserved.bytes().max(1) as f64).min(1.0);
        let reserved_for = (RESERVED_FOR + EXTRA_TIME.mul_f64(arrived)).saturating_sub(self.reserved_at.elapsed());
        if reserved_for.is_zero() {
            self.reserved.shrink_to(filled);
        }
        let reservation_ends_first = self.reserved.bytes() > filled && reserved_for < self.patience;
        let patience = if reservation_ends_first { reserved_for } else { self.patience };
        let frame = match next_frame(&mut self.incoming, patience).await {
            Err(Failure::RequestStalled(_)) if reservation_ends_first => return Ok(Bytes::new()),
            frame => frame?,
        };
        self.ended = frame.is_none() || self.incoming.is_end_stream();
        Ok(frame.and_then(|frame| frame.into_data().ok()).unwrap_or_default())
    }

    /// A body of known length begins by reserving all that it needs. Any other grows freely in the first half of the
    /// budget, and reserves the rest past that, since bodies that are half there and wait for each other never end.
    async fn make_room(&mut self, bytes: usize) -> Result<(), &'static str> {
        if bytes.max(self.announced) > self.limit {
            return Err("too_large");
        }
        let begins_known_length = self.announced > 0 && self.reserved.bytes() == 0;
        if !begins_known_length && self.reserved.grow_to(bytes, Level::Half) {
            return Ok(());
        }
        let needed = if self.ended { bytes } else { self.room_needed.max(bytes) };
        let has_room = self.reserved.wait_to_grow_to(needed, self.patience).await;
        self.reserved_at = Instant::now();
        if has_room { Ok(()) } else { Err("memory") }
    }
}

/// `sent` without its content encoding. That may take long, so it is undone on another thread.
async fn decode(exchange: &Exchange, sent: &Bytes) -> Result<Bytes, &'static str> {
    let (settings, memory) = (&exchange.snapshot.settings, &exchange.shared().request_memory);
    let label = |error| if error == Undecodable::TooLarge { "too_large" } else { "encoding" };
    let mut reserved = memory.reserve();
    // A body that finds no room is not kept while it waits for some, and is decoded a second time.
    while let Some(mut decoder) = Decoder::of(&exchange.head.headers, settings.limits.inspect_bytes).map_err(label)? {
        let (sent, turn) = (sent.clone(), DECODING.acquire().await);
        let decoding = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let plain = decoder.decode(&sent)?;
            Ok(if reserved.grow_to(plain.len(), Level::Full) { Ok(reserved.attach(plain)) } else { Err(plain.len()) })
        });
        let needed = match decoding.await.map_err(|_| "panic")?.map_err(label)? {
            Ok(plain) => return Ok(plain),
            Err(needed) => needed,
        };
        reserved = memory.reserve();
        if !reserved.wait_to_grow_to(needed, settings.server.body_timeout).await {
            return Err("memory");
        }
    }
    Ok(sent.clone())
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
