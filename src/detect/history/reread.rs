//! Finds one file that is read again and again with no change to it between.
//!
//! A read that shows new parts resets the count, and so does a write that may have touched the file.

use serde::{Deserialize, Serialize};

use super::Detector;
use super::table::RereadSettings;
use super::thresholds::{Counts, Thresholds, gravest};
use crate::conversation::{Fingerprint, Kind, StepNumber};
use crate::detect::Finding;
use crate::detect::progress::Progress;
use crate::detect::step::{JudgedCall, Step, Streak};

/// The most files that are followed.
const MOST_FILES: usize = 32;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reread {
    /// From the least recently read.
    files: Vec<File>,
    progress_at: StepNumber,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct File {
    path: Fingerprint,
    reads: Streak,
    read_at: StepNumber,
}

impl Detector for Reread {
    type Settings = RereadSettings;

    fn observe(&mut self, step: &Step, settings: &RereadSettings, counts: &mut Counts) -> Option<Finding> {
        if step.progress().is_made() || step.tries_something_else() {
            self.progress_at = step.number;
        }
        let mut findings = Vec::new();
        for call in &step.calls {
            let file = if call.action.searches { None } else { call.action.target };
            match file {
                Some(path) if call.action.kind == Kind::Read => {
                    let reads = self.read(path, call, step.number);
                    findings.extend(self.judge(reads, call, step, settings, counts));
                }
                Some(path) if call.action.writes() => self.files.retain(|file| file.path != path),
                // A command may have changed any file.
                None if call.action.writes() || call.progress() == Progress::Change => self.files.clear(),
                _ => {}
            }
        }
        gravest(findings.into_iter())
    }
}

impl Reread {
    fn read(&mut self, path: Fingerprint, call: &JudgedCall, number: StepNumber) -> Streak {
        let known = self.files.iter().position(|file| file.path == path).map(|index| self.files.remove(index));
        let reads = match known {
            Some(_) if call.progress().is_made() || call.polls => Streak::starting(number),
            Some(file) if call.progress() == Progress::Unknown || file.read_at == number => file.reads,
            Some(file) => Streak { count: file.reads.count + 1, ..file.reads },
            None => Streak::starting(number),
        };
        if self.files.len() >= MOST_FILES {
            self.files.remove(0);
        }
        self.files.push(File { path, reads, read_at: number });
        reads
    }

    fn judge(
        &self,
        reads: Streak,
        call: &JudgedCall,
        step: &Step,
        settings: &RereadSettings,
        counts: &mut Counts,
    ) -> Option<Finding> {
        if step.progress().is_made() || call.progress() == Progress::Unknown || reads.since >= step.same_since {
            return None;
        }
        let halt = if self.progress_at > reads.since { 0 } else { settings.halt };
        let reason = || format!("One file has been read {} times with no change to it between.", reads.count);
        let finding = counts.judge(reads, Thresholds::new(settings.warn, halt), call.tool(), reason)?;
        Some(Finding { calls: vec![call.action.call], ..finding })
    }
}
