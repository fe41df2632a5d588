//! Where a conversation stands on the ladder: findings go in step by step, and notes, halts and releases follow.

use serde::{Deserialize, Serialize};

use super::trail::Trail;
use crate::conversation::{Fingerprint, StepNumber};
use crate::detect::{Finding, Rung};

/// Steps without a finding after which a warned conversation counts as recovered.
const STEPS_TO_RECOVER: StepNumber = 3;

/// The ladder's state.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ladder {
    /// The strongest finding at the latest step.
    finding: Option<Finding>,
    /// The latest loop, which may have ended.
    latest: Option<Loop>,
    /// The client has been given the halt that is in force.
    halt_given: bool,
    /// The steps of a released loop. One more of them halts again.
    probation: Vec<Fingerprint>,
    releases: u32,
    /// Turns arrive on a schedule, so their repetition is no loop.
    scheduled: bool,
}

/// A run of overlapping findings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loop {
    /// The first step of the repetition, which also names the loop.
    pub since: StepNumber,
    /// The latest step that had a finding.
    pub until: StepNumber,
    /// The latest finding.
    pub finding: Finding,
    /// The highest rung whose note was given.
    noted: Option<Rung>,
}

impl Ladder {
    /// The finding that holds now.
    pub fn finding(&self) -> Option<&Finding> {
        self.finding.as_ref()
    }

    /// The latest loop, which may have ended.
    pub fn latest(&self) -> Option<&Loop> {
        self.latest.as_ref()
    }

    /// Whether the client has already been given the halt that is in force.
    pub fn halt_given(&self) -> bool {
        self.halt_given
    }

    /// Whether a human's turn would still release a halt.
    pub fn releasable(&self, max_releases: u32) -> bool {
        self.releases < max_releases
    }

    /// Whether `step` is the one that shows the latest loop to be over.
    pub fn recovers_at(&self, step: StepNumber) -> bool {
        self.latest.as_ref().is_some_and(|latest| latest.until + STEPS_TO_RECOVER == step)
    }

    /// Takes in a step's findings. Returns whether the finding now in force calls for a new note.
    pub fn climb(&mut self, step: StepNumber, fingerprint: Fingerprint, findings: Vec<Finding>) -> bool {
        self.halt_given = false;
        // `max_by_key` keeps the last of equals, and the first detector's explanation is the plainest.
        let strongest =
            findings.into_iter().rev().filter(|f| !(f.across_turns && self.scheduled)).max_by_key(|f| f.rung);
        self.finding = self.relapse(fingerprint).or(strongest);
        self.track(step);
        let (Some(finding), Some(latest)) = (&self.finding, &mut self.latest) else { return false };
        let due = finding.rung != Rung::Halt && latest.noted < Some(finding.rung);
        if due {
            latest.noted = Some(finding.rung);
        }
        due
    }

    /// The halt for a step that breaks probation. Any other step ends the probation.
    fn relapse(&mut self, fingerprint: Fingerprint) -> Option<Finding> {
        if !self.probation.contains(&fingerprint) {
            self.probation.clear();
            self.releases = 0;
            return None;
        }
        let latest = self.latest.as_ref()?;
        let reason = "The run was told to go on, and a step of the same loop gave the same result again.".to_owned();
        Some(Finding { rung: Rung::Halt, since: latest.since, reason, ..latest.finding.clone() })
    }

    /// Counts the finding in force to the latest loop, or opens a new one.
    fn track(&mut self, step: StepNumber) {
        let Some(finding) = &self.finding else { return };
        let (since, noted) = match &self.latest {
            Some(latest) if finding.since <= latest.until => (latest.since, latest.noted),
            _ => (finding.since, None),
        };
        self.latest = Some(Loop { since, until: step, finding: finding.clone(), noted });
    }

    /// Records that the client was given a halt after `step`. `cause` stands in where the history shows none.
    pub fn latch(&mut self, step: StepNumber, cause: Finding) {
        let finding = self.finding.get_or_insert(cause);
        finding.rung = Rung::Halt;
        self.halt_given = true;
        self.track(step);
    }

    /// Takes in a human's turn. Returns whether the conversation may go on.
    pub fn human_turn(&mut self, trail: &Trail, max_releases: u32) -> bool {
        let halted = self.finding.as_ref().is_some_and(|finding| finding.rung == Rung::Halt);
        if halted && !self.releasable(max_releases) {
            return false;
        }
        self.release(trail);
        self.releases += u32::from(halted);
        self.scheduled = false;
        true
    }

    /// Lifts the finding in force. From the redirect rung up that is on probation, because a halt given as an error
    /// leaves no trace in the history, and every replica must judge the next step alike.
    pub fn release(&mut self, trail: &Trail) {
        self.halt_given = false;
        // Waiting gets a fresh budget instead: the poll that follows a "keep waiting" is no relapse.
        if let Some(finding) = self.finding.take().filter(|f| f.rung >= Rung::Redirect && f.patience.is_none()) {
            self.probation = trail.repeated_since(finding.since);
        }
    }

    /// Waives repetition across turns until the next human's turn.
    pub fn schedule(&mut self) {
        self.scheduled = true;
    }
}
