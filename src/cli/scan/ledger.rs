//! Adds up what each session and each loop has cost.

use std::collections::BTreeSet;
use std::time::Duration;

use ahash::{AHashMap, AHashSet};

use crate::conversation::{Fingerprint, StepNumber};
use crate::detect::Rung;
use crate::engine::{Intervention, Replayed};
use crate::policy::Policy;
use crate::wire::{Dollars, Logged};

/// The most replies that are remembered, so that their copies are not charged again. They take about 36 MB.
const MAX_REPLIES: usize = 3_000_000;
/// The most loops that are kept for listing: the costliest.
pub const LOOPS_LISTED: usize = 6;
/// The most models without a price that are named.
const MODELS_NAMED: usize = 3;

/// The totals. They grow by about 300 bytes for each session.
#[derive(Default)]
pub struct ScanTotals {
    since: Option<Duration>,
    charged: AHashSet<Fingerprint>,
    pub sessions: AHashMap<String, Session>,
    /// The costliest first.
    pub loops: Vec<FoundLoop>,
    pub loop_count: usize,
    pub loop_cost: Dollars,
    pub halts: usize,
    /// What the steps after each halt cost, up to the loop's end.
    pub saved: Dollars,
    /// How many replies could not be priced, and some of their models.
    pub unpriced: (usize, BTreeSet<String>),
}

#[derive(Default)]
pub struct Session {
    pub agent: &'static str,
    pub folder: String,
    pub steps: usize,
    pub cost: Dollars,
    /// The time of its last reply.
    pub last: Option<Duration>,
}

pub struct FoundLoop {
    pub session: String,
    pub steps: usize,
    pub cost: Dollars,
    /// The highest rung that it reached.
    pub rung: Rung,
    pub calls: String,
}

/// One step's share of the totals.
#[derive(Clone, Copy)]
struct StepCost {
    cost: Dollars,
    /// It is not from before `since`, nor a copy of one that was counted.
    counts: bool,
}

impl ScanTotals {
    pub fn since(since: Option<Duration>) -> Self {
        Self { since, ..Self::default() }
    }

    /// Whether a history reaches into the time that is asked about. One without times does.
    pub fn covers(&self, logged: Option<&Logged>) -> bool {
        let last = logged.and_then(|logged| logged.replies.iter().filter_map(|reply| reply.at).max());
        last.is_none() || last >= self.since
    }

    /// Takes in one conversation, and gives its cost, unless nothing in it could be priced.
    pub fn add(&mut self, id: &str, logged: Option<&Logged>, replayed: &Replayed, policy: &Policy) -> Option<Dollars> {
        let mut steps = vec![StepCost { cost: Dollars::ZERO, counts: true }; replayed.step_ends.len()];
        let cost = logged.and_then(|logged| self.charge(logged, replayed, policy, &mut steps));
        let step_count = steps.iter().filter(|step| step.counts).count();
        if logged.is_none_or(|logged| logged.replies.is_empty()) {
            self.unpriced.0 += step_count;
        }
        if step_count == 0 && cost.unwrap_or_default() == Dollars::ZERO {
            return cost;
        }
        let session = self.sessions.entry(id.to_owned()).or_default();
        session.steps += step_count;
        session.cost += cost.unwrap_or_default();
        if let Some(logged) = logged {
            session.agent = logged.agent;
            session.last = logged.replies.iter().filter_map(|reply| reply.at).max().max(session.last);
            if session.folder.is_empty() || logged.sub_agent.is_empty() {
                session.folder.clone_from(&logged.folder);
            }
        }
        self.add_loops(id, replayed, &steps);
        cost
    }

    /// Shares out the replies' costs over `steps`, and gives their sum.
    fn charge(
        &mut self,
        logged: &Logged,
        replayed: &Replayed,
        policy: &Policy,
        steps: &mut [StepCost],
    ) -> Option<Dollars> {
        let mut total = None;
        for reply in &logged.replies {
            if self.charged.len() == MAX_REPLIES {
                self.charged.clear();
            }
            let is_copy = reply.identity.is_some_and(|identity| !self.charged.insert(identity));
            let counts = !is_copy && (reply.at.is_none() || reply.at >= self.since);
            let charge = policy.prices.charge(&reply.bill, "", reply.at.map(|at| at.as_secs()));
            let is_priced = !charge.is_unpriced && (charge.usage.tokens() > 0 || reply.bill.cost.is_some());
            let cost = if counts && is_priced { charge.cost } else { Dollars::ZERO };
            if is_priced {
                *total.get_or_insert_default() += cost;
            } else if counts {
                self.unpriced.0 += 1;
                if charge.is_unpriced && !reply.bill.model.is_empty() && self.unpriced.1.len() < MODELS_NAMED {
                    self.unpriced.1.insert(reply.bill.model.clone());
                }
            }
            let number = replayed.step_ends.partition_point(|&before| before <= reply.offset);
            if let Some(step) = steps.get_mut(number.saturating_sub(1)) {
                *step = StepCost { cost: step.cost + cost, counts };
            }
        }
        total
    }

    fn add_loops(&mut self, session: &str, replayed: &Replayed, steps: &[StepCost]) {
        let cost_of = |steps: &[StepCost]| steps.iter().map(|step| step.cost).sum::<Dollars>();
        // No step belongs to two loops.
        let mut end = 0;
        for incident in replayed.interventions.chunk_by(|one, next| one.since == next.since) {
            let Some(last @ Intervention { finding, .. }) = incident.last() else { continue };
            let start = (last.since.saturating_sub(1) as usize).max(end);
            end = (last_step(last, replayed) as usize).max(end);
            let own = steps.get(start..end).unwrap_or_default();
            let is_halt = finding.rung == Rung::Halt;
            if is_halt && steps.get(..end).and_then(<[StepCost]>::last).is_some_and(|step| step.counts) {
                self.halts += 1;
                self.saved += cost_of(steps.get(last.step as usize..end).unwrap_or_default());
            }
            if !own.iter().any(|step| step.counts) {
                continue;
            }
            let calls = if last.calls.is_empty() { &finding.reason } else { &last.calls }.clone();
            let (session, cost) = (session.to_owned(), cost_of(own));
            self.loop_count += 1;
            self.loop_cost += cost;
            self.loops.push(FoundLoop { session, steps: own.len(), cost, rung: finding.rung, calls });
            self.loops.sort_by_key(|it| std::cmp::Reverse((it.cost, it.steps)));
            self.loops.truncate(LOOPS_LISTED);
        }
    }
}

/// A loop goes on after its last intervention until a step makes progress, or the model ends its turn.
fn last_step(last: &Intervention, replayed: &Replayed) -> StepNumber {
    let later = replayed.trace.get(last.step as usize..).unwrap_or_default();
    let goes_on = later.iter().take_while(|traced| {
        let ends_turn = traced.rule.name == crate::detect::NO_CALL.name;
        last.finding.across_turns || traced.rule.progress.verdict() != Some(true) && !ends_turn
    });
    goes_on.last().map_or(last.step, |traced| traced.step)
}
