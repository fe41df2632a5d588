//! The thresholds behind the progress rules, each with what set it.
//!
//! Sizes are in words, where a number counts as a word. "Chosen" means picked by judgement and then checked on the
//! recorded runs, not fitted to them.

/// A result of up to this size is a status message, and a longer one is content. Chosen: three lines of a terminal.
pub const MESSAGE_WORDS: u32 = 48;
/// A result with up to this many new words has not moved the work much: an odd error, one line not shown before.
/// Chosen: half a status message.
pub const FEW_WORDS: u32 = 24;
/// A result of up to this size only acknowledges its call. Set by handovers such as "Transferred to the billing agent".
pub const ACKNOWLEDGEMENT_WORDS: u32 = 8;
/// A call with up to this many distinct words only names a target. Set by commands such as `./migrate --table users`.
pub const SHORT_CALL_WORDS: usize = 16;
/// A result with up to this many words beside a time is only that time. Set by a benchmark's "elapsed 3.5s".
pub const TIME_LABEL_WORDS: u32 = 3;
/// A page of a log has at least this many timestamps. Chosen: more than a header and footer can have.
pub const LOG_TIMESTAMPS: usize = 8;
/// A read is of known text if at most one word in this many is new. Set by slices of a file that overlap an earlier
/// one but for a few lines at their edges.
pub const KNOWN_TEXT_RATIO: u32 = 16;
/// The share of SimHash bits from which a long text is not a new one. It is the `text` detector's default.
pub const SAME_TEXT_SIMILARITY: f64 = 0.9;

/// The lines and calls that a turn remembers. Chosen: 16 KiB.
pub const REMEMBERED_LINES: usize = 8192;
/// The words of refused calls that a turn remembers. Chosen: 4 KiB.
pub const REMEMBERED_WORDS: usize = 2048;
/// The words of the task and of short reads that a turn remembers, to tell a sweep from guesses. Chosen: 2 KiB.
pub const LISTED_WORDS: usize = 1024;
/// The name of one thing on a list has up to this many words. Set by paths and host names.
pub const NAME_WORDS: usize = 3;

/// Reads are excused for this many steps after an edit has failed. Set by the usual mend: search, then read.
pub const STEPS_TO_MEND_EDIT: u32 = 2;
/// This many steps after a wait are polls. Set by the usual round: sleep, check the process, check its log.
pub const POLLS_AFTER_WAIT: u32 = 2;
/// The same, where those steps only look. Chosen: a round of checks on several things.
pub const LOOKS_AFTER_WAIT: u32 = 6;
/// The most calls whose last result is remembered. Chosen: the default window of 50 steps, at two calls each.
pub const REMEMBERED_CALLS: usize = 96;

/// This many figures may change in a result that is still the same one. Set by lines that hold a few counters which no
/// mask knows.
pub const DRIFTING_FIGURES: usize = 4;
/// One changed word is noise in a failure of at least this size, where it is usually a generated name.
pub const FAILURE_WITH_NOISY_WORD: u32 = 6;
/// The same for any other result. It is larger, since in a short answer one word may be the answer.
pub const RESULT_WITH_NOISY_WORD: u32 = 24;
/// A receipt has up to this many new words. Set by ids that come in two pieces.
pub const RECEIPT_WORDS: usize = 2;
/// This many moves in one direction make a trend, and twice as many once the figures have turned round. Two is the
/// least that shows a direction before the `repeat` detector's warning at three.
pub const MOVES_IN_TREND: u8 = 2;
/// A call may be a variation of one of this many earlier calls. Chosen: few, so that the pages of a site do not all pass
/// for variations of its root.
pub const VARIED_CALLS: usize = 3;
