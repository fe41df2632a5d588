//! Weighs a call that is new, or has a new result, against what the turn has shown.

use super::Ledger;
use crate::conversation::{Action, Content, Kind, Outcome, Prose, Status, StepNumber, WordSet};
use crate::detect::step::{Act, Gain, MESSAGE};

/// The most tokens beside a time in a result that is only that time.
const LABEL: u32 = 3;
/// The fewest lines in a page of a log.
const LOG_LINES: usize = 8;
/// The most tokens in a result that only acknowledges its call.
const ACKNOWLEDGEMENT: u32 = 8;
/// The similarity from which a long text is not a new one.
const NEARLY_EQUAL: f64 = 0.9;
/// The most distinct words in a call that only names a target.
const SHORT_CALL: u32 = 16;
/// A read is stale if no more than one token in this many is new.
const OVERLAP: u32 = 16;

impl Ledger {
    /// What a call gained that is new, or has a new result. `heading` is the news in its first line,
    /// and with `moves` its quantities follow a trend.
    pub(super) fn gain(&mut self, number: StepNumber, act: &Act, outcome: &Outcome, heading: u32, moves: bool) -> Gain {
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
        // A search's first line repeats the query, above hits that may all be old.
        let has_heading = action.searches && new_call && size > MESSAGE && 2 * heading < size;
        let edges = if has_heading { edges.max(heading) } else { edges };
        let has_new_data =
            outcome.in_doubt && act.news > 0 && outcome.content.quantities.count_outside(&action.words) > 0;
        // Asking about another thing is no rewording of a search, whatever the answer.
        let new_subject = new_shape && !action.searches && action.target.is_none() && !outcome.content.has_media;
        match outcome.status {
            Status::Unchanged => stale,
            _ if action.only_prints => stale,
            _ if refused => {
                self.failed_edit_at = if new_call { Some(number) } else { self.failed_edit_at };
                // A long refusal quotes the edit, which makes it look new.
                if self.says_nothing_new(act, outcome) || size > MESSAGE { Gain::Wall } else { Gain::News }
            }
            // The same edit at a creeping line number, with nothing to show for it.
            _ if action.kind == Kind::Edit && !new_shape && size > MESSAGE && act.news <= size / OVERLAP => Gain::Stale,
            _ if action.writes && new_call => Gain::Change,
            Status::Failed if self.says_nothing_new(act, outcome) && !((new_shape || moves) && has_new_data) => {
                Gain::Wall
            }
            Status::Empty if (reads || !new_shape) && self.says_nothing_new(act, outcome) => {
                if new_target == Some(true) || new_subject { Gain::Unclear } else { stale }
            }
            _ if act.news > edges || (!new_call && new_result && (action.advances || act.polls)) => Gain::News,
            Status::Succeeded if new_call && !reads && !action.waits => Gain::Change,
            _ if new_call && times_are_content(action, &outcome.content) => Gain::Unclear,
            _ if !new_shape => stale,
            // One constant message, however long, for each new target.
            _ if usual_answer && is_batch_item(action) => Gain::Change,
            _ if reads && new_target == Some(false) && !action.searches => stale,
            _ if size > MESSAGE && new_subject && may_be_its_answer(action, usual_answer) => Gain::Unclear,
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

    /// Where the calls only pass the word on and are acknowledged, a long new text beside them is the work.
    pub fn credit_prose(&mut self, text: &Prose, acts: &mut [Act]) {
        let passes_on = |act: &Act| {
            act.action.kind == Kind::Other
                && act.action.is_bare
                && !act.failed
                && act.size.is_some_and(|size| size <= ACKNOWLEDGEMENT)
        };
        if text.is_long() && acts.iter().all(passes_on) {
            let is_new = self.seen.insert(text.fingerprint().0) && !text.resembles(&self.prose, NEARLY_EQUAL);
            self.prose = *text;
            for act in acts.iter_mut().filter(|_| is_new) {
                (act.gain, act.news) = (act.gain.max(Gain::News), act.news.max(MESSAGE));
            }
        }
    }
}

/// Whether a call may be one of a batch: short, and neither a look nor a wait.
fn is_batch_item(action: &Action) -> bool {
    is_short(action) && action.kind != Kind::Read && !action.advances && !action.waits
}

/// Whether a long result of old lines may still be the answer about a new subject.
fn may_be_its_answer(action: &Action, is_usual: bool) -> bool {
    match action.kind {
        // A click that leaves the page as it was has missed; a list that lost a line has not.
        Kind::Other => !(is_usual && action.advances),
        Kind::Read => is_usual,
        _ => is_usual && is_short(action),
    }
}

/// Times are masked as noise, but they are the answer where little else is, and they tell the lines of a log apart.
fn times_are_content(action: &Action, content: &Content) -> bool {
    let masked = content.masked_figures as usize;
    let is_log = action.kind == Kind::Read && masked >= LOG_LINES.max(content.lines.len() / 2);
    !action.waits && masked > 0 && (content.sketch.size <= LABEL || is_log)
}

fn is_short(action: &Action) -> bool {
    action.words.count_outside(&WordSet::default()) <= SHORT_CALL
}
