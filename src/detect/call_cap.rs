//! Caps the calls in one turn, in all and per tool.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::registry::Detector;
use super::step::{Run, Step};
use super::thresholds::{Thresholds, gravest};
use super::{Finding, Rung};
use crate::conversation::Fingerprint;

/// The most tools that are counted apart.
const MOST_TOOLS: usize = 64;

/// The settings of the `call_cap` detector.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "CallCapSettings")]
pub struct Settings {
    /// Turn the detector on.
    pub enabled: bool,
    /// The highest rung that it may reach.
    pub max_rung: Rung,
    /// Halt at this many calls in one turn, and warn at four fifths of it.
    pub per_turn: Option<u32>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { enabled: true, max_rung: Rung::Halt, per_turn: None }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallCap {
    all: Run,
    /// The calls of each tool that has a cap.
    tools: Vec<(Fingerprint, Run)>,
}

impl Detector for CallCap {
    type Settings = Settings;

    fn check(settings: &Settings) -> Result<(), String> {
        if settings.per_turn == Some(0) { Err("per_turn: must be 1 or more".to_owned()) } else { Ok(()) }
    }

    fn observe(&mut self, step: &Step, settings: &Settings) -> Option<Finding> {
        let mut findings = Vec::new();
        for act in &step.acts {
            self.all.extend(step.number);
            if let Some(cap) = act.limits.per_turn
                && let Some(run) = self.run_of(&act.action.tool)
            {
                run.extend(step.number);
                let finding = judge(*run, cap, &format!("`{}` calls", act.action.tool));
                findings.extend(finding.map(|finding| Finding { tool: act.tool(), ..finding }));
            }
        }
        let cap = settings.per_turn.filter(|_| !step.is_finished());
        findings.extend(cap.and_then(|cap| judge(self.all, cap, "calls")));
        gravest(findings.into_iter().rev())
    }
}

impl CallCap {
    fn run_of(&mut self, tool: &str) -> Option<&mut Run> {
        let tool = Fingerprint::of(tool);
        if self.tools.len() < MOST_TOOLS && !self.tools.iter().any(|(known, _)| *known == tool) {
            self.tools.push((tool, Run::default()));
        }
        self.tools.iter_mut().find(|(known, _)| *known == tool).map(|(_, run)| run)
    }
}

fn judge(run: Run, cap: u32, what: &str) -> Option<Finding> {
    let reason = || format!("This turn has made {} {what}, and its cap is {cap}.", run.count);
    let finding = Thresholds { warn: cap - cap.div_ceil(5), halt: cap }.finding(run, reason)?;
    // There is no particular call to block.
    Some(Finding { rung: if finding.rung == Rung::Redirect { Rung::Warn } else { finding.rung }, ..finding })
}
