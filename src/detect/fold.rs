//! The fold over a conversation's steps: pairs calls with results, appraises them, and asks each detector.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::ledger::Ledger;
use super::registry::{Settings, States};
use super::speaker::Speakers;
use super::step::{Act, Gain, Step, StepSummary, Style, ToolLimits, Turn};
use super::{Finding, Rung, thresholds};
use crate::conversation::{Action, Fingerprint, Knowledge, Markup, Outcome, Reply, Returned, StepNumber, ToolResult};

/// What the detectors' own windows can weigh at most with default settings.
const WINDOWS_WEIGHT: usize = 3 * 1024;

/// The state of every detector after some steps. It is bounded and holds no message text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Detectors {
    ledger: Ledger,
    speakers: Speakers,
    states: States,
    /// The agent has made structured calls, so a code block in its text is no action.
    makes_calls: bool,
    /// The latest step's fingerprint, and since when it has been the same.
    latest: (Fingerprint, StepNumber),
}

/// A step, and the findings that hold at it.
#[derive(Clone, Debug)]
pub struct Observed {
    pub step: StepSummary,
    /// From the gravest. None means progress, or too little evidence.
    pub findings: Vec<Finding>,
}

impl Detectors {
    /// Roughly the bytes that this state holds.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.ledger.weight() + WINDOWS_WEIGHT
    }

    /// Folds in step `number`.
    pub fn observe(
        &mut self,
        number: StepNumber,
        reply: &Reply,
        returned: &Returned,
        settings: &Settings,
        knowledge: &Knowledge,
    ) -> Observed {
        let style = self.style(reply, returned, knowledge);
        self.makes_calls |= style == Style::Calls;
        self.ledger.expire(number, settings.repeat.window);
        let mut acts = self.appraise(number, style, reply, returned, knowledge);
        if style == Style::Calls {
            self.ledger.credit_prose(&reply.text, &mut acts);
        }
        self.ledger.close(number, &acts);
        let turn = match style {
            Style::TextAction => Turn::None,
            _ => self.speakers.turn(returned, style == Style::Calls, knowledge),
        };
        let summary = summarise(reply, &acts, style, turn);
        if self.latest.0 != summary.fingerprint {
            self.latest = (summary.fingerprint, number);
        }
        let gain = acts.iter().map(|act| act.gain).max().unwrap_or(Gain::Unclear);
        let step = Step { number, reply, acts, summary: &summary, gain, same_since: self.latest.1 };

        // The reply that a human answers may be the first of an echo, so it is counted after the restart.
        if style == Style::Finished && turn == Turn::Human {
            self.restart();
        }
        let mut findings = self.states.observe(&step, settings);
        if !step.acts.is_empty() && step.acts.iter().all(|act| act.limits.halt == Some(0)) {
            for finding in &mut findings {
                thresholds::cap(finding, Rung::Warn);
            }
        }
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.rung));
        match (style, turn) {
            (Style::Calls, Turn::Human) => self.restart(),
            (Style::Finished, Turn::Machine | Turn::Repeated | Turn::Human) => self.end_turn(),
            _ => {}
        }
        Observed { step: summary, findings }
    }

    /// Folds in user text that belongs to no step: the opening task, or what follows a halt message.
    pub fn user_turn(&mut self, returned: &Returned, knowledge: &Knowledge) -> Turn {
        let turn = self.speakers.turn(returned, false, knowledge);
        if turn == Turn::Human {
            self.restart();
        }
        turn
    }

    /// Starts every count afresh, as a human's turn does.
    pub fn restart(&mut self) {
        self.end_turn();
        self.states = States::default();
    }

    fn end_turn(&mut self) {
        self.ledger = Ledger::default();
        self.latest = Default::default();
        self.states.end_turn();
    }

    fn style(&self, reply: &Reply, returned: &Returned, knowledge: &Knowledge) -> Style {
        let Some((_, markup)) = &reply.written else { return Style::Calls };
        let written = match markup {
            Markup::Call | Markup::Code if !self.makes_calls => !returned.user.is_empty() || returned.media.is_some(),
            _ => returned.user.first().is_some_and(|text| knowledge.is_observation(text)),
        };
        if written || !returned.results.is_empty() { Style::TextAction } else { Style::Finished }
    }

    fn appraise<'a>(
        &mut self,
        number: StepNumber,
        style: Style,
        reply: &'a Reply,
        returned: &Returned,
        knowledge: &Knowledge,
    ) -> Vec<Act<'a>> {
        let mut appraise = |action: &'a Action, result: Option<&ToolResult>| {
            // A screenshot may come in a message of its own, after the results.
            let shown = result.zip(returned.media).map(|(result, media)| ToolResult {
                text: result.text.as_ref().into(),
                media: Some(result.media.unwrap_or_default().then(media)),
                failed: result.failed,
                ..ToolResult::default()
            });
            let outcome = Outcome::new(action, shown.as_ref().or(result), knowledge);
            Act { limits: limits(action, knowledge), ..self.ledger.appraise(number, action, &outcome) }
        };
        match (style, &reply.written) {
            (Style::TextAction, Some((action, _))) => vec![appraise(action, Some(&observation(returned)))],
            _ => reply.calls.iter().zip(pair(&reply.calls, &returned.results)).map(|(a, r)| appraise(a, r)).collect(),
        }
    }
}

