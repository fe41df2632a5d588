//! Turns a count into a rung.

use super::step::Run;
use super::{Finding, Rung};

/// A redirect comes this many steps before the halt.
const REDIRECT_LEAD: u32 = 3;

/// The counts at which a detector warns and halts. With `halt` 0 it only warns.
#[derive(Clone, Copy, Debug)]
pub struct Thresholds {
    pub warn: u32,
    pub halt: u32,
}

impl Thresholds {
    /// A finding for `run`, if it is long enough. The detector adds the tool and the calls.
    pub fn finding(self, run: Run, reason: impl FnOnce() -> String) -> Option<Finding> {
        let steps_left = (self.halt > 0).then(|| self.halt.saturating_sub(run.count));
        let rung = match steps_left {
            Some(0) => Rung::Halt,
            _ if run.count < self.warn => return None,
            Some(..=REDIRECT_LEAD) if run.count > self.warn => Rung::Redirect,
            _ => Rung::Warn,
        };
        Some(Finding {
            detector: String::new(),
            rung,
            since: run.since,
            tool: None,
            reason: reason(),
            calls: Vec::new(),
            steps_left,
            patience: None,
            across_turns: false,
        })
    }

    /// Checks the settings `{prefix}warn` and `{prefix}halt`.
    pub fn check(self, prefix: &str) -> Result<(), String> {
        if self.warn < 2 {
            return Err(format!("{prefix}warn: must be 2 or more"));
        }
        if self.halt != 0 && self.halt < self.warn {
            return Err(format!("{prefix}halt: must be at least {prefix}warn ({}), or 0 for never", self.warn));
        }
        Ok(())
    }
}

/// Checks that the setting `key` lies between `least` and `most`.
pub fn within(key: &str, value: u32, least: u32, most: u32) -> Result<(), String> {
    if (least..=most).contains(&value) { Ok(()) } else { Err(format!("{key}: must be from {least} to {most}")) }
}

/// Holds `finding` at or below `most`.
pub fn cap(finding: &mut Finding, most: Rung) {
    finding.rung = finding.rung.min(most);
    if most < Rung::Halt {
        (finding.steps_left, finding.patience) = (None, None);
    }
}

/// The finding on the highest rung; of equals, the first.
pub fn gravest(findings: impl Iterator<Item = Finding>) -> Option<Finding> {
    findings.reduce(|best, next| if next.rung > best.rung { next } else { best })
}
