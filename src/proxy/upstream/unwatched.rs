//! An upstream's reply that is passed on without inspection.

use bytes::Bytes;
use http::Response;
use hyper::body::Incoming;

use crate::proxy::exchange::{Decoder, Failure, Watchdog};

/// The most that is read of an error, to learn what was refused.
const ERROR_BYTES: usize = 64 << 10;

/// An upstream's reply, of which `seen` has been read already.
pub struct Unwatched {
    pub reply: Response<Incoming>,
    pub seen: Vec<Bytes>,
}

impl From<Response<Incoming>> for Unwatched {
    fn from(reply: Response<Incoming>) -> Self {
        Self { reply, seen: Vec::new() }
    }
}

impl Unwatched {
    /// The start of an error's body, decoded. Every byte can still be passed on.
    pub async fn read_error(&mut self, watchdog: &mut Watchdog) -> Result<Bytes, Failure> {
        let mut length: usize = self.seen.iter().map(Bytes::len).sum();
        while length < ERROR_BYTES
            && let Some(frame) = watchdog.frame(self.reply.body_mut()).await?
        {
            let piece = frame.into_data().unwrap_or_default();
            length += piece.len();
            self.seen.push(piece);
        }
        let bytes = Bytes::from(self.seen.concat());
        Ok(match Decoder::of(self.reply.headers(), ERROR_BYTES) {
            Ok(Some(mut decoder)) => decoder.decode(&bytes).unwrap_or_default(),
            _ => bytes,
        })
    }
}
