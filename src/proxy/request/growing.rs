//! Follows agents that keep their history inside one growing message, by their replies.

use std::sync::Arc;

use super::identity::Identity;
use crate::conversation::{Asked, Fingerprint, GrowingMessage, RawReply};
use crate::detect::Finding;
use crate::policy::{Fold, Policy};
use crate::proxy::exchange::Shared;
use crate::wire::Request;

/// A request without steps, from a caller whose replies to such requests have been actions.
#[derive(Clone)]
pub struct Growing {
    key: Fingerprint,
    message: GrowingMessage,
    pub finding: Option<Finding>,
}

/// Reads a `request` whose `fold` has no steps. Where there is a finding, `fold` becomes the state behind it.
pub fn follow(
    shared: &Shared,
    identity: &Identity,
    request: &Request<'_>,
    fold: &mut Arc<Fold>,
    policy: &Policy,
) -> Option<Growing> {
    let settings = &policy.settings.detectors;
    if fold.outline.steps > 0 || !settings.scratchpad.enabled || request.envelope.is_chained() {
        return None;
    }
    // Most single messages are questions, and are not worth reading.
    shared.acting_callers.get(identity.agent)?;
    let (message, start) = Fold::of_one_message(request, policy)?;
    let key = identity.agent.then(message.distinct).and(&request.envelope.model);
    let scratchpad = shared.scratchpads.get(key).unwrap_or_default();
    let finding = scratchpad.finding(&message, settings);
    if finding.is_some() {
        *fold = Arc::new(start.repeating(&message, scratchpad.count(&message)));
    }
    Some(Growing { key, message, finding })
}

/// Takes in the `reply` to a request that had no steps of its own.
pub fn replied(shared: &Shared, identity: &Identity, growing: Option<&Growing>, reply: &RawReply<'_>, policy: &Policy) {
    if !policy.settings.detectors.scratchpad.enabled {
        return;
    }
    let Some(asked) = Asked::by(reply, &policy.knowledge) else { return };
    match growing {
        Some(Growing { key, message, .. }) => {
            shared.scratchpads.with(*key, |scratchpad| scratchpad.replied(message, asked));
        }
        None => shared.acting_callers.with(identity.agent, |()| {}),
    }
}
