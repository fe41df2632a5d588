//! Why a command gave up, and the exit status that says so.

use std::io;
use std::net::SocketAddr;
use std::process::ExitCode;

use crate::config::ConfigError;
use crate::egress::BoxError;

/// Why a command gave up.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("{0}")]
    Usage(String),
    #[error("cannot listen on {address}: {cause}. Choose another address with {flag}")]
    Listen { address: SocketAddr, flag: &'static str, cause: io::Error },
    #[error("cannot run `{program}`: {cause}")]
    Spawn { program: String, cause: io::Error },
    #[error("{0}: {1}")]
    Io(&'static str, io::Error),
    #[error("{0}")]
    Start(#[from] BoxError),
}

impl Failure {
    /// A part that would not start, whose error says why.
    pub fn start(error: impl Into<BoxError>) -> Self {
        Self::Start(error.into())
    }

    /// 2 for what the user wrote, as for a wrong flag; 126 and 127 as in a shell; else 1.
    pub fn status(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::Config(_) | Self::Usage(_) => 2,
            Self::Spawn { cause, .. } if cause.kind() == io::ErrorKind::NotFound => 127,
            Self::Spawn { .. } => 126,
            Self::Listen { .. } | Self::Io(..) | Self::Start(_) => 1,
        })
    }
}
