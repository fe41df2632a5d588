//! Charges a model call that is relayed unread, by the usage in its reply or else by its size.

use http::HeaderMap;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};

use crate::engine::{Judged, Received};
use crate::policy::{BYTES_PER_TOKEN, Sizes, contain, text_size};
use crate::proxy::exchange::Decoder;
use crate::telemetry;
use crate::wire::UsageFinder;

/// A million tokens. No model takes more, so the rest of a request is images or files.
const MAX_TEXT_BYTES: usize = 1_000_000 * BYTES_PER_TOKEN;
/// The most that one piece of a reply may be decoded to.
const MAX_PIECE_BYTES: usize = 4 << 20;

/// A call that is under way. It is charged when this is dropped, so also if the client leaves.
pub struct Meter {
    call: Box<Judged>,
    sizes: Sizes,
    is_owed: bool,
    is_stream: bool,
    decoder: Option<Decoder>,
    usage: UsageFinder,
    is_whole: bool,
}

impl Meter {
    /// For a request with these `headers`, whose body begins with `start`.
    pub fn new(mut call: Box<Judged>, headers: &HeaderMap, start: &[u8]) -> Self {
        call.admit();
        let length = headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
        let unseen = length.unwrap_or(0).saturating_sub(start.len());
        Self {
            call,
            sizes: Sizes { request: text_size(start).saturating_add(unseen).min(MAX_TEXT_BYTES), reply: 0 },
            is_owed: true,
            is_stream: false,
            decoder: None,
            usage: UsageFinder::default(),
            is_whole: false,
        }
    }

    /// The provider has refused the call, or has never had it.
    pub fn cancel(&mut self) {
        self.is_owed = false;
    }

    /// Takes in the reply's `headers`.
    pub fn begin(&mut self, headers: &HeaderMap) {
        let kind = headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        self.is_stream = kind.contains("event-stream") || kind.contains("ndjson");
        self.decoder = Decoder::of(headers, MAX_PIECE_BYTES).ok().flatten();
    }

    /// Takes in the reply's next bytes.
    pub fn push(&mut self, piece: &[u8]) {
        let decoded = self.decoder.as_mut().and_then(|decoder| decoder.decode(piece).ok());
        let plain = decoded.as_deref().unwrap_or(piece);
        self.usage.push(plain);
        // A stream is mostly framing, with about a token to a line.
        let said =
            if self.is_stream { memchr::memchr_iter(b'\n', plain).count() * BYTES_PER_TOKEN } else { plain.len() };
        self.sizes.reply = self.sizes.reply.saturating_add(said);
    }

    /// The reply has come to its end.
    pub fn end(&mut self) {
        self.is_whole = true;
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if self.is_owed {
            let bill = contain(|| self.usage.bill()).unwrap_or_default();
            self.call.settle(
                Received::Unread { bill: &bill, is_whole: self.is_whole },
                || self.sizes,
                telemetry::now(),
            );
        }
    }
}
