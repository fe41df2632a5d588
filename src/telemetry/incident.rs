//! The record of one loop: who, which detector, the steps, and what was done. It holds no message text,
//! but for an excerpt that the operator has asked for.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::spend::Shares;
use super::{Signature, Spend, Timestamp, as_text};
use crate::conversation::{ConversationId, Fingerprint, Position, Scope, StepNumber};
use crate::detect::{Cause, Rung};
use crate::policy::Mode;
use crate::wire::Api;

/// The most bytes kept of a name that a client chose: a session, a model or a tool.
const MAX_NAME: usize = 128;
/// The most bytes kept of a reason, which may quote tool names, and of an excerpt.
const MAX_REASON: usize = 512;
/// The most steps kept of a long loop: so many from its start, and the latest ones.
const MAX_STEPS: usize = 64;
const FIRST_STEPS: usize = 14;
/// How many steps before a loop count as its start.
const LEAD_IN: StepNumber = 3;
const MAX_EVENTS: usize = 32;
const MAX_EXCERPTS: usize = 8;
const MAX_EARLIER_MARKS: usize = 16;
/// The owner of traffic that names none, as in the metrics, so that an alert's label can be used as a filter.
pub const NO_OWNER: &str = "none";

/// One step of an incident's timeline. Equal fingerprints show the repetition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimelineStep {
    /// The step's number.
    pub step: StepNumber,
    /// The step's calls and results.
    #[serde(with = "as_text")]
    pub fingerprint: Fingerprint,
    /// The first tool that it called.
    pub tool: Option<String>,
    /// Whether it was progress, if there is evidence.
    pub progress: Option<bool>,
    /// The name of the rule that said so.
    pub reason: Option<String>,
    /// The screen's estimate that the run is stuck, from 0 to 1. Older incidents have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    /// The rung reached at this step.
    pub action: Option<Rung>,
}

/// Where an incident stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IncidentStatus {
    /// The loop may still be going on.
    Open,
    /// The model left the loop or finished its turn, without progress.
    Ended,
    /// The agent made progress without being halted.
    Recovered,
    /// The ladder or an operator halted the conversation.
    Halted,
    /// An operator or a human's turn let it go on.
    Released,
}

/// Whether a halt was right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MarkedAs {
    Right,
    Wrong,
}

/// An operator's latest word on a halt. Marks compare by time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    #[serde(flatten)]
    pub signature: Signature,
    /// `None` takes an earlier mark back.
    pub halt: Option<MarkedAs>,
}

/// The moment at which a loop, a budget or an order brought an incident to a rung.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IncidentEvent {
    pub step: StepNumber,
    #[serde(rename = "detector", serialize_with = "Cause::serialize_name")]
    pub cause: Cause,
    pub action: Rung,
    pub reason: String,
    pub at: Timestamp,
    /// For a halt after a release, how many halts came before it.
    #[serde(default)]
    pub round: u32,
}

impl IncidentEvent {
    /// Equal for two reports of one event. A loop may pass from one detector to the next.
    pub fn identity(&self) -> (Rung, u32, bool, bool) {
        (self.action, self.round, self.cause.is_loop(), self.cause.is_budget())
    }
}

/// One loop of one conversation, as the admin API and webhooks show it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    #[serde(with = "as_text")]
    pub id: Fingerprint,
    #[serde(with = "as_text")]
    pub conversation: ConversationId,
    pub session: Option<String>,
    /// The wider session that this one is part of, such as the label in the base URL.
    pub parent_session: Option<String>,
    /// The session whose budget or whose conversations taken together are the cause, and which a release lets go on.
    pub session_at_fault: Option<String>,
    /// When its owner's budget resets, if that has halted it.
    pub resets_at: Option<Timestamp>,
    /// The keyed hash of the caller's credential.
    #[serde(with = "as_text")]
    pub credential: Scope,
    pub owner: Option<String>,
    pub user_agent: Option<String>,
    pub request_id: Option<String>,
    pub trace_id: Option<String>,
    pub api: Api,
    pub model: String,
    pub policy: String,
    pub mode: Mode,
    #[serde(rename = "detector", serialize_with = "Cause::serialize_name")]
    pub cause: Cause,
    pub tool: Option<String>,
    pub reason: String,
    /// The start of the repeated call, with `incidents.excerpts`.
    pub excerpt: Option<String>,
    /// Each different `excerpt` that it has had, such as the calls of a cycle.
    #[serde(default)]
    pub excerpts: BTreeSet<String>,
    /// The highest rung so far.
    pub action: Rung,
    pub status: IncidentStatus,
    pub first_step: StepNumber,
    pub last_step: StepNumber,
    /// The position of the last step, where a release is pinned.
    #[serde(with = "as_text")]
    pub history: Position,
    pub started_at: Timestamp,
    pub updated_at: Timestamp,
    /// From the first finding to the latest.
    #[serde(default)]
    pub duration_seconds: f64,
    /// The sum of `shares`: the repeats before the first finding, and the replies since.
    #[serde(flatten)]
    pub spend: Spend,
    /// Stored, and never shown.
    #[serde(default, skip_serializing_if = "Shares::is_empty")]
    pub shares: Shares,
    pub mark: Option<Mark>,
    #[serde(default)]
    pub earlier_marks: BTreeSet<Mark>,
    /// From the mildest rung, and by time within one.
    pub events: Vec<IncidentEvent>,
    pub steps: Vec<TimelineStep>,
}

