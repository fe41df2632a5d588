//! The reviewer's settings.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

/// A model that reads the latest steps of a run that looks stuck. It is sent excerpts of prompts, calls and results.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReviewerSettings {
    /// With false, a policy turns off the reviewer that it inherits.
    pub enabled: bool,
    /// Ask the request's own upstream, with its model and key, and charge the run. `--review` sets this.
    pub use_caller: bool,
    /// The base URL of a Chat Completions server, such as `http://127.0.0.1:11434/v1`.
    pub url: Option<String>,
    /// The model to ask at `url`. With `use_caller` and no `url`, the one to ask in place of the request's.
    pub model: Option<String>,
    /// The key for `url`.
    pub api_key: Option<ApiKey>,
    /// Use a model only if it judges a few built-in runs rightly.
    pub check: bool,
    /// An answer of this or more, from 0 to 1, means that the run is stuck.
    pub threshold: f64,
    /// Halt at this many answers of "stuck" in a row. With 0 it only warns.
    pub halt: u32,
    /// It halts only while a detector warns, or the screen's score is at least this.
    pub halt_score: f64,
    /// The screen's score, from 0 to 1, at which a review is due. A detector's warning brings one too.
    pub score: f64,
    /// The fewest steps between two reviews.
    pub interval: u32,
    /// An answer that takes longer is given up.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub timeout: Duration,
    /// The most reviews of one session.
    pub max_per_session: u32,
    /// The most reviews that one process asks for in an hour.
    pub max_per_hour: u32,
}

impl Default for ReviewerSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            use_caller: false,
            check: true,
            url: None,
            model: None,
            api_key: None,
            threshold: 0.8,
            halt: 2,
            halt_score: 0.6,
            score: 0.25,
            interval: 4,
            timeout: Duration::from_secs(30),
            max_per_session: 30,
            max_per_hour: 600,
        }
    }
}

impl ReviewerSettings {
    pub fn is_on(&self) -> bool {
        self.enabled && (self.use_caller || self.url.is_some())
    }

    /// The model that reviews a run of the model `own`. One that is named beside a `url` is that server's.
    pub fn model_for<'a>(&'a self, own: &'a str) -> &'a str {
        self.model.as_deref().filter(|_| !self.use_caller || self.url.is_none()).unwrap_or(own)
    }

    /// Whether an answer of `percent` means that the run is stuck.
    pub fn means_stuck(&self, percent: u8) -> bool {
        f64::from(percent) >= (self.threshold * 100.0).round()
    }

    /// An error begins with the key at fault.
    pub fn check(&self) -> Result<(), String> {
        let is_header_text = |key: &ApiKey| !key.0.is_empty() && key.0.bytes().all(|byte| byte.is_ascii_graphic());
        let faults = [
            (self.url.is_some() && self.model.is_none(), "model: is needed beside reviewer.url"),
            (
                self.model.is_some() && self.url.is_none() && !self.use_caller,
                "url: is needed beside reviewer.model, unless reviewer.use_caller is true",
            ),
            (self.model.as_deref() == Some(""), "model: is empty"),
            (
                self.url.as_ref().is_some_and(|url| url.contains(['?', '#'])),
                "url: must have no query; a key goes in reviewer.api_key",
            ),
            (!self.api_key.iter().all(is_header_text), "api_key: must be visible ASCII without spaces"),
            (!(0.01..=1.0).contains(&self.threshold), "threshold: must be from 0.01 to 1"),
            (!(0.0..=1.0).contains(&self.score), "score: must be from 0 to 1"),
            (!(0.0..=1.0).contains(&self.halt_score), "halt_score: must be from 0 to 1"),
            (self.halt == 1, "halt: must be 2 or more, or 0 for never"),
            (self.interval == 0, "interval: must be 1 or more"),
            (self.timeout.is_zero(), "timeout: must be longer than 0s"),
        ];
        faults.iter().find(|(is_faulty, _)| *is_faulty).map_or(Ok(()), |(_, why)| Err(format!("reviewer.{why}")))
    }
}

/// A key, which is never printed.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct ApiKey(String);

impl ApiKey {
    const HIDDEN: &str = "<hidden>";

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for ApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::HIDDEN)
    }
}

impl Serialize for ApiKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(Self::HIDDEN)
    }
}
