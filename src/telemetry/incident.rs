//! The record of one loop: who, which detector, the steps, and what was done. It holds no message text,
//! but for an excerpt that the operator has asked for.

use serde::{Deserialize, Serialize};

use super::spend::Shares;
use super::{Signature, Spend, Timestamp, as_text};
use crate::conversation::{ConversationId, Fingerprint, Position, Scope, StepNumber};
use crate::detect::{RECURRENCE, Rung};
use crate::policy::{BUDGET, Mode, OPERATOR, is_session_halt};
use crate::wire::Api;

/// The most bytes kept of a name that a client chose: a session, a model or a tool.
const MAX_NAME: usize = 128;
/// The most bytes kept of a reason, which may quote tool names, and of an excerpt.
const MAX_REASON: usize = 512;
/// The most steps kept of a timeline.
const MAX_STEPS: usize = 64;

/// What the proxy knows when it intervenes.
#[derive(Clone, Debug)]
pub struct Report {
    /// The conversation's id.
    pub conversation: ConversationId,
    /// The session's name, where the client gave one.
    pub session: Option<String>,
    /// The wider session that this one is part of, such as the label in the base URL.
    pub parent_session: Option<String>,
    /// The keyed hash of the caller's credential.
    pub credential: Scope,
    /// What the request's head says of its sender.
    pub origin: Origin,
    /// The API of the request.
    pub api: Api,
    /// The model of the request.
    pub model: String,
    /// The policy that judged it.
    pub policy: String,
    /// Whether the verdict was acted on.
    pub mode: Mode,
    /// The detector whose finding decided.
    pub detector: String,
    /// The tool at the centre of the loop.
    pub tool: Option<String>,
    /// The finding's sentence.
    pub reason: String,
    /// The start of the repeated call, with `incidents.excerpts`.
    pub excerpt: Option<String>,
    /// The rung reached.
    pub rung: Rung,
    /// The first step of the repetition.
    pub since: StepNumber,
    /// The latest step.
    pub step: StepNumber,
    /// The position of `step`, where a release is pinned.
    pub history: Position,
    /// The latest steps, oldest first.
    pub timeline: Vec<TimelineStep>,
}

/// Whose request it was, and the ids by which other systems know it.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub owner: Option<String>,
    pub user_agent: Option<String>,
    pub request_id: Option<String>,
    pub trace_id: Option<String>,
}

/// One step of an incident's timeline. Equal fingerprints show the repetition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    /// The name of the rule that said so. Incidents of the first release have none.
    pub reason: Option<String>,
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

/// The moment at which an incident first reached a rung.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IncidentEvent {
    pub step: StepNumber,
    pub detector: String,
    pub action: Rung,
    pub reason: String,
    pub at: Timestamp,
}

/// One loop of one conversation, as the admin API and webhooks show it. The fields are those of [`Report`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    #[serde(with = "as_text")]
    pub id: Fingerprint,
    #[serde(with = "as_text")]
    pub conversation: ConversationId,
    pub session: Option<String>,
    pub parent_session: Option<String>,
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
    pub detector: String,
    pub tool: Option<String>,
    pub reason: String,
    pub excerpt: Option<String>,
    /// The highest rung so far.
    pub action: Rung,
    pub status: IncidentStatus,
    pub first_step: StepNumber,
    pub last_step: StepNumber,
    #[serde(with = "as_text")]
    pub history: Position,
    pub started_at: Timestamp,
    pub updated_at: Timestamp,
    /// From the first finding to the latest.
    #[serde(default)]
    pub duration_seconds: f64,
    /// The sum of `shares`: the replies since the first finding.
    #[serde(flatten)]
    pub spend: Spend,
    /// Stored, and never shown.
    #[serde(default, skip_serializing_if = "Shares::is_empty")]
    pub shares: Shares,
    pub mark: Option<Mark>,
    /// One event per rung reached, from the mildest.
    pub events: Vec<IncidentEvent>,
    pub steps: Vec<TimelineStep>,
}

impl Incident {
    /// The id of the loop that began at step `since`. Every replica derives the same one. A loop may pass from one
    /// `detector` to the next, but a budget that counts from the same step is another matter.
    pub fn id_of(conversation: ConversationId, detector: &str, since: StepNumber) -> Fingerprint {
        let id = conversation.0.and(since.to_le_bytes());
        if detector == BUDGET { id.and(BUDGET) } else { id }
    }