impl Incident {
    /// The id of the loop that began at step `since`. Every replica derives the same one. A loop may pass from one
    /// detector to the next, but a budget that counts from the same step is another matter.
    pub fn id_of(conversation: ConversationId, cause: &Cause, since: StepNumber) -> Fingerprint {
        let id = conversation.0.and(since.to_le_bytes());
        if cause.is_budget() { id.and(cause.name()) } else { id }
    }

    /// The incident with all that a client has chosen cut to a bounded size.
    #[must_use]
    pub fn clipped(mut self) -> Self {
        let names = [
            &mut self.session,
            &mut self.parent_session,
            &mut self.session_at_fault,
            &mut self.owner,
            &mut self.user_agent,
            &mut self.request_id,
            &mut self.trace_id,
            &mut self.tool,
        ];
        let names = names
            .into_iter()
            .chain(self.steps.iter_mut().map(|step| &mut step.tool))
            .flatten()
            .chain([&mut self.model]);
        let reasons =
            self.events.iter_mut().map(|event| &mut event.reason).chain([&mut self.reason]).chain(&mut self.excerpt);
        for (text, bytes) in names.map(|name| (name, MAX_NAME)).chain(reasons.map(|reason| (reason, MAX_REASON))) {
            *text = clip(text, bytes).to_owned();
        }
        self.excerpts.extend(self.excerpt.clone());
        self
    }

    /// Whether `rung` was reported before.
    pub fn has_reached(&self, rung: Rung) -> bool {
        self.events.iter().any(|event| event.action == rung)
    }

    /// Whether reaching `rung` changed the traffic. An operator's halt does in observe mode too.
    pub fn is_enforced(&self, rung: Rung) -> bool {
        self.mode == Mode::Enforce || self.is_ordered(rung)
    }

    /// Whether it was an operator who brought it to `rung`.
    pub fn is_ordered(&self, rung: Rung) -> bool {
        self.latest_event(rung).is_some_and(|event| event.cause == Cause::Operator)
    }

    pub fn latest_event(&self, rung: Rung) -> Option<&IncidentEvent> {
        self.events.iter().rfind(|event| event.action == rung)
    }

    /// Whether it stands halted, and not only in observe mode's account.
    pub fn is_halted(&self) -> bool {
        self.status == IncidentStatus::Halted && self.is_enforced(Rung::Halt)
    }

    /// Whether a budget is behind it, or has halted its loop.
    pub fn is_held_by_budget(&self) -> bool {
        let halt = self.latest_event(Rung::Halt).filter(|_| self.status == IncidentStatus::Halted);
        self.cause.is_budget() || halt.is_some_and(|halt| halt.cause.is_budget())
    }

    /// The names of its own detector, and of whatever else has brought it to a rung.
    pub fn detectors(&self) -> impl Iterator<Item = &str> {
        let others = self.events.iter().map(|event| &event.cause).filter(|cause| !cause.is_loop());
        others.chain([&self.cause]).map(Cause::name)
    }

    /// Whether it is about a loop, and not only about a budget or an order.
    pub fn is_loop(&self) -> bool {
        self.cause.is_loop()
    }

    /// The names of its sessions, from the widest.
    pub fn sessions(&self) -> impl Iterator<Item = &str> {
        [&self.parent_session, &self.session].into_iter().flatten().map(String::as_str)
    }

    pub fn owner_label(&self) -> &str {
        self.owner.as_deref().unwrap_or(NO_OWNER)
    }

    pub fn marked_as(&self) -> Option<MarkedAs> {
        self.mark.as_ref()?.halt
    }

    /// The incident without what only replicas need.
    #[must_use]
    pub fn shown(&self) -> Self {
        Self { shares: Shares::default(), ..self.clone() }
    }

    /// Adds a reply that `process` has counted.
    pub fn charge(&mut self, process: Fingerprint, spend: Spend) {
        self.shares.add(process, spend);
        self.spend = self.shares.total();
    }

    /// Roughly the bytes that it occupies in memory.
    pub fn weight(&self) -> usize {
        /// The fields with their names and events, and one step or share with its text.
        const FIXED: usize = 2048;
        const ENTRY: usize = 128;
        let tools: usize = self.steps.iter().filter_map(|step| step.tool.as_ref()).map(String::len).sum();
        let texts = self.excerpts.len() + self.earlier_marks.len() + self.events.len().saturating_sub(3);
        FIXED + ENTRY * (self.steps.len() + self.shares.len()) + tools + MAX_REASON * texts
    }

