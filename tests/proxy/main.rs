//! Black-box tests: each starts the real binary on port 0, between a scripted agent and a scripted upstream.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test's helpers fail it by panicking")]

mod kit;

mod admin;
mod billing;
mod budgets;
mod causes;
mod chains;
mod checkpoints;
mod config;
mod crowded;
mod emergency_stop;
mod faults;
mod following;
mod formats;
mod guardrail;
mod hook;
mod hostile;
mod ladder;
mod late;
mod layers;
mod manual;
mod one_engine;
mod one_incident;
mod orders;
mod owner_budget;
mod providers;
mod record;
mod replay;
mod replicas;
mod rescue;
mod reservations;
mod review_by_caller;
mod reviewer;
mod run;
mod scan;
mod secrecy;
mod sessions;
mod side_by_side;
mod spending;
mod stalls;
mod steering;
mod thinking;
mod tls;
mod totals;
mod transparency;
mod unread;
mod waits;
mod webhooks;
