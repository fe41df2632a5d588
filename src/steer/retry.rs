//! The state machine of one exchange's attempts: a reply or a refusal in; deliver, ask again or halt out.
//!
//! A changed request that is refused with 400, 413, 422 or 500 is sent once more without the latest change. Some chat
//! templates refuse with a 500, so that counts too, but only the first time that a change is sent.

use super::Hold;
use super::rewrite::{Changes, Notes};
use crate::conversation::RawReply;
use crate::detect::{Cause, Finding, Rung, Style};
use crate::policy::{EventKind, Judgement, Verdict};

/// The attempts so far. Each way to ask again is bounded, so the machine ends.
#[derive(Clone, Debug)]
pub struct Retry {
    /// How the next attempt differs from the client's request.
    pub changes: Changes,
    latest: Sent,
    /// The provider refused another temperature or model.
    sampling_refused: bool,
    /// The replies that were withheld for taking up the loop again.
    repeats_withheld: u32,
    bursts_withheld: u32,
    /// A reply was asked for again, whatever the why.
    asked_again: bool,
    asked_for_content: bool,
}

/// How an attempt differed from the client's request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sent {
    #[default]
    Unchanged,
    /// In its history or its system prompt.
    Edited,
    /// The repeats up to the latest step were left out.
    Rewound,
    /// Also in its temperature.
    Warmer,
    /// Also in its model.
    OtherModel,
}

/// What becomes of a reply that is still wholly in the proxy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    Deliver,
    AskAgain(Withheld),
    Halt(Withheld, Box<Verdict>),
}

/// Why a reply is not delivered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Withheld {
    /// It takes up the loop again.
    Repeat,
    /// It says nothing.
    Vacuous(Finding),
    /// It makes a burst. The note says so to the model.
    Burst(Finding, EventKind),
}

/// An upstream's answer other than a success.
#[derive(Clone, Copy, Debug)]
pub struct UpstreamError {
    pub status: u16,
    /// Its message is about the thinking blocks in the history.
    pub is_about_thinking: bool,
}

/// A change is taken back, and the request is sent once more.
#[derive(Debug, PartialEq, Eq)]
pub struct TakenBack {
    /// What to store if that attempt is accepted, since later requests must show the provider the same.
    pub event: Option<EventKind>,
}

impl Retry {
    pub fn new(judgement: &Judgement) -> Self {
        let notes = match (judgement.enforces(), judgement.is_control) {
            (false, _) => Notes::None,
            (true, true) => Notes::OnlyHint,
            (true, false) => Notes::All,
        };
        let (fold, kept_for) = (&judgement.fold, judgement.policy.settings.ladder.fallback_steps);
        let is_kept_by_fallback =
            fold.splices.fallback_at.is_some_and(|at| (1..=kept_for).contains(&(fold.outline.steps - at)));
        Self {
            changes: Changes {
                fallback_model: is_kept_by_fallback && judgement.rescues() && !judgement.is_side_call(),
                drop_thinking: judgement.drops_thinking,
                ..Changes::with(notes)
            },
            latest: Sent::Unchanged,
            sampling_refused: false,
            repeats_withheld: 0,
            bursts_withheld: 0,
            asked_again: false,
            asked_for_content: false,
        }
    }

    /// How long the next reply is kept from the client, where it may be asked for again at all.
    pub fn hold(&self, judgement: &Judgement) -> Hold {
        if repeats_to_withhold(judgement) > 0 || !judgement.bursting.calls.is_empty() {
            Hold::Whole
        } else if judgement.policy.settings.guards.vacuous.enabled && !self.asked_again {
            Hold::UntilContent
        } else {
            Hold::No
        }
    }

    /// Takes in how the attempt that has just left differs from the client's request.
    pub fn on_sent(&mut self, sent: Sent) {
        self.latest = sent;
    }

    /// Takes in a whole reply.
    pub fn on_reply(&mut self, judgement: &Judgement, reply: &RawReply<'_>, is_vacuous: bool) -> Next {
        let Judgement { policy, fold, .. } = judgement;
        let next = if is_vacuous && policy.settings.guards.vacuous.enabled && !self.asked_for_content {
            self.asked_for_content = true;
            let reason = "The model's reply said nothing.".to_owned();
            Next::AskAgain(Withheld::Vacuous(Finding::new(
                Cause::Vacuous,
                Rung::Redirect,
                fold.outline.steps + 1,
                reason,
            )))
        } else if let Some(verdict) = loop_taken_up(judgement, reply) {
            self.withhold_repeat(judgement, verdict)
        } else if let Some(burst) = judgement.bursting.finding(reply, fold, policy) {
            self.withhold_burst(judgement, burst)
        } else {
            Next::Deliver
        };
        if matches!(next, Next::AskAgain(_)) {
            self.asked_again = true;
            if !self.sampling_refused {
                self.changes.temperature_steps += 1;
                self.changes.fallback_model = true;
            }
        }
        next
    }

    /// The same for a front end that denies calls, and has denied those of so many replies in a row.
    pub fn on_call(judgement: &Judgement, reply: &RawReply<'_>, repeats_withheld: u32) -> Next {
        Self { repeats_withheld, ..Self::new(judgement) }.on_reply(judgement, reply, false)
    }

