//! What is known about one call and its result. The facts are computed once, and the rules only read them.

use super::tuning::{KNOWN_TEXT_RATIO, LOG_TIMESTAMPS, MESSAGE_WORDS, SHORT_CALL_WORDS, TIME_LABEL_WORDS};
use crate::conversation::{Action, Effect, Kind, Outcome, Screen, Status};

/// Whether the turn has shown something before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Novelty {
    #[default]
    Known,
    New,
}

/// Which parts of a call and its result are new to the turn.
#[derive(Clone, Copy, Debug, Default)]
pub struct Novelties {
    pub call: Novelty,
    /// The call without its offsets, limits and delays.
    pub shape: Novelty,
    /// The same, with any numbers that it searches for.
    pub subject: Novelty,
    /// The path, where the call has one.
    pub target: Option<Novelty>,
    pub result: Novelty,
    /// This result, for this call.
    pub answer: Novelty,
    /// The words of a failed or empty result, other than those of its own call.
    pub failure: Novelty,
    /// The long text beside a call that only passes the word on.
    pub text: Novelty,
    /// What the call searches for. It is new if at least half of its words are.
    pub query: Novelty,
    /// The script without its labels and comments, where it has any.
    pub unlabelled: Option<Novelty>,
}

/// How a call came to give the same result as a recent one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeat {
    Plain,
    /// It is a read, and an edit has failed since the last time.
    AfterFailedEdit,
}

/// The facts about one call.
#[expect(clippy::struct_excessive_bools, reason = "the facts are independent of each other")]
pub struct Facts<'a> {
    pub action: &'a Action,
    pub outcome: &'a Outcome,
    /// Set where a recent call gave the same result, noise aside.
    pub repeat: Option<Repeat>,
    pub novelty: Novelties,
    /// The words in the result's new lines.
    pub new_words: u32,
    /// Those of them that are in its first line.
    pub new_words_in_heading: u32,
    /// The call waits, follows a wait, or was told that the work is still running.
    pub polls: bool,
    /// The figures in this call's results keep moving one way.
    pub has_trend: bool,
    /// The result is another than the last, and this call has not given it since anything was changed.
    pub has_moved: bool,
    /// A new edit failed in the last few steps.
    pub follows_failed_edit: bool,
    /// No shell took this call's input, nor that of the call before.
    pub is_unanswered_again: bool,
    /// The call failed or found nothing, and differs from earlier such calls only in a name from the task or a short read.
    pub is_next_on_list: bool,
}

