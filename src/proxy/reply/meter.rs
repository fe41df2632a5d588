//! Charges a model call that is relayed unread, by the usage in its reply or else by its size.

use http::HeaderMap;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};

use crate::engine::{Judged, Received, Responder};
use crate::policy::{BYTES_PER_TOKEN, Sizes, contain, text_size};
use crate::proxy::exchange::{Decoder, Exchange};
use crate::telemetry;
use crate::wire::{Bill, Dollars, UsageFinder};

/// A million tokens. No model takes more, so the rest of a request is images or files.
const MAX_TEXT_BYTES: usize = 1_000_000 * BYTES_PER_TOKEN;
/// The most that one piece of a reply may be decoded to.
const MAX_PIECE_BYTES: usize = 4 << 20;
/// Where LiteLLM says what a reply has cost. It is zero or absent where that is not known, as for a stream.
const COST_HEADER: &str = "x-litellm-response-cost";

/// A call that is under way. It is charged when this is dropped, so also if the client leaves.
pub struct Meter {
    call: Box<Judged>,
    subject: Subject,
    is_owed: bool,
    decoder: Option<Decoder>,
    usage: UsageFinder,
    is_whole: bool,
}

enum Subject {
    /// A call whose request has so many bytes of text.
    Call(usize),
    /// A fetch of the response with this id.
    Fetch(String),
}

/// The bytes of text in a request with these `headers`, whose body begins with `start`.
pub fn request_size(headers: &HeaderMap, start: &[u8]) -> usize {
    let length = headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
    let unseen = length.unwrap_or(0).saturating_sub(start.len());
    text_size(start).saturating_add(unseen).min(MAX_TEXT_BYTES)
}

/// Whom `exchange` has reached, and what the `headers` of the reply say that it cost.
pub fn answered(exchange: &Exchange, headers: Option<&HeaderMap>) -> Responder {
    let cost = headers.and_then(|headers| headers.get(COST_HEADER)?.to_str().ok()?.parse::<f64>().ok());
    Responder {
        host: exchange.reached.get().map(|upstream| upstream.host().to_owned()).unwrap_or_default(),
        cost: cost.filter(|cost| cost.is_finite() && *cost > 0.0).map(Dollars::from),
    }
}

/// For a reply with these `headers`.
pub fn usage_finder(headers: &HeaderMap) -> UsageFinder {
    UsageFinder::new(headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default())
}

impl Meter {
    /// For a request with `size` bytes of text.
    pub fn of_call(mut call: Box<Judged>, size: usize) -> Self {
        call.admit();
        Self::new(call, Subject::Call(size))
    }

    /// For a request that fetches `response`, which may have been written in the background.
    pub fn of_fetch(call: Box<Judged>, response: String) -> Self {
        Self::new(call, Subject::Fetch(response))
    }

    fn new(call: Box<Judged>, subject: Subject) -> Self {
        Self { call, subject, is_owed: false, decoder: None, usage: UsageFinder::default(), is_whole: false }
    }

    /// The provider has the call of `exchange`, and has not refused it. It may have answered with these `headers`.
    pub fn begin(&mut self, exchange: &Exchange, headers: Option<&HeaderMap>) {
        (self.is_owed, self.call.answered) = (true, answered(exchange, headers));
        if let Some(headers) = headers {
            self.usage = usage_finder(headers);
            self.decoder = Decoder::of(headers, MAX_PIECE_BYTES).ok().flatten();
        }
    }

    /// Takes in the reply's next bytes.
    pub fn push(&mut self, piece: &[u8]) {
        let decoded = self.decoder.as_mut().and_then(|decoder| decoder.decode(piece).ok());
        contain(|| self.usage.push(decoded.as_deref().unwrap_or(piece)));
    }

    /// The reply has come to its end.
    pub fn end(&mut self) {
        self.is_whole = true;
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if !self.is_owed {
            return;
        }
        let (bill, now) = (contain(|| self.usage.bill()).unwrap_or_default(), telemetry::now());
        match &self.subject {
            Subject::Call(request) => {
                let sizes = Sizes { request: *request, reply: self.usage.said(BYTES_PER_TOKEN) };
                self.call.settle(Received::Unread { bill: &bill, is_whole: self.is_whole }, sizes, now);
            }
            Subject::Fetch(response) => {
                let bill = Bill { host: self.call.answered.host.clone(), ..bill };
                self.call.settle_fetch(response, &bill, now);
            }
        }
    }
}
