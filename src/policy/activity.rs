//! Rules that need a clock or a provider's counts: idle gaps, the patience for polls, budgets and bursts.
//!
//! Times are durations since any fixed moment.

use std::collections::VecDeque;
use std::time::Duration;

use super::fold::Fold;
use super::verdict::Verdict;
use super::{BUDGET, BURST, Policy};
use crate::conversation::{Fingerprint, RawReply, StepNumber};
use crate::detect::{Finding, Rung};

/// How many of the latest calls the burst rule remembers.
const CALLS_KEPT: usize = 64;

/// What one replica has seen of a conversation.
#[derive(Debug, Default)]
pub struct Activity {
    began: Option<Duration>,
    tokens: u64,
    released_at: Option<StepNumber>,
    last_reply: Option<(StepNumber, Duration)>,
    /// The human turn that began after this step is known to go on by schedule.
    scheduled_turn: Option<StepNumber>,
    /// The wait that began at this step was first noticed at this time.
    waiting: Option<(StepNumber, Duration)>,
    calls: VecDeque<(StepNumber, Duration, Fingerprint)>,
    /// The turn that began after this step has had this many bursts blocked.
    blocks: (StepNumber, u32),
}

/// The calls that the burst rule blocks in the next reply.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bursting {
    /// The calls.
    pub calls: Vec<Fingerprint>,
    /// How many more blocks bring the halt.
    pub blocks_left: u32,
}

impl Activity {
    /// Whether a conversation's first reply is worth remembering. Most never have a second.
    pub fn needed_from_start(policy: &Policy) -> bool {
        let settings = &policy.settings;
        settings.burst.enabled || settings.budget.tokens.is_some() || settings.budget.time.is_some()
    }

    /// Whether a repeated turn comes after an idle gap, as a heartbeat does. True once between two human turns.
    pub fn newly_scheduled(&mut self, now: Duration, fold: &Fold, policy: &Policy) -> bool {
        let Some((step, at)) = self.last_reply.filter(|(step, _)| *step <= fold.steps) else { return false };
        // Other replicas may have served the steps between, so the gap is shared out over them.
        let idle = now.saturating_sub(at) / (fold.steps - step + 1) >= policy.settings.ladder.idle_gap;
        idle && self.scheduled_turn.replace(fold.turn_began) != Some(fold.turn_began)
    }

    /// The halt that time or tokens call for, if any.
    pub fn overrun(&mut self, now: Duration, fold: &Fold, policy: &Policy) -> Option<Verdict> {
        if fold.released_at > self.released_at {
            *self = Self { released_at: fold.released_at, ..Self::default() };
        }
        let age = now.saturating_sub(*self.began.get_or_insert(now));
        let budget = &policy.settings.budget;
        let spent = (budget.tokens.filter(|limit| self.tokens >= *limit).map(|limit| format!("{limit} tokens")))
            .or_else(|| budget.time.filter(|limit| age >= *limit).map(spell));
        if let Some(spent) = spent {
            let reason = format!("The conversation has used its budget of {spent}.");
            return Some(Verdict::final_halt(BUDGET, reason, fold.released_at.unwrap_or_default() + 1, fold));
        }
        let verdict = Verdict::of(fold, policy)?;
        let patience = verdict.finding.patience?;
        let noticed = self.waiting.filter(|(since, _)| *since == verdict.finding.since).map_or(now, |(_, at)| at);
        self.waiting = Some((verdict.finding.since, noticed));
        (now.saturating_sub(noticed) >= patience).then(|| {
            let reason = format!("{} It has waited for more than {}.", verdict.finding.reason, spell(patience));
            verdict.halted(reason)
        })
    }

    /// The calls that would make a burst if the next reply had them.
    pub fn bursting(&self, now: Duration, fold: &Fold, policy: &Policy) -> Bursting {
        let burst = &policy.settings.burst;
        let recent = self.calls.iter().filter(|(step, at, _)| {
            (fold.turn_began + 1..=fold.steps).contains(step) && now.saturating_sub(*at) < burst.within
        });
        let mut recent: Vec<_> = recent.map(|(_, _, call)| *call).collect();
        recent.sort_unstable();
        let calls = recent.chunk_by(|a, b| a == b).filter(|equal| equal.len() + 1 >= burst.calls as usize);
        let blocks = if self.blocks.0 == fold.turn_began { self.blocks.1 } else { 0 };
        Bursting { calls: calls.map(|equal| equal[0]).collect(), blocks_left: burst.halt_after.saturating_sub(blocks) }
    }

    /// Counts a reply that the burst rule blocked.
    pub fn blocked(&mut self, fold: &Fold) {
        let blocks = if self.blocks.0 == fold.turn_began { self.blocks.1 } else { 0 };
        self.blocks = (fold.turn_began, blocks + 1);
    }

    /// Counts tokens that were spent on the conversation.
    pub fn spent(&mut self, tokens: u64) {
        self.tokens = self.tokens.saturating_add(tokens);
    }

    /// Starts afresh if `reply` opens a `step` that was passed before, and may so belong to another run that began with
    /// the same words. Only generated call ids rule that out.
    pub fn forget_other_run(&mut self, step: StepNumber, reply: &RawReply<'_>) {
        let is_generated = |part: &str| part.len() > 8 && !part.bytes().all(|byte| byte.is_ascii_lowercase());
        let mut ids = reply.calls.iter().flat_map(|call| call.id.split(|letter: char| !letter.is_ascii_alphanumeric()));
        if self.last_reply.is_some_and(|(last, _)| last >= step) && !ids.any(is_generated) {
            *self = Self::default();
        }
    }

    /// Records the reply that opens `step`, asked for at `asked`. It replaces an earlier answer to the same request.
    pub fn replied(&mut self, asked: Duration, now: Duration, step: StepNumber, calls: &[Fingerprint]) {
        self.began.get_or_insert(asked);
        self.last_reply = Some((step, now));
        self.calls.retain(|(earlier, ..)| *earlier < step);
        self.calls.extend(calls.iter().take(CALLS_KEPT).map(|call| (step, now, *call)));
        self.calls.drain(..self.calls.len().saturating_sub(CALLS_KEPT));
    }
}

impl Bursting {
    /// The finding for a `reply` after `fold` that makes one of these calls.
    pub fn finding(&self, reply: &RawReply<'_>, fold: &Fold, policy: &Policy) -> Option<Finding> {
        let mut calls = reply.calls.iter().filter(|_| !self.calls.is_empty());
        let call = calls.find(|call| self.calls.contains(&policy.knowledge.call_fingerprint(call)))?;
        let (burst, tool) = (&policy.settings.burst, super::wording::tool_name(&call.name));
        let reason = format!("The same `{tool}` call was made {} times within {}.", burst.calls, spell(burst.within));
        Some(Finding { tool: Some(tool), ..Finding::new(BURST, Rung::Redirect, fold.turn_began + 1, reason) })
    }
}

fn spell(duration: Duration) -> String {
    humantime::format_duration(duration).to_string()
}
