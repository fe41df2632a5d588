//! What an intervention is about.

use std::borrow::Cow;

use serde::{Deserialize, Serialize, Serializer};

/// What stands behind a finding. Users know it by its name, as the `detector` of headers, metrics and incidents.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub enum Cause {
    /// A loop that one history shows, by the name of its detector. A stored one may be from a version that had others.
    Loop(Cow<'static, str>),
    /// A loop across histories.
    Recurrence,
    Reviewer,
    Runaway,
    Flood,
    Vacuous,
    Burst,
    Budget(BudgetScope),
    Operator,
    /// A halt that was given before, and has come back in the history.
    Latch,
}

/// Whose budget it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BudgetScope {
    Conversation,
    Session,
    Owner,
}

impl Cause {
    /// All but the loops that one history shows.
    pub const OTHERS: [Self; 11] = [
        Self::Recurrence,
        Self::Reviewer,
        Self::Runaway,
        Self::Flood,
        Self::Vacuous,
        Self::Burst,
        Self::Budget(BudgetScope::Conversation),
        Self::Budget(BudgetScope::Session),
        Self::Budget(BudgetScope::Owner),
        Self::Operator,
        Self::Latch,
    ];

    pub fn name(&self) -> &str {
        match self {
            Self::Loop(name) => name,
            Self::Recurrence => "recurrence",

            Self::Reviewer => "reviewer",
            Self::Runaway => "runaway",
            Self::Flood => "flood",
            Self::Vacuous => "vacuous",
            Self::Burst => "burst",
            Self::Budget(_) => "budget",
            Self::Operator => "operator",
            Self::Latch => "latch",
        }
    }

    /// Writes the name alone, where users read it.
    pub fn serialize_name<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }

    /// Whether its findings follow from one request's history.
    pub fn is_in_history(&self) -> bool {
        matches!(self, Self::Loop(_))
    }

    pub fn is_budget(&self) -> bool {
        matches!(self, Self::Budget(_))
    }

    /// Whether it is about what the model did, and not about a budget or an order.
    pub fn is_loop(&self) -> bool {
        !matches!(self, Self::Budget(_) | Self::Operator)
    }

    fn stored_name(&self) -> &str {
        match self {
            Self::Budget(BudgetScope::Session) => "session_budget",
            Self::Budget(BudgetScope::Owner) => "owner_budget",
            _ => self.name(),
        }
    }
}

impl From<Cause> for String {
    fn from(cause: Cause) -> Self {
        cause.stored_name().to_owned()
    }
}

impl From<String> for Cause {
    fn from(name: String) -> Self {
        Self::OTHERS.into_iter().find(|cause| cause.stored_name() == name).unwrap_or(Self::Loop(name.into()))
    }
}
