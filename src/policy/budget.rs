//! Budgets: the limits on a conversation, a session and an owner, and how near to them what was used has come.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::period::{Period, Term};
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
    /// Halt this long after its first request.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub time: Option<Duration>,
}

/// Limits per session, over all its sub-agents, compactions and restarts. Each is off until set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SessionBudget {
    /// Halt after this many steps.
    pub steps: Option<u32>,
    /// Halt after this many tokens, input and output together.
    pub tokens: Option<u64>,
    /// Halt after this many US dollars.
    pub cost: Option<f64>,
    /// Halt this long after its first request.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub time: Option<Duration>,
    /// Halt when the session starts more conversations than this.
    pub conversations: Option<u32>,
}

/// Limits on all of one owner's traffic in a day, a week or a month. Each is off until set.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OwnerBudget {
    /// Halt after this many tokens, input and output together.
    pub tokens: Option<u64>,
    /// Halt after this many US dollars.
    pub cost: Option<f64>,
    /// How long the budget lasts. A week begins on Monday.
    pub period: Period,
    /// The zone whose midnight begins a period, such as Europe/Berlin. The default is this machine's.
    pub time_zone: Option<String>,
}

/// What an owner has used of its present period.
#[derive(Clone, Debug)]
pub struct OwnerUse {
    pub used: Used,
    pub term: Term,
}

/// What was used since an account began, or since an operator last released it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Used {
    pub steps: u32,
    pub tokens: u64,
    pub cost: Dollars,
    /// What models with no price count for. Budgets add it to the cost, but nobody has spent it.
    pub penalty: Dollars,
    pub time: Duration,
    /// Those that have begun, and the one that the request would begin.
    pub conversations: u32,
}

/// What a request's budgets are held against.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spending<'a> {
    /// Its steps are taken from the history.
    pub conversation: Used,
    /// `None` where the traffic names no session.
    pub session: Option<Used>,
    /// `None` where owners have no budget.
    pub owner: Option<&'a OwnerUse>,
    /// The model can be given a note, and has not yet been told of its owner's budget in this period.
    pub may_warn_of_owner: bool,
    /// The model can be given a note, and has not yet been told to wrap up.
    pub may_warn: bool,
    /// The request would begin a conversation.
    pub opens_conversation: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Limit {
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
    pub fn is_reached(&self, used: &Used) -> bool {
        self.limits().any(|limit| limit.is_reached(used))
    }

    pub fn is_set(&self) -> bool {
        self.limits().next().is_some()
    }

    pub fn limits(&self) -> impl Iterator<Item = Limit> + use<> {
        let Self { steps, tokens, cost, time, conversations } = *self;
        Budget { steps, tokens, cost, time }.limits().chain(conversations.map(Limit::Conversations))
    }
}

impl OwnerBudget {
    pub fn is_set(&self) -> bool {
        self.limits().next().is_some()
    }

    pub(super) fn limits(&self) -> impl Iterator<Item = Limit> + use<> {
        Budget { tokens: self.tokens, cost: self.cost, ..Budget::default() }.limits()
    }

    /// How much of the nearest limit is `used`, where 1 is all of it.
    pub fn share(&self, used: &Used) -> f64 {
        self.limits().map(|limit| limit.share(used)).fold(0.0, f64::max)
    }

    /// Says that a limit is used up, for a halt, or nearly so, for a warning.
    pub(super) fn finding(&self, rung: Rung, OwnerUse { used, term }: &OwnerUse, since: StepNumber) -> Option<Finding> {
        let is_due = if rung == Rung::Halt { Limit::is_reached } else { Limit::is_near };
        let limit = self.limits().find(|limit| is_due(*limit, used))?;
        let mut finding = limit.finding(rung, BudgetScope::Owner, used, since);
        let resets = format!(" That is for {}, and resets at {}.", term.period.present(), term.end_in_words());
        finding.reason.push_str(&resets);
        Some(finding)
    }
}

/// Refuses a limit in `section` that nothing could stay under.
pub(super) fn check(section: &str, limits: impl Iterator<Item = Limit>) -> Result<(), String> {
    match limits.map(|limit| limit.measure(&Used::default())).find(|(_, limit, _)| *limit == 0.0) {
        Some((key, ..)) => Err(format!("{section}.{key}: must be more than zero; leave it out for no limit")),
        None => Ok(()),
    }
}

impl Limit {
    /// Its key in the config, its amount, and the amount that is `used`. Time is in seconds.
    pub fn measure(self, used: &Used) -> (&'static str, f64, f64) {
        match self {
            Self::Steps(limit) => ("steps", limit.into(), used.steps.into()),
            Self::Tokens(limit) => ("tokens", limit as f64, used.tokens as f64),
            Self::Cost(limit) => ("cost", limit.into(), (used.cost + used.penalty).into()),
            Self::Time(limit) => ("time", limit.as_secs_f64(), used.time.as_secs_f64()),
            Self::Conversations(limit) => ("conversations", limit.into(), used.conversations.into()),
        }
    }

    pub(super) fn is_reached(self, used: &Used) -> bool {
        self.share(used) >= 1.0
    }

    pub(super) fn is_near(self, used: &Used) -> bool {
        // A quotient of decimal amounts may fall just short.
        self.share(used) >= NEARLY - f64::EPSILON
    }

    fn share(self, used: &Used) -> f64 {
        let (_, limit, used) = self.measure(used);
        // The last conversation that is allowed may run to its end, so that limit must be passed.
        used / if matches!(self, Self::Conversations(_)) { limit + 1.0 } else { limit }
    }

    /// Says that the budget is used up or nearly so, and what was spent.
    pub(super) fn finding(self, rung: Rung, scope: BudgetScope, used: &Used, since: StepNumber) -> Finding {
        let whose = match scope {
            BudgetScope::Conversation => "conversation",
            BudgetScope::Session => "session",
            BudgetScope::Owner => "owner",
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
    let penalty = if used.penalty == Dollars::ZERO {
        String::new()
    } else {
        format!(" Models with no price count for {}.", used.penalty)
    };
    format!(" It has spent {cost}{tokens} on {steps} in {}.{penalty}", spell(Duration::from_secs(used.time.as_secs())))
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The note that tells the model to wrap up. A fifth of an owner's budget may last for days, so that one lets it go on.
pub(super) fn note(finding: &Finding) -> String {
    let advice = if finding.cause == Cause::Budget(BudgetScope::Owner) {
        "Carry on, save your work as you go, and avoid needless work."
    } else {
        "Start no new work and no sub-agent: finish or save what is in hand, and report what is done and what remains."
    };
    format!("{MARKER} Budget notice: {} It will be halted at the limit. {advice}", finding.reason)
}

/// The line that tells the human the same.
pub(super) fn notice(finding: &Finding) -> String {
    format!("{MARKER} Budget warning: {}", finding.reason)
}
