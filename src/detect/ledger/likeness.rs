//! Decides whether a repeated call's result is the earlier one under noise, or shows that something has moved.

use serde::{Deserialize, Serialize};

use crate::conversation::{Fingerprint, Kind, Outcome, Sketch, Status, WordSet};
use crate::detect::step::{Act, MESSAGE};

/// The most figures that may change in a result that is still the same one.
const DRIFT: usize = 4;
/// The most new words in a receipt: its id, which may come in pieces.
const RECEIPT: u32 = 2;
/// So many moves in one direction make a trend; twice as many, once the figures have turned round.
const TREND: u8 = 2;

/// The usual result of a call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Usual {
    result: Sketch,
    failed: bool,
}

impl Usual {
    pub fn new(outcome: &Outcome) -> Self {
        Self { result: outcome.content.sketch.clone(), failed: outcome.status == Status::Failed }
    }

    pub fn fingerprint(&self) -> Fingerprint {
        self.result.masked
    }

    /// Whether `outcome` is this result again, noise aside. `receipt` has the words of the latest edit's result.
    pub fn matches(&self, act: &Act, outcome: &Outcome, trend: Trend, receipt: &WordSet) -> bool {
        let (action, usual, now) = (act.action, &self.result, &outcome.content.sketch);
        if now.masked == usual.masked || outcome.status == Status::Unchanged {
            return true;
        }
        if now.gauges != usual.gauges || (self.failed && !act.failed) || act.polls || (action.advances && !act.failed) {
            return false;
        }
        let distance = now.distance(usual);
        let may_measure = (!act.failed || outcome.in_doubt) && outcome.status != Status::Empty;
        // Receipts and growing files count upwards, so an edit shows progress only by what it has left.
        if may_measure && trend.holds() && !(trend.rises && action.writes) {
            return false;
        }
        // The same edit again shows a changed file, and the same message sent again gets a new receipt.
        if action.kind == Kind::Edit && act.news <= MESSAGE {
            let is_message = now.size <= MESSAGE && !act.failed;
            let has_new_words = outcome.content.words.as_ref().is_some_and(|it| it.count_outside(receipt) > RECEIPT);
            return !(is_message && has_new_words && distance > RECEIPT as usize && now.wording != usual.wording);
        }
        // Noise that no mask knows shows as a few changed figures, or one changed word, in the same sentence.
        let is_table = 4 * outcome.content.figures > 3 * now.size;
        let figures_drift = now.wording == usual.wording && distance <= DRIFT && 2 * distance < now.size as usize;
        let word_drifts = distance == 1 && now.size >= if act.failed { 6 } else { 24 };
        now.size == usual.size && !is_table && (figures_drift || word_drifts)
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
    pub fn follow(&mut self, result: &Sketch, usual: &Usual, steps: u32) {
        let change = result.total.wrapping_sub(std::mem::replace(&mut self.total, result.total));
        let changed = i64::try_from(result.distance(&usual.result).max(1)).unwrap_or(1);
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
        !self.is_idle && self.moves >= if self.has_turned { 2 * TREND } else { TREND }
    }
}
