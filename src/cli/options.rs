//! The flags that several commands share.

use std::path::PathBuf;

use crate::config::{Flags, Source};

/// Where settings come from.
#[derive(clap::Args)]
pub struct Options {
    /// Send requests to this base URL [default: each API's public host]
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// Read settings from this TOML or YAML file [env: LOOPFUSE_CONFIG]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Act on loops, or only count and log them [default: enforce]
    #[arg(long, value_parser = ["enforce", "observe"])]
    mode: Option<String>,
}

impl Options {
    /// These flags over the environment and the file.
    pub fn into_source(self) -> Source {
        Source::new(self.config, Flags { upstream: self.upstream, mode: self.mode, ..Flags::default() })
    }
}
