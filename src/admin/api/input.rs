//! Reads what a caller sent: the query, a name in the path, and a JSON body.

use std::collections::BTreeMap;
use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned};

use crate::admin::respond::Refusal;
use crate::conversation::Fingerprint;
use crate::telemetry::{Signature, Timestamp};

const MAX_BODY_BYTES: usize = 16 << 10;
const BODY_DEADLINE: Duration = Duration::from_secs(10);
const DEFAULT_LIMIT: usize = 100;
const MAX_NAME_CHARS: usize = 100;
const MAX_REASON_CHARS: usize = 500;

/// The parameters of a query. An empty value counts as none, which is how forms send a blank field.
pub struct Query(BTreeMap<String, String>);

impl Query {
    /// Refuses a parameter that is not `known`, since ignoring a misspelt filter would give a wrong answer.
    pub fn parse(query: Option<&str>, known: &[&str]) -> Result<Self, Refusal> {
        let pairs: BTreeMap<_, _> = form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect();
        match pairs.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => {
                Err(Refusal::BadRequest(format!("unknown parameter {name:?}; this path takes {}", known.join(", "))))
            }
            None => Ok(Self(pairs)),
        }
    }

    /// A parameter that is text, or one of a set of words.
    pub fn word<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Refusal> {
        self.read(name, |text| T::deserialize(StrDeserializer::<NoSuchWord>::new(text)).map_err(|error| error.0))
    }

    /// A time in RFC 3339, or a span before now such as `7d`.
    pub fn time(&self, name: &str) -> Result<Option<Timestamp>, Refusal> {
        self.read(name, |text| {
            let ago = |span| Timestamp::now().minus(span);
            (humantime::parse_rfc3339(text).map(Timestamp::from))
                .or_else(|_| humantime::parse_duration(text).map(ago))
                .map_err(|_| "expected a time in UTC such as 2026-03-02T09:30:00Z, or a span such as 7d".into())
        })
    }

    /// The most items to list.
    pub fn limit(&self) -> Result<usize, Refusal> {
        Ok(self.count("limit")?.unwrap_or(DEFAULT_LIMIT))
    }

    /// How many items to pass over.
    pub fn offset(&self) -> Result<usize, Refusal> {
        Ok(self.count("offset")?.unwrap_or_default())
    }

    fn count(&self, name: &str) -> Result<Option<usize>, Refusal> {
        self.read(name, |text| text.parse().map_err(|_| "expected a whole number".into()))
    }

    pub fn read<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<Option<T>, Refusal> {
        let parsed = self.0.get(name).filter(|text| !text.is_empty()).map(|text| parse(text));
        parsed.transpose().map_err(|problem| Refusal::BadRequest(format!("{name}: {problem}")))
    }
}

/// Says in a caller's terms that a parameter is none of its words.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct NoSuchWord(String);

impl de::Error for NoSuchWord {
    fn custom<T: std::fmt::Display>(problem: T) -> Self {
        Self(problem.to_string())
    }

    fn unknown_variant(word: &str, words: &'static [&'static str]) -> Self {
        Self(format!("{word:?} is not one of {}", words.join(", ")))
    }
}

/// A path segment with its percent escapes undone.
pub fn name(segment: &str) -> String {
    percent_encoding::percent_decode_str(segment).decode_utf8_lossy().into_owned()
}

/// The order that a release or a resume names.
pub fn meant(order: Option<&str>) -> Result<Option<Fingerprint>, Refusal> {
    let parsed =
        order.map(|id| id.parse().map_err(|_| Refusal::BadRequest("order: expected the id of an order".into())));
    parsed.transpose()
}

/// `caller`'s signature with the name and the reason that they gave. These are cut, not refused: the order matters more.
pub fn signed(caller: Signature, name: Option<&str>, reason: Option<&str>) -> Signature {
    let kept = |text: Option<&str>, most| {
        text.map(str::trim).filter(|text| !text.is_empty()).map(|text| text.chars().take(most).collect())
    };
    Signature { name: kept(name, MAX_NAME_CHARS), reason: kept(reason, MAX_REASON_CHARS), ..caller }
}

/// Reads a JSON object, for which an empty body stands too. An error shows `example`.
pub async fn body<T: DeserializeOwned>(body: Incoming, example: &str) -> Result<T, Refusal> {
    let collected = tokio::time::timeout(BODY_DEADLINE, Limited::new(body, MAX_BODY_BYTES).collect()).await;
    let bytes = match collected.map_err(|_| Refusal::Timeout)? {
        Ok(collected) => collected.to_bytes(),
        Err(error) if error.is::<LengthLimitError>() => return Err(Refusal::TooLarge(MAX_BODY_BYTES)),
        Err(error) => return Err(Refusal::BadRequest(format!("cannot read the body: {error}"))),
    };
    let json = if bytes.trim_ascii().is_empty() { b"{}" } else { &bytes[..] };
    serde_json::from_slice(json).map_err(|error| Refusal::BadRequest(format!("expected {example}: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_keeps_what_only_forms_treat_specially() {
        assert_eq!(name("a+b&c=d%20e%2F%C3%A9"), "a+b&c=d e/é");
    }
}
