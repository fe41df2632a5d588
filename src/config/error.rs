//! Errors that name the place, the key and the cause, and never repeat a value, which might be a secret.

use figment::error::{Actual, Kind};

/// Why the configuration cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {message}")]
pub struct ConfigError {
    /// The file, variable or flag at fault.
    place: String,
    message: String,
}

impl ConfigError {
    pub(super) fn new(place: impl Into<String>, message: impl Into<String>) -> Self {
        Self { place: place.into(), message: message.into() }
    }
}

/// A fault at some key, before it is known which file or variable set it.
#[derive(Debug)]
pub(super) struct Problem {
    pub(super) path: Vec<String>,
    message: String,
}

impl Problem {
    /// A fault at the dotted `key`.
    pub(super) fn at(key: &str, message: impl Into<String>) -> Self {
        Self { path: key.split('.').map(str::to_owned).collect(), message: message.into() }
    }

    /// A fault whose message begins with its dotted key, as `Policy::new` gives it.
    pub(super) fn keyed(text: &str) -> Self {
        let (key, message) = text.split_once(": ").or_else(|| text.split_once(' ')).unwrap_or((text, "is not valid"));
        Self::at(key, message)
    }

    /// The same fault, in entry `index` of the list `list`.
    pub(super) fn within(mut self, list: &str, index: usize) -> Self {
        self.path.splice(0..0, [list.to_owned(), index.to_string()]);
        self
    }

    /// The error, once its place is known.
    pub(super) fn in_place(&self, place: &str) -> ConfigError {
        ConfigError::new(place, self.to_string())
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for (depth, key) in self.path.iter().enumerate() {
            match key.parse::<usize>() {
                Ok(index) if depth > 0 => write!(f, "[{index}]")?,
                _ if depth > 0 => write!(f, ".{key}")?,
                _ => f.write_str(key)?,
            }
        }
        write!(f, ": {}", self.message)
    }
}

impl From<figment::Error> for Problem {
    fn from(error: figment::Error) -> Self {
        let message = match &error.kind {
            Kind::UnknownField(key, known) => unknown("key", key, known),
            Kind::UnknownVariant(value, known) => unknown("value", value, known),
            Kind::InvalidType(found, wanted) => format!("expected {}, found {}", plainly(wanted), kind_of(found)),
            Kind::InvalidValue(_, wanted) => format!("expected {}", plainly(wanted)),
            Kind::MissingField(key) => format!("the key `{key}` is missing"),
            other => other.to_string(),
        };
        Self { path: error.path, message }
    }
}

/// Says that `given` is not among `known`, and names the nearest or else all of them.
pub(super) fn unknown(what: &str, given: &str, known: &[&str]) -> String {
    match nearest(given, known) {
        Some(meant) => format!("unknown {what}; did you mean `{meant}`?"),
        None if known.is_empty() => format!("unknown {what}; none is defined"),
        None => format!("unknown {what}; expected one of `{}`", known.join("`, `")),
    }
}

/// The entry of `known` that `given` is most likely a typo of.
pub(super) fn nearest<'a>(given: &str, known: &[&'a str]) -> Option<&'a str> {
    let given = given.to_ascii_lowercase();
    let distances = known.iter().map(|name| (strsim::damerau_levenshtein(&given, name), *name));
    distances.filter(|(edits, name)| *edits <= (name.len() / 3).max(1)).min().map(|(_, name)| name)
}

/// serde's name for a type, in a user's words.
fn plainly(wanted: &str) -> &str {
    match wanted {
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number, not negative or huge",
        "f32" | "f64" => "a number",
        "a boolean" => "true or false",
        "a string" | "path string" => "text in quotes",
        "a duration" => "a duration such as \"30s\" or \"15m\"",
        "a sequence" => "a list",
        _ if wanted == "a map" || wanted.starts_with("struct ") => "a table",
        _ if wanted.starts_with("enum ") => "a name in quotes",
        _ => wanted,
    }
}

fn kind_of(found: &Actual) -> &'static str {
    match found {
        Actual::Bool(_) => "a boolean",
        Actual::Unsigned(_) | Actual::Signed(_) => "a number",
        Actual::Float(_) => "a fraction",
        Actual::Char(_) | Actual::Str(_) => "text",
        Actual::Seq => "a list",
        Actual::Map => "a table",
        _ => "nothing",
    }
}
