//! What a detector reports.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Cause;
use crate::conversation::{Fingerprint, StepNumber};

/// A rung of the ladder, from the mildest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Rung {
    /// The model gets a note.
    Warn,
    /// The model gets a firmer note, and a reply that repeats the loop is withheld.
    Redirect,
    /// The model is not asked.
    Halt,
}

impl Rung {
    /// Every rung, from the mildest.
    pub const ALL: [Self; 3] = [Self::Warn, Self::Redirect, Self::Halt];

    /// The name used in headers, metrics and reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Warn => "warn",
            Self::Redirect => "redirect",
            Self::Halt => "halt",
        }
    }
}

/// One detector's evidence of a loop, as of the latest step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    #[serde(rename = "detector")]
    pub cause: Cause,
    /// How far the evidence goes.
    pub rung: Rung,
    /// The first step of the repetition.
    pub since: StepNumber,
    /// The tool at the centre of the loop, if there is one.
    pub tool: Option<String>,
    /// One sentence for people and the model. It holds tool names and counts, never message text.
    pub reason: String,
    /// The calls that make up the loop. A reply made only of these takes it up again.
    pub calls: Vec<Fingerprint>,
    /// How many more such steps bring the halt; `None` where this detector will not halt.
    pub steps_left: Option<u32>,
    /// For waiting: halt once the loop has lasted this long, however few its steps.
    pub patience: Option<Duration>,
    /// The repetition spans finished turns, so it is no loop if idle time lies between them.
    pub across_turns: bool,
}

impl Finding {
    /// A finding that blocks no call and leads to no later halt.
    pub fn new(cause: Cause, rung: Rung, since: StepNumber, reason: String) -> Self {
        Self {
            cause,
            rung,
            since,
            tool: None,
            reason,
            calls: Vec::new(),
            steps_left: None,
            patience: None,
            across_turns: false,
        }
    }

    /// Whether withheld replies or time may turn this into a halt before another step is made.
    pub fn may_halt_early(&self) -> bool {
        self.steps_left.is_some() && (self.rung >= Rung::Redirect || self.patience.is_some())
    }

    /// This finding, for a loop that has no particular call to block. It warns until it halts.
    #[must_use]
    pub fn without_redirect(self) -> Self {
        Self { rung: if self.rung == Rung::Redirect { Rung::Warn } else { self.rung }, ..self }
    }

    /// This finding, on the rung `most` or below.
    #[must_use]
    pub fn capped(self, most: Rung) -> Self {
        if most == Rung::Halt {
            return self;
        }
        Self { rung: self.rung.min(most), steps_left: None, patience: None, ..self }
    }
}
