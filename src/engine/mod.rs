//! Every decision about a call, for whichever front end asks: the relay, a hook, `replay` or `scan`.
//!
//! [`Engine::judge`] takes who is asking, the policy, an input and the time, and gives a [`Judged`] call. The front end
//! tells that what happens next: it is admitted or halted, a reply is withheld or delivered, and its charge is settled.
//! Nothing here waits, or knows of a socket, an HTTP type or a clock.

mod accounts;
mod activities;
mod background;
mod callers;
mod chain;
mod exchanges;
mod follow;
mod history;
mod hooked;
mod incident;
mod input;
mod judge;
mod judged;
mod memo;
mod owners;
mod record;
mod replay;
mod reply;
mod reserve;
mod review;
mod settle;
mod succession;
mod usage;
mod who;

use std::sync::{Arc, OnceLock};

use self::activities::Activities;
use self::background::Unfetched;
use self::callers::Caller;
use self::exchanges::Exchanges;
pub use self::history::History;
pub use self::hooked::HookedRun;
pub use self::input::{Input, NextStep};
pub use self::judged::Judged;
use self::memo::Memo;
pub use self::replay::{Detail, Intervention, Replay, Replayed, TracedStep};
use self::reserve::Reservations;
pub use self::reserve::{Intent, Reservation};
use self::review::Ledger;
pub use self::settle::{Received, Responder};
pub use self::who::{Names, Origin, Who};
use crate::config::Config;
use crate::detect::{Recurrence, Succession};
use crate::policy::{Fold, Reported, Verdict, contain};
use crate::store::{Missing, Store, Table, Tally};
use crate::telemetry::Metrics;

type OnVerdict = fn(&Judged, Option<&Verdict>);

/// The store, and what this process alone has seen of each run.
pub struct Engine {
    pub store: Arc<Store>,
    pub metrics: Arc<Metrics>,
    memo: Memo,
    /// The state of every history that has no step yet.
    no_steps: Arc<Fold>,
    activities: Activities,
    /// For each agent of a session, its histories so far.
    recurrences: Table<Recurrence>,
    /// For each session, its conversations so far.
    successions: Table<Succession>,
    callers: Table<Caller>,
    exchanges: Exchanges,
    /// Set where each call's verdict is to be explained.
    pub on_verdict: OnceLock<OnVerdict>,
    reviews: Ledger,
    /// What reviews have cost each conversation whose totals are carried along, until its next reply takes that on.
    unbooked: Table<Tally>,
    reservations: Arc<Reservations>,
    unfetched: Unfetched,
    /// For each run and model, the latest usage that the provider has reported.
    reported: Table<Option<Reported>>,
    /// The callers and models whose provider refuses to be asked for a stream's usage.
    refuses_usage: Table<bool>,
}

impl Engine {
    pub fn new(config: &Config, store: Arc<Store>, metrics: Arc<Metrics>) -> Arc<Self> {
        let runs = config.limits.conversations;
        Arc::new(Self {
            store,
            metrics,
            memo: Memo::new(config.limits.memo_bytes),
            no_steps: Arc::default(),
            activities: Activities::new(runs),
            recurrences: Table::new(runs),
            successions: Table::new(runs),
            callers: Table::new(runs),
            exchanges: Exchanges::new(),
            on_verdict: OnceLock::new(),
            reviews: Ledger::new(runs),
            unbooked: Table::new(runs),
            reservations: Reservations::new(runs),
            unfetched: Unfetched::default(),
            reported: Table::new(runs),
            refuses_usage: Table::new(runs),
        })
    }

    /// The result of `inspect`, or `None` if it panics, which is counted and costs no more than that inspection.
    pub fn unless_panic<T>(&self, inspect: impl FnOnce() -> T) -> Option<T> {
        let result = contain(inspect);
        if result.is_none() {
            self.metrics.uninspected("panic");
        }
        result
    }
}
