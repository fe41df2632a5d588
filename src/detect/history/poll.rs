//! Gives waiting a budget of steps and time.
//!
//! A call is a poll if any of these holds:
//!
//! - Its tool waits, its command sleeps, or it has a number in an argument such as `wait_seconds`.
//! - It closely follows a wait.
//! - Its result says that the work is still running, or is a bare status that is not known to be final.
//! - It took long to give its usual result, and did not fail.
//!
//! These are no polls: a command that kills or restarts something before it sleeps, a wait for work that has ended, a
//! call that starts a new job and is told "queued", and typing nothing into a terminal that shows a prompt.
//!
//! Any change in a poll's output is progress, and other detectors pass over polls. A poll that was warned about loses
//! the rest of its budget if it lets no time pass: see `policy/pace.rs`.

use serde::{Deserialize, Serialize};

use super::Detector;
use super::table::PollSettings;
use super::thresholds::{Counts, Thresholds, gravest};
use crate::detect::Finding;
use crate::detect::progress::Progress;
use crate::detect::step::Step;

/// The turn's memory does the counting.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Poll;

impl Detector for Poll {
    type Settings = PollSettings;

    fn observe(&mut self, step: &Step, settings: &PollSettings, counts: &mut Counts) -> Option<Finding> {
        if step.progress().is_made() || !step.polls() {
            return None;
        }
        let repeats = step.calls.iter().filter(|call| call.progress() == Progress::SameResult);
        let finding = gravest(repeats.filter_map(|call| {
            let reason = || format!("{} has polled {} times with no change.", call.subject(), call.repeats.count);
            counts.judge(
                call.repeats,
                Thresholds::new(settings.warn, settings.halt).for_tool(call),
                call.tool(),
                reason,
            )
        }))?;
        // Blocking a poll would leave the agent no way to see the work end.
        let finding = finding.without_redirect();
        Some(Finding {
            calls: step.summary.calls.clone(),
            patience: finding.steps_left.map(|_| settings.patience),
            ..finding
        })
    }
}
