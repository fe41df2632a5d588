//! The operator's port: metrics, health, the API and the status page.

mod page;
