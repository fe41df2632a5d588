//! Decides whether a repeated call's result is the earlier one under noise, or shows that something has moved.
//!
//! These count as the same result:
//!
//! - One that differs in a few figures, or in one word of a longer message, unless the call polls or pages.
//! - A new receipt or a grown file, when the same message or edit is sent again.
//! - A stub such as "unchanged since last read".
//!
//! Figures are no noise in a result that is nearly all figures or reports success, or where a quantity keeps moving one way.

use serde::{Deserialize, Serialize};

use super::facts::Facts;
use super::tuning::{
    DRIFTING_FIGURES, FAILURE_WITH_NOISY_WORD, MESSAGE_WORDS, MOVES_IN_TREND, RECEIPT_WORDS, RESULT_WITH_NOISY_WORD,
};
use crate::conversation::{Fingerprint, Outcome, Sketch, Status, Words};

/// The usual result of a call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Baseline {
    result: Sketch,
    failed: bool,
    /// The client has put a stub in its place, so it may have been any result.
    #[serde(default)]
    pub is_stub: bool,
}

impl Baseline {
    pub fn new(outcome: &Outcome) -> Self {
        let is_stub = matches!(outcome.status, Status::Unknown | Status::Unchanged);
        Self { result: outcome.content.sketch.clone(), failed: outcome.status == Status::Failed, is_stub }
    }

    pub fn fingerprint(&self) -> Fingerprint {
        self.result.masked
    }

    /// Whether `call` gave this result again, noise aside. `last_edit_result` has the words of the latest edit's.
    pub fn is_same_result(&self, call: &Facts<'_>, trend: Trend, last_edit_result: &Words) -> bool {
        let (outcome, now) = (call.outcome, &call.outcome.content.sketch);
        if now.masked == self.result.masked || outcome.status == Status::Unchanged {
            return true;
        }
        let stopped_failing = self.failed && !call.failed();
        let counts_work =
            outcome.status == Status::Succeeded && !call.action.writes() && now.total != self.result.total;
        let any_change_counts = counts_work || call.polls || (call.action.advances && !call.failed());
        if now.gauges != self.result.gauges || stopped_failing || any_change_counts {
            return false;
        }
        let may_measure = (!call.failed() || outcome.in_doubt) && outcome.status != Status::Empty;
        // Receipts and growing files count upwards, so an edit shows progress only by what it has left.
        let counts_own_writes = trend.rises && call.action.writes();
        if may_measure && trend.holds() && !counts_own_writes {
            return false;
        }
        // The same edit again shows a changed file, and the same message sent again gets a new receipt.
        if call.edits() && call.new_words <= MESSAGE_WORDS {
            return !self.names_something_else(call, last_edit_result);
        }
        self.only_drifts(call)
    }

    /// Whether an edit's short result has more new words than a receipt has, as that of an undo does.
    fn names_something_else(&self, call: &Facts<'_>, last_edit_result: &Words) -> bool {
        let content = &call.outcome.content;
        let is_message = !call.is_long_result() && !call.failed();
        let new_words = content.words.as_ref().map_or(0, |words| words.count_outside(last_edit_result));
        let differs =
            content.sketch.distance(&self.result) > RECEIPT_WORDS && content.sketch.wording != self.result.wording;
        is_message && new_words > RECEIPT_WORDS && differs
    }

    /// Noise that no mask knows shows as a few changed figures, or one changed word, in the same sentence.
    fn only_drifts(&self, call: &Facts<'_>) -> bool {
        let now = &call.outcome.content.sketch;
        let distance = now.distance(&self.result);
        let is_table = 4 * call.outcome.content.figures > 3 * now.size;
        let few_differ = distance <= DRIFTING_FIGURES && 2 * distance < now.size as usize;
        let figures_drift = now.wording == self.result.wording && few_differ;
        let least_size = if call.failed() { FAILURE_WITH_NOISY_WORD } else { RESULT_WITH_NOISY_WORD };
        let word_drifts = distance == 1 && now.size >= least_size;
        now.size == self.result.size && !is_table && (figures_drift || word_drifts)
    }
}

/// How the figures in one call's results have been moving. Noise goes up and down, counts the steps, or is a lone
/// figure that rises.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Trend {
    total: i64,
    rises: bool,
    /// The moves in that direction, in a row.
    moves: u8,
    has_turned: bool,
    /// The latest result shows no move, or none that says anything.
    is_idle: bool,
}

impl Trend {
    pub fn starting(result: &Sketch) -> Self {
        Self { total: result.total, ..Self::default() }
    }

    /// Takes in a result that came `steps` after the last.
    pub fn follow(&mut self, result: &Sketch, baseline: &Baseline, steps: u32) {
        let change = result.total.wrapping_sub(std::mem::replace(&mut self.total, result.total));
        let changed = i64::try_from(result.distance(&baseline.result).max(1)).unwrap_or(1);
        let counts_steps =
            change % Sketch::ONE == 0 && (1..=changed * i64::from(steps)).contains(&(change / Sketch::ONE));
        self.is_idle = change == 0 || (change > 0 && !result.measures);
        if counts_steps {
            self.moves = 0;
        } else if change != 0 {
            let turns = self.moves > 0 && self.rises != (change > 0);
            self.moves = if turns { 1 } else { self.moves.saturating_add(1) };
            (self.rises, self.has_turned) = (change > 0, self.has_turned || turns);
        }
    }

    /// Whether the latest result has carried a trend on.
    pub fn holds(self) -> bool {
        !self.is_idle && self.moves >= if self.has_turned { 2 * MOVES_IN_TREND } else { MOVES_IN_TREND }
    }
}
