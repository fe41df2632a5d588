//! The burst rule: one call made several times in quick succession is blocked, whatever its results.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::Policy;
use super::fold::Fold;
use super::wording::{spell, tool_name};
use crate::conversation::{Fingerprint, Moment, RawReply, StepNumber, reportable_name};
use crate::detect::{Cause, Finding, Rung};

/// How many of the latest calls are remembered: the highest value of `burst.calls`.
const CALLS_KEPT: usize = 64;

/// The latest calls of a conversation, with their steps and times.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RecentCalls {
    calls: VecDeque<(StepNumber, Moment, Fingerprint)>,
    /// The turn that began after this step has had this many bursts blocked.
    blocks: (StepNumber, u32),
}

/// The calls that the burst rule blocks in the next reply.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bursting {
    pub calls: Vec<Fingerprint>,
    /// How many more blocks bring the halt.
    pub blocks_left: u32,
}

impl RecentCalls {
    /// Takes in the reply that opens `step`. It replaces an earlier answer to the same request.
    pub fn replied(&mut self, now: Moment, step: StepNumber, calls: &[Fingerprint]) {
        self.calls.retain(|(earlier, ..)| *earlier < step);
        self.calls.extend(calls.iter().take(CALLS_KEPT).map(|call| (step, now, *call)));
        self.calls.drain(..self.calls.len().saturating_sub(CALLS_KEPT));
    }

    /// The calls that would make a burst if the next reply had them.
    pub fn bursting(&self, now: Moment, fold: &Fold, policy: &Policy) -> Bursting {
        let (burst, turn) = (&policy.settings.burst, fold.outline.turn_began + 1..=fold.outline.steps);
        let recent = self.calls.iter().filter(|(step, at, _)| turn.contains(step) && now.since(*at) < burst.within);
        let mut recent: Vec<_> = recent.map(|(_, _, call)| *call).collect();
        recent.sort_unstable();
        let calls = recent.chunk_by(|a, b| a == b).filter(|equal| equal.len() + 1 >= burst.calls as usize);
        let blocks_left = burst.halt_after.saturating_sub(self.blocks_in_turn(fold));
        Bursting { calls: calls.map(|equal| equal[0]).collect(), blocks_left }
    }

    /// Counts a reply that was blocked.
    pub fn blocked(&mut self, fold: &Fold) {
        self.blocks = (fold.outline.turn_began, self.blocks_in_turn(fold) + 1);
    }

    fn blocks_in_turn(&self, fold: &Fold) -> u32 {
        if self.blocks.0 == fold.outline.turn_began { self.blocks.1 } else { 0 }
    }
}

impl Bursting {
    /// The finding for a `reply` after `fold` that makes one of these calls.
    pub fn finding(&self, reply: &RawReply<'_>, fold: &Fold, policy: &Policy) -> Option<Finding> {
        if self.calls.is_empty() {
            return None;
        }
        let call = reply.calls.iter().find(|call| self.calls.contains(&policy.knowledge.call_fingerprint(call)))?;
        let (burst, tool) = (&policy.settings.burst, tool_name(reportable_name(&call.name)));
        let reason = format!("The same `{tool}` call was made {} times within {}.", burst.calls, spell(burst.within));
        Some(Finding {
            tool: Some(tool),
            ..Finding::new(Cause::Burst, Rung::Redirect, fold.outline.turn_began + 1, reason)
        })
    }
}
