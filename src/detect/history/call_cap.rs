//! Caps the calls in one turn, in all and per tool.

use serde::{Deserialize, Serialize};

use super::Detector;
use super::table::CallCapSettings;
use super::thresholds::{Counts, SetBy, Thresholds, gravest};
use crate::conversation::Fingerprint;
use crate::detect::Finding;
use crate::detect::step::{Step, Streak};

/// The most tools that are counted apart.
const MOST_TOOLS: usize = 64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallCap {
    all: Streak,
    /// The calls of each tool that has a cap.
    tools: Vec<(Fingerprint, Streak)>,
}

impl Detector for CallCap {
    type Settings = CallCapSettings;

    fn observe(&mut self, step: &Step, settings: &CallCapSettings, counts: &mut Counts) -> Option<Finding> {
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
    let (setting, set_by) = if tool.is_some() { ("max_per_turn", SetBy::Tool) } else { ("per_turn", SetBy::Detector) };
    let finding =
        counts.judge(calls, Thresholds { warn: cap - cap.div_ceil(5), halt: cap, setting, set_by }, tool, reason)?;
    Some(finding.without_redirect())
}
