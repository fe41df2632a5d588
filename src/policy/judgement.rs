//! A request's verdict with the state behind it, and what follows from them for its reply.

use std::sync::Arc;

use super::wording::Placeholders;
use super::{Bursting, EventKind, Fold, HaltForm, Mode, Policy, Purpose, Term, Verdict, budget};
use crate::detect::{BudgetScope, Cause, Finding, Rung, Style};
use crate::wire::Envelope;

/// What was decided about one request.
#[derive(Clone)]
pub struct Judgement {
    pub policy: Arc<Policy>,
    pub fold: Arc<Fold>,
    pub purpose: Purpose,
    pub verdict: Option<Verdict>,
    pub bursting: Bursting,
    /// The provider has refused this conversation's earlier thinking.
    pub drops_thinking: bool,
    /// The conversation gets nothing but the halt, so that recovery can be compared.
    pub is_control: bool,
    /// What was done about a reply, where that says more than the verdict.
    pub acted_on: Option<Finding>,
}

impl Judgement {
    /// One that has found nothing.
    pub fn new(policy: Arc<Policy>, fold: Arc<Fold>, purpose: Purpose) -> Self {
        Self {
            policy,
            fold,
            purpose,
            verdict: None,
            bursting: Bursting::default(),
            drops_thinking: false,
            is_control: false,
            acted_on: None,
        }
    }

    /// Whether verdicts are acted on.
    pub fn enforces(&self) -> bool {
        self.policy.settings.mode == Mode::Enforce
    }

    /// Whether the model is given notes, and its repeats are withheld.
    pub fn rescues(&self) -> bool {
        self.enforces() && !self.is_control
    }

    /// Whether the request asks for a summary or a title, and so is no step.
    pub fn is_side_call(&self) -> bool {
        self.purpose.is_side_call(&self.fold)
    }

    /// The halt that is carried out in place of asking the model. An operator's holds in observe mode too.
    pub fn halt(&self) -> Option<&Verdict> {
        let is_binding = |verdict: &&Verdict| self.enforces() || verdict.finding.cause == Cause::Operator;
        self.verdict.as_ref().filter(|verdict| verdict.finding.rung == Rung::Halt).filter(is_binding)
    }

    /// The finding that the client is told of.
    pub fn action(&self) -> Option<&Finding> {
        if !self.enforces() {
            return None;
        }
        self.acted_on.as_ref().or(self.verdict.as_ref().map(|verdict| &verdict.finding))
    }

    /// The note for a warning that does not follow from the history, unless it was given. It must be stored.
    pub fn note_to_store(&self, owners_term: Option<&Term>) -> Option<EventKind> {
        let finding = self.action().filter(|finding| finding.rung == Rung::Warn)?;
        let is_noted = finding.cause.is_in_history() || self.fold.splices.has_note_since(finding.since);
        (!is_noted).then(|| match owners_term {
            Some(term) if finding.cause == Cause::Budget(BudgetScope::Owner) => {
                EventKind::OwnerNote { text: budget::note(finding), term: term.stored_name() }
            }
            _ => self.note(finding),
        })
    }

    /// The note to the model on a `finding` from outside the history.
    pub fn note(&self, finding: &Finding) -> EventKind {
        if finding.cause.is_budget() {
            return EventKind::BudgetNote { text: budget::note(finding) };
        }
        EventKind::Note { text: self.note_text(finding) }
    }

    /// What the model is told of a loop, where no step is at hand to quote.
    pub fn note_text(&self, finding: &Finding) -> String {
        let suggestion = self.policy.knowledge.suggestion("");
        let values = Placeholders { reason: &finding.reason, suggestion, ..Placeholders::default() };
        self.policy.settings.wording.note(finding.rung, values)
    }

    /// The one-line notice, where this reply is the one in its turn to carry it and the client can take it.
    pub fn notice(&self, envelope: &Envelope) -> Option<String> {
        let (verdict, outline) = (self.verdict.as_ref()?, &self.fold.outline);
        let is_safe = outline.style == Some(Style::Calls) && !envelope.demands.structured && !envelope.is_chained();
        if !verdict.is_loop() {
            // A budget warns only once.
            return is_safe.then(|| budget::notice(&verdict.finding));
        }
        let is_due = self.policy.settings.ladder.notice && self.fold.splices.notice_at == Some(outline.steps);
        (is_safe && is_due && !self.is_control).then(|| self.policy.settings.wording.notice(&verdict.finding.reason))
    }

    /// What the client is told at `halt`, with the quoted `calls` that the model made last.
    pub fn halt_text(&self, halt: &Verdict, calls: Option<String>) -> String {
        let text = self.policy.settings.wording.halt(&halt.finding.reason, halt.remedy);
        match calls {
            Some(calls) => format!("{text} Last tried: {calls}."),
            None => text,
        }
    }

    /// Whether `halt` must be an error, because text would not stop this client or would corrupt its state. A request
    /// that the client marks as a retry gets the answer that it missed.
    pub fn needs_error(&self, halt: &Verdict, envelope: &Envelope, is_retry: bool) -> bool {
        let acts_through_text = self.fold.outline.style == Some(Style::TextAction);
        let takes_no_text =
            envelope.demands.must_call || envelope.demands.structured || envelope.is_chained() || acts_through_text;
        let keeps_knocking = halt.was_given && !is_retry;
        self.policy.settings.ladder.halt_form == HaltForm::Error
            || self.is_side_call()
            || takes_no_text
            || keeps_knocking
    }
}
