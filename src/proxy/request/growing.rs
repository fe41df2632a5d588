//! Follows agents that keep their history inside one growing message, by their replies.

use std::sync::Arc;

use super::identity::Identity;
use crate::conversation::{Fingerprint, GrowingMessage, RawReply, RepliedAction};
use crate::detect::Finding;
use crate::policy::{EventKind, Fold, Opening, Policy};
use crate::proxy::exchange::Shared;
use crate::wire::Request;

/// A request without steps, from a caller whose replies to such requests have been actions.
#[derive(Clone)]
pub struct Growing {
    key: Fingerprint,
    message: GrowingMessage,
    pub finding: Option<Finding>,
    /// The caller has never sent a step, so this is likely no new conversation.
    pub hides_steps: bool,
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
    if fold.outline.steps == 1 && shared.acting_callers.get(identity.agent) == Some(false) {
        shared.acting_callers.with(identity.agent, |shows_steps| *shows_steps = true);
    }
    if fold.outline.steps > 0 || !settings.scratchpad.enabled || request.envelope.is_chained() {
        return None;
    }
    // Most single messages are questions, and are not worth reading.
    let shows_steps = shared.acting_callers.get(identity.agent)?;
    let (message, start) = Fold::of_one_message(request, policy)?;
    // An operator's release starts the count again.
    let conversation = identity.conversation(&Opening { text: message.distinct, ..Opening::default() });
    let events = shared.store.stored(conversation, conversation, None).events;
    let releases = events.iter().filter(|event| event.kind == EventKind::Release).count();
    let key = identity.agent.then(message.distinct).and(&request.envelope.model).and(releases.to_le_bytes());
    if shared.scratchpads.get(key).is_some() {
        shared.scratchpads.with(key, |scratchpad| scratchpad.asked(shared.now(), policy.settings.ladder.idle_gap));
    }
    let scratchpad = shared.scratchpads.get(key).unwrap_or_default();
    let finding = scratchpad.finding(&message, settings);
    if finding.is_some() {
        *fold = Arc::new(start.repeating(&message, scratchpad.count(&message)));
    }
    Some(Growing { key, message, finding, hides_steps: !shows_steps })
}

/// Takes in the `reply` to a request that had no steps of its own.
pub fn replied(shared: &Shared, identity: &Identity, growing: Option<&Growing>, reply: &RawReply<'_>, policy: &Policy) {
    if !policy.settings.detectors.scratchpad.enabled || !RepliedAction::is_in(reply) {
        return;
    }
    match growing {
        Some(Growing { key, message, .. }) => {
            let asked = RepliedAction::new(reply, &policy.knowledge);
            shared.scratchpads.with(*key, |scratchpad| scratchpad.replied(shared.now(), message, asked));
        }
        None => shared.acting_callers.with(identity.agent, |_| {}),
    }
}
