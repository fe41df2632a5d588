//! Settings from `LOOPFUSE_SECTION__KEY` variables.

use serde_json::Value;

use super::error::{ConfigError, nearest};
use super::layers::Layer;
use super::schema::SchemaNode;

const PREFIX: &str = "LOOPFUSE_";

/// The layer that the variable `name` sets, or `None` if it is not a setting.
///
/// Other programs use the prefix too: Kubernetes sets `LOOPFUSE_PORT` for a Service of that name. So an unknown name
/// is an error only when it has a section or is nearly a setting's.
pub(super) fn layer(name: &str, text: &str) -> Result<Option<Layer>, ConfigError> {
    let Some(key) = name.strip_prefix(PREFIX).map(str::to_ascii_lowercase) else { return Ok(None) };
    // Compose and CI systems pass a variable that was never set as an empty one.
    if text.is_empty() {
        return Ok(None);
    }
    let path: Vec<&str> = key.split("__").collect();
    let shape = path.iter().try_fold(SchemaNode::root(), |shape, key| shape.child(key));
    if shape.is_some() || path.len() > 1 {
        return Ok(Some(Layer::single(name, &path, value(text, shape))));
    }
    match meant(&key) {
        Some(key) => {
            Err(ConfigError::new(name, format!("unknown variable; did you mean {PREFIX}{}?", key.to_uppercase())))
        }
        None => Ok(None),
    }
}

/// Text stays text where the setting takes it, so that a secret such as `007` is not read as a number.
fn value(text: &str, shape: Option<SchemaNode>) -> Value {
    if shape.is_some_and(|shape| shape.allows("string")) {
        return text.into();
    }
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

/// The setting that `key` misspells, or spells with one underscore where two belong.
fn meant(key: &str) -> Option<String> {
    let root = SchemaNode::root();
    let in_section = key
        .split_once('_')
        .filter(|(section, rest)| root.child(section).is_some_and(|shape| shape.keys().contains(rest)));
    match in_section {
        Some((section, rest)) => Some(format!("{section}__{rest}")),
        None => nearest(key, &root.keys()).map(str::to_owned),
    }
}
