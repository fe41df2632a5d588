//! What a turn has shown so far, from which the facts about each new call follow.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::Progress;
use super::attempts::Attempts;
use super::facts::{Facts, Novelties, Novelty, Repeat};
use super::rules::first_that_holds;
use super::same_result::{Baseline, Trend};
use super::seen::{Key, Seen};
use super::tuning::{
    ACKNOWLEDGEMENT_WORDS, LISTED_WORDS, LOOKS_AFTER_WAIT, MESSAGE_WORDS, NAME_WORDS, POLLS_AFTER_WAIT,
    REMEMBERED_CALLS, REMEMBERED_LINES, REMEMBERED_WORDS, SAME_TEXT_SIMILARITY, STEPS_TO_MEND_EDIT,
};
use crate::conversation::{Action, Effect, Fingerprint, Kind, Outcome, Prose, Screen, Status, StepNumber, Words};
use crate::detect::step::{JudgedCall, Streak, ToolLimits};

/// The memory of one turn. It is bounded and holds no text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TurnMemory {
    seen: Seen<REMEMBERED_LINES>,
    refused_words: Seen<REMEMBERED_WORDS>,
    listed: Seen<LISTED_WORDS>,
    recent: Vec<RecentCall>,
    attempts: Attempts,
    /// The words of the latest edit's result.
    last_edit_result: Words,
    /// The latest long text beside a handover.
    #[serde(alias = "prose")]
    handover_text: Prose,
    /// The latest step that made progress.
    #[serde(alias = "news_at")]
    progress_at: StepNumber,
    /// The latest step that tried something else than the ones before.
    moved_on_at: StepNumber,
    /// The latest step that may have changed something.
    effect_at: StepNumber,
    /// The latest step that surely did.
    change_at: StepNumber,
    wait_at: Option<StepNumber>,
    /// The latest step that did more than look or wait.
    acted_at: StepNumber,
    /// The latest step with an edit that failed and had not been tried before.
    failed_edit_at: Option<StepNumber>,
    /// No shell took the latest call's input.
    was_unanswered: bool,
    last_result: Fingerprint,
}

/// A recent call, and how often it has given its usual result.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct RecentCall {
    call: Fingerprint,
    #[serde(alias = "usual")]
    baseline: Baseline,
    trend: Trend,
    /// When it was last made.
    step: StepNumber,
    #[serde(alias = "run")]
    repeats: Streak,
    /// Stored chain states have another type under this field's own name.
    #[serde(default, rename = "count_across_reads")]
    repeats_across_reads: u32,
    /// One odd result was let pass in this streak.
    #[serde(alias = "forgave")]
    had_odd_result: bool,
    /// It was seen to block for long, so it is a wait.
    #[serde(default)]
    blocks: bool,
}

