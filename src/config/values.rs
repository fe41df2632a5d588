//! Setting types that check themselves as they are read: secrets, URLs, addresses, sizes and globs.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;

use http::Uri;
use ring::digest::{SHA256, digest};
use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use wildmatch::WildMatch;

/// What is printed in place of a secret.
pub(super) const HIDDEN: &str = "<hidden>";

/// A value that is never printed. ${NAME} in it stands for a variable, and ${file:PATH} for the text of a file.
#[derive(Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    pub fn new(value: impl Into<String>) -> Self {
        Self(value.into())
    }

    /// The value itself.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Whether a header's value is this secret, around which no white space ever arrives. Hashes are compared, so that
    /// the time taken tells nothing of its length or its bytes.
    pub fn admits(&self, presented: &[u8]) -> bool {
        digest(&SHA256, self.0.trim().as_bytes()).as_ref() == digest(&SHA256, presented).as_ref()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(HIDDEN)
    }
}

/// An http or https URL.
#[derive(Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct HttpUrl(#[schemars(with = "String")] Uri);

impl HttpUrl {
    /// The whole URL. Its query, and a webhook's path, may hold a key.
    pub fn uri(&self) -> &Uri {
        &self.0
    }

    /// The scheme, host and port.
    pub fn origin(&self) -> String {
        let authority = self.0.authority().map_or("", http::uri::Authority::as_str);
        format!("{}://{authority}", self.0.scheme_str().unwrap_or_default())
    }

    pub(super) fn from_static(url: &'static str) -> Self {
        Self(Uri::from_static(url))
    }

    /// Serialises only the origin, for URLs whose path is a credential.
    pub(super) fn serialize_origin<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{}/{HIDDEN}", self.origin()))
    }
}

impl FromStr for HttpUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected a URL that begins with http:// or https://";
        let uri: Uri = text.trim().parse().map_err(|_| EXPECTED)?;
        let (Some("http" | "https"), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err(EXPECTED);
        };
        if authority.as_str().contains('@') {
            Err("a user name or password in the URL is not supported")
        } else if authority.host().is_empty() {
            Err("the URL has no host")
        } else if authority.port().is_none() && authority.as_str() != authority.host() {
            Err("the URL's port is not a number from 0 to 65535")
        } else {
            Ok(Self(uri))
        }
    }
}

impl TryFrom<String> for HttpUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// Prints the URL with its query hidden.
impl fmt::Display for HttpUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin(), self.0.path().trim_end_matches('/'))?;
        self.0.query().map_or(Ok(()), |_| write!(f, "?{HIDDEN}"))
    }
}

impl fmt::Debug for HttpUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.origin())
    }
}

impl Serialize for HttpUrl {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A pattern in which `*` stands for any text and `?` for one character. Case is ignored.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(from = "String")]
pub struct Glob(#[schemars(with = "String")] WildMatch);

impl Glob {
    pub(super) fn matches(&self, text: &str) -> bool {
        self.0.matches(text)
    }

    /// Whether some text may match both. It is false only where their fixed beginnings or endings show that none can.
    pub(super) fn may_overlap(&self, other: &Self) -> bool {
        let is_wild = |c: &char| matches!(c, '*' | '?');
        let (ours, theirs) = (self.0.to_string().to_lowercase(), other.0.to_string().to_lowercase());
        if !ours.chars().any(|c| is_wild(&c)) {
            return other.matches(&ours);
        }
        if !theirs.chars().any(|c| is_wild(&c)) {
            return self.matches(&theirs);
        }
        let is_fixed = |(a, b): &(char, char)| !is_wild(a) && !is_wild(b);
        let beginnings = ours.chars().zip(theirs.chars()).take_while(is_fixed);
        let endings = ours.chars().rev().zip(theirs.chars().rev()).take_while(is_fixed);
        beginnings.chain(endings).all(|(a, b)| a == b)
    }
}

impl From<String> for Glob {
    fn from(pattern: String) -> Self {
        Self(WildMatch::new_case_insensitive(&pattern))
    }
}

impl Serialize for Glob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

/// One value, or a list of which any may match.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum AnyOf<T> {
    One(T),
    Many(Vec<T>),
}

impl<T> AnyOf<T> {
    pub(super) fn values(&self) -> &[T] {
        match self {
            Self::One(value) => std::slice::from_ref(value),
            Self::Many(values) => values,
        }
    }

    /// Whether either condition is absent, or some value of one may `meet` some value of the other.
    pub(super) fn may_overlap(ours: Option<&Self>, theirs: Option<&Self>, meet: impl Fn(&T, &T) -> bool) -> bool {
        let (Some(ours), Some(theirs)) = (ours, theirs) else { return true };
        ours.values().iter().any(|one| theirs.values().iter().any(|other| meet(one, other)))
    }

    /// Whether `condition` is absent, or `test` holds for one of its values.
    pub(super) fn admits(condition: Option<&Self>, test: impl FnMut(&T) -> bool) -> bool {
        condition.is_none_or(|any| any.values().iter().any(test))
    }
}

/// Written out, because serde's untagged form loses the reason why a value was refused.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for AnyOf<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let one = |value: serde_json::Value| match value {
            serde_json::Value::String(text) => T::deserialize(serde::de::value::StringDeserializer::new(text)),
            _ => Err(D::Error::custom("expected text in quotes, or a list of such")),
        };
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::Array(values) => values.into_iter().map(one).collect::<Result<_, _>>().map(Self::Many),
            value => one(value).map(Self::One),
        }
    }
}

/// A number, or text that spells one.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a whole number or text")]
#[schemars(inline)]
pub(super) enum NumberOrText {
    Number(u64),
    Text(String),
}

impl NumberOrText {
    fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
        Ok(match Self::deserialize(deserializer)? {
            Self::Number(number) => number.to_string(),
            Self::Text(text) => text.trim().to_ascii_lowercase(),
        })
    }
}

/// Reads `IP:PORT`, `localhost:PORT` or a bare port, which means loopback.
pub(super) fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    let text = NumberOrText::text(deserializer)?;
    let on_loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    (text.parse().ok())
        .or_else(|| text.strip_prefix("localhost:").unwrap_or(&text).parse().ok().map(on_loopback))
        .ok_or_else(|| D::Error::custom("expected an IP address and a port, such as 127.0.0.1:8484 or 0.0.0.0:8484"))
}

/// Reads a number of bytes, with or without a unit.
pub(super) fn size<'de, D: Deserializer<'de>, T: TryFrom<u64>>(deserializer: D) -> Result<T, D::Error> {
    parse_size(&NumberOrText::text(deserializer)?)
        .and_then(|bytes| T::try_from(bytes).ok())
        .ok_or_else(|| D::Error::custom("expected a whole number of bytes, or a size such as \"32MiB\""))
}

fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let scale: u64 = match unit.trim() {
        "" | "b" => 1,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "kib" => 1 << 10,
        "mib" => 1 << 20,
        "gib" => 1 << 30,
        _ => return None,
    };
    number.parse::<u64>().ok()?.checked_mul(scale)
}
