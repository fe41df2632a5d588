//! The one function that gives a request its verdict.

use super::budget::{Limit, Spending, Used};
use super::fold::Fold;
use super::verdict::{Remedy, Verdict};
use super::wording::spell;
use super::{Activity, Policy};
use crate::conversation::Moment;
use crate::detect::{BudgetScope, Cause, Finding, Rung};

/// Everything that a verdict depends on, besides the policy.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    /// The history, with its stored events folded in.
    pub fold: &'a Fold,
    pub purpose: Purpose,
    pub order: Order,
    /// What this replica has seen of the conversation.
    pub activity: &'a Activity,
    /// What the conversation, its session and its owner have used.
    pub spending: Spending<'a>,
    /// What the session's earlier histories show.
    pub recurrence: Option<&'a Finding>,
    pub now: Moment,
}

/// What a request is for, as far as its headers and fields say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    NextStep,
    /// A summary or a title.
    SideCall,
    /// It names a halt message as the reply to go on from.
    AfterHaltMessage,
    /// Its body was not read.
    Unread,
}

impl Purpose {
    /// Whether the request asks for a summary or a title, by this or by the last message in its `fold`.
    pub fn is_side_call(self, fold: &Fold) -> bool {
        self == Self::SideCall || fold.outline.is_side_call
    }
}

/// An operator's standing order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    None,
    /// Halt every conversation of the session, new ones too.
    HaltSession,
    /// Halt every request with this conversation id.
    Halt,
    /// The same, but where other runs may share the id, only the run that was singled out.
    HaltOneRun,
    /// The request may belong to a halted conversation, and this is what hides its history.
    HaltHidden(&'static str),
}

#[cfg(test)]
impl<'a> Situation<'a> {
    /// A history alone, with no clock and no orders.
    pub fn of(fold: &'a Fold, activity: &'a Activity) -> Self {
        Self {
            fold,
            purpose: Purpose::NextStep,
            order: Order::None,
            activity,
            spending: Spending::default(),
            recurrence: None,
            now: Moment::default(),
        }
    }
}

/// The intervention that is due. A healthy conversation has none.
pub fn decide(situation: Situation<'_>, policy: &Policy) -> Option<Verdict> {
    let Situation { fold, purpose, .. } = situation;
    if let Some(halt) = by_operator(situation) {
        return Some(halt);
    }
    if purpose == Purpose::AfterHaltMessage {
        return Some(after_halt_message());
    }
    let over_budget = owner_over_budget(situation, policy)
        .or_else(|| session_over_budget(situation, policy))
        .or_else(|| conversation_over_budget(situation, policy));
    if let Some(halt) = over_budget {
        return Some(halt);
    }
    // A summary is how a long conversation goes on, and a note would end up in it.
    if purpose.is_side_call(fold) {
        let can_act = |finding: &&Finding| finding.rung == Rung::Halt || fold.outline.steps == 0;
        return situation.recurrence.filter(can_act).cloned().map(Verdict::on);
    }
    let on_loop = on_loop(situation, policy);
    // A step takes one note, and a loop's comes first.
    let has_room = on_loop.as_ref().is_none_or(|verdict| verdict.finding.rung == Rung::Warn) && !fold.has_fresh_note();
    if has_room {
        return near_budget(situation, policy).or(on_loop);
    }
    on_loop
}

/// The graver of what the history and the session's other histories show.
fn on_loop(situation: Situation<'_>, policy: &Policy) -> Option<Verdict> {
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
        Order::HaltHidden(why) => {
            let reason = format!(
                "An operator halted a conversation of this caller, and this request may belong to it: its body \
                 cannot be inspected ({why})."
            );
            // That conversation's incident is the one to show it.
            return Some(Verdict {
                was_given: true,
                ..final_halt(Finding::new(Cause::Operator, Rung::Halt, 1, reason), fold)
            });
        }
        Order::HaltSession | Order::Halt => true,
        Order::HaltOneRun => fold.outline.is_singled_out || fold.outline.opening.reply.is_unique(),
    };
    let since = fold.ladder.latest().map_or(fold.ladder.released_at() + 1, |latest| latest.since);
    let remedy = if order == Order::HaltSession { Remedy::SessionRelease } else { Remedy::NewConversation };
    let finding =
        || Finding::new(Cause::Operator, Rung::Halt, since, "An operator halted this conversation.".to_owned());
    applies.then(|| Verdict { remedy, ..final_halt(finding(), fold) })
}

fn after_halt_message() -> Verdict {
    let reason = "The id to continue from is that of a halt message, which the provider does not know: send the whole \
                  history instead.";
    Verdict { was_given: true, ..Verdict::on(Finding::new(Cause::Latch, Rung::Halt, 1, reason.to_owned())) }
}

