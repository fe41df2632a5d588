//! Built-in sets of policy settings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::error::Problem;
use super::file;
use super::layers::Tree;

/// A built-in set of policy settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Preset {
    /// Steps in sooner, at the price of more wrong halts.
    Strict,
    /// Steps in later, at the price of longer loops.
    Lenient,
}

/// What `preset` sets.
pub(super) fn tree(preset: Option<Preset>) -> Result<Tree, Problem> {
    let text = match preset {
        None => "",
        Some(Preset::Strict) => include_str!("../../config/presets/strict.toml"),
        Some(Preset::Lenient) => include_str!("../../config/presets/lenient.toml"),
    };
    file::toml(text).map_err(|message| Problem::at("preset", message))
}
