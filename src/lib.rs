//! loopfuse is a transparent proxy between AI agents and model APIs that detects loops, then warns, steers and halts.
//!
//! The product is the `loopfuse` binary; this library only carries it. Modules are layers, and each imports only from
//! those listed after it.

mod cli;

mod admin;

mod proxy;

mod engine;

mod store;
mod telemetry;

mod egress;

mod config;

mod steer;

mod policy;

mod detect;

mod wire;

mod conversation;

pub use cli::main;

/// The folder of recorded traffic and runs, which are other people's and no part of the project.
#[cfg(test)]
fn recordings() -> std::path::PathBuf {
    std::path::Path::new(&std::env::var_os("LOOPFUSE_RECORDINGS").expect("LOOPFUSE_RECORDINGS is not set")).join("data")
}
