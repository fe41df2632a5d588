//! The fold over a conversation's steps: pairs calls with results, judges them, and asks each detector.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::answers::Answers;
use super::history::{Count, Settings, States};
use super::progress::{MESSAGE_WORDS, NO_CALL, Progress, TurnMemory};
use super::screen::{Averages, Screen};
use super::speaker::{Speaker, Speakers};
use super::step::{JudgedCall, Step, StepSummary, Style, ToolLimits};
use super::{Finding, Rung};
use crate::conversation::{Action, Fingerprint, Knowledge, Markup, Reply, Returned, Status, StepNumber, listed_words};

/// What the detectors' own windows can weigh at most with default settings.
const WINDOWS_WEIGHT: usize = 3 * 1024;

/// The state of every detector after some steps. It is bounded and holds no message text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Detectors {
    #[serde(alias = "ledger")]
    memory: TurnMemory,
    speakers: Speakers,
    answers: Answers,
    states: States,
    screen: Screen,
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
    /// Where each count that this step added to stands.
    pub counts: Vec<Count>,
    /// How likely the screen finds it that the run is stuck, in percent.
    pub score: u8,
    /// The screen has taken the step in. It passes over waits, and steps without a result.
    pub is_screened: bool,
    /// Where user text was the result: that text without the harness's chatter.
    pub message: Option<String>,
}

impl Detectors {
    /// Roughly the bytes that this state holds.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.memory.weight() + self.answers.chatter.weight() + self.screen.weight() + WINDOWS_WEIGHT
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
        let answered = self.answers.read(number, style, reply, returned, knowledge);
        let text = (style == Style::Calls).then_some(&reply.text);
        let mut calls = self.memory.judge_step(number, text, &answered.calls, settings.repeat.window);
        for call in &mut calls {
            call.limits = limits(call.action, knowledge);
        }
        let speaker = if answered.takes_user_text {
            Speaker::Nobody
        } else {
            self.speakers.identify(number, returned, style == Style::Calls, knowledge)
        };
        let mut summary = summarise(reply, returned, &calls, style, speaker);
        let settings = &*settings_for(returned, settings);
        if returned.is_rebuilt {
            let own = &settings.scratchpad;
            summary.max_rung = summary.max_rung.min(if own.halt == 0 { Rung::Warn } else { own.max_rung });
        }
        if self.latest.0 != summary.fingerprint {
            self.latest = (summary.fingerprint, number);
        }
        let is_screened =
            calls.iter().any(|call| call.status != Status::Unknown) && !calls.iter().any(|call| call.polls);
        if is_screened {
            self.screen.observe(number, reply, &answered.calls, &calls, settings.stall.weights());
        }

        // The reply that a human answers may be the first of an echo, so it is counted after the restart.
        if style == Style::Finished && speaker == Speaker::Human {
            self.restart();
        }
        let step = Step { number, reply, calls, summary: &summary, same_since: self.latest.1, screen: &self.screen };
        let (mut findings, counts) = self.states.observe(&step, settings, summary.max_rung);
        let score = self.screen.score();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.rung));
        match (style, speaker) {
            (Style::Calls, Speaker::Human) => self.restart(),
            (Style::Finished, Speaker::Machine | Speaker::Repeated { .. } | Speaker::Human) => self.end_turn(),
            _ => {}
        }
        if speaker == Speaker::Human {
            self.learn_task(returned, knowledge);
        }
        Observed { step: summary, findings, counts, score, is_screened, message: answered.message }
    }

    /// Folds in user text that comes after `step` and is no part of it: the opening task, or what follows a halt message.
    pub fn user_turn(&mut self, step: StepNumber, returned: &Returned, knowledge: &Knowledge) -> Speaker {
        let speaker = self.speakers.identify(step, returned, false, knowledge);
        if speaker == Speaker::Human {
            self.restart();
            self.learn_task(returned, knowledge);
        }
        speaker
    }

    fn learn_task(&mut self, returned: &Returned, knowledge: &Knowledge) {
        if let Some(task) = returned.user.iter().rev().find_map(|text| knowledge.human_part(text)) {
            self.memory.learn_list(&listed_words(task));
        }
    }

    /// Takes the calls of the latest step, `number`, for waits from now on, since they blocked for long.
    pub fn step_blocked(&mut self, number: StepNumber) {
        self.memory.step_blocked(number);
    }

    /// What the screen's score at the latest step, `number`, was made from.
    pub fn averages_at(&self, number: StepNumber) -> Option<&[Averages]> {
        self.screen.averages_at(number)
    }

    /// Starts every count afresh, as a human's turn does.
    pub fn restart(&mut self) {
        self.end_turn();
        self.states = States::default();
    }

    fn end_turn(&mut self) {
        self.memory = TurnMemory::default();
        self.screen = Screen::default();
        self.latest = Default::default();
        self.states.end_turn();
    }

    fn style(&self, reply: &Reply, returned: &Returned, knowledge: &Knowledge) -> Style {
        let Some((_, markup)) = &reply.written else { return Style::Calls };
        let written = match markup {
            Markup::Call | Markup::Code if !self.makes_calls => !returned.user.is_empty() || returned.media.is_some(),
            _ => returned
                .user
                .first()
                .is_some_and(|text| knowledge.is_observation(text) || self.answers.chatter.opens_as_usual(text)),
        };
        if written || returned.is_rebuilt || !returned.results.is_empty() { Style::TextAction } else { Style::Finished }
    }
}

fn limits(action: &Action, knowledge: &Knowledge) -> ToolLimits {
    let tool = knowledge.tools.find_own(&action.tool);
    ToolLimits {
        warn: action.command_profile.warn.or_else(|| tool.get(|profile| profile.warn)),
        halt: action.command_profile.halt.or_else(|| tool.get(|profile| profile.halt)),
        per_turn: tool.get(|profile| profile.max_per_turn),
    }
}

/// An agent that rebuilds one message has thresholds of its own.
fn settings_for<'a>(returned: &Returned, settings: &'a Settings) -> Cow<'a, Settings> {
    let mut settings = Cow::Borrowed(settings);
    if returned.is_rebuilt {
        let Settings { repeat, scratchpad, .. } = settings.to_mut();
        (repeat.warn, repeat.halt) = (scratchpad.warn, scratchpad.halt);
    }
    settings
}

fn summarise(reply: &Reply, returned: &Returned, calls: &[JudgedCall], style: Style, speaker: Speaker) -> StepSummary {
    let calls_and_results = Fingerprint::of_unordered(calls.iter().map(|call| call.action.call.then(call.result)));
    let may_wait = |call: &JudgedCall| {
        call.progress() == Progress::SameResult && !call.polls && !call.failed() && !call.action.writes()
    };
    let never_halts = !calls.is_empty() && calls.iter().all(|call| call.limits.halt == Some(0));
    StepSummary {
        max_rung: if never_halts { Rung::Warn } else { Rung::Halt },
        fingerprint: if calls.is_empty() { reply.text.fingerprint() } else { calls_and_results },
        calls: calls.iter().map(|call| call.action.call).collect(),
        results: Fingerprint::of_unordered(calls.iter().map(|call| call.result)),
        tool: calls.first().and_then(JudgedCall::tool),
        style,
        speaker,
        user_words: returned.user.iter().flat_map(|text| text.split_whitespace()).take(MESSAGE_WORDS as usize).count(),
        rule: calls.iter().rev().map(|call| call.rule).max_by_key(|rule| rule.progress).unwrap_or(&NO_CALL),
        may_be_a_wait: !calls.is_empty() && calls.iter().all(may_wait),
    }
}
