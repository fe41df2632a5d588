//! Token counts for a reply whose provider gave none, from sizes and from what it last reported of the same run.

use super::{Charge, Prices};
use crate::conversation::RawReply;
use crate::wire::{Bill, Dollars, Usage};

pub const BYTES_PER_TOKEN: usize = 4;
/// A longer run of base64 is an image or a file, which costs about as much as this much text.
const ATTACHMENT_BYTES: usize = 6000;

/// How large an exchange was, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sizes {
    pub request: usize,
    /// All that came of the reply. It counts only if the reply could not be read.
    pub reply: usize,
}

/// The usage that a provider reported for a request of so many bytes.
#[derive(Clone, Copy, Debug)]
pub struct Reported {
    pub usage: Usage,
    pub request: usize,
}

/// What missing counts are worked out from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Guess {
    pub sizes: Sizes,
    /// The run's latest call that had its counts.
    pub earlier: Option<Reported>,
    /// The request holds only what is new since then.
    pub is_chained: bool,
}

/// The size of a request's `body`, with each attachment at the size of text that costs as much.
pub fn text_size(body: &[u8]) -> usize {
    // Base64 may use the alphabet for URLs, be broken into lines, or have its signs escaped.
    let is_text = |at: &usize| match &body[*at..] {
        [b'\\', rest @ ..] => rest.starts_with(b"u") && !rest.starts_with(b"u00"),
        [byte, ..] => !byte.is_ascii_alphanumeric() && !b"+/=-_".contains(byte),
        [] => true,
    };
    let (mut start, mut size) = (0, body.len());
    // No attachment begins before the last text in a stretch of its length, so most bytes are never looked at.
    while start + ATTACHMENT_BYTES <= body.len() {
        let end = start + ATTACHMENT_BYTES;
        if let Some(last_text) = (start..end).rfind(is_text) {
            start = last_text + 1;
        } else {
            start = memchr::memchr3(b'"', b' ', b',', &body[end..]).map_or(body.len(), |length| end + length);
            size -= start - end;
        }
    }
    size
}

/// The bytes that the model has written in `reply`.
pub fn said_size(reply: &RawReply<'_>) -> usize {
    let calls: usize = reply.calls.iter().map(|call| call.name.len() + call.arguments.len()).sum();
    reply.text.len() + reply.reasoning.len() + calls
}

fn tokens(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

/// `part` of `whole`, as the same share of `other`.
fn scaled(other: u64, part: u64, whole: u64) -> u64 {
    (u128::from(other) * u128::from(part) / u128::from(whole.max(1))).try_into().unwrap_or(u64::MAX)
}

impl Guess {
    /// The input, of which as much is cached as last time.
    fn input(self) -> Usage {
        let size = self.sizes.request;
        let Some(Reported { usage, request }) = self.earlier else { return Usage::new(tokens(size), 0) };
        let input = match size.checked_sub(request) {
            _ if self.is_chained => usage.tokens().saturating_add(tokens(size)),
            Some(added) => usage.input.saturating_add(tokens(added)),
            None => scaled(usage.input, size as u64, request as u64),
        };
        let cached = usage.cache_read.saturating_add(usage.cache_write).min(usage.input);
        Usage { cache_read: scaled(input, cached, usage.input), ..Usage::new(input, 0) }
    }

    /// A model that showed nothing before the call was given up is taken to have written as much as last time.
    fn output(self, is_whole: bool) -> u64 {
        match self.earlier {
            Some(earlier) if self.sizes.reply == 0 && !is_whole => earlier.usage.output,
            _ => tokens(self.sizes.reply),
        }
    }
}

impl Prices {
    /// The charge for a reply from the model `asked`. Counts that its `bill` lacks are guessed, and so is the output of
    /// one that is not `is_whole`, since the final count comes last. An error with no counts is free.
    pub fn charge_or_guess(
        &self,
        mut bill: Bill,
        is_whole: bool,
        asked: &str,
        unix_seconds: u64,
        guess: Guess,
    ) -> Charge {
        let has_cost = bill.cost.is_some_and(|cost| cost > Dollars::ZERO);
        if has_cost || (is_whole && bill.usage.input > 0) {
            return self.charge(&bill, asked, Some(unix_seconds));
        }
        if bill.has_failed && bill.usage == Usage::default() && guess.sizes.reply == 0 {
            return Charge::default();
        }
        if bill.usage.input == 0 {
            let Usage { input, cache_read, .. } = guess.input();
            bill.usage = Usage { input, cache_read, ..bill.usage };
        }
        bill.usage.output = bill.usage.output.max(guess.output(is_whole || bill.has_failed));
        Charge { is_estimate: true, ..self.charge(&bill, asked, Some(unix_seconds)) }
    }
}
