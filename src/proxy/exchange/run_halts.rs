//! The halts of a `loopfuse run`, for its summary and to end its command. They never leave the user's own terminal.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::watch;

use crate::detect::{BudgetScope, Cause};

/// The most halts of single conversations that are kept.
const KEPT: usize = 5;

/// A halt that a client was given.
#[derive(Clone, Debug)]
pub struct GivenHalt {
    pub cause: Cause,
    pub reason: String,
    /// The start of the calls that looped.
    pub calls: Option<String>,
    pub is_sub_agent: bool,
    /// The agent's command that goes on with the conversation.
    pub resume: Option<String>,
}

/// The halts so far.
#[derive(Clone, Debug, Default)]
pub struct Given {
    /// A client was given a halt, be it one from before this run.
    pub is_any: bool,
    /// The first few of single conversations.
    pub first: Vec<GivenHalt>,
    /// The first by the budget of the run or of its owner.
    pub of_run: Option<GivenHalt>,
}

#[derive(Default)]
pub struct RunHalts {
    given: watch::Sender<Given>,
    stops_on_halt: AtomicBool,
}

impl RunHalts {
    /// Makes any halt end the run, as that by its budget does.
    pub fn stop_on_halt(&self) {
        self.stops_on_halt.store(true, Ordering::Relaxed);
    }

    /// Takes in a halt, which a client may have been given before unless it `is_new`.
    pub fn add(&self, halt: GivenHalt, is_new: bool) {
        self.given.send_modify(|given| {
            given.is_any = true;
            if matches!(halt.cause, Cause::Budget(BudgetScope::Session | BudgetScope::Owner)) {
                given.of_run.get_or_insert(halt);
            } else if is_new && given.first.len() < KEPT {
                given.first.push(halt);
            }
        });
    }

    pub fn given(&self) -> Given {
        self.given.borrow().clone()
    }

    /// Whether a conversation's halt has ended the run, so that no other may go on.
    pub fn has_stopped(&self) -> bool {
        self.is_stopped_by(&self.given.borrow())
    }

    /// Waits for a halt that ends the run.
    pub async fn ended(&self) {
        _ = self.given.subscribe().wait_for(|given| given.of_run.is_some() || self.is_stopped_by(given)).await;
    }

    fn is_stopped_by(&self, given: &Given) -> bool {
        self.stops_on_halt.load(Ordering::Relaxed) && !given.first.is_empty()
    }
}
