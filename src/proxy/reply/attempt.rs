//! One successful upstream reply on its way through the gate.

use bytes::Bytes;
use http::Response;
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::response::Parts;
use hyper::body::{Body as _, Incoming};

use super::meter;
use crate::policy::contain;
use crate::proxy::exchange::{Decoder, Failure, Level, MemoryPermit, Watchdog, headers};
use crate::proxy::request::JudgedRequest;
use crate::steer::{Gate, GatePlan, GateResult, Hold, Prompt};
use crate::telemetry;
use crate::wire::{Fault, ModelReply, UsageFinder};

/// What a reply keeps is counted in whole units of this size, so that most events and small replies need no counting.
const COUNTED_BYTES: usize = 4096;

/// A reply that is being read. Dropping it closes the upstream.
pub struct Attempt {
    source: UpstreamBody,
    decoder: Option<Decoder>,
    /// Absent once the reply has ended, or cannot be inspected any further.
    gate: Option<Gate>,
    /// The upstream's own bytes, kept while nothing has left, to be sent if the gate changes nothing or fails.
    kept: Option<Vec<Bytes>>,
    kept_bytes: usize,
    /// For those bytes and the gate's.
    reserved: MemoryPermit,
    /// The client gets the upstream's own bytes, whatever the gate makes of them.
    verbatim: bool,
    has_content: bool,
    /// The bytes that the upstream has sent.
    pub received: usize,
    /// It gets the bytes that the gate may fail to read.
    pub usage: UsageFinder,
    /// It was charged when it was withheld.
    pub is_charged: bool,
}

/// The upstream's body.
struct UpstreamBody {
    body: Incoming,
    /// Only the connection's close ends it, so a truncated one looks like a whole one.
    is_unframed: bool,
    /// It has been read to its end, or cut.
    is_over: bool,
}

impl UpstreamBody {
    /// The next bytes, if the next frame has any.
    async fn next(&mut self, watchdog: &mut Watchdog) -> Result<Option<Bytes>, Failure> {
        let frame = if self.is_over { None } else { watchdog.frame(&mut self.body).await? };
        self.is_over = frame.is_none() || self.body.is_end_stream();
        Ok(frame.and_then(|frame| frame.into_data().ok()))
    }
}

/// What reading on gives.
pub enum Piece {
    /// Bytes for the client, which may be none yet.
    More(Bytes),
    /// The reply is over. [`Attempt::read`] may still give trailing bytes.
    Last(Box<GateResult>),
    /// So is the body.
    Closed,
}

impl Attempt {
    /// Starts on `reply`, and gives its head as the client would get it.
    pub fn new(request: &JudgedRequest, reply: Response<Incoming>, hold: Hold) -> (Parts, Self) {
        let (mut head, body) = reply.into_parts();
        let limit = request.exchange.snapshot.settings.limits.inspect_bytes;
        let decoder = Decoder::of(&head.headers, limit);
        let gate = decoder.is_ok().then(|| {
            Gate::new(GatePlan {
                api: request.call.api,
                envelope: request.call.envelope.clone(),
                policy: request.call.judgement.policy.clone(),
                request: request.body.prompt(),
                notice: request.call.judgement.notice(&request.call.envelope),
                alter: request.alters_reply(),
                stamp: request.shared().stamp(),
                hold,
                limit,
            })
        });
        let verbatim = gate.is_none() || !request.alters_reply();
        if gate.is_none() {
            request.shared().metrics.uninspected("encoding");
        }
        let framed = [CONTENT_LENGTH, TRANSFER_ENCODING].iter().any(|name| head.headers.contains_key(name));
        let attempt = Self {
            source: UpstreamBody { body, is_unframed: !framed, is_over: false },
            decoder: decoder.ok().flatten(),
            gate,
            kept: (!verbatim).then(Vec::new),
            kept_bytes: 0,
            reserved: request.shared().reply_memory.reserve(),
            verbatim,
            has_content: false,
            received: 0,
            usage: meter::usage_finder(&head.headers),
            is_charged: false,
        };
        head.headers = headers::for_client(&head.headers);
        head.version = request.exchange.head.version;
        (head, attempt)
    }

    /// Whether the client gets the upstream's own bytes, so that the headers that describe them hold.
    pub fn is_verbatim(&self) -> bool {
        self.verbatim
    }

    /// The client has been told that it gets decoded bytes, so the upstream's own are of no more use.
    pub fn commit(&mut self) {
        if self.decoder.is_some() {
            self.kept = None;
        }
    }

    /// Replaces what the gate knows of the request.
    pub fn set_request(&mut self, request: Prompt) {
        if let Some(gate) = &mut self.gate {
            gate.set_request(request);
        }
    }

    /// Whether the upstream has sent white space and nothing else, as it does to keep a connection alive.
    pub fn is_blank(&self) -> bool {
        self.gate.as_ref().is_some_and(|gate| gate.is_stream().is_none() && gate.weight() > 0)
    }

    /// Whether the stream's last event has been read but is still held.
    pub fn has_ended(&self) -> bool {
        self.gate.as_ref().is_some_and(Gate::has_ended)
    }

    /// Whether an error event can follow the bytes that have left.
    pub fn error_event(&self, fault: &Fault<'_>) -> Option<Bytes> {
        let gate = self.gate.as_ref().filter(|gate| gate.is_stream() != Some(false))?;
        (!self.verbatim || self.decoder.is_none()).then(|| gate.error_event(fault))
    }

