//! The halts of a `loopfuse run`, for its summary and to end its command. They never leave the user's own terminal.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::watch;

use crate::conversation::ConversationId;
use crate::detect::{BudgetScope, Cause};

/// The most halts of single conversations that are kept.
const KEPT: usize = 5;

/// A halt that a client was given.
#[derive(Clone, Debug)]
pub struct GivenHalt {
    pub conversation: ConversationId,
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
    /// The first few of single conversations that have not gone on since.
    pub first: Vec<GivenHalt>,
    /// The first by the budget of the run or of its owner.
    pub of_run: Option<GivenHalt>,
}

#[derive(Default)]
pub struct RunHalts {
    given: watch::Sender<Given>,
    stops_on_halt: AtomicBool,
    /// Says whether the user could raise the cap now.
    may_raise: OnceLock<fn() -> bool>,
}

impl RunHalts {
    /// Makes any halt end the run, as that by its budget does.
    pub fn stop_on_halt(&self) {
        self.stops_on_halt.store(true, Ordering::Relaxed);
    }

    /// Has a halt at the cap say how to raise it, whenever the user `may_raise` it.
    pub fn offer_raise_if(&self, may_raise: fn() -> bool) {
        self.may_raise.get_or_init(|| may_raise);
    }

    /// The `text` of a halt by `cause`, with that advice where it holds.
    pub fn with_advice(&self, text: String, cause: &Cause) -> String {
        if *cause == Cause::Budget(BudgetScope::Session) && self.may_raise.get().is_some_and(|may_raise| may_raise()) {
            return text + " To raise the cap from here, type `!loopfuse raise DOLLARS`.";
        }
        text
    }

    pub fn cap_was_raised(&self) {
        self.given.send_modify(|given| given.of_run = None);
    }

    /// Forgets the halts of a `conversation` that has been let go on.
    pub fn went_on(&self, conversation: ConversationId) {
        // This is no news to whoever waits for a halt.
        self.given.send_if_modified(|given| {
            if !self.is_stopped_by(given) {
                given.first.retain(|halt| halt.conversation != conversation);
            }
            false
        });
    }

    /// Takes in a halt. Of a conversation that is refused again and again, the first is kept.
    pub fn add(&self, halt: GivenHalt) {
        self.given.send_modify(|given| {
            given.is_any = true;
            let is_new = given.first.iter().all(|kept| kept.conversation != halt.conversation);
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

    /// Wakes at each halt that a client is given, and when the cap is raised.
    pub fn changes(&self) -> watch::Receiver<Given> {
        self.given.subscribe()
    }

    fn is_stopped_by(&self, given: &Given) -> bool {
        self.stops_on_halt.load(Ordering::Relaxed) && !given.first.is_empty()
    }
}
