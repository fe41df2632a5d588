//! Trees of values from each source, merged in order, with a memory of which source set what.

use figment::Figment;
use figment::providers::Serialized;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::error::{ConfigError, Problem};

/// Settings by key, not yet typed.
pub(super) type Tree = serde_json::Map<String, Value>;

/// What one file, variable or flag sets.
#[derive(Debug)]
pub(super) struct Layer {
    pub(super) place: String,
    pub(super) tree: Tree,
}

impl Layer {
    /// A layer that sets the one key at `path`.
    pub(super) fn single(place: &str, path: &[&str], value: Value) -> Self {
        let nested = path.iter().rev().fold(value, |inner, key| Value::from_iter([(*key, inner)]));
        Self { place: place.to_owned(), tree: tree_of(&nested) }
    }

    /// How many keys of `path` this layer has.
    fn depth_along(&self, path: &[String]) -> usize {
        let mut keys = path.iter();
        let first = keys.next().and_then(|key| self.tree.get(key));
        std::iter::successors(first, |value| {
            let key = keys.next()?;
            value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?))
        })
        .count()
    }
}

/// Lays `problem` at the door of the last layer that comes closest to its key.
pub(super) fn blame(layers: &[Layer], problem: &Problem) -> ConfigError {
    let closest = layers.iter().max_by_key(|layer| layer.depth_along(&problem.path));
    problem.in_place(closest.map_or("the defaults", |layer| &layer.place))
}

/// Merges `trees` key by key, the later winning, and reads the result. A list is replaced whole.
pub(super) fn merge<'a, T: DeserializeOwned>(trees: impl IntoIterator<Item = &'a Tree>) -> Result<T, Problem> {
    let merged = trees.into_iter().fold(Figment::new(), |merged, tree| merged.merge(Serialized::defaults(tree)));
    // Templating tools quote everything, so "8" is taken for a number and "true" for a boolean.
    Ok(merged.extract_lossy()?)
}

/// The keys and values of a struct.
pub(super) fn tree_of(settings: &impl Serialize) -> Tree {
    match serde_json::to_value(settings) {
        Ok(Value::Object(tree)) => tree,
        _ => Tree::new(),
    }
}
