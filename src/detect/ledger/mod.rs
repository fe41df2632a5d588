//! Remembers a turn's calls and results, and says what each new call gained.

mod gain;
mod likeness;

use serde::{Deserialize, Serialize};

use self::likeness::{Trend, Usual};
use super::seen::Seen;
use super::step::{Act, Gain, Run, ToolLimits};
use crate::conversation::{Action, Fingerprint, Kind, Outcome, Prose, Status, StepNumber, WordSet};

/// The most calls whose last result is kept.
const MOST_CALLS: usize = 96;
/// So many steps after a wait are polls, and so many if they all only look.
const AFTER_WAIT: u32 = 2;
const LOOKS_AFTER_WAIT: u32 = 6;

/// What a turn has shown so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// Lines of results, calls, and shapes of calls.
    seen: Seen,
    recent: Vec<Record>,
    /// The words of the failures since the last change.
    failure_words: WordSet,
    /// The words of the latest edit's result.
    receipt: WordSet,
    /// The latest long text beside calls that were only acknowledged.
    prose: Prose,
    /// The latest steps that brought news, that may have changed something, that surely did, and that waited.
    news_at: StepNumber,
    effect_at: StepNumber,
    change_at: StepNumber,
    wait_at: Option<StepNumber>,
    /// The latest step that did more than look or wait.
    acted_at: StepNumber,
    /// The latest step with an edit that failed and had not been tried before.
    failed_edit_at: Option<StepNumber>,
}

/// A recent call and its usual result.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Record {
    call: Fingerprint,
    usual: Usual,
    trend: Trend,
    step: StepNumber,
    run: Run,
    loose_run: Run,
    /// One odd result was let pass in this run.
    forgave: bool,
}

impl Ledger {
    /// Drops the calls last made `window` or more steps before step `number`.
    pub fn expire(&mut self, number: StepNumber, window: u32) {
        self.recent.retain(|record| number.saturating_sub(record.step) < window);
    }

    /// Appraises one call of step `number`.
    pub fn appraise<'a>(&mut self, number: StepNumber, action: &'a Action, outcome: &Outcome) -> Act<'a> {
        let waits = (action.waits || self.follows_wait(number, action)) && !outcome.ended;
        let mut act = Act {
            action,
            gain: Gain::Unclear,
            result: outcome.content.sketch.masked,
            size: (outcome.status != Status::Unknown).then_some(outcome.content.sketch.size),
            news: 0,
            retraced: false,
            failed: outcome.status == Status::Failed,
            polls: waits || outcome.status == Status::Running,
            run: Run::starting(number),
            loose_run: Run::starting(number),
            limits: ToolLimits::default(),
        };
        if outcome.status == Status::Unknown {
            return act;
        }
        let mut news = outcome.content.lines.iter().map(|line| if self.seen.insert(line.hash) { line.size } else { 0 });
        let heading = news.next().unwrap_or(0);
        act.news = heading + news.sum::<u32>();
        // Sleeping a little longer each time is still the same poll.
        let call = if action.waits && !action.writes { action.shape } else { action.call };
        let known = self.recent.iter().position(|record| record.call == call);
        let same = known.filter(|&index| {
            let record = &mut self.recent[index];
            record.trend.follow(&outcome.content.sketch, &record.usual, number.saturating_sub(record.step));
            record.usual.matches(&act, outcome, record.trend, &self.receipt)
        });
        if let Some(index) = same {
            self.repeat(index, number, &mut act);
        } else {
            let moves = known.is_some_and(|index| self.recent[index].trend.holds());
            act.gain = self.gain(number, &act, outcome, heading, moves);
            self.record(known, call, number, outcome);
        }
        if action.kind == Kind::Edit {
            self.receipt = outcome.content.words.clone().unwrap_or_default();
        }
        act.retraced = !self.seen.insert(call.then(act.result).and(self.effect_at.to_le_bytes()).0);
        act
    }

    /// Notes what step `number` did, once all of its calls are appraised.
    pub fn close(&mut self, number: StepNumber, acts: &[Act]) {
        for act in acts {
            if act.gain.is_progress() {
                self.news_at = number;
            }
            if act.gain == Gain::Change || (act.gain == Gain::News && act.action.kind != Kind::Read) {
                self.effect_at = number;
            }
            if act.gain == Gain::Change {
                self.change_at = number;
                self.failure_words = WordSet::default();
            }
            if act.action.waits {
                self.wait_at = Some(number);
            } else if !only_looks(act.action) {
                self.acted_at = number;
            }
        }
        // A repeat beside progress, as with an edit and a test in one reply, begins a new run.
        if acts.len() > 1 && self.news_at == number {
            for record in self.recent.iter_mut().filter(|record| record.step == number) {
                (record.run, record.loose_run) = (Run::starting(number), Run::starting(number));
            }
        }
    }

    pub fn weight(&self) -> usize {
        self.seen.weight() + size_of_val(&self.recent[..])
    }

    fn follows_wait(&self, number: StepNumber, action: &Action) -> bool {
        let reach = |at| if self.acted_at <= at && only_looks(action) { LOOKS_AFTER_WAIT } else { AFTER_WAIT };
        !action.writes && self.wait_at.is_some_and(|at| number.saturating_sub(at) <= reach(at))
    }

    fn repeat(&mut self, index: usize, number: StepNumber, act: &mut Act) {
        let record = &mut self.recent[index];
        let last = std::mem::replace(&mut record.step, number);
        act.result = record.usual.fingerprint();
        if last == number {
            // A copy within one reply is not another round.
            return;
        }
        let recovers = act.action.kind == Kind::Read && self.failed_edit_at.is_some_and(|at| at > last);
        if recovers || self.change_at > last {
            (record.run, record.loose_run, record.forgave) = (act.run, act.run, false);
            act.gain = if recovers { Gain::Unclear } else { Gain::Stale };
            return;
        }
        // A cycle's first lap is all news, so news before the first repeat does not count against the run.
        if self.news_at > last {
            record.run = Run::starting(last);
        }
        if self.effect_at > last {
            record.loose_run = Run::starting(last);
        }
        record.run.extend(number);
        record.loose_run.extend(number);
        (act.gain, act.run, act.loose_run) = (Gain::Repeat, record.run, record.loose_run);
    }

    fn record(&mut self, known: Option<usize>, call: Fingerprint, number: StepNumber, outcome: &Outcome) {
        let run = Run::starting(number);
        let trend = known.map_or_else(|| Trend::starting(&outcome.content.sketch), |index| self.recent[index].trend);
        let fresh =
            Record { call, usual: Usual::new(outcome), trend, step: number, run, loose_run: run, forgave: false };
        if let Some(record) = known.map(|index| &mut self.recent[index]) {
            let forgives = record.run.count > 1 && !record.forgave && self.news_at <= record.step;
            *record = if forgives { Record { step: number, forgave: true, ..record.clone() } } else { fresh };
        } else if self.recent.len() < MOST_CALLS {
            self.recent.push(fresh);
        } else if let Some(oldest) = self.recent.iter_mut().min_by_key(|record| record.step)
            && oldest.step < number
        {
            *oldest = fresh;
        }
    }
}

fn only_looks(action: &Action) -> bool {
    action.kind == Kind::Read || (action.kind == Kind::Shell && action.advances && !action.writes)
}
