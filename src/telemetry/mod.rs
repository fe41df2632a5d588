//! What operators see: metrics, incidents, logs and webhooks.
