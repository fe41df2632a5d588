//! The built-in prices, and the many spellings of a model's name.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use figment::Figment;
use figment::providers::{Format, Toml};

use super::Price;

/// No model has a longer name, with all its prefixes.
const MAX_NAME_BYTES: usize = 256;

/// By name, in lower case and with hyphens for dots. A test sees that the file is readable.
static TABLE: LazyLock<BTreeMap<String, Price>> = LazyLock::new(|| {
    Figment::from(Toml::string(include_str!("../../../config/prices/table.toml"))).extract().unwrap_or_default()
});

/// The price of `model`, which may have a gateway's prefix and a snapshot's suffix. A version that the table does not
/// know is not taken for an earlier one.
pub fn find(model: &str) -> Option<&'static Price> {
    let unprefixed = model.get(..model.len().min(MAX_NAME_BYTES))?.rsplit('/').next()?;
    let unprefixed = unprefixed.rsplit("anthropic.").next()?.trim_start_matches("openai.");
    let name = unprefixed.to_ascii_lowercase().replace(['.', '@'], "-");
    std::iter::successors(Some(name.as_str()), |name| without_snapshot(name)).find_map(|name| TABLE.get(name))
}

/// `name` without its last part, if that is a piece of a date or a word like `latest`.
fn without_snapshot(name: &str) -> Option<&str> {
    let (rest, last) = name.rsplit_once('-')?;
    let is_date = last.len() >= 2 && last.bytes().all(|byte| byte.is_ascii_digit());
    (is_date || matches!(last, "latest" | "preview" | "exp" | "v1" | "v1:0" | "v2" | "v2:0")).then_some(rest)
}
