//! Follows agents that keep their history inside one growing message, by their replies.

use std::sync::Arc;

use super::{Input, Judged};
use crate::conversation::{Fingerprint, GrowingMessage, Moment, RawReply, RepliedAction};
use crate::detect::Finding;
use crate::policy::{EventKind, Fold, Opening};

/// A request without steps, from a caller whose replies to such requests have been actions.
#[derive(Clone)]
pub struct Growing {
    key: Fingerprint,
    message: GrowingMessage,
    pub finding: Option<Finding>,
    /// The caller has never sent a step, so this is likely no new conversation.
    pub hides_steps: bool,
}

impl Judged {
    /// Reads a history that has no steps. Where there is a finding, the fold becomes the state behind it, and this gives false.
    pub(super) fn follow_growing(&mut self, input: &Input<'_, '_>) -> bool {
        let (engine, agent, steps) = (&self.engine, self.who.ids.agent, self.fold().outline.steps);
        let (policy, settings) = (&self.judgement.policy, &self.judgement.policy.settings);
        if steps == 1 && engine.acting_callers.get(agent) == Some(false) {
            engine.acting_callers.with(agent, |shows_steps| *shows_steps = true);
        }
        let Input::History(history) = input else { return true };
        if steps > 0 || !settings.detectors.scratchpad.enabled || self.envelope.is_chained() {
            return true;
        }
        // Most single messages are questions, and are not worth reading.
        let Some(shows_steps) = engine.acting_callers.get(agent) else { return true };
        let Some((message, start)) = Fold::of_one_message(&history.request, policy) else { return true };
        // An operator's release starts the count again.
        let events =
            engine.store.events(self.who.conversation(&Opening { text: message.distinct, ..Opening::default() }));
        let releases = events.iter().filter(|event| event.kind == EventKind::Release).count();
        let key = agent.then(message.distinct).and(&self.envelope.model).and(releases.to_le_bytes());
        if engine.scratchpads.get(key).is_some() {
            engine.scratchpads.with(key, |scratchpad| scratchpad.asked(self.began, settings.ladder.idle_gap));
        }
        let scratchpad = engine.scratchpads.get(key).unwrap_or_default();
        let finding = scratchpad.finding(&message, &settings.detectors);
        let is_own_fold = finding.is_none();
        if !is_own_fold {
            self.judgement.fold = Arc::new(start.repeating(&message, scratchpad.count(&message)));
        }
        self.growing = Some(Growing { key, message, finding, hides_steps: !shows_steps });
        is_own_fold
    }

    /// Takes in the `reply` to a call that had no steps of its own.
    pub(super) fn show_to_growing(&self, reply: &RawReply<'_>, now: Moment) {
        let has_steps = self.fold().outline.steps > 0 && self.growing.is_none();
        if has_steps || !self.policy().settings.detectors.scratchpad.enabled || !RepliedAction::is_in(reply) {
            return;
        }
        match &self.growing {
            Some(Growing { key, message, .. }) => {
                let asked = RepliedAction::new(reply, &self.policy().knowledge);
                self.engine.scratchpads.with(*key, |scratchpad| scratchpad.replied(now, message, asked));
            }
            None => self.engine.acting_callers.with(self.who.ids.agent, |_| {}),
        }
    }
}
