//! Mutations that keep JSON and events well formed. Changes to single bytes seldom get past the scanner.

use std::ops::Range;

use serde::de::IgnoredAny;

use crate::HEADER;

const ODD_VALUES: [&str; 12] =
    ["null", "true", "0", "1", "-1", "1e999", "18446744073709551615", "\"\"", "\"\\ud800\"", "[]", "{}", "[{}]"];

/// A changed copy of `data`, or `None` to leave this turn to libFuzzer.
pub fn by_structure(data: &[u8], seed: u32) -> Option<Vec<u8>> {
    let mut dice = Dice(seed.into());
    let (header, body) = data.split_at_checked(HEADER)?;
    let (range, new) = match dice.below(12) {
        0 | 1 => (value(body, &mut dice)?, body[value(body, &mut dice)?].to_vec()),
        2 | 3 => (value(body, &mut dice)?, ODD_VALUES[dice.below(ODD_VALUES.len())].into()),
        4 => {
            let element = value(body, &mut dice)?;
            (element.end..element.end, [b",", &body[value(body, &mut dice)?]].concat())
        }
        5 => {
            let (place, copied) = (event(body, &mut dice)?, event(body, &mut dice)?);
            (place.start..place.start, body[copied].to_vec())
        }
        6 => (event(body, &mut dice)?, Vec::new()),
        _ => return None,
    };
    Some([header, &body[..range.start], &new, &body[range.end..]].concat())
}

/// Some JSON value in `body`.
fn value(body: &[u8], dice: &mut Dice) -> Option<Range<usize>> {
    let from = dice.below(body.len());
    let start = from + memchr::memchr3(b':', b'[', b',', &body[from..])? + 1;
    let mut values = serde_json::Deserializer::from_slice(&body[start..]).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    Some(start..start + values.byte_offset())
}

/// Some event in `body`.
fn event(body: &[u8], dice: &mut Dice) -> Option<Range<usize>> {
    let at = dice.below(body.len());
    let start = memchr::memmem::rfind(&body[..at], b"\n\n").map_or(0, |end| end + 2);
    Some(start..at + memchr::memmem::find(&body[at..], b"\n\n")? + 2)
}

/// A linear congruential generator.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % bound.max(1)
    }
}
