//! Loops across the conversations of one named session, which no single history shows.
//!
//! A conversation counts against another only where the two provably ran one after the other. Each kind of loop has its
//! own proof, and any doubt starts its count again. Findings bear the name of `recurrence`, whose settings apply.

mod rounds;
mod spawns;
mod summaries;
#[cfg(test)]
mod tests;

use std::time::Duration;

use self::rounds::Rounds;
use self::spawns::Spawns;
use self::summaries::Summaries;
use super::table::RecurrenceSettings;
use super::thresholds::Thresholds;
use crate::conversation::{ConversationId, Fingerprint, Moment, StepNumber};
use crate::detect::Finding;

/// Whether another agent started the one that asks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Main,
    SubAgent,
}

/// A request of the session.
#[derive(Clone, Copy, Debug, Default)]
pub struct Requested {
    /// It is settled only once there is a step.
    pub conversation: ConversationId,
    pub agent: Fingerprint,
    pub role: Role,
    /// The first text that a human or a parent wrote.
    pub task: Fingerprint,
    /// All text before the first reply.
    pub opening: Fingerprint,
    /// That text stands for an earlier history.
    pub is_continuation: bool,
    pub is_side_call: bool,
    pub steps: StepNumber,
    /// Equal for histories whose steps had equal calls and results.
    pub trace: Fingerprint,
    /// A human or an operator has had a part since the opening.
    pub has_stepped_in: bool,
    /// When it came.
    pub at: Moment,
}

/// The reply to such a request.
#[derive(Clone, Debug, Default)]
pub struct Replied {
    /// The conversation's id, which the first reply settles.
    pub conversation: ConversationId,
    /// The text of a reply without calls, which ends the conversation.
    pub last_words: Option<Fingerprint>,
    /// The texts among its calls' arguments, any of which may be a sub-agent's task.
    pub texts: Vec<Fingerprint>,
    pub at: Moment,
}

/// What the conversations of one session have shown.
#[derive(Debug, Default)]
pub struct Succession {
    /// Those of main agents, then those of sub-agents, which run within the others.
    rounds: [Rounds; 2],
    spawns: Spawns,
    summaries: Summaries,
}

impl Succession {
    /// The finding on a request. A pause of `idle_gap` between rounds shows a schedule.
    pub fn asked(&mut self, asked: &Requested, settings: &RecurrenceSettings, idle_gap: Duration) -> Option<Finding> {
        let usual = Thresholds::new(settings.warn, settings.halt);
        let finding = |count, thresholds, what: &str| {
            settings.finding(count, thresholds, asked.steps.max(1), || format!("{count} {what}"))
        };
        let summaries = self.summaries.count(asked);
        let of_summaries =
            finding(summaries, usual, "summaries in a row were themselves summarised, with no new step between them.");
        if asked.is_side_call {
            return of_summaries;
        }
        let lane = &mut self.rounds[usize::from(asked.role == Role::SubAgent)];
        let (rounds, spawns) = (lane.count(asked, idle_gap), self.spawns.count(asked));
        let of_rounds = finding(
            rounds,
            settings.of_rounds(),
            "runs in a row of the same task made the same calls and got the same results.",
        );
        lane.judged(asked, of_rounds.as_ref().map(|finding| finding.rung));
        let of_spawns = finding(
            spawns,
            usual,
            "agents in a row, each started by the one before, made the same calls and got the same results.",
        );
        [of_summaries, of_spawns, of_rounds].into_iter().flatten().max_by_key(|finding| finding.rung)
    }

    /// Takes in the reply that the client gets.
    pub fn answered(&mut self, asked: &Requested, answered: &Replied, idle_gap: Duration) {
        self.summaries.answered(asked, answered);
        if !asked.is_side_call {
            self.rounds[usize::from(asked.role == Role::SubAgent)].answered(asked, answered, idle_gap);
            self.spawns.answered(asked, answered);
        }
    }
}
