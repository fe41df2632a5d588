//! The accounts that a request draws on: its session's and its conversation's.
//!
//! A conversation with random call ids has one account. Any other shares its id with each run that began alike, so its
//! totals are carried along, and filed anew under each position that it passes.

use std::sync::Once;
use std::time::Duration;

use super::identity::Identity;
use super::judged::{Caller, JudgedRequest};
use crate::conversation::{ConversationId, Position, Reply};
use crate::policy::{Charge, Fold, Opening, Policy, Purpose, ReplyId, Spending, StoredEvent, is_wrap_up_note};
use crate::proxy::exchange::Shared;
use crate::store::{AccountId, Balance, Moment, Tally};
use crate::wire::ModelReply;

/// How many steps back a run's totals are looked for, since those between may have been given up.
const STEPS_SEARCHED: usize = 16;
/// Where runs cannot be told apart, one that arrives after so long a silence may be another. No model call or ordinary
/// tool takes as long.
const NEW_RUN_AFTER: Duration = Duration::from_mins(10);

static NO_SESSION: Once = Once::new();

/// Whether the conversation's own totals are kept.
fn counts_conversation(caller: &Caller, policy: &Policy) -> bool {
    let settings = &policy.settings;
    settings.budget.needs_totals() || (caller.identity.whole_session.is_none() && settings.session_budget.is_set())
}

fn hides_steps(caller: &Caller) -> bool {
    caller.growing.as_ref().is_some_and(|growing| growing.hides_steps)
}

/// The session's account, if it has a budget.
pub fn session_account(identity: &Identity, policy: &Policy) -> Option<AccountId> {
    let session = identity.whole_session.as_ref()?;
    policy.settings.session_budget.is_set().then_some(AccountId::Session(session.id))
}

/// The account of the run at `position`. An operator's release opens a new one.
fn conversation_account(id: ConversationId, opening: &Opening, fold: &Fold, position: Position) -> AccountId {
    let released = fold.ladder.released_at();
    let id = id.0.and(released.to_le_bytes()).and(fold.ladder.releases_at(released).to_le_bytes());
    AccountId::Conversation(if opening.reply.is_unique() { id } else { id.then(position.0) })
}

/// What the conversation had used before this request.
pub fn conversation_balance(shared: &Shared, caller: &Caller, fold: &Fold, policy: &Policy) -> Balance {
    let opening = &fold.outline.opening;
    if fold.outline.steps == 0 || !counts_conversation(caller, policy) {
        return Balance::default();
    }
    let at = |position| shared.store.balance(conversation_account(caller.conversation, opening, fold, position));
    if opening.reply.is_unique() {
        return at(fold.outline.position).unwrap_or_default();
    }
    let earlier = fold.timeline.steps().rev().take(STEPS_SEARCHED).find_map(|step| at(step.follows));
    let mut balance = earlier.unwrap_or_default();
    // If a run has gone on from these totals already, this one's may still be on their way from another replica.
    let were_carried_on = || at(fold.outline.position).is_some_and(|next| next.latest >= balance.latest);
    let may_be_another_runs =
        Moment::now().since(balance.latest) >= NEW_RUN_AFTER || (shared.store.is_shared() && were_carried_on());
    if may_be_another_runs {
        balance.began = None;
    }
    balance
}

