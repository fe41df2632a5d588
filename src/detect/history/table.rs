//! The detectors, a row each: its name, its sentence, the counter that says which steps count, and its thresholds.
//!
//! A row without a counter is counted across requests, by the engine.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Detector as _;
use super::thresholds::{Count, Counts, Thresholds, not_zero, within};
use crate::detect::screen::Weights;
use crate::detect::step::Step;
use crate::detect::{Finding, Rung};

detectors! {
    /// One call that keeps giving the same result.
    repeat: RepeatSettings {
        enabled: true,
        counter: super::repeat::Repeat,
        settings: {
            /// Warn at this many equal calls and results with no progress between.
            warn: u32 = 3,
            /// Halt when the count for `warn` reaches this.
            halt: u32 = 8,
            /// A call is forgotten this many steps after it was last made.
            window: u32 = 50,
        },
        checks: |it| [Thresholds::new(it.warn, it.halt).check(), within("window", it.window, 2, 1000)],
    }

    /// A wait whose result never changes, such as a job that is "still running".
    poll: PollSettings {
        enabled: true,
        counter: super::poll::Poll,
        settings: {
            /// Warn at this many polls with an unchanged result.
            warn: u32 = 20,
            /// Halt at this many unchanged polls, or at half as many if they come under a second apart.
            halt: u32 = 60,
            /// Halt polling that was warned about once it has lasted this long.
            #[serde(with = "humantime_serde")]
            #[schemars(with = "String")]
            patience: Duration = Duration::from_mins(30),
            /// A call that takes this long to give its usual result is a poll from then on.
            #[serde(with = "humantime_serde")]
            #[schemars(with = "String")]
            blocking: Duration = Duration::from_secs(10),
        },
        checks: |it| [
            not_zero("patience", it.patience),
            not_zero("blocking", it.blocking),
            Thresholds::new(it.warn, it.halt).check(),
        ],
    }

    /// A sequence of steps that comes round again, such as an edit and its undoing.
    cycle: CycleSettings {
        enabled: true,
        counter: super::cycle::Cycle,
        settings: {
            /// The fewest steps in a cycle.
            min_period: u32 = 2,
            /// The most steps in a cycle.
            max_period: u32 = 24,
            /// Warn once a cycle has been gone through this often, and at least 4 steps were repeats.
            laps: u32 = 2,
            /// Halt this many steps after the warning.
            halt_after: u32 = 5,
        },
        checks: |it| [
            within("min_period", it.min_period, 2, 64),
            within("max_period", it.max_period, it.min_period, 64),
            within("laps", it.laps, 2, 100),
            within("halt_after", it.halt_after, 0, 1000),
        ],
    }

    /// Different calls that bring nothing new, such as guess after guess with the same error.
    no_progress: NoProgressSettings {
        enabled: true,
        counter: super::no_progress::NoProgress,
        settings: {
            /// Warn at this many steps that brought nothing new.
            warn: u32 = 7,
            /// Halt at this many steps that vary one attempt and bring nothing new.
            halt: u32 = 11,
            /// Warn at this many steps that failed in a way already seen.
            wall_warn: u32 = 5,
            /// Halt at this many known failures of one attempt and its variations.
            wall_halt: u32 = 10,
            /// Warn at this many repeats of earlier steps, with no change between.
            retrace_warn: u32 = 3,
            /// Halt at this many repeats of earlier steps, with no call about something else between.
            retrace_halt: u32 = 5,
        },
        checks: |it| it.thresholds().map(Thresholds::check),
    }

    /// The same text or reasoning in reply after reply, as when two agents keep thanking each other.
    text: TextSettings {
        enabled: true,
        counter: super::text::Text,
        settings: {
            /// Warn at this many equal or similar replies within the window.
            warn: u32 = 3,
            /// Halt at this many finished turns that repeat each other.
            halt: u32 = 8,
            /// The number of latest replies that are compared.
            window: u32 = 10,
            /// Beside calls, text with fewer characters than this is not compared.
            min_length: u32 = 20,
            /// The share of SimHash bits that similar texts have in common. With 1 they must be equal.
            similarity: f64 = 0.9,
            /// Warn even when the calls beside the text make progress.
            despite_progress: bool = false,
        },
        checks: |it| [
            Thresholds::new(it.warn, it.halt).check(),
            within("window", it.window, it.warn, 100),
            within("similarity", it.similarity, 0.75, 1.0),
        ],
    }

    /// One unchanged file, read again and again.
    reread: RereadSettings {
        enabled: true,
        counter: super::reread::Reread,
        settings: {
            /// Warn at this many reads of one unchanged file.
            warn: u32 = 5,
            /// Halt at this many reads of one unchanged file, with no progress between.
            halt: u32 = 10,
        },
        checks: |it| [Thresholds::new(it.warn, it.halt).check()],
    }

    /// New edit after new edit, while the tests keep failing in the same way.
    treadmill: TreadmillSettings {
        enabled: true,
        counter: super::treadmill::Treadmill,
        settings: {
            /// Warn at this many rounds of edits after which the checks fail alike.
            warn: u32 = 14,
            /// Halt at this many failing rounds that edit only files which were edited before.
            halt: u32 = 32,
        },
        checks: |it| [Thresholds::new(it.warn, it.halt).check()],
    }

    /// A stretch with little that is new, by the screen's score.
    stall: StallSettings {
        enabled: true,
        counter: super::stall::Stall,
        settings: {
            /// The screen's score, from 0 to 1, at which steps begin to count.
            score: f64 = 0.4,
            /// Warn at this many high-scoring steps that made no progress or only reworded a call.
            warn: u32 = 3,
            /// Halt when the count for `warn` reaches this.
            halt: u32 = 0,
            /// Weights for the screen, in place of the built-in ones.
            weights: Option<Weights> = None,
        },
        checks: |it| [
            Thresholds::new(it.warn, it.halt).check(),
            within("score", it.score, 0.01, 1.0),
            it.weights().check(),
        ],
    }

    /// Repeated calls and patterns of calls, whatever their results. Off by default.
    call_pattern: CallPatternSettings {
        enabled: false,
        counter: super::call_pattern::CallPattern,
        settings: {
            /// The number of latest steps that are searched.
            window: u32 = 20,
            /// Warn when the window holds the same calls more often than this.
            max_same: u32 = 3,
            /// The fewest steps in a pattern.
            min_period: u32 = 2,
            /// Warn when a pattern has run this often in a row.
            laps: u32 = 2,
            /// Halt this many steps after the warning.
            halt_after: u32 = 3,
        },
        checks: |it| [
            within("window", it.window, 4, 128),
            within("max_same", it.max_same, 1, it.window.saturating_sub(1)),
            within("min_period", it.min_period, 2, it.window / 2),
            within("laps", it.laps, 2, it.window / it.min_period.max(1)),
            within("halt_after", it.halt_after, 0, 1000),
        ],
    }

    /// A cap on the calls in one turn. Off until a cap is set.
    call_cap: CallCapSettings {
        enabled: true,
        counter: super::call_cap::CallCap,
        settings: {
            /// Halt at this many calls in one turn, and warn at four fifths of it.
            per_turn: Option<u32> = None,
        },
        checks: |it| [if it.per_turn == Some(0) { Err("per_turn: must be 1 or more".to_owned()) } else { Ok(()) }],
    }

    /// The same steps again after each compaction or restart, or in each new sub-agent.
    recurrence: RecurrenceSettings {
        enabled: true,
        settings: {
            /// Warn when this many histories in a row have had the same steps.
            warn: u32 = 3,
            /// Halt when the count for `warn` reaches this.
            halt: u32 = 5,
            /// Warn when this many runs in a row have had the same task, steps and last words.
            warn_rounds: u32 = 4,
            /// Halt when the count for `warn_rounds` reaches this. Keep it above the repeats of your evals.
            halt_rounds: u32 = 15,
        },
        checks: |it| [it.of_rounds().check(), Thresholds::new(it.warn, it.halt).check()],
    }

    /// Follows an agent that rebuilds one message at each step, and has these thresholds there in place of `repeat`'s.
    scratchpad: ScratchpadSettings {
        enabled: true,
        settings: {
            /// Warn at this many equal calls and results with no progress between.
            warn: u32 = 3,
            /// Halt when the count for `warn` reaches this.
            halt: u32 = 8,
        },
        checks: |it| [Thresholds::new(it.warn, it.halt).check()],
    }
}
