//! The table of signals. None uses a list of words, so they hold for any agent and language.

use super::measures::Measures;

/// A signal's greatest value.
pub const FULL: u32 = 1000;

/// One number about a step, from 0 to [`FULL`].
pub struct Signal {
    /// Its name in the weights.
    pub name: &'static str,
    /// What a high value means, as a warning says it. A signal without one only puts the others in proportion.
    pub clause: Option<&'static str>,
    pub(super) value: fn(&Measures) -> u32,
}

const fn sign(name: &'static str, clause: &'static str, value: fn(&Measures) -> u32) -> Signal {
    Signal { name, clause: Some(clause), value }
}

const fn size(name: &'static str, value: fn(&Measures) -> u32) -> Signal {
    Signal { name, clause: None, value }
}

pub const SIGNALS: &[Signal] = &[
    sign("action_like_last", "each action resembles the one before", |it| it.action_like_last),
    size("action_length", |it| many(it.action_words, 20)),
    sign("result_like_last", "each result resembles the one before", |it| it.result_like_last),
    sign("result_ends_as_before", "the results keep ending in the same way", |it| many(it.times_ended_so, 2)),
    sign("result_nothing_new", "the results have few new words", nothing_new),
    sign("long_result_nothing_new", "long results bring next to nothing new", |it| {
        both(result_length(it), nothing_new(it))
    }),
    size("result_length", result_length),
    sign("step_like_earlier", "similar actions keep getting similar results", |it| it.step_like_earlier),
    sign("step_repeated", "earlier calls and results keep coming round", |it| many(it.times_made, 1)),
    size("narration_length", |it| many(it.narration_characters, 180)),
];

fn nothing_new(step: &Measures) -> u32 {
    FULL - many(step.new_words, 3)
}

fn result_length(step: &Measures) -> u32 {
    many(step.result_words, 60)
}

/// Rises with `count`, and is half full at `half`.
fn many(count: usize, half: usize) -> u32 {
    u32::try_from(count.saturating_mul(FULL as usize) / (count + half)).unwrap_or(FULL)
}

pub(super) fn both(one: u32, other: u32) -> u32 {
    one * other / FULL
}
