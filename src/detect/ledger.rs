//! Remembers a turn's calls and results, and says what each new call gained.

use serde::{Deserialize, Serialize};

use super::seen::Seen;
use super::step::{Act, Gain, Run, ToolLimits};
use crate::conversation::{Action, Fingerprint, Kind, Outcome, Sketch, Status, StepNumber, WordSet};

/// The most calls whose last result is kept.
const MOST_CALLS: usize = 96;
/// The most tokens in a status message; a longer result is content.
const MESSAGE: u32 = 48;

/// The most figures that may change in a result that is still the same one.
const DRIFT: usize = 4;
/// The most distinct words in a call that only names a target.
const SHORT_CALL: u32 = 16;
/// A read is stale if no more than one token in this many is new.
const OVERLAP: u32 = 16;

/// What a turn has shown so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// Lines of results, calls, and shapes of calls.
    seen: Seen,
    recent: Vec<Record>,
    /// The words of the failures since the last change.
    failure_words: WordSet,
    /// The latest steps that brought news, that may have changed something, that surely did, and that waited.
    news_at: StepNumber,
    effect_at: StepNumber,
    change_at: StepNumber,
    wait_at: Option<StepNumber>,
    /// The latest step with an edit that failed and had not been tried before.
    failed_edit_at: Option<StepNumber>,
}

/// A recent call and its usual result.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Record {
    call: Fingerprint,
    result: Sketch,
    failed: bool,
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
        let follows_wait = self.wait_at.is_some_and(|at| number.saturating_sub(at) <= 2) && !action.writes;
        let mut act = Act {
            action,
            gain: Gain::Unclear,
            result: outcome.content.sketch.masked,
            news: 0,
            retraced: false,
            failed: outcome.status == Status::Failed,
            polls: action.waits || outcome.status == Status::Running || follows_wait,
            run: Run::starting(number),
            loose_run: Run::starting(number),
            limits: ToolLimits::default(),
        };
        if outcome.status == Status::Unknown {
            return act;
        }
        act.news = outcome.content.lines.iter().filter(|line| self.seen.insert(line.hash)).map(|line| line.size).sum();
        // Sleeping a little longer each time is still the same poll.
        let call = if action.waits && !action.writes { action.shape } else { action.call };
        let known = self.recent.iter().position(|record| record.call == call);
        match known {
            Some(index) if is_same(&self.recent[index], &act, outcome) => self.repeat(index, number, &mut act),
            _ => {
                act.gain = self.gain(number, &act, outcome);
                self.record(known, call, number, outcome);
            }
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

    fn repeat(&mut self, index: usize, number: StepNumber, act: &mut Act) {
        let record = &mut self.recent[index];
        let last = std::mem::replace(&mut record.step, number);
        act.result = record.result.masked;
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

    /// What a call gained that is new, or has a new result.
    fn gain(&mut self, number: StepNumber, act: &Act, outcome: &Outcome) -> Gain {
        let (action, size) = (act.action, outcome.content.sketch.size);
        // An edit that failed before is still new when it goes through.
        let refused = act.failed && action.kind == Kind::Edit;
        let new_call = self.seen.insert(action.call.0 ^ u64::from(refused));
        let new_shape = self.seen.insert(!action.shape.0);
        let new_result = self.seen.insert(action.call.then(act.result).0);
        let usual_answer = !self.seen.insert(act.result.0);
        let new_target = action.target.map(|target| self.seen.insert(target.0));
        let reads = action.kind == Kind::Read;
        // Reading again is how a failed edit is mended.
        let mends = reads && self.failed_edit_at.is_some_and(|at| number.saturating_sub(at) <= 2);
        let stale = if mends { Gain::Unclear } else { Gain::Stale };
        // Another slice of what was read before has a few new lines at its edges.
        let edges = if reads && new_call { size / OVERLAP } else { 0 };
        match outcome.status {
            Status::Unchanged => stale,
            _ if refused => {
                self.failed_edit_at = if new_call { Some(number) } else { self.failed_edit_at };
                // A long refusal quotes the edit, which makes it look new.
                if self.says_nothing_new(act, outcome) || size > MESSAGE { Gain::Wall } else { Gain::News }
            }
            // The same edit at a creeping line number, with nothing to show for it.
            _ if action.kind == Kind::Edit && !new_shape && size > MESSAGE && act.news <= size / OVERLAP => Gain::Stale,
            _ if action.writes && new_call => Gain::Change,
            Status::Failed if self.says_nothing_new(act, outcome) => Gain::Wall,
            Status::Empty if (reads || !new_shape) && self.says_nothing_new(act, outcome) => {
                if new_target == Some(true) { Gain::Unclear } else { stale }
            }
            _ if act.news > edges || (!new_call && new_result && (action.advances || act.polls)) => Gain::News,
            Status::Succeeded if new_call && !reads && !action.waits => Gain::Change,
            _ if !new_shape => stale,
            // One constant message, however long, for each new target.
            _ if usual_answer && is_batch_item(action) => Gain::Change,
            _ if reads && new_target == Some(false) && !action.searches => stale,
            _ if size > MESSAGE && new_target != Some(true) => stale,
            _ if reads || action.kind == Kind::Wait => Gain::Unclear,
            _ => Gain::Change,
        }
    }

    /// Whether a failed or empty result has no words but those of earlier ones and of its own call.
    fn says_nothing_new(&mut self, act: &Act, outcome: &Outcome) -> bool {
        let Some(words) = &outcome.content.words else { return act.news == 0 };
        let mut known = self.failure_words.clone();
        known.extend(&act.action.words);
        self.failure_words.extend(words);
        act.news == 0 || words.count_outside(&known) == 0
    }

    fn record(&mut self, known: Option<usize>, call: Fingerprint, number: StepNumber, outcome: &Outcome) {
        let run = Run::starting(number);
        let result = outcome.content.sketch.clone();
        let fresh = Record {
            call,
            result,
            failed: outcome.status == Status::Failed,
            step: number,
            run,
            loose_run: run,
            forgave: false,
        };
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

/// Whether a call may be one of a batch: short, and neither a look nor a wait.
fn is_batch_item(action: &Action) -> bool {
    let is_short = action.words.count_outside(&WordSet::default()) <= SHORT_CALL;
    is_short && action.kind != Kind::Read && !action.advances && !action.waits
}

/// Whether a call's result is the one on `record` again, noise aside.
fn is_same(record: &Record, act: &Act, outcome: &Outcome) -> bool {
    let (action, usual, now) = (act.action, &record.result, &outcome.content.sketch);
    if now.masked == usual.masked || outcome.status == Status::Unchanged {
        return true;
    }
    if now.gauges != usual.gauges || (record.failed && !act.failed) || act.polls || (action.advances && !act.failed) {
        return false;
    }
    // The same edit again shows a changed file, and the same message sent again gets a new receipt.
    if action.kind == Kind::Edit && act.news <= MESSAGE {
        return true;
    }
    // Noise that no mask knows shows as a few changed figures, or one changed word, in the same sentence.
    let distance = now.distance(usual);
    let figures_drift = now.wording == usual.wording && distance <= DRIFT && 2 * distance < now.size as usize;
    let word_drifts = distance == 1 && now.size >= if act.failed { 6 } else { 24 };
    now.size == usual.size && (figures_drift || word_drifts)
}