    /// Reads one more piece.
    pub async fn read(&mut self, request: &JudgedRequest, watchdog: &mut Watchdog) -> Result<Piece, Failure> {
        let out = match self.source.next(watchdog).await? {
            Some(piece) => self.take_in(request, piece)?,
            None if self.source.is_over && self.gate.is_none() => return Ok(Piece::Closed),
            None => Bytes::new(),
        };
        let Some(gate) = &self.gate else { return Ok(Piece::More(out)) };
        if !self.has_content && gate.has_content() {
            self.has_content = true;
            request.shared().metrics.first_token[request.call.api as usize]
                .observe(telemetry::now().since(request.exchange.began).as_secs_f64());
        }
        self.source.is_over |= gate.is_cut() && !self.verbatim;
        if self.source.is_over || (gate.has_ended() && !gate.holding()) {
            self.finish(request, out)
        } else {
            Ok(Piece::More(out))
        }
    }

    /// Stops waiting: a reply that has ended is finished, and any other is no longer held.
    pub fn give_up_holding(&mut self, request: &JudgedRequest) -> Result<Piece, Failure> {
        if self.has_ended() {
            return self.finish(request, Bytes::new());
        }
        let out = self.gate.as_mut().map(Gate::release).unwrap_or_default();
        Ok(Piece::More(self.leaving(out)))
    }

    fn take_in(&mut self, request: &JudgedRequest, piece: Bytes) -> Result<Bytes, Failure> {
        self.received += piece.len();
        if let Some(kept) = &mut self.kept {
            kept.push(piece.clone());
            self.kept_bytes += piece.len();
        }
        let plain = match self.decoder.as_mut().map(|decoder| decoder.decode(&piece)) {
            None => piece.clone(),
            Some(Ok(plain)) => plain,
            Some(Err(error)) => {
                request.shared().metrics.uninspected("encoding");
                return self.go_blind(piece).ok_or_else(|| Failure::Broken(error.to_string()));
            }
        };
        let pushed = self.gate.as_mut().map(|gate| request.shared().engine.unless_panic(|| gate.push(plain.clone())));
        if !self.gate.as_ref().is_some_and(Gate::reads_stream) {
            contain(|| self.usage.push(&plain));
        }
        let Some(pushed) = pushed else { return Ok(if self.verbatim { piece } else { plain }) };
        let Some(out) = pushed else {
            return Ok(self.go_blind(piece).unwrap_or(plain));
        };
        let mut out = self.leaving(out);
        if !self.count_memory()
            && let Some(gate) = self.gate.as_mut().filter(|gate| !gate.is_cut())
        {
            request.shared().reply_memory.warn("replies are relayed without inspection");
            let held = gate.give_up();
            out = self.leaving(join(out, held));
            self.count_memory();
        }
        Ok(if self.verbatim { piece } else { out })
    }

    /// Fits the reservation to what is kept of the reply. False if there is no room for that.
    fn count_memory(&mut self) -> bool {
        let kept = if self.kept.is_some() { self.kept_bytes } else { 0 };
        let bytes = (kept + self.gate.as_ref().map_or(0, Gate::weight)) / COUNTED_BYTES * COUNTED_BYTES;
        self.reserved.shrink_to(bytes);
        self.reserved.grow_to(bytes, Level::Full)
    }

    /// Once bytes leave, the upstream's own can no longer be sent in their place.
    fn leaving(&mut self, out: Bytes) -> Bytes {
        if !out.is_empty() {
            self.kept = None;
        }
        out
    }

    /// Gives up inspecting. Returns the upstream's own bytes so far, unless the client has had decoded ones.
    fn go_blind(&mut self, piece: Bytes) -> Option<Bytes> {
        self.gate = None;
        let own = if self.verbatim { piece } else { self.kept.take()?.concat().into() };
        (self.verbatim, self.decoder) = (true, None);
        self.reserved.shrink_to(0);
        Some(own)
    }

    fn finish(&mut self, request: &JudgedRequest, out: Bytes) -> Result<Piece, Failure> {
        let finished = self.gate.take().and_then(|gate| request.shared().engine.unless_panic(|| gate.finish()));
        let mut passed = finished.unwrap_or_default();
        if self.source.is_over
            && self.source.is_unframed
            && passed.reading.reply.is_some()
            && !passed.is_complete()
            && !passed.reading.ended
        {
            return Err(Failure::Broken("the connection closed before the reply's end".to_owned()));
        }
        passed.rest = match self.kept.take() {
            _ if self.verbatim => out,
            Some(kept) if passed.is_untouched() && (self.source.is_over || self.decoder.is_none()) => {
                self.verbatim = true;
                if let [only] = &kept[..] { only.clone() } else { kept.concat().into() }
            }
            _ => join(out, passed.rest),
        };
        // A slow client may take long over the last bytes.
        passed.rest =
            std::mem::replace(&mut self.reserved, request.shared().reply_memory.reserve()).attach(passed.rest);
        Ok(Piece::Last(Box::new(passed)))
    }

    /// What the reply has said, when it is given up before its end.
    pub fn abandon(&mut self) -> Option<ModelReply> {
        contain(|| self.gate.take()?.finish().reading.reply)?
    }

    /// Whether the body has been read to its end, or cut.
    pub fn is_over(&self) -> bool {
        self.source.is_over
    }
}

fn join(first: Bytes, second: Bytes) -> Bytes {
    match (first.is_empty(), second.is_empty()) {
        (true, _) => second,
        (_, true) => first,
        _ => [first, second].concat().into(),
    }
}