    /// The incident as this one report shows it, cut to a bounded size.
    pub fn new(report: Report, now: Timestamp) -> Self {
        let reason = clip(&report.reason, MAX_REASON).to_owned();
        let event = IncidentEvent {
            step: report.step,
            detector: report.detector.clone(),
            action: report.rung,
            reason: reason.clone(),
            at: now,
        };
        let name = |name: &str| clip_name(name).to_owned();
        let latest = &report.timeline[report.timeline.len().saturating_sub(MAX_STEPS)..];
        Self {
            id: Self::id_of(report.conversation, &report.detector, report.since),
            conversation: report.conversation,
            session: report.session.as_deref().map(name),
            parent_session: report.parent_session.as_deref().map(name),
            credential: report.credential,
            owner: report.origin.owner.as_deref().map(name),
            user_agent: report.origin.user_agent.as_deref().map(name),
            request_id: report.origin.request_id.as_deref().map(name),
            trace_id: report.origin.trace_id.as_deref().map(name),
            api: report.api,
            model: name(&report.model),
            policy: report.policy,
            mode: report.mode,
            detector: report.detector,
            tool: report.tool.as_deref().map(name),
            reason,
            excerpt: report.excerpt.map(|excerpt| clip(&excerpt, MAX_REASON).to_owned()),
            action: report.rung,
            status: if report.rung == Rung::Halt { IncidentStatus::Halted } else { IncidentStatus::Open },
            first_step: report.since,
            last_step: report.step,
            history: report.history,
            started_at: now,
            updated_at: now,
            duration_seconds: 0.0,
            spend: Spend::default(),
            shares: Shares::default(),
            mark: None,
            events: vec![event],
            steps: latest
                .iter()
                .map(|step| TimelineStep { tool: step.tool.as_deref().map(name), ..step.clone() })
                .collect(),
        }
    }

    /// Whether `rung` was reported before.
    pub fn has_reached(&self, rung: Rung) -> bool {
        self.events.iter().any(|event| event.action == rung)
    }

    /// Whether reaching `rung` changed the traffic. An operator's halt does in observe mode too.
    pub fn is_enforced(&self, rung: Rung) -> bool {
        self.mode == Mode::Enforce || self.events.iter().any(|event| event.action == rung && event.detector == OPERATOR)
    }

    /// Whether it is about a loop, and not only about a budget or an order.
    pub fn is_loop(&self) -> bool {
        ![BUDGET, OPERATOR].contains(&self.detector.as_str())
    }

    /// The names of its sessions, from the widest.
    pub fn sessions(&self) -> impl Iterator<Item = &str> {
        [&self.parent_session, &self.session].into_iter().flatten().map(String::as_str)
    }

    /// The session whose budget or whose conversations taken together are the cause, and which a release lets go on.
    pub fn session_at_fault(&self) -> Option<&str> {
        let is_about_session = self.detector == RECURRENCE || is_session_halt(&self.detector, &self.reason);
        self.sessions().next().filter(|_| is_about_session)
    }

    /// The owner, or `none` as in the metrics, so that an alert's label can be used as a filter. Their `other` cannot.
    pub fn owner_label(&self) -> &str {
        self.owner.as_deref().unwrap_or("none")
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
        FIXED + ENTRY * (self.steps.len() + self.shares.len()) + tools
    }

    /// Takes in another version of this incident. The result does not depend on the order in which versions arrive:
    /// the later version describes the present, and each rung keeps its earliest event.
    pub fn merge(&mut self, mut other: Self) {
        let rank = |incident: &Self| (incident.updated_at, incident.last_step, incident.status);
        if rank(&other) > rank(self) {
            std::mem::swap(self, &mut other);
        }
        self.started_at = self.started_at.min(other.started_at);
        self.action = self.action.max(other.action);
        self.duration_seconds = self.duration_seconds.max(other.duration_seconds);
        self.excerpt = self.excerpt.take().or(other.excerpt);
        self.mark = self.mark.take().max(other.mark);
        self.shares.merge(other.shares);
        self.spend = self.shares.total();
        self.events.append(&mut other.events);
        self.events.sort_by_key(|event| (event.action, event.at, event.step));
        self.events.dedup_by_key(|event| event.action);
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
impl Report {
    /// A report on a loop that began at step 1 of `conversation`.
    pub fn sample(conversation: u64, rung: Rung, step: StepNumber) -> Self {
        Self {
            conversation: ConversationId(Fingerprint(conversation)),
            session: Some("nightly".into()),
            parent_session: None,
            credential: Scope::default(),
            origin: Origin::default(),
            excerpt: None,
            api: Api::Chat,
            model: "model".into(),
            policy: "default".into(),
            mode: Mode::Enforce,
            detector: "repeat".into(),
            tool: Some("bash".into()),
            reason: format!("`bash` gave the same result {step} times."),
            rung,
            since: 1,
            step,
            history: Position(Fingerprint(step.into())),
            timeline: Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_merge_alike_in_either_order() {
        let warned = Incident::new(Report::sample(1, Rung::Warn, 3), Timestamp(10));
        let halted = Incident::new(Report::sample(1, Rung::Halt, 8), Timestamp(20));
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
            step,
            fingerprint: Fingerprint(0),
            tool: long.clone(),
            progress: None,
            reason: None,
            action: None,
        };
        let timeline = (1..=100).map(step).collect();
        let report = Report { session: long.clone(), timeline, ..Report::sample(1, Rung::Warn, 100) };
        let incident = Incident::new(report, Timestamp(0));

        assert_eq!(incident.session, Some("€".repeat(42)));
        assert_eq!((incident.steps.len(), incident.steps[0].step), (64, 37));
        assert_eq!(incident.steps[0].tool, incident.session);
    }
}
