//! Stands in for the fold of an agent that keeps its history inside one message.

use super::{Fold, Opening, Outline};
use crate::conversation::{GrowingMessage, Position, StepNumber};
use crate::detect::Style;
use crate::policy::Policy;
use crate::policy::steps::Steps;
use crate::wire::Request;

impl Fold {
    /// The user text of `request`, unless it holds a reply, and the state that a finding on that text starts from.
    pub fn of_one_message(request: &Request<'_>, policy: &Policy) -> Option<(GrowingMessage, Self)> {
        let mut steps = Steps::new(request, 0);
        let step = steps.next().filter(|step| step.reply.is_none() && steps.is_done())?;
        let mut fold = Self::default();
        (fold.splices.anchor, fold.splices.read_to) = (step.anchor, step.end);
        Some((GrowingMessage::new(&step.returned, &policy.knowledge), fold))
    }

    /// Makes this a conversation of its own, whose `steps` are the repeats in `message`.
    #[must_use]
    pub fn repeating(self, message: &GrowingMessage, steps: StepNumber) -> Self {
        let outline = Outline {
            steps,
            position: Position(message.distinct.and(steps.to_le_bytes())),
            opening: Opening { text: message.distinct, ..Opening::default() },
            // Such an agent would put the text of a halt in its message, and go on.
            style: Some(Style::TextAction),
            ..Outline::default()
        };
        Self { outline, ..self }
    }
}
