//! Caps the calls in one turn, in all and per tool.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Detector;
use super::thresholds::{Counts, Thresholds, gravest};
use crate::conversation::Fingerprint;
use crate::detect::step::{Step, Streak};
use crate::detect::{Finding, Rung};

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
    all: Streak,
    /// The calls of each tool that has a cap.
    tools: Vec<(Fingerprint, Streak)>,
}

impl Detector for CallCap {
    type Settings = Settings;

    fn check(settings: &Settings) -> Result<(), String> {
        if settings.per_turn == Some(0) { Err("per_turn: must be 1 or more".to_owned()) } else { Ok(()) }
    }

    fn observe(&mut self, step: &Step, settings: &Settings, counts: &mut Counts) -> Option<Finding> {
        let mut findings = Vec::new();
        for call in &step.calls {
            self.all.extend(step.number);
            if let Some(cap) = call.limits.per_turn
                && let Some(calls) = self.calls_of(&call.action.tool)
            {
                calls.extend(step.number);
                findings.extend(judge(*calls, cap, call.tool(), counts));
            }
        }
        if let Some(cap) = settings.per_turn
            && !step.is_finished()
        {
            findings.extend(judge(self.all, cap, None, counts));
        }
        gravest(findings.into_iter().rev())
    }
}

impl CallCap {
    fn calls_of(&mut self, tool: &str) -> Option<&mut Streak> {
        let tool = Fingerprint::of(tool);
        if self.tools.len() < MOST_TOOLS && !self.tools.iter().any(|(known, _)| *known == tool) {
            self.tools.push((tool, Streak::default()));
        }
        self.tools.iter_mut().find(|(known, _)| *known == tool).map(|(_, calls)| calls)
    }
}

fn judge(calls: Streak, cap: u32, tool: Option<String>, counts: &mut Counts) -> Option<Finding> {
    let what = tool.as_ref().map_or_else(|| "calls".to_owned(), |tool| format!("`{tool}` calls"));
    let reason = || format!("This turn has made {} {what}, and its cap is {cap}.", calls.count);
    let setting = if tool.is_some() { "max_per_turn" } else { "per_turn" };
    let finding = counts.judge(calls, Thresholds { warn: cap - cap.div_ceil(5), halt: cap, setting }, tool, reason)?;
    Some(finding.without_redirect())
}