    /// Takes in another version of this incident. The result does not depend on the order in which versions arrive:
    /// the later version describes the present, and each event keeps its earliest report.
    pub fn merge(&mut self, mut other: Self) {
        let rank = |incident: &Self| (incident.updated_at, incident.last_step, incident.status);
        if rank(&other) > rank(self) {
            std::mem::swap(self, &mut other);
        }
        self.started_at = self.started_at.min(other.started_at);
        self.action = self.action.max(other.action);
        self.duration_seconds = self.duration_seconds.max(other.duration_seconds);
        self.excerpt = self.excerpt.take().or(other.excerpt);
        self.excerpts.append(&mut other.excerpts);
        self.excerpts = std::mem::take(&mut self.excerpts).into_iter().take(MAX_EXCERPTS).collect();
        self.earlier_marks.append(&mut other.earlier_marks);
        self.add_mark(other.mark);
        self.add_earlier_steps(other.steps);
        self.shares.merge(other.shares);
        self.spend = self.shares.total();
        self.events.append(&mut other.events);
        self.events.sort_by_key(|event| (event.identity(), event.at, event.step));
        self.events.dedup_by_key(|event| event.identity());
        self.events.sort_by_key(|event| (event.action, event.round, event.at));
        keep_ends(&mut self.events, MAX_EVENTS / 2, MAX_EVENTS);
    }

    /// The latest mark holds, and the others stay on record.
    pub fn add_mark(&mut self, mark: Option<Mark>) {
        self.earlier_marks.extend(self.mark.take().into_iter().chain(mark));
        self.mark = self.earlier_marks.pop_last();
        while self.earlier_marks.len() > MAX_EARLIER_MARKS {
            self.earlier_marks.pop_first();
        }
    }

    /// Takes from an `earlier` timeline the start of the loop, which its own may no longer reach back to.
    pub fn add_earlier_steps(&mut self, mut earlier: Vec<TimelineStep>) {
        let own_first = self.steps.first().map_or(StepNumber::MAX, |first| first.step);
        earlier.retain(|step| (self.first_step.saturating_sub(LEAD_IN)..own_first).contains(&step.step));
        self.steps.splice(..0, earlier);
        keep_ends(&mut self.steps, FIRST_STEPS, MAX_STEPS);
    }
}

/// Cuts `items` down to `most`, by leaving out those that follow the `first` ones.
fn keep_ends<T>(items: &mut Vec<T>, first: usize, most: usize) {
    if let Some(surplus) = items.len().checked_sub(most) {
        items.drain(first..first + surplus);
    }
}

/// As much of a client's name for something as is kept.
pub fn clip_name(name: &str) -> &str {
    clip(name, MAX_NAME)
}

fn clip(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

#[cfg(test)]
mod samples {
    use super::*;

    impl Incident {
        /// A loop that began at step 1 of `conversation`, as one request shows it at `rung`.
        pub fn sample(conversation: u64, rung: Rung, step: StepNumber, at: Timestamp) -> Self {
            let (conversation, reason) =
                (ConversationId(Fingerprint(conversation)), format!("`bash` gave the same result {step} times."));
            let fields = serde_json::json!({
                "id": Self::id_of(conversation, &Cause::Recurrence, 1).to_string(), "conversation": conversation.to_string(),
                "session": "nightly", "credential": "0", "api": "chat", "model": "model", "policy": "default",
                "mode": "enforce", "detector": "repeat", "tool": "bash", "reason": reason, "action": rung,
                "status": if rung == Rung::Halt { "halted" } else { "open" }, "first_step": 1, "last_step": step,
                "history": format!("{step:x}"), "started_at": at, "updated_at": at, "steps": [],
                "events": [{"step": step, "detector": "repeat", "action": rung, "reason": reason, "at": at}],
            });
            serde_json::from_value(fields).unwrap()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_merge_alike_in_either_order() {
        let warned = Incident::sample(1, Rung::Warn, 3, Timestamp(10));
        let halted = Incident::sample(1, Rung::Halt, 8, Timestamp(20));
        let (mut one, mut other) = (warned.clone(), halted.clone());
        one.merge(halted);
        other.merge(warned);

        assert_eq!(one, other);
        assert_eq!((one.status, one.last_step, one.started_at), (IncidentStatus::Halted, 8, Timestamp(10)));
        assert_eq!(one.events.iter().map(|event| event.step).collect::<Vec<_>>(), [3, 8]);
    }

    #[test]
    fn long_names_and_timelines_are_cut() {
        let long = Some("€".repeat(1000));
        let step = |step| TimelineStep {
            score: None,
            step,
            fingerprint: Fingerprint(0),
            tool: long.clone(),
            progress: None,
            reason: None,
            action: None,
        };
        let steps = (1..=3).map(step).collect();
        let incident =
            Incident { session: long.clone(), steps, ..Incident::sample(1, Rung::Warn, 3, Timestamp(0)) }.clipped();

        assert_eq!(incident.session, Some("€".repeat(42)));

        assert_eq!(incident.steps[0].tool, incident.session);
    }
}
