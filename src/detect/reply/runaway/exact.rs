//! Finds a tail that repeats character for character.

use super::RunawaySettings;

/// The whole periodic stretch with which `text` ends, if it is long enough to be a runaway.
pub fn stretch<'a>(text: &'a str, settings: &RunawaySettings) -> Option<&'a str> {
    let period = super::tail(text, period(text, settings)?).len();
    let backwards = text.bytes().rev();
    let repeated = backwards.clone().zip(backwards.skip(period)).take_while(|(later, earlier)| later == earlier);
    Some(&text[text.ceil_char_boundary(text.len() - repeated.count() - period)..])
}

/// Runs the Knuth-Morris-Pratt prefix function backwards from the end, which gives the shortest period of each tail.
fn period(text: &str, settings: &RunawaySettings) -> Option<usize> {
    let mut tail: Vec<(char, usize)> = Vec::with_capacity(settings.max_period + 1);
    let mut border = 0;
    for next in text.chars().rev() {
        while border > 0 && tail[border].0 != next {
            border = tail[border - 1].1;
        }
        border += usize::from(tail.get(border).is_some_and(|(known, _)| *known == next));
        tail.push((next, border));
        let period = tail.len() - border;
        // A longer tail never has a shorter period.
        if period > settings.max_period {
            return None;
        }
        if tail.len() >= settings.span(period) {
            return Some(period);
        }
    }
    None
}
