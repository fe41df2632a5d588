//! Puts together the arguments that Vertex streams as values at JSON paths.

use serde_json::{Map, Value};

use crate::wire::json::Json;
use crate::wire::{Transcript, content};

/// The most keys and indexes in a path that is followed.
const MAX_PATH_STEPS: usize = 64;

/// The open call's arguments. Until they are complete, the transcript holds just their values, one after another.
#[derive(Default)]
pub struct PartialArguments(Option<Value>);

impl PartialArguments {
    /// Reads a `functionCall` that opened or continues the open call.
    pub fn read(&mut self, said: &mut Transcript, call: Json<'_>) {
        let Some(number) = said.find_open_call(None) else { return };
        let [name, pieces, continues] = call.pick(["name", "partialArgs", "willContinue"]);
        if name.is_some() {
            self.0 = None;
        }
        for piece in content::blocks(pieces) {
            let [path, value @ ..] = piece.pick(["jsonPath", "stringValue", "numberValue", "boolValue"]);
            let (path, value) = (content::text(path), value.into_iter().flatten().next());
            said.add_arguments(number, value);
            if let Some(slot) = slot(self.0.get_or_insert_default(), &path, &mut said.kept) {
                let value = value.and_then(|value| serde_json::from_str(value.raw()).ok()).unwrap_or_default();
                match (slot, value) {
                    (Value::String(text), Value::String(more)) => text.push_str(&more),
                    (slot, value) => *slot = value,
                }
            }
        }
        if !continues.is_some_and(Json::is_true) {
            self.close(said);
        }
    }

    /// Completes the open call, if there is one. The part that should say so is sometimes missing.
    pub fn close(&mut self, said: &mut Transcript) {
        if let (Some(arguments), Some(number)) = (self.0.take(), said.find_open_call(None)) {
            said.set_arguments(number, arguments.to_string());
        }
        said.close_calls();
    }
}

/// The place that a path such as `$.items[0].name` names. What is made on the way is added to `weight`.
fn slot<'a>(mut value: &'a mut Value, path: &str, weight: &mut usize) -> Option<&'a mut Value> {
    let steps = path.trim_start_matches('$').split(['.', '[']).filter(|step| !step.is_empty());
    for step in steps.take(MAX_PATH_STEPS) {
        let index = step.strip_suffix(']').and_then(|index| index.parse::<usize>().ok());
        if value.is_null() {
            *value = if index.is_some() { Value::Array(Vec::new()) } else { Value::Object(Map::new()) };
        }
        value = match value {
            Value::Array(elements) => {
                if index? == elements.len() {
                    elements.push(Value::Null);
                }
                elements.get_mut(index?)?
            }
            value => value.as_object_mut()?.entry(step.trim_matches([']', '\'', '"'])).or_insert(Value::Null),
        };
        *weight += if value.is_null() { step.len() + 4 * size_of::<Value>() } else { 0 };
    }
    Some(value)
}
