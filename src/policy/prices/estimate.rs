//! Token counts from sizes, for a reply whose provider gave none.

use super::{Charge, Prices};
use crate::wire::{Bill, ModelReply};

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

/// The size of a request's `body`, with each attachment at the size of text that costs as much.
pub fn text_size(body: &[u8]) -> usize {
    let is_text = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"+/=".contains(byte);
    let (mut rest, mut size) = (body, body.len());
    // No attachment begins before the last text in a stretch of its length, so most bytes are never looked at.
    while let Some((stretch, after)) = rest.split_at_checked(ATTACHMENT_BYTES) {
        if let Some(last_text) = stretch.iter().rposition(is_text) {
            rest = &rest[last_text + 1..];
        } else {
            let excess = after.iter().position(is_text).unwrap_or(after.len());
            (rest, size) = (&after[excess..], size - excess);
        }
    }
    size
}

impl Prices {
    /// The charge for a `reply` from the model `asked`, as far as it was read. Counts that it lacks are estimated, and so
    /// is the output of one that is not `is_whole`, since the final count comes last.
    pub fn charge_reply(
        &self,
        reply: Option<&ModelReply>,
        is_whole: bool,
        asked: &str,
        unix_seconds: u64,
        sizes: impl FnOnce() -> Sizes,
    ) -> Charge {
        let sizes = || {
            let sizes = sizes();
            Sizes { reply: reply.map_or(sizes.reply, said_size), ..sizes }
        };
        self.charge_bill(reply.map_or(&Bill::default(), |reply| &reply.bill), is_whole, asked, unix_seconds, sizes)
    }

    /// The same where only the reply's `bill` is known, which may be empty.
    pub fn charge_bill(
        &self,
        bill: &Bill,
        is_whole: bool,
        asked: &str,
        unix_seconds: u64,
        sizes: impl FnOnce() -> Sizes,
    ) -> Charge {
        let is_counted = bill.cost.is_some() || (is_whole && bill.usage.input > 0);
        if is_counted {
            return self.charge(bill, asked, Some(unix_seconds));
        }
        let (sizes, mut bill) = (sizes(), bill.clone());
        let tokens = |bytes: usize| bytes.div_ceil(BYTES_PER_TOKEN) as u64;
        if bill.usage.input == 0 {
            bill.usage.input = tokens(sizes.request);
        }
        bill.usage.output = bill.usage.output.max(tokens(sizes.reply));
        Charge { is_estimate: true, ..self.charge(&bill, asked, Some(unix_seconds)) }
    }
}

fn said_size(ModelReply { raw, .. }: &ModelReply) -> usize {
    let calls: usize = raw.calls.iter().map(|call| call.name.len() + call.arguments.len()).sum();
    raw.text.len() + raw.reasoning.len() + calls
}
