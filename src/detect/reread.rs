//! Finds one file that is read again and again with no change to it between.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::registry::Detector;
use super::step::{Act, Gain, Run, Step};
use super::thresholds::{Thresholds, gravest};
use super::{Finding, Rung};
use crate::conversation::{Fingerprint, Kind, StepNumber};

/// The most files that are followed.
const MOST_FILES: usize = 32;

/// The settings of the `reread` detector.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "RereadSettings")]
pub struct Settings {
    /// Turn the detector on.
    pub enabled: bool,
    /// The highest rung that it may reach.
    pub max_rung: Rung,
    /// Warn at this many reads of one file, of which only the first showed anything new.
    pub warn: u32,
    /// Halt at this many, if no progress of any kind lay between. With 0 it only warns.
    pub halt: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { enabled: true, max_rung: Rung::Halt, warn: 5, halt: 10 }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reread {
    /// From the least recently read.
    files: Vec<File>,
    progress_at: StepNumber,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct File {
    path: Fingerprint,
    reads: Run,
    read_at: StepNumber,
}

impl Detector for Reread {
    type Settings = Settings;

    fn check(settings: &Settings) -> Result<(), String> {
        Thresholds { warn: settings.warn, halt: settings.halt }.check("")
    }

    fn observe(&mut self, step: &Step, settings: &Settings) -> Option<Finding> {
        if step.gain.is_progress() {
            self.progress_at = step.number;
        }
        let mut findings = Vec::new();
        for act in &step.acts {
            match act.action.target.filter(|_| !act.action.searches) {
                Some(path) if act.action.kind == Kind::Read => {
                    let reads = self.read(path, act, step.number);
                    findings.extend(self.judge(reads, act, step, settings));
                }
                Some(path) if act.action.writes => self.files.retain(|file| file.path != path),
                // A command may have changed any file.
                None if act.action.writes || act.gain == Gain::Change => self.files.clear(),
                _ => {}
            }
        }
        gravest(findings.into_iter())
    }
}

impl Reread {
    fn read(&mut self, path: Fingerprint, act: &Act, number: StepNumber) -> Run {
        let known = self.files.iter().position(|file| file.path == path).map(|index| self.files.remove(index));
        let reads = match known {
            Some(_) if act.gain.is_progress() || act.polls => Run::starting(number),
            Some(file) if act.gain == Gain::Unclear || file.read_at == number => file.reads,
            Some(file) => Run { count: file.reads.count + 1, ..file.reads },
            None => Run::starting(number),
        };
        if self.files.len() >= MOST_FILES {
            self.files.remove(0);
        }
        self.files.push(File { path, reads, read_at: number });
        reads
    }

    fn judge(&self, reads: Run, act: &Act, step: &Step, settings: &Settings) -> Option<Finding> {
        if step.gain.is_progress() || act.gain == Gain::Unclear || reads.since >= step.same_since {
            return None;
        }
        let halt = if self.progress_at > reads.since { 0 } else { settings.halt };
        let reason = || format!("One file has been read {} times with no change to it between.", reads.count);
        let finding = Thresholds { warn: settings.warn, halt }.finding(reads, reason)?;
        Some(Finding { tool: act.tool(), calls: vec![act.action.call], ..finding })
    }
}
