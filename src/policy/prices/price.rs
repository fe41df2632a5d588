//! The form of a price. The build script reads the built-in table with this file, so it needs nothing else of the crate.

use std::collections::BTreeMap;

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A model's rates, in US dollars per million tokens.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// Input that is neither read from a cache nor written to one.
    pub input: f64,
    /// Output, reasoning included.
    pub output: f64,
    /// Input read from a cache. The default is `input`.
    pub cache_read: Option<f64>,
    /// Input written to a cache. The default is `input`.
    pub cache_write: Option<f64>,
    /// Input written to a cache for an hour. The default is `cache_write`.
    pub cache_write_1h: Option<f64>,
    /// Dollars per thousand web searches that the provider runs.
    pub searches: Option<f64>,
    /// The input tokens above which `long` applies.
    pub long_above: Option<u64>,
    /// The rates for the whole of a call with a long input.
    pub long: Option<Box<Price>>,
    /// Spans of the day, each as [from, until] in minutes after midnight UTC.
    #[serde(default)]
    pub off_peak_minutes: Vec<[u64; 2]>,
    /// The rates during `off_peak_minutes`.
    pub off_peak: Option<Box<Price>>,
    /// Rates by the service tier or speed that a reply names, such as `priority` or `fast`.
    #[serde(default)]
    pub tiers: BTreeMap<String, Price>,
    /// Later prices, by their first day in UTC, such as `2027-01-01`.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Price>")]
    pub from: BTreeMap<Date, Price>,
}

impl Price {
    pub fn check(&self) -> Result<(), &'static str> {
        let optional = [self.cache_read, self.cache_write, self.cache_write_1h, self.searches];
        let mut rates = [self.input, self.output].into_iter().chain(optional.into_iter().flatten());
        if rates.any(|rate| !rate.is_finite() || rate < 0.0) {
            return Err("a rate must be zero or more");
        }
        if self.long.is_some() != self.long_above.is_some() {
            return Err("`long` and `long_above` go together");
        }
        self.long.iter().chain(&self.off_peak).try_for_each(|price| price.check())?;
        self.tiers.values().chain(self.from.values()).try_for_each(Self::check)
    }
}
