//! Holds each call's likely cost against its session's and its owner's budget while the call is in flight.
//!
//! A call that would start past a limit, if those in flight cost what they are likely to, waits for them and is judged
//! afterwards. So parallel work near a cap is slowed, and only what was really spent halts it.

use std::sync::{Arc, Mutex};

use ahash::AHashMap;

use super::accounts::sum;
use super::owners::owner_account;
use super::{Engine, Missing, Who};
use crate::conversation::{Fingerprint, Moment};
use crate::policy::{BYTES_PER_TOKEN, Mode, Policy, Used};
use crate::store::{Key, Table, Tally, lock};
use crate::wire::{Bill, Usage};

/// What a session's first call to a model is taken to use, besides its input.
const FIRST_DOLLARS: f64 = 1.0;
const FIRST_TOKENS: u64 = 8000;

/// A call that is about to be judged.
#[derive(Clone, Copy)]
pub struct Intent<'a> {
    pub who: &'a Who,
    pub policy: &'a Policy,
    pub model: &'a str,
    /// The bytes of text in its request.
    pub size: usize,
}

/// The reservations of this process.
pub(super) struct Reservations {
    /// By account. Each entry stands for at least one call in flight.
    held: Mutex<AHashMap<Fingerprint, Tally>>,
    /// By session and model: what the costliest recent call used, and the size of the latest request.
    recent: Table<Option<(Tally, usize)>>,
}

/// One call's claim on its accounts, which ends when this is dropped. The default claims nothing.
#[derive(Default)]
pub struct Reservation(Option<Box<Claim>>);

struct Claim {
    all: Arc<Reservations>,
    accounts: Vec<Fingerprint>,
    likely: Tally,
    /// Its key among the recent calls.
    kind: Fingerprint,
    size: usize,
}

impl Reservations {
    pub fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { held: Mutex::default(), recent: Table::new(capacity) })
    }

    /// What the costliest recent call of its `kind` used, and the price of the input by which this one is longer.
    fn likely(&self, kind: Fingerprint, call: Intent<'_>, now: Moment) -> Tally {
        let first = Tally { tokens: FIRST_TOKENS, cost: FIRST_DOLLARS.into(), ..Tally::default() };
        let (recent, size) = self.recent.get(kind).flatten().unwrap_or((first, 0));
        let added = (call.size.saturating_sub(size) / BYTES_PER_TOKEN) as u64;
        let bill = Bill { usage: Usage::new(added, 0), ..Bill::default() };
        let charge = call.policy.prices.charge(&bill, call.model, Some(now.unix_seconds()));
        recent.plus(Tally { tokens: added, cost: charge.cost + charge.penalty, steps: 1, ..Tally::default() })
    }
}

impl Engine {
    /// Reserves the likely cost of `call`, which came `now`. The records that were missing before have been `loaded`.
    /// `None` if the calls in flight may use up a budget. The front end then asks again a little later.
    pub fn reserve(&self, call: Intent<'_>, now: Moment, loaded: &[Key]) -> Result<Option<Reservation>, Missing> {
        let (settings, tables, owner) = (&call.policy.settings, &self.store.tables, call.who.owner.as_deref());
        let sessions: Vec<_> = call.who.session_accounts(call.policy).collect();
        if settings.mode == Mode::Observe || (sessions.is_empty() && !settings.owner_budget.is_set()) {
            return Ok(Some(Reservation::default()));
        }
        Missing::check(sessions.iter().filter_map(|id| tables.sessions.missing(*id)), loaded)?;
        let kind = call.who.ids.session.unwrap_or(call.who.ids.scope.0).and(call.model);
        let likely = self.reservations.likely(kind, call, now);

        // A call is booked before its claim ends, so under this lock it is in at least one of the two.
        let mut held = lock(&self.reservations.held);
        let of_owner = self.owner_use(owner, call.policy, now, loaded)?;
        let of_owner = of_owner.map(|of_owner| (owner_account(owner, &of_owner.term), of_owner.used));
        let of_session = sessions.first().map(|id| (*id, sum(&tables.sessions, sessions.iter().copied()).used(now)));
        let is_reached = |with_claims: bool| {
            let total = |(id, used): (Fingerprint, Used)| {
                let claimed = held.get(&id).copied().filter(|_| with_claims).unwrap_or_default();
                let (steps, tokens) =
                    (used.steps.saturating_add(claimed.steps), used.tokens.saturating_add(claimed.tokens));
                Used { steps, tokens, cost: used.cost + claimed.cost, ..used }
            };
            of_session.is_some_and(|account| settings.session_budget.is_reached(&total(account)))
                || of_owner.is_some_and(|account| settings.owner_budget.share(&total(account)) >= 1.0)
        };
        if is_reached(true) && !is_reached(false) {
            return Ok(None);
        }
        let accounts: Vec<_> = of_session.into_iter().chain(of_owner).map(|(id, _)| id).collect();
        for id in &accounts {
            let sum = held.entry(*id).or_default();
            *sum = sum.plus(likely);
        }
        let all = Arc::clone(&self.reservations);
        Ok(Some(Reservation(Some(Box::new(Claim { all, accounts, likely, kind, size: call.size })))))
    }
}

/// The claim stays with the call itself, and a copy claims nothing.
impl Clone for Reservation {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Reservation {
    /// Takes in what the call has `used`, for the calls that follow it. A cheaper call takes a quarter off their likely cost.
    pub(super) fn learn(&self, used: Tally) {
        let Some(claim) = &self.0 else { return };
        claim.all.recent.with(claim.kind, |recent| {
            let before = recent.map_or(claim.likely, |(tally, _)| tally);
            let tokens = used.tokens.max(before.tokens / 4 * 3);
            let cost = (used.cost + used.penalty).max((f64::from(before.cost) * 0.75).into());
            *recent = Some((Tally { tokens, cost, ..Tally::default() }, claim.size));
        });
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut held = lock(&self.all.held);
        for id in &self.accounts {
            let rest = held.remove(id).unwrap_or_default().beyond(self.likely);
            if rest.steps > 0 {
                held.insert(*id, rest);
            }
        }
    }
}
