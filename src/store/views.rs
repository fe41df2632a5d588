//! What is worked out from records as they change, so that no request has to.

use std::sync::Arc;

use arc_swap::ArcSwap;
use ring::hmac;
use tokio::sync::watch;

use super::Table;
use super::orders::Stops;
use super::scope::ScopeKeys;
use crate::conversation::{ConversationId, Fingerprint};
use crate::telemetry::{Incident, Metrics, Timestamp};

/// The conversations whose latest incident is known.
const CONVERSATIONS: usize = 50_000;

pub struct Views {
    /// The one in use, and then the former ones.
    pub keys: ArcSwap<Vec<hmac::Key>>,
    pub stops: watch::Sender<Stops>,
    latest_incidents: Table<(Timestamp, Fingerprint)>,
    metrics: Arc<Metrics>,
}

impl Views {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self {
            keys: ArcSwap::default(),
            stops: watch::Sender::default(),
            latest_incidents: Table::new(CONVERSATIONS),
            metrics,
        }
    }

    pub fn set_keys(&self, keys: &ScopeKeys) {
        self.keys
            .store(Arc::new(keys.texts().map(|text| hmac::Key::new(hmac::HMAC_SHA256, text.as_bytes())).collect()));
    }

    pub fn set_stops(&self, stops: &Stops) {
        if self.stops.send_replace(stops.clone()).active().ne(stops.active()) {
            self.metrics.emergency_stop.set(stops.active().next().is_some().into());
            let policies = stops.policies().collect::<Vec<_>>().join(", ");
            tracing::warn!(all_traffic = stops.covers(None), policies, "the emergency stop changed");
        }
    }

    pub fn add_incident(&self, incident: &Incident) {
        let place = (incident.updated_at, incident.id);
        self.latest_incidents.with(incident.conversation.0, |latest| *latest = place.max(*latest));
    }

    /// The id of the conversation's latest incident.
    pub fn latest_incident(&self, conversation: ConversationId) -> Option<Fingerprint> {
        self.latest_incidents.get(conversation.0).map(|(_, id)| id)
    }
}
