//! Where a conversation stands on the ladder: findings go in step by step, and notes, halts and releases follow.

use serde::{Deserialize, Serialize};

use super::timeline::Timeline;
use crate::conversation::{Fingerprint, StepNumber};
use crate::detect::{Finding, Rung};

/// Steps without a finding after which a loop is over. Fewer would close a loop that has a read or two in each lap.
const STEPS_TO_RECOVER: StepNumber = 3;

/// The ladder's state.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ladder {
    /// The strongest finding at the latest step.
    finding: Option<Finding>,
    /// The latest loop, which may have ended.
    latest: Option<Loop>,
    /// The client has been given a halt at the latest step.
    halt_given: bool,
    /// The steps of a released loop. One more of them halts again.
    probation: Vec<Fingerprint>,
    /// The halts that a human's turn has released since the last progress.
    releases: u32,
    pub operator_release: Option<OperatorRelease>,
    /// The latest step after which the client was given an operator's halt. It lasts as long as the order does.
    pub ordered_at: Option<StepNumber>,
    /// Turns arrive on a schedule, so their repetition is no loop.
    scheduled: bool,
}

/// An operator's latest release. Budgets count from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OperatorRelease {
    /// The step that it follows.
    pub step: StepNumber,
    /// How many there were at that step.
    count: u32,
}

/// A series of overlapping findings.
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
    /// The first step after `until` that made progress.
    pub progress_at: Option<StepNumber>,
}

/// What a human's next message would do to a halt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// The run goes on, and may try the loop's calls once more.
    Retry,
    /// The run goes on, but the loop's calls stay blocked.
    OtherWork,
    /// Nothing.
    Refused,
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

    pub fn is_halted(&self) -> bool {
        self.finding.as_ref().is_some_and(|finding| finding.rung == Rung::Halt)
    }

    /// Whether the client has already been given a halt at the latest step.
    pub fn halt_given(&self) -> bool {
        self.halt_given
    }

    /// Both kinds of release are bounded, since the "human" may be a script that varies its words.
    pub fn next_release(&self, max_releases: u32) -> Release {
        match self.releases.checked_sub(max_releases) {
            None => Release::Retry,
            Some(beyond) if beyond < max_releases => Release::OtherWork,
            Some(_) => Release::Refused,
        }
    }

    /// The step after which an operator last released the conversation, or 0.
    pub fn released_at(&self) -> StepNumber {
        self.operator_release.map_or(0, |release| release.step)
    }

    /// How often an operator has released the conversation after `step`, which is the latest.
    pub fn releases_at(&self, step: StepNumber) -> u32 {
        self.operator_release.filter(|release| release.step == step).map_or(0, |release| release.count)
    }

    /// Whether `step` is the one that shows the agent to have got out of the latest loop.
    pub fn recovers_at(&self, step: StepNumber) -> bool {
        let Some(Loop { until, progress_at: Some(progress_at), .. }) = self.latest else { return false };
        step == progress_at.max(until + STEPS_TO_RECOVER)
    }

    /// Takes in a step and its findings. Returns whether the finding now in force calls for a new note.
    pub fn climb(
        &mut self,
        step: StepNumber,
        fingerprint: Fingerprint,
        is_progress: bool,
        findings: Vec<Finding>,
    ) -> bool {
        self.halt_given = false;
        if is_progress {
            self.releases = 0;
            if let Some(latest) = &mut self.latest {
                latest.progress_at.get_or_insert(step);
            }
        }
        let is_waived = |finding: &Finding| finding.across_turns && self.scheduled;
        // The findings come from the gravest.
        let strongest = findings.into_iter().find(|finding| !is_waived(finding));
        self.finding = self.relapse(fingerprint).or(strongest);
        self.track(step);
        let (Some(finding), Some(latest)) = (&self.finding, &mut self.latest) else { return false };
        let is_due = finding.rung != Rung::Halt && latest.noted < Some(finding.rung);
        if is_due {
            latest.noted = Some(finding.rung);
        }
        is_due
    }

    /// The halt for a step that breaks probation. Any other step ends the probation.
    fn relapse(&mut self, fingerprint: Fingerprint) -> Option<Finding> {
        if !self.probation.contains(&fingerprint) {
            self.probation.clear();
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
        self.latest = Some(Loop { since, until: step, finding: finding.clone(), noted, progress_at: None });
    }

    /// Puts in force the halt that the client was given. Its `cause`, at the latest step, stands in where the history
    /// shows none.
    pub fn latch(&mut self, cause: Finding) {
        let step = cause.since;
        self.finding.get_or_insert(cause).rung = Rung::Halt;
        self.halt_given = true;
        self.track(step);
    }

    /// Records that the client was given a halt whose cause is judged anew with each request.
    pub fn note_halt_given(&mut self) {
        self.halt_given = true;
    }

    /// Takes in a human's turn. Returns whether the conversation may go on.
    pub fn human_turn(&mut self, timeline: &Timeline, max_releases: u32) -> bool {
        let release = if self.is_halted() { self.next_release(max_releases) } else { Release::Retry };
        if release == Release::Refused {
            return false;
        }
        self.releases += u32::from(self.is_halted());
        self.scheduled = false;
        let lifted = self.lift(timeline);
        if release == Release::OtherWork {
            // One reply that takes up the loop is withheld, and brings the halt.
            self.finding = lifted.map(|finding| Finding { rung: Rung::Redirect, steps_left: Some(1), ..finding });
        }
        true
    }

    /// Takes in an operator's `count` releases after `step`.
    pub fn release_by_operator(&mut self, step: StepNumber, count: u32, timeline: &Timeline) {
        self.operator_release = Some(OperatorRelease { step, count });
        self.lift(timeline);
    }

    /// Lifts the finding in force. From the redirect rung up that is on probation, because a halt given as an error
    /// leaves no trace in the history, and every replica must judge the next step alike.
    fn lift(&mut self, timeline: &Timeline) -> Option<Finding> {
        self.halt_given = false;
        let finding = self.finding.take()?;
        let may_halt = finding.steps_left.is_some() && finding.rung >= Rung::Redirect;
        // Waiting gets a fresh budget instead: the poll that follows a "keep waiting" is no relapse.
        if may_halt && finding.patience.is_none() {
            self.probation = timeline.repeated_since(finding.since);
        }
        Some(finding)
    }

    /// Waives repetition across turns until the next human's turn.
    pub fn schedule(&mut self) {
        self.scheduled = true;
    }
}
