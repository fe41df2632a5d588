//! The flags that several commands share.

use std::path::PathBuf;

use crate::config::{ConfigError, Flags, Snapshot, Source};

#[derive(clap::Args)]
pub struct ConfigFile {
    /// Read settings from this TOML or YAML file [env: LOOPFUSE_CONFIG] [default: ~/.config/loopfuse/config.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ConfigFile {
    pub fn load(self) -> Result<Snapshot, ConfigError> {
        Source::new(self.config).load()
    }
}

/// Where settings come from.
#[derive(clap::Args)]
pub struct Options {
    /// Send requests to this base URL [default: each API's public host]
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    #[command(flatten)]
    config: ConfigFile,
    /// Act on loops, or only count and log them [default: enforce]
    #[arg(long, value_parser = ["enforce", "observe"])]
    mode: Option<String>,
    /// Halt with a final message where the client takes one, or always with an HTTP error [default: auto]
    #[arg(long, value_name = "FORM", value_parser = ["auto", "error"])]
    halt_form: Option<String>,
    /// Have the agent's own model review runs that look stuck, with the agent's key and at its cost
    #[arg(long)]
    review: bool,
}

impl Options {
    /// These flags over the environment and the file.
    pub fn into_source(self) -> Source {
        let Self { config, upstream, mode, halt_form, review } = self;
        let review = review.then(|| "true".to_owned());
        Source { flags: Flags { upstream, mode, halt_form, review, ..Flags::default() }, ..Source::new(config.config) }
    }
}
