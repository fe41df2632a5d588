//! The table of progress rules. The first that holds decides.
//!
//! Each rule has an example in `detect/tests/rules.rs`, which also writes the table in the docs.

use super::Progress;
use super::facts::{Facts, Novelty, Repeat};
use crate::conversation::{Effect, Kind, Status};

/// One way in which a call does or does not make progress.
#[derive(Debug)]
pub struct Rule {
    /// The reason that users see.
    pub name: &'static str,
    /// What it means, for an operator.
    pub sentence: &'static str,
    pub progress: Progress,
    holds: fn(&Facts<'_>) -> bool,
}

/// The reason for a step without a call, which leaves the table nothing to judge.
pub const NO_CALL: Rule = Rule {
    name: "no_call",
    sentence: "The model finished its turn without a call.",
    progress: Progress::Unknown,
    holds: |_| false,
};

/// The first rule. It is also the reason for a call that a recording ends with.
pub const NO_RESULT: Rule = Rule {
    name: "no_result",
    sentence: "The result is missing, or the client has removed it.",
    progress: Progress::Unknown,
    holds: |call| call.outcome.status == Status::Unknown && call.repeat.is_none(),
};

/// No proof, since the way back from a dead end may be long. The screen's warning counts these steps all the same.
pub const WALKING_BACK: Rule = Rule {
    name: "walking_back",
    sentence: "A click or move led to another known place, as on the way out of a dead end.",
    progress: Progress::Unknown,
    holds: |call| call.is_walking_back(),
};

/// The last rule, which always holds.
const NEW_ACTION: Rule = Rule {
    name: "new_action",
    sentence: "A new call that does more than look is taken to have changed something.",
    progress: Progress::Change,
    holds: |_| true,
};

pub const RULES: &[Rule] = &[
    NO_RESULT,
    Rule {
        name: "new_text",
        sentence: "The call only hands over, and the long text beside it is new.",
        progress: Progress::NewOutput,
        holds: |call| call.novelty.text == Novelty::New,
    },
    Rule {
        name: "set_to_advance",
        sentence: "The call has `advances = true`, and neither failed, waits nor found nothing.",
        progress: Progress::Change,
        holds: |call| {
            let is_refused = call.outcome.status == Status::Empty || (call.failed() && !call.outcome.in_doubt);
            call.action.always_advances && !call.polls && !is_refused
        },
    },
    Rule {
        name: "read_to_mend_edit",
        sentence: "Reading known text again is how a failed edit is mended.",
        progress: Progress::Unknown,
        holds: |call| {
            if let Some(repeat) = call.repeat {
                return repeat == Repeat::AfterFailedEdit;
            }
            let shows_something_new = !call.found_nothing() && (call.has_new_lines() || call.has_advanced());
            call.reads() && call.follows_failed_edit && !call.failed() && !shows_something_new
        },
    },
    Rule {
        name: "same_result",
        sentence: "The call gave the same result as before, noise aside.",
        progress: Progress::SameResult,
        holds: |call| call.repeat.is_some(),
    },
    Rule {
        name: "dead_terminal",
        sentence: "The terminal shows what was typed, or asks for a password, and once again no shell has answered.",
        progress: Progress::NothingNew,
        holds: |call| call.is_unanswered_again,
    },
    Rule {
        name: "only_label_changed",
        sentence: "An earlier command was run under a new label or comment, and shows nothing else that is new.",
        progress: Progress::NothingNew,
        holds: |call| call.is_relabelled(),
    },
    Rule {
        name: "only_prints",
        sentence: "The command only prints its own text.",
        progress: Progress::NothingNew,
        holds: |call| call.action.effect == Effect::OnlyPrints,
    },
    Rule {
        name: "edit_refused",
        sentence: "An edit failed in a known way, or with a long message that quotes it.",
        progress: Progress::NothingNew,
        holds: |call| {
            call.edits() && call.failed() && (call.novelty.failure == Novelty::Known || call.is_long_result())
        },
    },
    Rule {
        name: "new_edit_error",
        sentence: "An edit failed with a new message.",
        progress: Progress::NewOutput,
        holds: |call| call.edits() && call.failed(),
    },
    Rule {
        name: "edit_moved",
        sentence: "An earlier edit was made at another line, and the file that it shows is known.",
        progress: Progress::NothingNew,
        holds: |call| call.edits() && !call.is_new_shape() && call.is_long_result() && call.is_mostly_known(),
    },
    Rule {
        name: "new_edit",
        sentence: "The call writes something that was not written before.",
        progress: Progress::Change,
        holds: |call| call.action.writes() && call.is_new_call(),
    },
    Rule {
        name: "listed_target_failed",
        sentence: "The next name from the task or from a list got a known failure, which may be the answer.",
        progress: Progress::Unknown,
        holds: |call| {
            call.failed() && call.is_next_on_list && call.is_new_shape() && call.novelty.failure == Novelty::Known
        },
    },
    Rule {
        name: "same_failure",
        sentence: "The call failed, in words that all come from earlier failures or from the call itself.",
        progress: Progress::NothingNew,
        holds: |call| call.failed() && call.novelty.failure == Novelty::Known && !call.is_new_data(),
    },
    Rule {
        name: "empty_in_new_place",
        sentence: "A new path, id, name or unrelated search turned out empty, which may be the answer.",
        progress: Progress::Unknown,
        holds: |call| call.found_nothing() && (call.is_new_target() || call.is_new_subject() || call.is_new_query()),
    },
    Rule {
        name: "empty_again",
        sentence: "A reworded search or a further page found nothing, as before.",
        progress: Progress::NothingNew,
        holds: |call| call.found_nothing(),
    },
    Rule {
        name: "new_output",
        sentence: "The result has lines that this turn has not shown.",
        progress: Progress::NewOutput,
        holds: |call| call.has_new_lines(),
    },
    Rule {
        name: "status_changed",
        sentence: "A poll, page or click gave a result that it has not given before.",
        progress: Progress::NewOutput,
        holds: |call| call.has_advanced(),
    },
    WALKING_BACK,
    Rule {
        name: "reported_success",
        sentence: "A new call that does more than look reports success.",
        progress: Progress::Change,
        holds: |call| {
            let acts = !call.reads() && !call.action.waits;
            acts && call.is_new_call() && call.outcome.status == Status::Succeeded
        },
    },
    Rule {
        name: "only_times_differ",
        sentence: "A new call gave only a time or a page of a log, where times are the content.",
        progress: Progress::Unknown,
        holds: |call| call.is_new_call() && call.times_are_content(),
    },
    Rule {
        name: "only_numbers_moved",
        sentence: "The call is an earlier one, but for any offset, limit or delay, and shows nothing new.",
        progress: Progress::NothingNew,
        holds: |call| !call.is_new_shape(),
    },
    Rule {
        name: "known_answer_for_new_subject",
        sentence: "A question about a new id, name or host got a known answer, which may be its own.",
        progress: Progress::Unknown,
        holds: |call| call.is_long_result() && call.is_new_subject() && call.may_be_own_answer(),
    },
    Rule {
        name: "known_output",
        sentence: "A new call gave a long result whose lines were all shown before.",
        progress: Progress::NothingNew,
        holds: |call| call.is_long_result() && !call.is_new_target(),
    },
    Rule {
        name: "inconclusive_look",
        sentence: "A new read or wait gave a short or known answer.",
        progress: Progress::Unknown,
        holds: |call| call.reads() || call.action.kind == Kind::Wait,
    },
    NEW_ACTION,
];

#[cfg(test)]
thread_local! {
    /// The rule that this thread passes over, to show what the rule earns.
    pub static SWITCHED_OFF: std::cell::Cell<&'static str> = const { std::cell::Cell::new("") };
}

/// The rule that decides.
pub fn first_that_holds(call: &Facts<'_>) -> &'static Rule {
    let rules = RULES.iter();
    #[cfg(test)]
    let rules = rules.filter(|rule| rule.name != SWITCHED_OFF.get());
    rules.into_iter().find(|rule| (rule.holds)(call)).unwrap_or(&NEW_ACTION)
}
