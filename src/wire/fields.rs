//! The top-level fields of a request that are read, kept as they lie in the body.

use super::Unreadable;
use super::json::Json;

/// The longest model name or session id that is kept, in bytes.
const MAX_NAME: usize = 256;

/// At most one value for each key that a dialect lists.
#[derive(Clone, Debug, Default)]
pub struct Fields<'a>(Vec<(&'static str, Json<'a>)>);

impl<'a> Fields<'a> {
    /// Providers differ on which of two equal keys counts, so a second one makes the request unreadable.
    pub fn insert(&mut self, key: &'static str, value: Json<'a>) -> Result<(), Unreadable> {
        if self.written(key).is_some() {
            return Err(Unreadable::DuplicateKey(key));
        }
        self.0.push((key, value));
        Ok(())
    }

    /// The field, even if it is `null`.
    pub fn written(&self, key: &str) -> Option<Json<'a>> {
        self.0.iter().find(|(own, _)| *own == key).map(|&(_, value)| value)
    }

    /// The field, unless it is `null`.
    pub fn get(&self, key: &str) -> Option<Json<'a>> {
        self.written(key).filter(|value| !value.is_null())
    }

    /// A member of the field.
    pub fn inner(&self, key: &str, member: &str) -> Option<Json<'a>> {
        self.get(key)?.get(member)
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(Json::is_true)
    }

    /// Whether the field holds anything.
    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| !value.is_empty())
    }

    /// The field as a name or id.
    pub fn name(&self, key: &str) -> Option<String> {
        bounded_name(&self.get(key)?.as_str()?)
    }

    /// The session id that gateways such as LiteLLM and OpenRouter take in the body.
    pub fn gateway_session(&self) -> Option<String> {
        self.name("session_id").or_else(|| self.name("litellm_session_id"))
    }
}

/// A name or id, cut to a length that is safe to keep. An empty one is none.
pub fn bounded_name(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text[..text.floor_char_boundary(MAX_NAME)].to_owned())
}
