//! Follows a reply's calls, and says which must wait and which must go.

use ahash::AHashSet;

use super::plan::GatePlan;
use crate::conversation::{Call, Fingerprint, reportable_name};
use crate::detect::{Finding, Flood, Repetition};
use crate::wire::Transcript;

#[derive(Default)]
pub struct FloodWatch {
    flood: Flood,
    found: Option<Repetition>,
    suspicion: Option<Suspicion>,
}

/// Why a call that is still arriving could be a copy. Words are compared, as key order and spacing do not matter.
struct Suspicion {
    call: usize,
    /// The first call that would go if it is one. `None` once it has shown that it is not.
    excess: Option<usize>,
    expected: AHashSet<Fingerprint>,
    /// Where the word begins that is still being written, and how far the arguments have been read.
    word_start: usize,
    read: usize,
}

impl FloodWatch {
    /// Takes in the calls that have become whole. Gives the finding once, when they first make a flood.
    pub fn update(&mut self, transcript: &Transcript, plan: &GatePlan) -> Option<Finding> {
        let settings = &plan.guards().flood;
        while self.found.is_none() && is_watched(transcript, plan) && self.flood.calls() < transcript.closed_calls() {
            let call = transcript.call(self.flood.calls())?;
            self.found = self.flood.add(plan.policy.knowledge.call_fingerprint(call), settings);
            if let Some(found) = self.found {
                return Some(found.finding(reportable_name(&transcript.call(found.excess)?.name), settings));
            }
        }
        None
    }

    /// The first call that is one too many, once there is a flood.
    pub fn excess(&self) -> Option<usize> {
        self.found.map(|found| found.excess)
    }

    /// The first call that could still turn out to be one too many.
    pub fn first_suspect(&mut self, transcript: &Transcript, plan: &GatePlan) -> Option<usize> {
        if !is_watched(transcript, plan) {
            return None;
        }
        let suspects = self.flood.suspects(&plan.guards().flood);
        let Some(open) = transcript.open_call() else { return suspects.map(|suspect| suspect.excess).min() };
        let call = transcript.closed_calls();
        self.suspicion.take_if(|suspicion| suspicion.call != call);
        let suspicion = self.suspicion.get_or_insert_with(|| {
            let originals = suspects.filter_map(|suspect| Some((suspect, transcript.call(call - suspect.period)?)));
            Suspicion::new(call, originals.filter(|(_, original)| original.name == open.name))
        });
        suspicion.compare(&open.arguments)
    }
}

/// Most replies have too few calls for any flood, and theirs are not even hashed.
fn is_watched(transcript: &Transcript, plan: &GatePlan) -> bool {
    let settings = &plan.guards().flood;
    settings.enabled && transcript.call_count() > settings.fewest_kept() && !transcript.is_interleaved()
}

impl Suspicion {
    fn new<'a>(call: usize, originals: impl Iterator<Item = (Repetition, &'a Call<'static>)>) -> Self {
        let mut suspicion = Self { call, excess: None, expected: AHashSet::new(), word_start: 0, read: 0 };
        for (suspect, original) in originals {
            suspicion.excess = Some(suspect.excess.min(suspicion.excess.unwrap_or(usize::MAX)));
            suspicion.expected.extend(words(original.arguments.as_bytes()));
        }
        suspicion
    }

    fn compare(&mut self, arguments: &str) -> Option<usize> {
        let arguments = arguments.as_bytes();
        if let Some(last_gap) = arguments.get(self.read..)?.iter().rposition(is_gap) {
            let word_start = self.read + last_gap;
            self.excess = self
                .excess
                .filter(|_| words(&arguments[self.word_start..word_start]).all(|word| self.expected.contains(&word)));
            self.word_start = word_start;
        }
        self.read = arguments.len();
        self.excess
    }
}

fn words(text: &[u8]) -> impl Iterator<Item = Fingerprint> {
    text.split(is_gap).filter(|word| !word.is_empty()).map(Fingerprint::of)
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "slices give their predicates references")]
fn is_gap(byte: &u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_alphanumeric()
}
