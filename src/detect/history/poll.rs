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

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Detector;
use super::thresholds::{Counts, Thresholds, gravest};
use crate::detect::progress::Progress;
use crate::detect::step::Step;
use crate::detect::{Finding, Rung};

/// The settings of the `poll` detector.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "PollSettings")]
pub struct Settings {
    /// Turn the detector on.
    pub enabled: bool,
    /// The highest rung that it may reach.
    pub max_rung: Rung,
    /// Warn at this many polls with an unchanged result.
    pub warn: u32,
    /// Halt when the count for `warn` reaches this. With 0 it only warns.
    pub halt: u32,
    /// Halt polling that was warned about once it has lasted this long.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub patience: Duration,
    /// A call that takes this long to give its usual result is a poll from then on.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub blocking: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            max_rung: Rung::Halt,
            warn: 20,
            halt: 60,
            patience: Duration::from_mins(30),
            blocking: Duration::from_secs(10),
        }
    }
}

/// The turn's memory does the counting.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Poll;

impl Detector for Poll {
    type Settings = Settings;

    fn check(settings: &Settings) -> Result<(), String> {
        if settings.patience.is_zero() {
            return Err("patience: must be longer than 0s".to_owned());
        }
        if settings.blocking.is_zero() {
            return Err("blocking: must be longer than 0s".to_owned());
        }
        Thresholds::new(settings.warn, settings.halt).check()
    }

    fn observe(&mut self, step: &Step, settings: &Settings, counts: &mut Counts) -> Option<Finding> {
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