/// Everything that came back for a written action, as one result.
fn observation<'a>(returned: &'a Returned) -> ToolResult<'a> {
    let results = returned.results.iter().map(|result| result.text.as_ref());
    let blocks: Vec<&str> = results.chain(returned.user.iter().map(AsRef::as_ref)).collect();
    let text = if let [only] = blocks[..] { only.into() } else { blocks.join("\n").into() };
    ToolResult { text, ..ToolResult::default() }
}

/// Each call's result: by id where ids tell, else by order.
fn pair<'r, 'a>(calls: &[Action], results: &'r [ToolResult<'a>]) -> Vec<Option<&'r ToolResult<'a>>> {
    let id = |result: &ToolResult| Fingerprint::of(result.call_id.as_bytes());
    let by_order = || (0..calls.len()).map(|index| results.get(index)).collect();
    let agree = |(call, result): (&Action, &ToolResult)| {
        call.id == id(result) && (result.name.is_empty() || result.name == call.tool)
    };
    if calls.iter().zip(results).all(agree) {
        return by_order();
    }
    let no_id = Fingerprint::of("");
    let key = |id: Fingerprint, name: &str| if id == no_id { Fingerprint::of(name) } else { id };
    let mut waiting = BTreeMap::<_, VecDeque<_>>::new();
    for result in results {
        waiting.entry(key(id(result), &result.name)).or_default().push_back(result);
    }
    let paired: Vec<_> = calls.iter().map(|call| waiting.get_mut(&key(call.id, &call.tool))?.pop_front()).collect();
    if paired.iter().any(Option::is_some) { paired } else { by_order() }
}

fn limits(action: &Action, knowledge: &Knowledge) -> ToolLimits {
    let tool = knowledge.tools.find_own(&action.tool);
    ToolLimits {
        warn: tool.get(|profile| profile.warn),
        halt: tool.get(|profile| profile.halt),
        per_turn: tool.get(|profile| profile.max_per_turn),
    }
}

fn summarise(reply: &Reply, acts: &[Act], style: Style, turn: Turn) -> StepSummary {
    // Parallel calls have no order.
    let calls_and_results = acts.iter().map(|act| act.action.call.then(act.result).0).fold(0, u64::wrapping_add);
    StepSummary {
        fingerprint: if acts.is_empty() { reply.text.fingerprint() } else { Fingerprint(calls_and_results) },
        calls: acts.iter().map(|act| act.action.call).collect(),
        tool: acts.first().and_then(Act::tool),
        style,
        turn,
    }
}
