//! Finds a stretch of varied steps that bring nothing new.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::registry::Detector;
use super::step::{Gain, Run, Step};
use super::thresholds::{Thresholds, gravest};
use super::{Finding, Rung};
use crate::conversation::Fingerprint;

/// The most calls that a finding names.
const MOST_CALLS: usize = 32;
/// So few new tokens are a scrap: an odd error, a line not shown before.
const SCRAP: u32 = 24;
/// A scrap ends any stretch that is shorter than this.
const LONG_STRETCH: u32 = 4;

/// The settings of the `no_progress` detector.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "NoProgressSettings")]
pub struct Settings {
    /// Turn the detector on.
    pub enabled: bool,
    /// The highest rung that it may reach.
    pub max_rung: Rung,
    /// Warn at this many steps that brought nothing new.
    pub warn: u32,
    /// Halt at this many. With 0 it only warns.
    pub halt: u32,
    /// Warn at this many of them that failed in a way already seen.
    pub wall_warn: u32,
    /// Halt at this many. With 0 it only warns.
    pub wall_halt: u32,
    /// Warn at this many of them that repeated an earlier call and result, with no change between.
    pub retrace_warn: u32,
    /// Halt at this many. With 0 it only warns.
    pub retrace_halt: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            max_rung: Rung::Halt,
            warn: 7,
            halt: 11,
            wall_warn: 5,
            wall_halt: 10,
            retrace_warn: 3,
            retrace_halt: 6,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NoProgress {
    /// The steps that brought nothing.
    idle: Run,
    /// Those of them that failed.
    walls: u32,
    /// Those of them that only repeated earlier calls and results.
    retraced: u32,
    /// Their calls, from the oldest.
    calls: Vec<Fingerprint>,
}

impl Detector for NoProgress {
    type Settings = Settings;

    fn check(settings: &Settings) -> Result<(), String> {
        Thresholds { warn: settings.warn, halt: settings.halt }.check("")?;
        Thresholds { warn: settings.wall_warn, halt: settings.wall_halt }.check("wall_")?;
        Thresholds { warn: settings.retrace_warn, halt: settings.retrace_halt }.check("retrace_")
    }

    fn observe(&mut self, step: &Step, settings: &Settings) -> Option<Finding> {
        if step.gain.is_progress() {
            self.relent(step);
            return None;
        }
        if step.gain == Gain::Unclear || step.polls() {
            return None;
        }
        self.count(step);
        if self.idle.since >= step.same_since {
            return None;
        }
        let (idle, walls) = (self.idle, Run { count: self.walls, ..self.idle });
        let wall = Thresholds { warn: settings.wall_warn, halt: settings.wall_halt }
            .finding(walls, || format!("{} attempts have failed in the same few ways.", walls.count));
        let stale = Thresholds { warn: settings.warn, halt: settings.halt }
            .finding(idle, || format!("{} steps have brought nothing new.", idle.count));
        let retraced = Run { count: self.retraced, ..idle };
        let retrace = Thresholds { warn: settings.retrace_warn, halt: settings.retrace_halt }.finding(retraced, || {
            format!("{} steps have only repeated earlier calls, with the same results.", retraced.count)
        });
        let finding = gravest([wall, retrace, stale].into_iter().flatten())?;
        Some(Finding { tool: step.summary.tool.clone(), calls: self.calls.clone(), ..finding })
    }
}

impl NoProgress {
    fn count(&mut self, step: &Step) {
        self.idle.extend(step.number);
        self.walls += u32::from(step.acts.iter().all(|act| act.failed));
        self.retraced += u32::from(step.acts.iter().all(|act| act.retraced));
        for call in step.summary.calls.iter().take(MOST_CALLS) {
            self.calls.retain(|known| known != call);
            self.calls.push(*call);
        }
        self.calls.drain(..self.calls.len().saturating_sub(MOST_CALLS));
    }

    /// Progress ends the stretch. A short new error only pauses it, and a scrap of news only shortens a long one.
    fn relent(&mut self, step: &Step) {
        let news = step.acts.iter().map(|act| act.news).fold(0, u32::saturating_add);
        let is_scrap = step.gain == Gain::News && news <= SCRAP && !step.polls();
        if is_scrap && step.acts.iter().all(|act| act.failed) {
            return;
        }
        if is_scrap && self.idle.count >= LONG_STRETCH {
            self.idle.count -= 1;
            self.retraced = self.retraced.saturating_sub(1);
            self.walls = self.walls.saturating_sub(1);
        } else {
            *self = Self::default();
        }
    }
}