    /// What to store once the latest reply is delivered: that the fallback model got the run out, if it is to keep it.
    pub fn on_delivery(&self, judgement: &Judgement) -> Option<EventKind> {
        let got_out = self.latest == Sent::OtherModel && self.repeats_withheld > 0;
        (got_out && judgement.policy.settings.ladder.fallback_steps > 0).then_some(EventKind::Fallback)
    }

    fn withhold_repeat(&mut self, judgement: &Judgement, verdict: &Verdict) -> Next {
        self.repeats_withheld += 1;
        let withheld = self.repeats_withheld;
        // The very same request a third time would only cost more.
        let is_hopeless = withheld > 1 && !self.changed_sampling();
        if withheld < repeats_to_withhold(judgement) && !is_hopeless {
            return Next::AskAgain(Withheld::Repeat);
        }
        if verdict.finding.steps_left.is_none() {
            return Next::Deliver;
        }
        let was_told = judgement.enforces() && judgement.fold.splices.notice_at.is_some();
        let told = if was_told { "was told, and " } else { "" };
        let times = if withheld == 1 { "once more".to_owned() } else { format!("{withheld} more times") };
        let reason = format!("{} The model {told}tried it {times}.", verdict.finding.reason);
        Next::Halt(Withheld::Repeat, Box::new(verdict.clone().halted(reason)))
    }

    fn withhold_burst(&mut self, judgement: &Judgement, burst: Finding) -> Next {
        self.bursts_withheld += 1;
        let why = Withheld::Burst(burst.clone(), judgement.note(&burst));
        if self.bursts_withheld < judgement.bursting.blocks_left {
            return Next::AskAgain(why);
        }
        let blocks = judgement.policy.settings.burst.halt_after;
        let reason = format!("{} It was blocked {blocks} times in this turn.", burst.reason);
        Next::Halt(why, Box::new(Verdict::on(burst).halted(reason)))
    }

    /// Whether the message of a refusal with `status` could make a difference.
    pub fn may_be_about_thinking(&self, judgement: &Judgement, status: u16) -> bool {
        // In observe mode only a conversation that once had notes is rescued; all other bytes stay as they are.
        let may_have_lost_notes = judgement.enforces() || !judgement.fold.splices.notes.is_empty();
        status == 400 && may_have_lost_notes && !self.changes.drop_thinking
    }

    /// Takes in a refusal. Unless a change is taken back, the refusal is the client's to see.
    pub fn on_refusal(&mut self, judgement: &Judgement, refusal: UpstreamError) -> Option<TakenBack> {
        // A pause is the client's to take. An overloaded fallback model says nothing of the client's own, but a rate
        // limit may cover both.
        let is_overloaded = matches!(refusal.status, 503 | 529) && self.latest != Sent::OtherModel;
        if refusal.status == 429 || is_overloaded {
            return None;
        }
        if refusal.is_about_thinking {
            self.changes.drop_thinking = true;
            return Some(TakenBack { event: Some(EventKind::DropThinking) });
        }
        // Any other error will do here: a fallback model may be unknown, forbidden or overloaded.
        if self.changed_sampling() {
            (self.changes.temperature_steps, self.changes.fallback_model) = (0, false);
            self.sampling_refused = true;
            return Some(TakenBack { event: None });
        }
        let has_fresh_note = self.changes.notes > Notes::Earlier && judgement.fold.has_fresh_note();
        // A chat template refuses with 500, but at first sight. Later a 500 is the provider's own trouble.
        let is_first_sight = has_fresh_note || judgement.fold.outline.steps <= 1;
        let may_be_about_notes = matches!(refusal.status, 400 | 413 | 422) || refusal.status == 500 && is_first_sight;
        if self.latest == Sent::Unchanged || self.changes.notes == Notes::None || !may_be_about_notes {
            return None;
        }
        let (notes, event) = if self.latest == Sent::Rewound {
            (Notes::Unrewound, EventKind::DropRewind)
        } else if has_fresh_note {
            (Notes::Earlier, EventKind::DropNote)
        } else {
            (Notes::None, EventKind::DropNotes)
        };
        self.changes.notes = notes;
        Some(TakenBack { event: Some(event) })
    }

    fn changed_sampling(&self) -> bool {
        matches!(self.latest, Sent::Warmer | Sent::OtherModel)
    }
}

/// How many replies that take up the loop again are withheld. A withheld reply counts as a step, so a live halt and a
/// replayed one fall on the same count. Nothing is withheld from an agent that acts through text.
fn repeats_to_withhold(judgement: &Judgement) -> u32 {
    let Some(Verdict { finding, .. }) = &judgement.verdict else { return 0 };
    if finding.rung != Rung::Redirect || judgement.is_control || judgement.fold.outline.style != Some(Style::Calls) {
        return 0;
    }
    judgement.policy.settings.ladder.blocked_attempts.min(finding.steps_left.unwrap_or(u32::MAX))
}

/// The verdict by which `reply` is withheld, if it makes no call but those of the loop.
fn loop_taken_up<'a>(judgement: &'a Judgement, reply: &RawReply<'_>) -> Option<&'a Verdict> {
    let verdict = judgement.verdict.as_ref()?;
    let is_of_loop = |call| verdict.finding.calls.contains(&judgement.policy.knowledge.call_fingerprint(call));
    (repeats_to_withhold(judgement) > 0 && !reply.calls.is_empty() && reply.calls.iter().all(is_of_loop))
        .then_some(verdict)
}
