//! Charges the responses that a provider writes in the background, when their clients fetch them.
//!
//! Each has an account of what it has been charged so far. So it is charged once, however often and wherever it is
//! fetched, and fetching any other response is free.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use super::reserve::Reservation;
use super::{Engine, Judged};
use crate::conversation::{Fingerprint, Moment};
use crate::policy::Charge;
use crate::store::{Account, Balance, Key, Tally, lock};
use crate::telemetry::Spent;
use crate::wire::{Bill, Usage};

/// How long a response that nobody fetches keeps its reservation, and how many do.
const RESERVED_FOR: Duration = Duration::from_mins(10);
const MOST_RESERVED: usize = 4096;

/// The reservations of the responses that are being written, by account and from the oldest.
#[derive(Default)]
pub(super) struct Unfetched(Mutex<VecDeque<(Fingerprint, Moment, Reservation)>>);

/// The caller plays no part in it, since a token may be renewed while a response is written.
fn response_account(response: &str) -> Fingerprint {
    Fingerprint::of("response").and(response)
}

impl Engine {
    /// Ends the reservations of responses that have not been fetched in time.
    pub fn forget_unfetched(&self, now: Moment) {
        let mut unfetched = lock(&self.unfetched.0);
        while unfetched.pop_front_if(|(_, queued, _)| now.since(*queued) >= RESERVED_FOR).is_some() {}
    }
}

impl Judged {
    /// Notes that the provider goes on with `response`, which has been charged `so_far`.
    pub(super) fn await_fetch(&mut self, response: &str, so_far: Tally, now: Moment) {
        let (id, store) = (response_account(response), &self.engine.store);
        store.tables.conversations.spend(id, store.process, Balance { tally: so_far, began: None, latest: now });
        let mut unfetched = lock(&self.engine.unfetched.0);
        if unfetched.len() == MOST_RESERVED {
            unfetched.pop_front();
        }
        unfetched.push_back((id, now, std::mem::take(&mut self.reservation)));
    }

    /// The record to load before a fetch of `response` is settled.
    pub fn missing_response(&self, response: &str) -> Option<Key> {
        self.engine.store.tables.conversations.missing(response_account(response))
    }

    /// Charges what the `bill` of a fetched `response` adds to its charge so far.
    pub fn settle_fetch(&mut self, response: &str, bill: &Bill, now: Moment) {
        let (id, engine) = (response_account(response), self.engine.clone());
        let table = &engine.store.tables.conversations;
        let Some(so_far) = table.read(id, Account::balance).filter(|_| bill.usage.input > 0) else { return };
        let charge = self.policy().prices.charge(bill, "", Some(now.unix_seconds()));
        let more = Tally::from(&charge).beyond(so_far.tally);
        if more != Tally::default() {
            table.spend(id, engine.store.process, Balance { tally: more, began: None, latest: now });
            let output = more.tokens.min(charge.usage.output);
            let usage = Usage::new(more.tokens - output, output);
            self.count_charge(&bill.model, &Charge { usage, cost: more.cost, ..charge }, Spent::Healthy);
            self.envelope.model.clone_from(&bill.model);
            self.count_usage(more, charge.is_unpriced, now);
            self.book(more, None, now);
        }
        let mut unfetched = lock(&engine.unfetched.0);
        let place = unfetched.iter().position(|(other, ..)| *other == id);
        if let Some((.., reservation)) = place.and_then(|place| unfetched.remove(place)) {
            reservation.learn(Tally::from(&charge));
        }
    }
}