impl TurnMemory {
    /// Judges the calls of step `number`, which stand beside `text`. A call is forgotten after `window` steps.
    pub fn judge_step<'a>(
        &mut self,
        number: StepNumber,
        text: Option<&Prose>,
        calls: &'a [(Cow<'a, Action>, Outcome)],
        window: u32,
    ) -> Vec<JudgedCall<'a>> {
        self.recent.retain(|recent| number.saturating_sub(recent.step) < window);
        let text = match text {
            Some(text) if text.is_long() && calls.iter().all(is_handover) => self.learn_handover_text(text),
            _ => Novelty::Known,
        };
        let is_alone = calls.len() == 1;
        let judged: Vec<_> =
            calls.iter().map(|(action, outcome)| self.judge(number, action, outcome, text, is_alone)).collect();
        self.learn_from_step(number, &judged);
        judged
    }

    /// Takes the calls of step `number` for waits from now on, since they blocked for long.
    pub fn step_blocked(&mut self, number: StepNumber) {
        self.recent.iter_mut().filter(|recent| recent.step == number).for_each(|recent| recent.blocks = true);
    }

    /// Takes in `words` that may name things to go through.
    pub fn learn_list(&mut self, words: &Words) {
        words.iter().for_each(|word| _ = self.listed.insert(Key::Word(word)));
    }

    /// Roughly the bytes that this holds.
    pub fn weight(&self) -> usize {
        self.seen.weight()
            + self.refused_words.weight()
            + self.listed.weight()
            + self.attempts.weight()
            + size_of_val(&self.recent[..])
    }

    fn judge<'a>(
        &mut self,
        number: StepNumber,
        action: &'a Action,
        outcome: &Outcome,
        text: Novelty,
        is_alone: bool,
    ) -> JudgedCall<'a> {
        // Sleeping a little longer each time is still the same poll.
        let call = if action.waits && !action.writes() { action.shape } else { action.call };
        let blocks = self.recent.iter().any(|recent| recent.blocks && recent.call == call);
        let waits = blocks || ((action.waits || self.follows_wait(number, action)) && !outcome.ended);
        let is_unanswered = matches!(outcome.screen, Screen::Echo | Screen::Unanswered);
        let was_unanswered = std::mem::replace(&mut self.was_unanswered, is_unanswered);
        let has_result = outcome.status != Status::Unknown;
        let is_silent = outcome.status == Status::Plain && outcome.content.sketch.size == 0;
        let finds_nothing = action.kind == Kind::Read && (outcome.status == Status::Empty || is_silent);
        let is_refused = outcome.status == Status::Failed || finds_nothing;
        let mut facts = Facts {
            action,
            outcome,
            repeat: None,
            novelty: Novelties::default(),
            new_words: 0,
            new_words_in_heading: 0,
            polls: waits || outcome.status == Status::Running,
            has_trend: false,
            has_moved: false,
            follows_failed_edit: self.failed_edit_at.is_some_and(|at| number.saturating_sub(at) <= STEPS_TO_MEND_EDIT),
            is_unanswered_again: is_unanswered && was_unanswered,
            is_next_on_list: is_refused && self.learn_refused_call(action),
        };
        self.learn_list(&outcome.listed_words);
        let is_plain_read = is_alone && facts.reads() && !action.advances && !facts.polls;
        let repeated = match self.stubbed_repeat(number, call, outcome).filter(|_| is_plain_read) {
            Some(index) => {
                facts.repeat = Some(self.count_repeat(index, number, action));
                self.recent[index].baseline = Baseline::new(outcome);
                Some(index)
            }
            None if has_result => self.learn(number, call, &mut facts),
            None if is_plain_read && is_stub(outcome) => {
                let known = self.recent.iter().position(|recent| recent.call == call);
                self.remember_result(known, call, number, outcome);
                None
            }
            None => None,
        };
        facts.novelty.text = text;
        let result = repeated.map_or(outcome.content.sketch.masked, |index| self.recent[index].baseline.fingerprint());
        let retraces = has_result && self.seen.insert(Key::AnswerSince(call, result, self.effect_at)) == Novelty::Known;
        facts.has_moved = std::mem::replace(&mut self.last_result, result) != result && has_result && !retraces;
        let rule = first_that_holds(&facts);
        let tries_something_else = facts.may_try_something_else() && !self.attempts.has_variation_of(action);
        if facts.is_new_call() && (is_refused || !rule.progress.is_made()) {
            self.attempts.push(action);
        }
        let rewrites_file =
            action.written_file.is_some_and(|file| self.seen.insert(Key::WrittenFile(file)) == Novelty::Known);

        JudgedCall {
            action,
            rule,
            tries_something_else,
            rewrites_file,
            result,
            status: outcome.status,
            new_words: if text == Novelty::New { MESSAGE_WORDS } else { facts.new_words },
            gist: outcome.content.gist,
            is_on_page: outcome.is_page,
            polls: facts.polls,
            repeats: repeated.map_or(Streak::starting(number), |index| self.recent[index].repeats),
            repeats_across_reads: repeated.map_or(0, |index| self.recent[index].repeats_across_reads),
            retraces,
            limits: ToolLimits::default(),
        }
    }

    /// The recent call that was also made in the step before, where the client has removed one of the two results.
    fn stubbed_repeat(&self, number: StepNumber, call: Fingerprint, outcome: &Outcome) -> Option<usize> {
        let index = self.recent.iter().position(|recent| recent.call == call && recent.step + 1 == number)?;
        (self.recent[index].baseline.is_stub || is_stub(outcome)).then_some(index)
    }

    /// Takes in a call that failed or found nothing. Tells whether it differs from earlier ones only in a listed name.
    fn learn_refused_call(&mut self, action: &Action) -> bool {
        let words = action.own_words.iter().map(Key::Word);
        let name: Vec<_> = words.filter(|&word| self.refused_words.insert(word) == Novelty::New).collect();
        (1..=NAME_WORDS).contains(&name.len()) && name.iter().all(|&word| self.listed.contains(word))
    }

    fn learn_query(&mut self, query: &Words) -> Novelty {
        let new = query.iter().filter(|&word| self.seen.insert(Key::QueryWord(word)) == Novelty::New).count();
        if new > 0 && 2 * new >= query.count() { Novelty::New } else { Novelty::Known }
    }

    /// Takes in a call's result and completes its `facts`. Gives the index of the recent call that it repeats, if any.
    fn learn(&mut self, number: StepNumber, call: Fingerprint, facts: &mut Facts<'_>) -> Option<usize> {
        let content = &facts.outcome.content;
        for (index, line) in content.lines.iter().enumerate() {
            if self.seen.insert(Key::Line(line.hash)) == Novelty::New {
                facts.new_words += line.size;
                facts.new_words_in_heading += if index == 0 { line.size } else { 0 };
            }
        }
        let known = self.recent.iter().position(|recent| recent.call == call);
        let mut repeated = None;
        if let Some(index) = known {
            let recent = &mut self.recent[index];
            recent.trend.follow(&content.sketch, &recent.baseline, number.saturating_sub(recent.step));
            facts.has_trend = recent.trend.holds();
            repeated = recent.baseline.is_same_result(facts, recent.trend, &self.last_edit_result).then_some(index);
        }
        if let Some(index) = repeated {
            facts.repeat = Some(self.count_repeat(index, number, facts.action));
        } else {
            facts.novelty = self.learn_novelties(facts);
            self.remember_result(known, call, number, facts.outcome);
        }
        if facts.edits() {
            self.last_edit_result = content.words.clone().unwrap_or_default();
            if facts.failed() && facts.is_new_call() {
                self.failed_edit_at = Some(number);
            }
        }
        repeated
    }

    fn learn_novelties(&mut self, facts: &Facts<'_>) -> Novelties {
        let (action, result) = (facts.action, facts.outcome.content.sketch.masked);
        // An edit that failed before is still new when it goes through.
        let call = if facts.edits() && facts.failed() { Key::FailedEdit(action.call) } else { Key::Call(action.call) };
        Novelties {
            call: self.seen.insert(call),
            shape: self.seen.insert(Key::Shape(action.shape)),
            subject: self.seen.insert(Key::Subject(action.shape, action.other_details)),
            answer: self.seen.insert(Key::Answer(action.call, result)),
            result: self.seen.insert(Key::Result(result)),
            target: action.target.map(|target| self.seen.insert(Key::Target(target))),
            failure: self.learn_failure_words(facts),
            text: Novelty::Known,
            query: self.learn_query(&action.query),
            unlabelled: action.labels.map(|labels| self.seen.insert(Key::Unlabelled(labels.commands))),
        }
    }

    fn learn_failure_words(&mut self, facts: &Facts<'_>) -> Novelty {
        let is_failed_or_empty = matches!(facts.outcome.status, Status::Failed | Status::Empty);
        let mut has_new_words = facts.new_words > 0;
        if is_failed_or_empty && let Some(words) = &facts.outcome.content.words {
            let mut is_new = |word| self.seen.insert(Key::FailureWord(word, self.change_at)) == Novelty::New;
            let new_words = words.iter().filter(|&word| is_new(word) && !facts.action.own_words.contains(word));
            has_new_words &= new_words.count() > 0;
        }
        if has_new_words { Novelty::New } else { Novelty::Known }
    }

    fn learn_handover_text(&mut self, text: &Prose) -> Novelty {
        let novelty = self.seen.insert(Key::Text(text.fingerprint()));
        let previous = std::mem::replace(&mut self.handover_text, *text);
        if text.resembles(&previous, SAME_TEXT_SIMILARITY) { Novelty::Known } else { novelty }
    }

    /// Notes what step `number` did, once all of its calls are judged.
    fn learn_from_step(&mut self, number: StepNumber, calls: &[JudgedCall<'_>]) {
        for call in calls {
            let progress = call.rule.progress;
            if progress.is_made() {
                self.progress_at = number;
            }
            if call.tries_something_else {
                self.moved_on_at = number;
            }
            if progress == Progress::Change || (progress.is_made() && call.action.kind != Kind::Read) {
                self.effect_at = number;
            }
            if progress == Progress::Change {
                self.change_at = number;
            }
            if call.action.waits && (call.polls || call.action.effect != Effect::Idles) {
                self.wait_at = Some(number);
            } else if !only_looks(call.action) {
                self.acted_at = number;
            }
        }
        // A repeat beside progress, as with an edit and a test in one reply, begins a new streak.
        if calls.len() > 1 && self.progress_at.max(self.moved_on_at) == number {
            for recent in self.recent.iter_mut().filter(|recent| recent.step == number) {
                (recent.repeats, recent.repeats_across_reads) = (Streak::starting(number), 0);
            }
        }
    }

    fn follows_wait(&self, number: StepNumber, action: &Action) -> bool {
        let Some(wait_at) = self.wait_at else { return false };
        let only_looked_since = self.acted_at <= wait_at && only_looks(action);
        let reach = if only_looked_since { LOOKS_AFTER_WAIT } else { POLLS_AFTER_WAIT };
        !action.writes() && number.saturating_sub(wait_at) <= reach
    }

    /// Counts one more equal result of a recent call.
    fn count_repeat(&mut self, index: usize, number: StepNumber, action: &Action) -> Repeat {
        let recent = &mut self.recent[index];
        let last = std::mem::replace(&mut recent.step, number);
        // A copy within one reply is not another round.
        if last == number {
            return Repeat::Plain;
        }
        let mends_edit = action.kind == Kind::Read && self.failed_edit_at.is_some_and(|at| at > last);
        recent.repeats_across_reads =
            if mends_edit || self.effect_at > last { 0 } else { recent.repeats_across_reads + 1 };
        if mends_edit || self.change_at > last {
            recent.repeats = Streak::starting(number);
            recent.had_odd_result = false;
            return if mends_edit { Repeat::AfterFailedEdit } else { Repeat::Plain };
        }
        // A cycle's first lap is all new, so progress before the first repeat does not count against the streak.
        if self.progress_at.max(self.moved_on_at) > last {
            recent.repeats = Streak::starting(last);
        }
        recent.repeats.extend(number);
        Repeat::Plain
    }

    /// Makes `outcome` the call's baseline, unless it is the first odd result in a streak.
    fn remember_result(&mut self, known: Option<usize>, call: Fingerprint, number: StepNumber, outcome: &Outcome) {
        let fresh = RecentCall {
            call,
            baseline: Baseline::new(outcome),
            trend: Trend::starting(&outcome.content.sketch),
            step: number,
            repeats: Streak::starting(number),
            repeats_across_reads: 0,
            had_odd_result: false,
            blocks: false,
        };
        if let Some(recent) = known.map(|index| &mut self.recent[index]) {
            let is_in_streak = recent.repeats.count > 1 && self.progress_at <= recent.step;
            if is_in_streak && !recent.had_odd_result {
                (recent.step, recent.had_odd_result) = (number, true);
            } else {
                *recent = RecentCall { trend: recent.trend, blocks: recent.blocks, ..fresh };
            }
        } else if self.recent.len() < REMEMBERED_CALLS {
            self.recent.push(fresh);
        } else if let Some(oldest) = self.recent.iter_mut().min_by_key(|recent| recent.step)
            && oldest.step < number
        {
            *oldest = fresh;
        }
    }
}

/// Whether a call has no arguments and is only acknowledged, so that the work is in the text beside it.
fn is_handover((action, outcome): &(Cow<'_, Action>, Outcome)) -> bool {
    let went_through = !matches!(outcome.status, Status::Failed | Status::Unknown);
    action.effect == Effect::HandsOver && went_through && outcome.content.sketch.size <= ACKNOWLEDGEMENT_WORDS
}

/// Whether the client has put a remark in place of the result.
fn is_stub(outcome: &Outcome) -> bool {
    outcome.status == Status::Unknown && outcome.content.sketch.size > 0
}

fn only_looks(action: &Action) -> bool {
    action.kind == Kind::Read || (action.kind == Kind::Shell && action.advances && !action.writes())
}
