//! The one function that gives a request its verdict.

use std::time::Duration;

use super::fold::Fold;
use super::verdict::{Verdict, WayOn};
use super::wording::spell;
use super::{Activity, BUDGET, LATCH, OPERATOR, Policy};
use crate::conversation::StepNumber;
use crate::detect::{Finding, Rung};

/// Everything that a verdict depends on, besides the policy.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    /// The history, with its stored events folded in.
    pub fold: &'a Fold,
    pub purpose: Purpose,
    pub order: Order,
    /// What the conversation has used.
    pub activity: &'a Activity,
    /// What the session's earlier histories show.
    pub recurrence: Option<&'a Finding>,
    /// The time since any fixed moment.
    pub now: Duration,
}

/// What a request is for, as far as its headers and fields say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    NextStep,
    /// A summary or a title.
    SideCall,
    /// It names a halt message as the reply to go on from.
    AfterHaltMessage,
}

/// An operator's standing order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    None,
    /// Halt every request with this session or conversation id.
    Halt,
    /// The same, but where other runs may share the id, only the run that was singled out.
    HaltOneRun,
}

impl<'a> Situation<'a> {
    /// A history alone, with no clock and no orders.
    pub fn of(fold: &'a Fold, activity: &'a Activity) -> Self {
        Self { fold, purpose: Purpose::NextStep, order: Order::None, activity, recurrence: None, now: Duration::ZERO }
    }
}

/// The intervention that is due. A healthy conversation has none.
pub fn decide(situation: Situation<'_>, policy: &Policy) -> Option<Verdict> {
    let Situation { fold, purpose, .. } = situation;
    if let Some(halt) = by_operator(situation) {
        return Some(halt);
    }
    if purpose == Purpose::AfterHaltMessage {
        return Some(after_halt_message(fold));
    }
    // Halt text would be taken for the summary.
    if purpose == Purpose::SideCall || fold.outline.is_side_call {
        return None;
    }
    if let Some(halt) = over_budget(situation, policy) {
        return Some(halt);
    }
    let in_history = in_history(situation, policy);
    match situation.recurrence {
        Some(recurrence) if in_history.as_ref().is_none_or(|verdict| verdict.finding.rung < recurrence.rung) => {
            Some(Verdict::on(recurrence.clone()))
        }
        _ => in_history,
    }
}

fn by_operator(Situation { fold, order, .. }: Situation<'_>) -> Option<Verdict> {
    let applies = match order {
        Order::None => false,
        Order::Halt => true,
        Order::HaltOneRun => fold.outline.is_singled_out || fold.outline.opening.reply.is_unique(),
    };
    let since = fold.ladder.latest().map_or(released_at(fold) + 1, |latest| latest.since);
    applies.then(|| final_halt(OPERATOR, "An operator halted this conversation.".to_owned(), since, fold))
}

fn after_halt_message(fold: &Fold) -> Verdict {
    let reason = "The id to continue from is that of a halt message, which the provider does not know: send the whole \
                  history instead.";
    Verdict { way_on: WayOn::AnyMessage, was_given: true, ..final_halt(LATCH, reason.to_owned(), 1, fold) }
}

fn over_budget(Situation { fold, activity, now, .. }: Situation<'_>, policy: &Policy) -> Option<Verdict> {
    let (budget, start) = (&policy.settings.budget, released_at(fold));
    let halt = |limit: String, since| {
        Some(final_halt(BUDGET, format!("The conversation has used its budget of {limit}."), since, fold))
    };
    if let Some(steps) = budget.steps
        && fold.outline.steps - start >= steps
    {
        return halt(format!("{steps} steps"), start + steps);
    }
    if let Some(tokens) = budget.tokens
        && activity.tokens >= tokens
    {
        return halt(format!("{tokens} tokens"), start + 1);
    }
    if let (Some(time), Some(began)) = (budget.time, activity.began)
        && now.saturating_sub(began) >= time
    {
        return halt(spell(time), start + 1);
    }
    None
}

/// The ladder's finding, raised to a halt where a wait has outlasted its patience.
fn in_history(Situation { fold, activity, now, .. }: Situation<'_>, policy: &Policy) -> Option<Verdict> {
    let finding = fold.ladder.finding()?;
    let verdict = Verdict {
        finding: finding.clone(),
        since: fold.ladder.latest().map_or(finding.since, |latest| latest.since),
        way_on: WayOn::of(fold, policy),
        was_given: fold.ladder.halt_given(),
    };
    if let (Some(patience), Some(noticed)) = (finding.patience, activity.wait_noticed(finding.since))
        && finding.rung < Rung::Halt
        && now.saturating_sub(noticed) >= patience
    {
        return Some(verdict.halted(format!("{} It has waited for more than {}.", finding.reason, spell(patience))));
    }
    if finding.rung < Rung::Halt && activity.pace.forfeits(finding, policy) {
        return Some(verdict.halted(format!("{} It lets no time pass between them.", finding.reason)));
    }
    Some(verdict)
}

/// A halt that no message releases.
fn final_halt(detector: &str, reason: String, since: StepNumber, fold: &Fold) -> Verdict {
    let finding = Finding::new(detector, Rung::Halt, since, reason);
    Verdict { finding, since, way_on: WayOn::NewConversation, was_given: fold.ladder.halt_given() }
}

fn released_at(fold: &Fold) -> StepNumber {
    fold.ladder.operator_release.map_or(0, |release| release.step)
}