/// The session's limits, if it has a name, each with what counts towards it.
fn session_limits(situation: Situation<'_>, policy: &Policy) -> impl Iterator<Item = (Limit, Used)> + use<> {
    let opens_conversation = situation.spending.opens_conversation;
    let with_this_one =
        |used: Used| Used { conversations: used.conversations.saturating_add(opens_conversation.into()), ..used };
    let used = situation.spending.session.map(with_this_one);
    policy.settings.session_budget.limits().filter_map(move |limit| Some((limit, used?)))
}

/// The same for the conversation, which stands for a session that has no name.
fn conversation_limits(situation: Situation<'_>, policy: &Policy) -> impl Iterator<Item = (Limit, Used)> + use<> {
    let Situation { fold, spending, .. } = situation;
    let used =
        Used { steps: fold.outline.steps - fold.ladder.released_at(), conversations: 0, ..spending.conversation };
    let of_session = policy.settings.session_budget.limits().filter(move |_| spending.session.is_none());
    policy.settings.budget.limits().chain(of_session).map(move |limit| (limit, used))
}

fn owner_over_budget(Situation { fold, spending, .. }: Situation<'_>, policy: &Policy) -> Option<Verdict> {
    let finding = policy.settings.owner_budget.finding(Rung::Halt, spending.owner?, fold.ladder.released_at() + 1)?;
    Some(Verdict { remedy: Remedy::NextPeriod, ..final_halt(finding, fold) })
}

fn session_over_budget(situation: Situation<'_>, policy: &Policy) -> Option<Verdict> {
    let (limit, used) = session_limits(situation, policy).find(|(limit, used)| limit.is_reached(used))?;
    let finding = limit.finding(Rung::Halt, BudgetScope::Session, &used, situation.fold.ladder.released_at() + 1);
    Some(Verdict { remedy: Remedy::NewSession, ..final_halt(finding, situation.fold) })
}

fn conversation_over_budget(situation: Situation<'_>, policy: &Policy) -> Option<Verdict> {
    let (limit, used) = conversation_limits(situation, policy).find(|(limit, used)| limit.is_reached(used))?;
    let since = situation.fold.ladder.released_at() + if let Limit::Steps(steps) = limit { steps } else { 1 };
    Some(final_halt(limit.finding(Rung::Halt, BudgetScope::Conversation, &used, since), situation.fold))
}

/// The warning that a budget is nearly used.
fn near_budget(situation: Situation<'_>, policy: &Policy) -> Option<Verdict> {
    let (steps, spending) = (situation.fold.outline.steps, situation.spending);
    let warning = |scope| {
        move |(limit, used): (Limit, Used)| limit.is_near(&used).then(|| limit.finding(Rung::Warn, scope, &used, steps))
    };
    let of_run = || {
        session_limits(situation, policy)
            .find_map(warning(BudgetScope::Session))
            .or_else(|| conversation_limits(situation, policy).find_map(warning(BudgetScope::Conversation)))
    };
    let of_owner = || {
        let owner = spending.owner.filter(|_| spending.may_warn_of_owner)?;
        policy.settings.owner_budget.finding(Rung::Warn, owner, steps)
    };
    let finding = spending.may_warn.then(of_run).flatten().or_else(of_owner)?;
    Some(Verdict { since: situation.fold.ladder.released_at() + 1, ..Verdict::on(finding) })
}

/// The ladder's finding, raised to a halt where a wait has outlasted its patience.
fn in_history(Situation { fold, activity, now, .. }: Situation<'_>, policy: &Policy) -> Option<Verdict> {
    let finding = fold.ladder.finding()?;
    let verdict = Verdict {
        finding: finding.clone(),
        since: fold.ladder.latest().map_or(finding.since, |latest| latest.since),
        remedy: Remedy::of(fold, policy),
        was_given: fold.ladder.halt_given(),
    };
    if let (Some(patience), Some(noticed)) = (finding.patience, activity.wait_noticed(finding.since))
        && finding.rung < Rung::Halt
        && now.since(noticed) >= patience
    {
        return Some(verdict.halted(format!("{} It has waited for more than {}.", finding.reason, spell(patience))));
    }
    if finding.rung < Rung::Halt && activity.pace.forfeits(finding, policy) {
        return Some(verdict.halted(format!("{} It lets no time pass between them.", finding.reason)));
    }
    Some(verdict)
}

/// A halt that no message releases.
fn final_halt(finding: Finding, fold: &Fold) -> Verdict {
    Verdict { remedy: Remedy::NewConversation, was_given: fold.ladder.halt_given(), ..Verdict::on(finding) }
}
