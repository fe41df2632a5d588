//! Finds one call, or one batch of calls, made over and over within a reply.
//!
//! Distinct calls pass, however many. So do calls that the provider runs in its own shell, and those that a script
//! makes through Anthropic's programmatic tool calling. Where a stream interleaves the arguments of several calls,
//! there is no boundary to cut at, and the guard stands down.

use ahash::AHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Cause, Finding, guard_finding};
use crate::conversation::Fingerprint;

/// How many earlier copies of a call are tried as the start of a batch. It makes the work per call constant.
const LOOK_BACK: usize = 32;

/// The guard against floods of calls.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FloodSettings {
    /// Turn the guard on.
    pub enabled: bool,
    /// A call made several times in a row is cut from this copy on.
    pub call_copies: usize,
    /// A batch of different calls made several times in a row is cut from this copy on.
    pub batch_copies: usize,
}

impl Default for FloodSettings {
    fn default() -> Self {
        Self { enabled: true, call_copies: 10, batch_copies: 3 }
    }
}

impl FloodSettings {
    /// The fewest calls that can lie before a flood's cut.
    pub fn fewest_kept(&self) -> usize {
        (self.call_copies - 1).min(2 * (self.batch_copies - 1))
    }
}

/// Calls that repeat with some period, up to the latest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Repetition {
    /// The calls in one copy.
    pub period: usize,
    /// The first call of the first copy that is one too many, counted from 0.
    pub excess: usize,
}

impl Repetition {
    /// The finding for a repetition that became a flood. `tool` is that of its first call.
    pub fn finding(self, tool: &str, settings: &FloodSettings) -> Finding {
        let reason = match self.period {
            1 => format!("One reply made the same `{tool}` call {} times in a row.", settings.call_copies),
            calls => format!("One reply made the same {calls} calls {} times over.", settings.batch_copies),
        };
        guard_finding(Cause::Flood, Some(tool), reason)
    }
}

/// The complete calls of one reply. It takes a few words per call.
#[derive(Debug, Default)]
pub struct Flood {
    /// For each call, the nearest equal one before it.
    earlier: Vec<Option<usize>>,
    latest: AHashMap<Fingerprint, usize>,
    /// By rising period: the period, and how many of the latest calls equal the one that far back.
    matches: Vec<(usize, usize)>,
}

impl Flood {
    /// How many calls have been added.
    pub fn calls(&self) -> usize {
        self.earlier.len()
    }

    /// Adds a complete call. Returns the repetition if this call completes a copy too many.
    pub fn add(&mut self, call: Fingerprint, settings: &FloodSettings) -> Option<Repetition> {
        let index = self.calls();
        self.earlier.push(self.latest.insert(call, index));
        let before = std::mem::take(&mut self.matches);
        let matched = |period| before.iter().find(|(known, _)| *known == period).map_or(0, |(_, count)| *count);
        self.matches = std::iter::successors(self.earlier[index], |&copy| self.earlier[copy])
            .take(LOOK_BACK)
            .map(|copy| (index - copy, matched(index - copy) + 1))
            .collect();
        self.suspects(settings).find(|suspect| suspect.excess + suspect.period <= self.calls())
    }

    /// The repetitions whose copy too many has begun, or would begin with the next call.
    pub fn suspects(&self, settings: &FloodSettings) -> impl Iterator<Item = Repetition> {
        let in_a_row = 1 + self.matches.first().filter(|(period, _)| *period == 1).map_or(0, |(_, count)| *count);
        // One call made over and over is not also a batch of two or three.
        let distinct = move |(period, _): &&(usize, usize)| *period == 1 || *period > in_a_row;
        self.matches.iter().filter(distinct).filter_map(|&(period, matched)| {
            let copies = if period == 1 { settings.call_copies } else { settings.batch_copies };
            let beyond = matched.checked_sub(period * (copies - 2))?;
            Some(Repetition { period, excess: self.calls() - beyond })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The period and the calls kept of the first flood, where each character is a call.
    fn flood(calls: &str) -> Option<(usize, usize)> {
        let mut flood = Flood::default();
        let found = calls.chars().find_map(|call| flood.add(Fingerprint(call.into()), &FloodSettings::default()))?;
        Some((found.period, found.excess))
    }

    #[test]
    fn a_single_call_is_cut_from_its_tenth_copy() {
        assert_eq!(flood("aaaaaaaaa"), None);
        assert_eq!(flood("aaaaaaaaaa"), Some((1, 9)));
        assert_eq!(flood("xyaaaaaaaaaaaa"), Some((1, 11)));
    }

    #[test]
    fn a_batch_is_cut_from_its_third_copy() {
        assert_eq!(flood("abcabcab"), None);
        assert_eq!(flood("abcabcabc"), Some((3, 6)));
        assert_eq!(flood("xababab"), Some((2, 5)));
    }

    #[test]
    fn a_batch_may_hold_one_call_twice() {
        assert_eq!(flood("aabaabaab"), Some((3, 6)));
        assert_eq!(flood("baabaabaa"), Some((3, 6)));
        assert_eq!(flood("abacabacabac"), Some((4, 8)));
    }

    #[test]
    fn one_call_between_different_ones_is_no_flood() {
        assert_eq!(flood("atbtctdtetftgthtitjtktlt"), None);
    }

    #[test]
    fn distinct_calls_pass_however_many_and_a_batch_may_be_of_any_size() {
        let batch: String = ('\u{4e00}'..='\u{9fff}').collect();
        assert_eq!(flood(&batch), None);
        assert_eq!(flood(&batch.repeat(3)), Some((20_992, 41_984)));
    }
}