impl Facts<'_> {
    pub fn is_new_call(&self) -> bool {
        self.novelty.call == Novelty::New
    }

    /// Whether the call differs from all earlier ones in more than an offset, a limit or a delay.
    pub fn is_new_shape(&self) -> bool {
        self.novelty.shape == Novelty::New
    }

    pub fn is_new_target(&self) -> bool {
        self.novelty.target == Some(Novelty::New)
    }

    /// Whether the call asks about another id, name or host. A reworded search does not.
    pub fn is_new_subject(&self) -> bool {
        let names_no_place = !self.action.searches && self.action.target.is_none();
        self.is_new_shape() && names_no_place && !self.outcome.content.has_media
    }

    /// Whether the call searches for something unrelated to earlier searches, as one of a sweep does.
    pub fn is_new_query(&self) -> bool {
        self.is_new_shape() && self.novelty.query == Novelty::New
    }

    /// Whether the call is an earlier one under a new label or comment, and shows no more than that label.
    pub fn is_relabelled(&self) -> bool {
        let shows_only_label = self.action.labels.is_some_and(|labels| self.new_words <= labels.printed_words);
        self.is_new_call() && self.novelty.unlabelled == Some(Novelty::Known) && shows_only_label
    }

    /// Whether the call may be about something that no earlier one was. A note, a call that no shell ran or that only
    /// prints, and a click that leaves the screen as it was are about nothing.
    pub fn may_try_something_else(&self) -> bool {
        let only_talks = self.action.is_note || self.action.effect == Effect::OnlyPrints || self.is_relabelled();
        let misses = self.action.advances && !self.reads() && self.outcome.content.has_media && self.is_known_result();
        // An editor echoes too, so an echo shows a dead terminal only for a command that is known to be a shell's.
        let is_unknown = self.action.kind == Kind::Shell && !self.action.writes() && !self.action.advances;
        let may_be_text = self.outcome.screen == Screen::Echo && is_unknown;
        let is_idle = only_talks || misses || (self.is_unanswered_again && !may_be_text);
        self.is_new_call() && !is_idle && (self.novelty.subject == Novelty::New || self.is_new_target())
    }

    pub fn is_known_result(&self) -> bool {
        self.novelty.result == Novelty::Known
    }

    pub fn reads(&self) -> bool {
        self.action.kind == Kind::Read
    }

    pub fn edits(&self) -> bool {
        self.action.kind == Kind::Edit
    }

    pub fn failed(&self) -> bool {
        self.outcome.status == Status::Failed
    }

    /// Whether the result is content, and not a status message.
    pub fn is_long_result(&self) -> bool {
        self.size() > MESSAGE_WORDS
    }

    pub fn is_short_call(&self) -> bool {
        self.action.own_words.count() <= SHORT_CALL_WORDS
    }

    /// Whether the result is known text, but for a few lines.
    pub fn is_mostly_known(&self) -> bool {
        self.new_words <= self.size() / KNOWN_TEXT_RATIO
    }

    /// Whether the result has new lines, beyond the edges of an overlapping read and the heading of a search.
    pub fn has_new_lines(&self) -> bool {
        let only_edges = self.reads() && self.is_mostly_known();
        // A search's first line repeats the query, above hits that may all be old.
        let has_heading = self.action.searches && self.is_long_result() && 2 * self.new_words_in_heading < self.size();
        let only_heading = has_heading && self.new_words == self.new_words_in_heading;
        self.new_words > 0 && !(self.is_new_call() && (only_edges || only_heading))
    }

    /// Whether a call that is meant to give a new result each time has done so, if only in its order or punctuation.
    pub fn has_advanced(&self) -> bool {
        let should_advance = self.action.advances || self.polls;
        should_advance && !self.is_new_call() && self.novelty.answer == Novelty::New
    }

    /// Whether a known move has led to a known place for the first time since anything was new.
    pub fn is_walking_back(&self) -> bool {
        let may_move = !self.failed() && !self.action.writes() && (self.action.advances || !self.reads());
        may_move && self.has_moved && !self.is_new_call()
    }

    /// Whether a read, or a call with a moved offset, found nothing and said so in known words.
    pub fn found_nothing(&self) -> bool {
        let looked = self.reads() || !self.is_new_shape();
        looked && self.outcome.status == Status::Empty && self.novelty.failure == Novelty::Known
    }

    /// Whether a result that only mentions failure is new data, as "900 requests, 12 errors" is.
    pub fn is_new_data(&self) -> bool {
        let has_own_figures = self.outcome.content.quantities.count_outside(&self.action.own_words) > 0;
        let may_differ = self.is_new_shape() || self.has_trend;
        self.outcome.in_doubt && self.new_words > 0 && has_own_figures && may_differ
    }

    /// Times are masked as noise, but they are the answer where little else is, and they tell the lines of a log apart.
    pub fn times_are_content(&self) -> bool {
        let content = &self.outcome.content;
        let times = content.masked_figures as usize;
        let is_log = self.reads() && times >= LOG_TIMESTAMPS.max(content.lines.len() / 2);
        let is_only_a_time = times > 0 && self.size() <= TIME_LABEL_WORDS;
        !self.action.waits && (is_only_a_time || is_log)
    }

    /// Whether a long result of known lines may still be the answer about a new subject.
    pub fn may_be_own_answer(&self) -> bool {
        match self.action.kind {
            // A click that leaves the page as it was has missed. One after which a list has lost a line has not.
            Kind::Other => !(self.is_known_result() && self.action.advances),
            Kind::Read => self.is_known_result(),
            Kind::Edit | Kind::Shell | Kind::Wait => self.is_known_result() && self.is_short_call(),
        }
    }

    fn size(&self) -> u32 {
        self.outcome.content.sketch.size
    }
}