/// What the budgets are held against. `events` are the conversation's.
pub fn spending(
    shared: &Shared,
    caller: &Caller,
    fold: &Fold,
    policy: &Policy,
    events: &[StoredEvent],
    is_chained: bool,
) -> Spending {
    let settings = &policy.settings;
    if settings.budget.steps.is_none() && !settings.budget.needs_totals() && !settings.session_budget.is_set() {
        return Spending::default();
    }
    if caller.identity.whole_session.is_none() && settings.session_budget.is_set() {
        NO_SESSION.call_once(|| {
            tracing::warn!(
                "some traffic names no session, so session_budget applies to each of its conversations; send \
                 x-loopfuse-session, or put /s/NAME in the base URL"
            );
        });
    }
    let now = Moment::now();
    let session =
        session_account(&caller.identity, policy).map(|id| shared.store.balance(id).unwrap_or_default().used(now));
    // Events may be another run's, where runs share an id. A history that the provider holds shows no notes.
    let was_warned = match fold.splices.notes.iter().rfind(|note| is_wrap_up_note(&note.text)) {
        Some(note) => is_chained || !fold.splices.is_rewound(note),
        None if fold.outline.opening.reply.is_unique() || is_chained => {
            events.iter().any(|event| event.kind.is_wrap_up_note())
        }
        None => false,
    };
    Spending {
        conversation: caller.balance.used(now),
        session,
        may_warn: !was_warned && fold.outline.steps > 0,
        may_hide_steps: hides_steps(caller),
    }
}

impl JudgedRequest {
    /// Books the `charge` for one attempt. With a `reply`, the conversation goes on from it.
    pub fn book(&mut self, charge: &Charge, reply: Option<&ModelReply>) {
        let session = session_account(&self.caller.identity, self.policy());
        let counts_conversation = counts_conversation(&self.caller, self.policy());
        if session.is_none() && !counts_conversation {
            return;
        }
        // Any text can read like a request for a summary, so only a header or a field keeps one from being a step.
        let is_step = reply.is_some() && self.judgement.purpose != Purpose::SideCall;
        let tally = Tally {
            tokens: charge.usage.tokens(),
            cost: charge.cost,
            steps: is_step.into(),
            conversations: (is_step && self.opens_conversation(reply)).into(),
        };
        let now = Moment::now();
        let asked = now.before(self.shared().now().saturating_sub(self.exchange.began));
        let more = Balance { tally, began: Some(asked), latest: now };
        if let Some(id) = session {
            self.shared().store.spend(id, more);
        }
        if counts_conversation {
            self.book_to_conversation(more, reply);
        }
    }

    /// A title is no conversation, but a `reply` that acts is no title.
    fn opens_conversation(&self, reply: Option<&ModelReply>) -> bool {
        let acts = || reply.is_some_and(|reply| Reply::new(&reply.raw, &self.policy().knowledge).acts());
        self.fold().outline.steps == 0 && !hides_steps(&self.caller) && (!self.judgement.is_side_call() || acts())
    }

    fn book_to_conversation(&mut self, more: Balance, reply: Option<&ModelReply>) {
        let before = self.caller.balance;
        let balance = Balance { tally: before.tally.plus(more.tally), began: before.began.or(more.began), ..more };
        self.caller.balance = balance;
        let (store, fold) = (&self.shared().store, self.fold());
        let (is_first, mut opening) = (fold.outline.steps == 0, fold.outline.opening);
        if is_first {
            // A conversation has no id until a reply reaches its client, so what was spent before waits for that.
            let Some(reply) = reply else { return };
            opening.reply = ReplyId::of(&reply.raw);
        }
        let id =
            conversation_account(self.caller.identity.conversation(&opening), &opening, fold, fold.outline.position);
        if opening.reply.is_unique() {
            store.spend(id, if is_first { balance } else { more });
        } else {
            // Of two runs that have been here the later start counts, so that neither is halted for the other's time.
            let began = balance.began.max(store.balance(id).and_then(|other| other.began));
            store.set_balance(id, Balance { began, ..balance });
        }
    }

    /// Counts a conversation that was refused for being one too many, which halts the session's others too.
    pub fn book_refusal(&self) {
        let Some(id) = session_account(&self.caller.identity, self.policy()) else { return };
        let (store, limit) = (&self.shared().store, self.policy().settings.session_budget.conversations);
        if self.opens_conversation(None)
            && store.balance(id).is_some_and(|balance| Some(balance.tally.conversations) == limit)
        {
            store.spend(id, Balance { tally: Tally { conversations: 1, ..Tally::default() }, ..Balance::default() });
        }
    }
}
