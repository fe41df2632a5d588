//! Finds a text that has fallen into repeating itself.
//!
//! At fixed intervals a tail of bounded length is examined. So the time per byte is constant, nothing is kept between
//! two looks, and the result does not depend on how the text arrived.
//!
//! Exact repetition is cut anywhere, and so is endless white space and punctuation. In prose, so is repetition in which
//! only a counter moves. Tables, data and code pass as long as their rows differ at all, and a passage copied from the
//! request passes until it outgrows its source. A reply that is not streamed is never cut, since its tokens are already
//! spent.

mod copied;
mod exact;
mod near;
mod rows;
#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::copied::Passages;
use super::{Cause, Finding, guard_finding};

/// The bytes between two looks.
const STRIDE: usize = 384;

/// Longer periods must repeat exactly, and are looked for only at one look in [`LOOKS_PER_LONG_LOOK`].
const SHORT_PERIOD: usize = 2000;
const LOOKS_PER_LONG_LOOK: usize = 8;

/// How often the request is searched for one text. A text that was found there each time is left alone from then on.
const MAX_SEARCHES: u8 = 48;

/// The guard against runaway streams.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunawaySettings {
    /// Turn the guard on.
    pub enabled: bool,
    /// Repetition is cut once it has lasted this many characters, and three and a half periods.
    pub min_chars: usize,
    /// The longest period that is looked for, in characters.
    pub max_period: usize,
}

impl Default for RunawaySettings {
    fn default() -> Self {
        Self { enabled: true, min_chars: 3200, max_period: 8000 }
    }
}

impl RunawaySettings {
    /// The characters for which repetition with `period` must last.
    fn span(&self, period: usize) -> usize {
        self.min_chars.max(period * 7 / 2)
    }

    /// The longest period that `chars` characters can show.
    fn period_within(&self, chars: usize) -> usize {
        self.max_period.min(chars * 2 / 7)
    }
}

/// The part of a reply that a text belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel<'a> {
    Text,
    Reasoning,
    /// The arguments of a call to this tool.
    Arguments(&'a str),
}

impl Channel<'_> {
    /// The finding for a runaway in this channel.
    pub fn finding(self) -> Finding {
        let (tool, place) = match self {
            Self::Text => (None, "The reply's text".to_owned()),
            Self::Reasoning => (None, "The model's reasoning".to_owned()),
            Self::Arguments(tool) => (Some(tool), format!("The arguments of a `{tool}` call")),
        };
        guard_finding(Cause::Runaway, tool, format!("{place} kept repeating the same passage."))
    }
}

/// The watch over one growing text.
#[derive(Clone, Copy, Debug, Default)]
pub struct Runaway {
    next_look: usize,
    searches: u8,
}

impl Runaway {
    /// Whether `text`, which extends the text of the last call, has run away. A copy has not.
    pub fn check(&mut self, text: &str, is_copy: impl Fn(&str) -> bool, settings: &RunawaySettings) -> bool {
        self.next_look = self.next_look.max(settings.min_chars);
        let short = RunawaySettings { max_period: settings.max_period.min(SHORT_PERIOD), ..*settings };
        while self.next_look <= text.len() && self.searches < MAX_SEARCHES {
            let so_far = &text[..text.floor_char_boundary(self.next_look)];
            let is_long_look = (self.next_look / STRIDE).is_multiple_of(LOOKS_PER_LONG_LOOK);
            self.next_look += STRIDE;
            let exact = exact::stretch(so_far, if is_long_look { settings } else { &short });
            if let Some(stretch) = exact.or_else(|| near::stretch(so_far, &short)) {
                if !is_copy(stretch) {
                    return true;
                }
                // The copy may yet outrun its source. Growing intervals keep the searches few.
                self.next_look += stretch.len() / 8;
                self.searches += 1;
            }
        }
        false
    }
}

/// The last `chars` characters of `text`, or all of it.
fn tail(text: &str, chars: usize) -> &str {
    let ascii = &text[text.floor_char_boundary(text.len().saturating_sub(chars))..];
    if ascii.is_ascii() {
        return ascii;
    }
    &text[text.char_indices().rev().take(chars).last().map_or(text.len(), |(start, _)| start)..]
}
