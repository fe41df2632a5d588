//! Budgets: the limits on a conversation and on a session, and how near to them what was used has come.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::wording::spell;

use crate::conversation::{MARKER, StepNumber};
use crate::detect::{BudgetScope, Cause, Finding, Rung};
use crate::wire::Dollars;

/// The part of a limit at which the model is told to wrap up.
const NEARLY: f64 = 0.8;

/// Limits per conversation. Each is off until set.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// Halt after this many steps.
    pub steps: Option<u32>,
    /// Halt after this many tokens, input and output together.
    pub tokens: Option<u64>,
    /// Halt after this many US dollars.
    pub cost: Option<f64>,
    /// Halt this long after the conversation's first request.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub time: Option<Duration>,
}

/// Limits per session, over all its sub-agents, compactions and restarts. Each is off until set.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SessionBudget {
    /// Halt after this many steps.
    pub steps: Option<u32>,
    /// Halt after this many tokens, input and output together.
    pub tokens: Option<u64>,
    /// Halt after this many US dollars.
    pub cost: Option<f64>,
    /// Halt this long after the session's first request.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub time: Option<Duration>,
    /// Halt when the session starts more conversations than this.
    pub conversations: Option<u32>,
}

/// What a conversation or a session has used since it began, or since an operator last released it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Used {
    pub steps: u32,
    pub tokens: u64,
    pub cost: Dollars,
    pub time: Duration,
    /// Those that have begun, and the one that the request would begin.
    pub conversations: u32,
}

/// What a request's budgets are held against.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spending {
    /// Its steps are taken from the history.
    pub conversation: Used,
    /// `None` where the traffic names no session.
    pub session: Option<Used>,
    /// The model can be given a note, and has not yet been told to wrap up.
    pub may_warn: bool,
    /// The request would begin a conversation.
    pub opens_conversation: bool,
}

/// One limit, and how much of it is used.
#[derive(Clone, Copy, Debug)]
pub(super) enum Limit {
    Steps(u32),
    Tokens(u64),
    Cost(Dollars),
    Time(Duration),
    Conversations(u32),
}

impl Budget {
    /// Whether a limit needs more than the history shows.
    pub fn needs_totals(&self) -> bool {
        self.tokens.is_some() || self.cost.is_some() || self.time.is_some()
    }

    pub(super) fn limits(&self) -> impl Iterator<Item = Limit> + use<> {
        let cost = self.cost.map(|cost| Limit::Cost(cost.into()));
        [self.steps.map(Limit::Steps), self.tokens.map(Limit::Tokens), cost, self.time.map(Limit::Time)]
            .into_iter()
            .flatten()
    }
}

impl SessionBudget {
    pub fn is_set(&self) -> bool {
        self.limits().next().is_some()
    }

    pub(super) fn limits(&self) -> impl Iterator<Item = Limit> + use<> {
        let Self { steps, tokens, cost, time, conversations } = *self;
        Budget { steps, tokens, cost, time }.limits().chain(conversations.map(Limit::Conversations))
    }
}

/// Refuses a limit in `section` that nothing could stay under.
pub(super) fn check(section: &str, limits: impl Iterator<Item = Limit>) -> Result<(), String> {
    for limit in limits {
        let (key, is_zero) = match limit {
            Limit::Steps(steps) => ("steps", steps == 0),
            Limit::Tokens(tokens) => ("tokens", tokens == 0),
            Limit::Cost(cost) => ("cost", cost == Dollars::ZERO),
            Limit::Time(time) => ("time", time.is_zero()),
            Limit::Conversations(count) => ("conversations", count == 0),
        };
        if is_zero {
            return Err(format!("{section}.{key}: must be more than zero; leave it out for no limit"));
        }
    }
    Ok(())
}

impl Limit {
    /// The last conversation that is allowed may run to its end, so that limit must be passed.
    pub(super) fn is_reached(self, used: &Used) -> bool {
        match self {
            Self::Conversations(limit) => used.conversations > limit,
            _ => self.share(used) >= 1.0,
        }
    }

    pub(super) fn is_near(self, used: &Used) -> bool {
        self.share(used) >= NEARLY
    }

    fn share(self, used: &Used) -> f64 {
        match self {
            Self::Steps(limit) => f64::from(used.steps) / f64::from(limit),
            Self::Tokens(limit) => used.tokens as f64 / limit as f64,
            Self::Cost(limit) => used.cost.share_of(limit),
            Self::Time(limit) => used.time.div_duration_f64(limit),
            Self::Conversations(limit) => f64::from(used.conversations) / f64::from(limit.saturating_add(1)),
        }
    }

    /// Says that the budget is used up or nearly so, and what was spent.
    pub(super) fn finding(self, rung: Rung, scope: BudgetScope, used: &Used, since: StepNumber) -> Finding {
        let whose = match scope {
            BudgetScope::Conversation => "conversation",
            BudgetScope::Session => "session",
        };
        let limit = match self {
            Self::Steps(steps) => counted(steps.into(), "step"),
            Self::Tokens(tokens) => counted(tokens, "token"),
            Self::Cost(cost) => cost.to_string(),
            Self::Time(time) => spell(time),
            Self::Conversations(count) => counted(count.into(), "conversation"),
        };
        let most = if rung == Rung::Halt { "" } else { "most of " };
        Finding::new(
            Cause::Budget(scope),
            rung,
            since,
            format!("The {whose} has used {most}its budget of {limit}.{}", spent(used)),
        )
    }
}

fn spent(used: &Used) -> String {
    if used.tokens == 0 {
        return String::new();
    }
    let cost = if used.cost == Dollars::ZERO { String::new() } else { format!("{} and ", used.cost) };
    let (tokens, steps) = (counted(used.tokens, "token"), counted(used.steps.into(), "step"));
    format!(" It has spent {cost}{tokens} on {steps} in {}.", spell(Duration::from_secs(used.time.as_secs())))
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The note that tells the model to wrap up.
pub(super) fn note(finding: &Finding) -> String {
    format!(
        "{MARKER} Budget notice: {} It will be halted at the limit. Start no new work and no sub-agent: finish or save \
         what is in hand, and report what is done and what remains.",
        finding.reason
    )
}
