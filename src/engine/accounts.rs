//! The accounts that a call draws on: its session's and its conversation's.
//!
//! A conversation with random call ids has one account. Any other shares its id with each run that began alike, so its
//! totals are carried along, and filed anew under each position that it passes.

use std::sync::Once;
use std::time::Duration;

use super::who::Ids;
use super::{Judged, Who};
use crate::conversation::{Fingerprint, Moment, Position, RawReply};
use crate::policy::{EventKind, Opening, Policy, Purpose, ReplyId, Spending, StoredEvent};
use crate::store::{Account, Balance, Key, Records, Tally};

/// How many steps back a run's totals are looked for, since those between may have been given up.
const STEPS_SEARCHED: usize = 16;
/// Where runs cannot be told apart, one that arrives after so long a silence may be another. No model call or ordinary
/// tool takes as long.
pub(super) const NEW_RUN_AFTER: Duration = Duration::from_mins(10);

static NO_SESSION: Once = Once::new();

impl Who {
    /// The session's account and its former ones, if it has a budget.
    pub(super) fn session_accounts(&self, policy: &Policy) -> impl Iterator<Item = Fingerprint> {
        self.all_ids()
            .filter_map(|ids| ids.session)
            .filter(|_| self.keeps_total || policy.settings.session_budget.is_set())
    }
}

impl Judged {
    /// Whether the conversation's own totals are kept.
    fn counts_conversation(&self) -> bool {
        let settings = &self.policy().settings;
        let stands_for_session = self.who.ids.session.is_none() && settings.session_budget.is_set();
        (settings.budget.needs_totals() || stands_for_session) && self.judgement.purpose != Purpose::Unread
    }

    /// The account of the run at `position`. An operator's release opens a new one.
    fn conversation_account(&self, ids: &Ids, opening: &Opening, position: Position) -> Fingerprint {
        let ladder = &self.fold().ladder;
        let (step, count) = (ladder.released_at(), ladder.releases_at(ladder.released_at()));
        let id = ids.conversation(opening).0.and(step.to_le_bytes()).and(count.to_le_bytes());
        if opening.reply.is_unique() { id } else { id.then(position.0) }
    }

    /// Where the conversation's totals are: its account and the former ones, or its earlier positions from the latest.
    fn conversation_accounts(&self) -> Vec<Fingerprint> {
        let (fold, opening) = (self.fold(), &self.fold().outline.opening);
        if fold.outline.steps == 0 || !self.counts_conversation() {
            return Vec::new();
        }
        if opening.reply.is_unique() {
            return self
                .who
                .all_ids()
                .map(|ids| self.conversation_account(ids, opening, fold.outline.position))
                .collect();
        }
        let (mut accounts, table) = (Vec::new(), &self.engine.store.tables.conversations);
        for step in fold.timeline.steps().rev().take(STEPS_SEARCHED) {
            let id = *accounts.push_mut(self.conversation_account(&self.who.ids, opening, step.follows));
            if table.read(id, |_| ()).is_some() {
                break;
            }
        }
        accounts
    }

    /// Where the run's next totals go, if other runs may have left theirs there and a replica's may be late.
    fn contested_account(&self) -> Option<Fingerprint> {
        let outline = &self.fold().outline;
        let is_contested = outline.steps > 0 && !outline.opening.reply.is_unique() && self.engine.store.is_shared();
        (is_contested && self.counts_conversation())
            .then(|| self.conversation_account(&self.who.ids, &outline.opening, outline.position))
    }

    /// The accounts that must be loaded before they can be taken for empty.
    pub(super) fn missing_accounts(&self) -> Vec<Key> {
        let tables = &self.engine.store.tables;
        let of_conversation = self.conversation_accounts().into_iter().chain(self.contested_account());
        let of_session = self.who.session_accounts(self.policy()).filter_map(|id| tables.sessions.missing(id));
        of_session.chain(of_conversation.filter_map(|id| tables.conversations.missing(id))).collect()
    }

    /// What the conversation had used before this call.
    pub(super) fn conversation_balance(&self) -> Balance {
        let table = &self.engine.store.tables.conversations;
        let mut balance = sum(table, self.conversation_accounts());
        // If a run has gone on from these totals already, this one's may still be on their way from another replica.
        let next = self.contested_account().and_then(|id| table.read(id, Account::balance));
        let may_be_another_runs =
            self.began.since(balance.latest) >= NEW_RUN_AFTER || next.is_some_and(|next| next.latest >= balance.latest);
        if may_be_another_runs && !self.fold().outline.opening.reply.is_unique() {
            balance.began = None;
        }
        balance
    }

    fn session_balance(&self) -> Balance {
        sum(&self.engine.store.tables.sessions, self.who.session_accounts(self.policy()))
    }

    /// What the budgets are held against. `events` are the conversation's.
    pub(super) fn spending(&self, events: &[StoredEvent]) -> Spending<'_> {
        let owner = self.owner_use.as_ref();
        let is_about_this_period = |event: &StoredEvent| matches!((&event.kind, owner), (EventKind::OwnerNote { term, .. }, Some(owner)) if *term == owner.term.stored_name());
        let may_warn_of_owner = self.fold().outline.steps > 0 && !events.iter().any(is_about_this_period);
        Spending { owner, may_warn_of_owner, ..self.spending_of_run(events) }
    }

    /// The part of that which is the conversation's and the session's.
    fn spending_of_run(&self, events: &[StoredEvent]) -> Spending<'_> {
        let (fold, settings, is_chained) = (self.fold(), &self.policy().settings, self.envelope.is_chained());
        if settings.budget.steps.is_none() && !settings.budget.needs_totals() && !settings.session_budget.is_set() {
            return Spending::default();
        }
        if self.who.ids.session.is_none() && settings.session_budget.is_set() {
            NO_SESSION.call_once(|| {
                tracing::warn!(
                    "some traffic names no session, so session_budget applies to each of its conversations; send \
                     x-loopfuse-session, or put /s/NAME in the base URL"
                );
            });
        }
        // Events may be another run's, where runs share an id. A history that the provider holds shows no notes.
        let was_warned = match fold.splices.notes.iter().rfind(|note| note.is_about_budget) {
            Some(note) => is_chained || !fold.splices.is_rewound(note),
            None if fold.outline.opening.reply.is_unique() || is_chained => {
                events.iter().any(|event| matches!(event.kind, EventKind::BudgetNote { .. }))
            }
            None => false,
        };
        Spending {
            conversation: self.balance.used(self.began),
            session: self.who.session_accounts(self.policy()).next().map(|_| self.session_balance().used(self.began)),
            may_warn: !was_warned && fold.outline.steps > 0,
            opens_conversation: self.opens_conversation(None),
            ..Spending::default()
        }
    }

    /// A call without a step may have its history inside one message, or in a body that was not read. A title is
    /// no conversation, but a `reply` that acts is no title.
    pub(super) fn opens_conversation(&self, reply: Option<&RawReply<'_>>) -> bool {
        let acts = || reply.is_some_and(|reply| reply.acts(&self.policy().knowledge));
        let hides_steps = self.caller.hides_steps();
        let is_known_to_be_first = self.judgement.purpose != Purpose::Unread && !hides_steps;
        self.fold().outline.steps == 0 && is_known_to_be_first && (!self.judgement.is_side_call() || acts())
    }

    /// Adds `tally` to the accounts. With a `reply`, the conversation goes on from it.
    pub(super) fn book(&mut self, tally: Tally, reply: Option<&RawReply<'_>>, now: Moment) {
        let more = Balance { tally, began: Some(self.began), latest: now };
        self.book_to_owner(more);
        self.book_to_session(more);
        if !self.counts_conversation() {
            return;
        }
        self.balance = Balance { began: self.balance.began.or(more.began), ..self.balance.plus(more) };
        if let Some(tally) = self.engine.unbooked.remove(self.conversation.0) {
            self.balance = self.balance.plus(Balance { tally, ..more });
        }
        let (outline, store) = (&self.fold().outline, &self.engine.store);
        let mut opening = outline.opening;
        if outline.steps == 0 {
            // A conversation has no id until a reply reaches its client, so what was spent before waits for that.
            let Some(reply) = reply else { return };
            opening.reply = ReplyId::of(reply);
        }
        let (table, id) =
            (&store.tables.conversations, self.conversation_account(&self.who.ids, &opening, outline.position));
        if opening.reply.is_unique() && outline.steps > 0 {
            return table.spend(id, store.process, more);
        }
        // Of two runs that have been here the later start counts, so that neither is halted for the other's time.
        let (restarted, began) = table.read(id, |other| (other.restarted, other.balance().began)).unwrap_or_default();
        let balance = Balance { began: self.balance.began.max(began), ..self.balance };
        table.replace(id, Account::new(now.after(restarted), balance));
    }

    /// Adds `tally` for a call of the proxy's own, which ends at any time. Totals that are carried along may have moved
    /// on by then, so there it waits for the next reply.
    pub(super) fn book_aside(&mut self, tally: Tally, now: Moment) {
        if self.counts_conversation() && !self.fold().outline.opening.reply.is_unique() {
            let more = Balance { tally, began: Some(self.began), latest: now };
            self.book_to_owner(more);
            self.book_to_session(more);
            self.engine.unbooked.with(self.conversation.0, |unbooked| *unbooked = unbooked.plus(tally));
        } else {
            self.book(tally, None, now);
        }
    }

    fn book_to_session(&self, more: Balance) {
        if let Some(id) = self.who.session_accounts(self.policy()).next() {
            self.engine.store.tables.sessions.spend(id, self.engine.store.process, more);
        }
    }

    /// Counts a conversation that was refused for being one too many, which halts the session's others too.
    pub(super) fn book_refusal(&self) {
        let limit = self.policy().settings.session_budget.conversations;
        if self.opens_conversation(None) && limit == Some(self.session_balance().tally.conversations) {
            let tally = Tally { conversations: 1, ..Tally::default() };
            self.book_to_session(Balance { tally, began: None, latest: self.began });
        }
    }
}

/// What the accounts `ids` hold together. A fresh start of the first voids those that have not changed since.
pub(super) fn sum(table: &Records<Account>, ids: impl IntoIterator<Item = Fingerprint>) -> Balance {
    let mut accounts = ids.into_iter().map(|id| table.read(id, |account| (account.restarted, account.balance())));
    let (restarted, first) = accounts.next().flatten().unwrap_or_default();
    accounts
        .flatten()
        .map(|(_, balance)| balance)
        .filter(|balance| balance.latest >= restarted)
        .fold(first, Balance::plus)
}
